"""Many rows through one extractor, with no paid answer lost."""

from surefit.batch.parse import parse_batch
from surefit.batch.recorder import Tally
from surefit.batch.result import Batch, FullerTableError
from surefit.batch.run import Estimate, estimate_batch, run_batch

__all__ = ["Batch", "Estimate", "FullerTableError", "Tally", "estimate_batch", "parse_batch", "run_batch"]

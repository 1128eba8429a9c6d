"""Many rows through one extractor, with no paid answer lost."""

from surefit.batch.estimating import Estimate, estimate_batch
from surefit.batch.recorder import Tally
from surefit.batch.replies import parse_batch
from surefit.batch.result import Batch, FullerTableError
from surefit.batch.running import run_batch

__all__ = ["Batch", "Estimate", "FullerTableError", "Tally", "estimate_batch", "parse_batch", "run_batch"]

"""Many rows through one extractor, with no paid answer lost."""

from surefit.batch.recorder import Tally
from surefit.batch.replies import parse_batch
from surefit.batch.result import Batch
from surefit.batch.running import run_batch

__all__ = ["Batch", "Tally", "parse_batch", "run_batch"]

"""Training a small local model on labelled rows. Nothing here imports torch before `train` is called."""

from surefit.training.result import Progress, Training
from surefit.training.run import train

__all__ = ["Progress", "Training", "train"]

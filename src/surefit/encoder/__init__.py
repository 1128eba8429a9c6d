"""Trained encoders, which point at passages and pick choices. Nothing here imports torch before the first request."""

from surefit.encoder.model import EncoderModel

__all__ = ["EncoderModel"]

"""A first schema for a job, from a list of fields or from labelled rows."""

from surefit.drafting.columns import sample_inputs
from surefit.drafting.fields import from_fields
from surefit.drafting.labels import from_labels

__all__ = ["from_fields", "from_labels", "sample_inputs"]

"""Finding a quoted value in the text that it must come from."""

from surefit.grounding.sources import Quoted, Sources, Value, date_readings, number_readings

__all__ = ["Quoted", "Sources", "Value", "date_readings", "number_readings"]

"""Finding a quoted value in the text that it must come from."""

from surefit.grounding.sources import EveryRow, Quoted, Sources, Value, date_readings, number_readings

__all__ = ["EveryRow", "Quoted", "Sources", "Value", "date_readings", "number_readings"]

"""Finding a quoted value in the text that it must come from."""

from surefit.grounding.mark import Quoted
from surefit.grounding.sources import Sources
from surefit.grounding.typed import date_readings, number_readings
from surefit.grounding.values import Value

__all__ = ["Quoted", "Sources", "Value", "date_readings", "number_readings"]

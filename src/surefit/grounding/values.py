"""What can be looked for in a text, and where it can be found."""

from datetime import date, time
from decimal import Decimal
from typing import TypeAlias

Value: TypeAlias = str | Decimal | date | time
Place: TypeAlias = tuple[int, int]

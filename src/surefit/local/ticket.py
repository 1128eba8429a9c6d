"""A request as it passes from its caller's thread to the engine's."""

from dataclasses import dataclass

from surefit.exchange import Request
from surefit.model import Tell


@dataclass(eq=False)
class Ticket:
    request: Request
    tell: Tell
    abandoned: bool = False

"""A refusal, with its place in the reply."""

from surefit.base.errors import ParseError
from surefit.base.problems import Problem, Reason


class Fault(Exception):
    """Cheap to raise: a fault in what proves to be reasoning is dropped, so its line is counted only when shown."""

    def __init__(self, reason: Reason, what: str, position: int, advice: str = "") -> None:
        self.reason, self.what, self.position, self.advice = reason, what, position, advice
        self.resume = position
        """From here on, text may be outside the broken value."""

    def resuming(self, position: int) -> "Fault":
        self.resume = position
        return self

    def error(self, text: str) -> ParseError:
        message = f"{self.what}, {place(text, self.position)}" + (f": {self.advice}" if self.advice else "")
        return ParseError([Problem(self.reason, message.encode(errors="backslashreplace").decode())])


def place(text: str, position: int) -> str:
    line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
    return f"line {line}, column {column}"

"""Where each part of a value stands in its reply."""

from surefit.base.jsontext import Path
from surefit.reader import scalars
from surefit.reader.patterns import pattern
from surefit.reader.reading import Reading
from surefit.reader.tokens import CLOSE, COLON, GAP, KEY, LITERAL, NUMBER, OPEN, SEPARATOR, STRING

_STEP = pattern(
    rf"{SEPARATOR}(?:(?P<close>{CLOSE})"
    rf"|(?:(?P<key>{KEY}){GAP}{COLON}{GAP})?(?P<value>(?P<open>{OPEN})|{STRING}|{NUMBER}|{LITERAL}))"
)


def locate(text: str, reading: Reading) -> dict[Path, tuple[int, int]]:
    """The offsets of the value that was read from `text`, and of all within it. One encoded twice has only its own."""
    places: dict[Path, tuple[int, int]] = {}
    parents: list[tuple[Path, int, int]] = []  # of each open bracket: its path, its start, and its items so far
    for step in _STEP.finditer(text, reading.start, reading.end):
        if step["close"]:
            path, start, _ = parents.pop()
            places.setdefault(path, (start, step.end()))
            continue
        path = ()
        if parents:
            outer, start, count = parents[-1]
            parents[-1] = outer, start, count + 1
            path = (*outer, scalars.key(step["key"], step.start("key")) if step["key"] else count)
        if step["open"]:
            parents.append((path, step.start("value"), 0))
        else:
            places.setdefault(path, step.span("value"))
    return places

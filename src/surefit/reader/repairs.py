"""Name each way in which a reply that was read departs from plain JSON."""

import re
from collections.abc import Iterable

from surefit.base.problems import Repair
from surefit.reader.patterns import pattern
from surefit.reader.tokens import BARE_KEY, CLOSE, COLON, COMMA, COMMENT, GAP, INVISIBLE, LITERAL, NUMBER, SPACE, STRING

_PLAIN = (
    r'[ \t\r\n{}\[\]:]++|"[^"\\\n\r\t]*+(?:\\.[^"\\\n\r\t]*+)*+"'
    rf"|,(?!{GAP}{CLOSE})|(?!{BARE_KEY}{GAP}{COLON})(?:{NUMBER}|true|false|null)"
)
_WITHIN = {
    "single_quotes": f"(?='){STRING}",
    "curly_quotes": f"(?=[“‘]){STRING}",
    "raw_control": STRING,
    "trailing_comma": f"{COMMA}(?={GAP}{CLOSE})",
    "full_width": "[，：｛｝［］]",
    "bare_key": f"{BARE_KEY}(?={GAP}{COLON})",
    "python_literal": LITERAL,
    "comment": COMMENT,
    "invisible": f"{SPACE}++",
}
_NEXT = pattern(f"(?:{_PLAIN})*+(?:{'|'.join(f'(?P<{kind}>{form})' for kind, form in _WITHIN.items())})?")
_FENCE = r"```++[\w+-]*+"
_AROUND = {
    "fence": re.compile(f"(?P<at>{_FENCE})").search,
    "prose": re.compile(rf"(?:{SPACE}++|{_FENCE})*+(?P<at>.)").match,
    "invisible": re.compile(rf"[ \t\r\n]*+(?P<at>[\s{INVISIBLE}])").match,
}


def repairs_within(text: str, start: int, end: int) -> list[Repair]:
    """The repairs to a value that is known to be readable."""
    return [Repair(kind, found.start(kind)) for found in _NEXT.finditer(text, start, end) if (kind := found.lastgroup)]


def repairs_around(text: str, skipped: Iterable[tuple[int, int]]) -> list[Repair]:
    """The first fence, prose and invisible character in the spans that were passed over."""
    first: dict[str, Repair] = {}
    for start, end in skipped:
        for kind, find in _AROUND.items():
            if kind not in first and (found := find(text, start, end)):
                first[kind] = Repair(kind, found.start("at"))
    return list(first.values())

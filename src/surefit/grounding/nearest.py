"""What a value that stands nowhere may have been meant for: a passage, a number or a date of the input."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time
from decimal import Context, Decimal
from difflib import SequenceMatcher
from heapq import nsmallest

from surefit.base.jsontext import show
from surefit.base.wording import UNSPACED
from surefit.grounding.sources import Value
from surefit.grounding.written.numbers import is_endless

_SHOWN = 3
_TERM = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
# Only so many terms, occurrences and passages are weighed for each miss, which keeps the cost linear.
_TERMS = 60
_OCCURRENCES = 50
_CANDIDATES = 4
_LEAST_LIKENESS = 0.6


class Readings:
    """The input's numbers, or its dates, each as it is written and as it was read."""

    def __init__(self, readings: Iterable[tuple[str, Value]]) -> None:
        self._values: defaultdict[str, dict[Value, None]] = defaultdict(dict)
        for spelling, value in readings:
            self._values[spelling][value] = None
        self._by_digits: defaultdict[str, list[str]] = defaultdict(list)
        for spelling, values in self._values.items():
            for digits in {_digits(spelling), *(_digits(_spell(value)) for value in values)}:
                self._by_digits[digits].append(spelling)
        self._in_order = sorted((_position(value), each) for each, values in self._values.items() for value in values)

    def nearest(self, missed: Value) -> str:
        """Such as `"1.2万" is 12000, "5m" is 5 or 5000000`; empty if there are none."""
        position = _position(missed)
        at = bisect_left(self._in_order, (position,))
        around = dict.fromkeys(spelling for _, spelling in self._in_order[max(0, at - 2 * _SHOWN) : at + 2 * _SHOWN])

        def distance(spelling: str) -> float:
            return min(abs(_position(value) - position) for value in self._values[spelling])

        misread = self._by_digits.get(_digits(_spell(missed)))  # the same digits, with another sign or scale
        nearest = nsmallest(_SHOWN, misread or around, key=distance)
        return ", ".join(f"{show(each)} is {' or '.join(map(_spell, self._values[each]))}" for each in nearest)


class Passages:
    """A text, indexed by the starts and ends of its words, which a slip seldom spoils both."""

    def __init__(self, text: str) -> None:
        self._text, self._terms = text, list(_TERM.finditer(text))
        self._index: defaultdict[str, list[int]] = defaultdict(list)
        for number, term in enumerate(self._terms):
            for key in _keys(term[0]):
                self._index[key].append(number)

    def nearest(self, missed: str) -> str:
        """The passage that is most like a string, on one line; empty if none is much like it."""
        wanted = _TERM.findall(missed)
        votes: defaultdict[int, float] = defaultdict(float)
        for offset, term in enumerate(wanted[:_TERMS]):
            for numbers in (self._index.get(key, []) for key in _keys(term)):
                for number in numbers[:_OCCURRENCES]:
                    votes[number - offset] += 1 / len(numbers)
        aligned = (self._aligned(wanted, first) for first, _ in Counter(votes).most_common(_CANDIDATES))
        likeness, passage = max(aligned, key=lambda pair: pair[0], default=(0, ""))
        return " ".join(passage.split()) if likeness >= _LEAST_LIKENESS else ""

    def _aligned(self, wanted: list[str], first: int) -> tuple[float, str]:
        """The terms from about the `first` on that the wanted ones are most like, and how much."""
        groups = max(len(term[:40]) // 3 if term.isdecimal() else 0 for term in wanted)  # of an account's number
        slack = 2 + len(wanted) // 4 + groups
        terms = self._terms[max(0, first - slack) : first + len(wanted) + slack]
        given, written = _units(wanted, len(wanted)), _units([each[0] for each in terms], len(wanted))
        matcher = SequenceMatcher(None, [unit for unit, _ in given], [unit for unit, _ in written], autojunk=False)
        blocks = [block for block in matcher.get_matching_blocks() if block.size]
        solid = [block for block in blocks if block.size > 1] or blocks
        if not solid:
            return 0, ""
        # What the value has before its first match and after its last is taken to be a slip, and shown too.
        start = max(0, solid[0].b - solid[0].a)
        end = min(len(written), solid[-1].b + len(given) - solid[-1].a)
        matched = sum(block.size for block in blocks if start <= block.b < end)
        passage = self._text[terms[written[start][1]].start() : terms[written[end - 1][1]].end()]
        return 2 * matched / (len(given) + end - start), passage


def _keys(term: str) -> set[str]:
    term = term.casefold()
    return {term, f"{term[:3]}…", f"…{term[-3:]}"} if len(term) > 2 else {term}


def _units(terms: list[str], count: int) -> list[tuple[str, int]]:
    """What is compared, each with the number of its term: the letters of a short value, the terms of a long one."""
    folded = enumerate(term.casefold() for term in terms)
    return [(unit, number) for number, term in folded for unit in (term[:40] if count <= 12 else [term])]


def _spell(value: Value) -> str:
    if not isinstance(value, Decimal):
        return value if isinstance(value, str) else value.isoformat()
    short = value.normalize(Context(prec=8 if is_endless(value) else 40, traps=[]))
    return format(short, "f" if abs(short.adjusted()) < 40 else "e")


def _digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text)).strip("0")


def _position(value: Value) -> float:
    match value:
        case datetime():
            return value.toordinal() + _position(value.time())
        case date():
            return value.toordinal()
        case time():
            return (value.hour * 3600 + value.minute * 60 + value.second) / 86_400
    return float(value)

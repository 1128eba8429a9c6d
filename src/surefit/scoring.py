"""Field accuracy: values beside the values that were expected, one row at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, Path, dumps, show, show_path
from surefit.base.paths import FieldPath, part_at, with_part
from surefit.base.wording import plural
from surefit.contract import Contract
from surefit.exchange.outcome import NO_VALUE as NO_VALUE
from surefit.exchange.outcome import Status
from surefit.ledger import Entry
from surefit.reader import same
from surefit.tables.layout import read_json, read_label

_WHOLE = "(whole value)"
_WORST_SHOWN = 5
_ROWS_SHOWN = 50
_MISSES_SHOWN = 3


class _Mark(NamedTuple):
    path: Path
    is_right: bool
    wanted: Json
    given: Json

    @property
    def name(self) -> str:
        return show_path(self.path) or _WHOLE

    def __str__(self) -> str:
        given, wanted = ("nothing" if each is NO_VALUE else show(each, 40) for each in (self.given, self.wanted))
        return f"{self.name} has {given}, expected {wanted}"


class WrongRow(NamedTuple):
    id: Json
    paths: list[str]
    detail: str
    """The first few differences, in words."""


def wrong_fields(expected: Json, value: Json, contract: Contract[Any]) -> list[str]:
    """The paths at which a value differs from its label. `value` is JSON as it goes to the output, or NO_VALUE."""
    return [mark.name for mark in _marks(expected, value, contract) if not mark.is_right]


class Score:
    """Running counts of fields that were right. A field is a leaf of the expected value."""

    def __init__(self, contract: Contract[Any]) -> None:
        self._contract = contract
        self.rows = self.perfect_rows = 0
        self.right: Counter[str] = Counter()
        self.total: Counter[str] = Counter()
        self.wrong: list[WrongRow] = []
        """The rows that were added with an id and missed a field."""

    def add(self, expected: Json, value: Json = NO_VALUE, id: Json = None) -> list[str]:
        """Score one row, and give its `wrong_fields`."""
        marks = list(_marks(expected, value, self._contract))
        for mark in marks:
            field = FieldPath.of(mark.path).field or _WHOLE
            self.total[field] += 1
            self.right[field] += mark.is_right
        misses = [mark for mark in marks if not mark.is_right]
        paths = [miss.name for miss in misses]
        self.rows += 1
        self.perfect_rows += not misses
        if misses and id is not None:
            detail = "; ".join(map(str, misses[:_MISSES_SHOWN])) + "; …" * (len(misses) > _MISSES_SHOWN)
            self.wrong.append(WrongRow(id, paths, "no value" if value is NO_VALUE else detail))
        return paths

    @property
    def accuracy(self) -> float | None:
        """The share of all fields that were right; None until a row is scored."""
        return self.right.total() / self.total.total() if self.total else None

    def to_json(self) -> Json:
        fields = {field: {"right": self.right[field], "total": total} for field, total in self.total.items()}
        counts = {"rows": self.rows, "perfect_rows": self.perfect_rows, "accuracy": self.accuracy, "fields": fields}
        return counts | ({"wrong": [{"id": row.id, "paths": row.paths} for row in self.wrong]} if self.wrong else {})

    def __str__(self) -> str:
        if self.accuracy is None:
            return "Field accuracy: no row has an expected value."
        worst = (self.total - self.right).most_common(_WORST_SHOWN)
        lines = [
            f"Field accuracy: {self.accuracy:.1%} ({self.right.total():,} of {self.total.total():,} fields); "
            f"{self.perfect_rows:,} of {self.rows:,} rows are wholly right.",
            *(f"  {field}: {wrong:,} of {self.total[field]:,} wrong" for field, wrong in worst),
        ]
        if self.wrong:
            lines += ["Wrong rows:", *(f"  {show(row.id)}: {row.detail}" for row in self.wrong[:_ROWS_SHOWN])]
        if rest := self.wrong[_ROWS_SHOWN:]:
            lines.append(f"  and {plural(len(rest), 'more row')}: {show([row.id for row in rest], 2000)}")
        return "\n".join(lines)


def as_output(data: Json, contract: Contract[Any], otherwise: Json) -> Json:
    """Valid JSON as the output would spell its value, with the defaults filled in."""
    try:
        return contract.dump(contract.construct(read_json(dumps(data), contract)))
    except ParseError:
        return otherwise


def expected_in(cells: dict[str, Json], column: str, contract: Contract[Any], row: Json) -> Json:
    """The label among a row's cells. A blank cell gives NO_VALUE."""
    return read_label(cells.get(column, ""), contract, f"row {show(row)}: the cell in {show(column)}")


def score_column(entries: Iterable[Entry], column: str, contract: Contract[Any]) -> Score:
    """Score a run's rows against one of the input's columns. Pending rows are left out; a default is no answer."""
    score = Score(contract)
    for entry in entries:
        if entry.status and (expected := expected_in(entry.cells, column, contract, entry.id)) is not NO_VALUE:
            score.add(expected, NO_VALUE if entry.status is Status.FALLBACK else entry.value, entry.id)
    return score


def _marks(expected: Json, value: Json, contract: Contract[Any]) -> Iterator[_Mark]:
    if expected is None and not contract.fits(None):  # no answer is the right one
        yield _Mark((), value is NO_VALUE or _is_empty(value), None, value)
        return
    whole = as_output(expected, contract, NO_VALUE)
    is_partial = whole is NO_VALUE
    for path, wanted, given in _pairs(expected if is_partial else whole, value, (), is_partial):
        are_there = given is not NO_VALUE and wanted is not NO_VALUE
        is_right = are_there and (same(wanted, given) or _same_decimal(wanted, value, path, contract))
        yield _Mark(path, is_right, wanted, given)


def _same_decimal(wanted: Json, value: Json, path: Path, contract: Contract[Any]) -> bool:
    """A Decimal is written as text, and "12.50" is 12.5. It is one only where a number would fit as well."""
    if not contract.exact:
        return False
    try:
        number = Decimal(str(wanted))
        return number == Decimal(str(part_at(value, path))) and contract.fits(with_part(value, path, number))
    except InvalidOperation:
        return False


def _pairs(wanted: Json, given: Json, path: Path, is_partial: bool) -> Iterator[tuple[Path, Json, Json]]:
    """Each leaf beside what was given for it. A missing key counts as null, unless a partial label leaves it out."""
    if isinstance(wanted, dict) and (wanted or isinstance(given, dict)):
        members = given if isinstance(given, dict) else dict.fromkeys(wanted, NO_VALUE)
        extra = [] if is_partial else [key for key in members if key not in wanted and not _is_empty(members[key])]
        for key in (*wanted, *extra):
            yield from _pairs(wanted.get(key), members.get(key), (*path, key), is_partial)
        if not (wanted or extra):
            yield path, wanted, wanted
    elif isinstance(wanted, list) and (wanted or (given and isinstance(given, list))):
        items = given if isinstance(given, list) else []
        for index, item in enumerate(wanted):
            yield from _pairs(item, items[index] if index < len(items) else NO_VALUE, (*path, index), is_partial)
        yield from (((*path, index), NO_VALUE, items[index]) for index in range(len(wanted), len(items)))
    else:
        yield path, wanted, given


def _is_empty(value: Json) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value is None or value == []

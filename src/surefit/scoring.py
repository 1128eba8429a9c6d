"""Field accuracy: values beside the values that were expected, one row at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, Path, dumps, show, show_path
from surefit.base.matching import match_items
from surefit.base.paths import FieldPath, with_part
from surefit.base.wording import plural
from surefit.contract import Contract
from surefit.exchange.outcome import NO_VALUE as NO_VALUE
from surefit.exchange.outcome import Status
from surefit.ledger import Ledger, statistics
from surefit.reader import same
from surefit.schema import Field, field_tree
from surefit.tables.layout import read_json, read_label

_WHOLE = "(whole value)"
_WORST_SHOWN = 5
_ROWS_SHOWN = 50
_MISSES_SHOWN = 3


class Mark(NamedTuple):
    """One leaf of a label, beside what was given for it."""

    path: Path
    """In the label. Items that it lacks are numbered on from its last."""
    given_at: Path
    """In the value. For an item that is missing there, its list."""
    item: Path
    """The path of the innermost list item that holds it, if any."""
    wanted: Json
    given: Json
    is_right: bool = False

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
    return [mark.name for mark in marks_of(expected, value, contract) if not mark.is_right]


class Score:
    """Running counts of fields that were right. A field is a leaf of the expected value."""

    def __init__(self, contract: Contract[Any]) -> None:
        self._contract = contract
        self.rows = self.perfect_rows = 0
        self.items = self.perfect_items = 0
        """List items, expected or given. A matched pair counts once."""
        self.right: Counter[str] = Counter()
        self.total: Counter[str] = Counter()
        self.wrong: list[WrongRow] = []
        """The rows that were added with an id and missed a field."""

    def add(self, expected: Json, value: Json = NO_VALUE, id: Json = None) -> list[str]:
        """Score one row, and give its `wrong_fields`."""
        return self.count(marks_of(expected, value, self._contract), id, has_value=value is not NO_VALUE)

    def count(self, marks: Sequence[Mark], id: Json = None, *, has_value: bool = True) -> list[str]:
        """As `add`, for a row that is marked already."""
        for mark in marks:
            field = FieldPath.of(mark.path).field or _WHOLE
            self.total[field] += 1
            self.right[field] += mark.is_right
        misses = [mark for mark in marks if not mark.is_right]
        paths = [miss.name for miss in misses]
        self.rows += 1
        self.perfect_rows += not misses
        items, wrong_items = count_items(marks)
        self.items += items
        self.perfect_items += items - wrong_items
        if misses and id is not None:
            detail = "; ".join(map(str, misses[:_MISSES_SHOWN])) + "; …" * (len(misses) > _MISSES_SHOWN)
            self.wrong.append(WrongRow(id, paths, detail if has_value else "no value"))
        return paths

    @property
    def accuracy(self) -> float | None:
        """The share of all fields that were right; None until a row is scored."""
        return self.right.total() / self.total.total() if self.total else None

    def to_json(self) -> Json:
        fields = {field: {"right": self.right[field], "total": total} for field, total in self.total.items()}
        counts = {"rows": self.rows, "perfect_rows": self.perfect_rows, "accuracy": self.accuracy, "fields": fields}
        counts |= {"items": self.items, "perfect_items": self.perfect_items} if self.items else {}
        return counts | ({"wrong": [{"id": row.id, "paths": row.paths} for row in self.wrong]} if self.wrong else {})

    def __str__(self) -> str:
        if self.accuracy is None:
            return "Field accuracy: no row has an expected value."
        worst = (self.total - self.right).most_common(_WORST_SHOWN)
        items = f" and {self.perfect_items:,} of {self.items:,} list items" if self.items else ""
        lines = [
            f"Field accuracy: {self.accuracy:.1%} ({self.right.total():,} of {self.total.total():,} fields); "
            f"{self.perfect_rows:,} of {self.rows:,} rows{items} are wholly right.",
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


def score_run(ledger: Ledger, run: int, column: str, contract: Contract[Any]) -> Score:
    """Score the model's own answers against one of the input's columns, and keep each row's marks in the ledger.

    Pending rows are left out. Neither a default nor a correction is the model's answer.
    """
    score, kept = Score(contract), []
    for entry in ledger.entries(run):
        if entry.own and (expected := expected_in(entry.cells, column, contract, entry.id)) is not NO_VALUE:
            value = entry.value if entry.review is None else as_output(entry.own.data, contract, entry.own.data)
            has_value = entry.own.status != Status.FALLBACK
            marks = marks_of(expected, value if has_value else NO_VALUE, contract)
            misses = score.count(marks, entry.id, has_value=has_value)
            kept.append(statistics.Marks(entry.row, not misses, *count_items(marks)))
    statistics.keep_marks(ledger, kept)
    return score


def marks_of(expected: Json, value: Json, contract: Contract[Any]) -> list[Mark]:
    """A value beside its label, leaf by leaf. Lists are compared by matching their items, and tuples by position."""
    if expected is None and not contract.fits(None):  # no answer is the right one
        return [Mark((), (), (), None, value, value is NO_VALUE or _is_empty(value))]
    whole = as_output(expected, contract, NO_VALUE)
    root = Mark((), (), (), expected if whole is NO_VALUE else whole, value)
    takes_numbers: dict[str, bool] = {}

    def is_right(mark: Mark) -> bool:
        if mark.given is NO_VALUE or mark.wanted is NO_VALUE:
            return False
        if same(mark.wanted, mark.given):
            return True
        # A Decimal is written as text, and "12.50" is 12.5. It is one only where a number would fit as well.
        if not contract.exact or (number := _number(mark.wanted)) is None or number != _number(mark.given):
            return False
        if (field := FieldPath.of(mark.path).field) not in takes_numbers:
            takes_numbers[field] = contract.fits(with_part(value, mark.given_at, number))
        return takes_numbers[field]

    leaves = _leaves(root, _fields(contract), is_partial=whole is NO_VALUE)
    return [mark._replace(is_right=is_right(mark)) for mark in leaves]


def count_items(marks: Sequence[Mark]) -> tuple[int, int]:
    """How many list items a row has, and how many of them are wrong, missing or extra."""
    items = {mark.item for mark in marks if mark.item}
    return len(items), len(items & {mark.item for mark in marks if not mark.is_right})


@lru_cache(8)
def _fields(contract: Contract[Any]) -> Field:
    return field_tree(contract.outline)


def _number(value: Json) -> Decimal | None:
    try:
        return number if (number := Decimal(str(value))).is_finite() else None
    except InvalidOperation:
        return None


def _leaves(mark: Mark, fields: Field, is_partial: bool) -> Iterator[Mark]:
    """A missing key counts as null, unless a partial label leaves it out."""
    path, at, item, wanted, given, _ = mark
    if isinstance(wanted, dict) and (wanted or isinstance(given, dict)):
        members = given if isinstance(given, dict) else dict.fromkeys(wanted, NO_VALUE)
        extra = [] if is_partial else [key for key in members if key not in wanted and not _is_empty(members[key])]
        for key in (*wanted, *extra):
            inner = Mark((*path, key), (*at, key), item, wanted.get(key), members.get(key))
            yield from _leaves(inner, fields, is_partial)
        if not (wanted or extra):
            yield mark._replace(given=wanted)
    elif isinstance(wanted, list) and (wanted or (given and isinstance(given, list))):
        items, field = given if isinstance(given, list) else [], fields.at(path)
        is_tuple = field is not None and any("prefixItems" in option for option in field.options)
        places = range(len(items)) if is_tuple else _places(wanted, items)
        for index, (each, place) in enumerate(zip_longest(wanted, places, fillvalue=NO_VALUE)):
            here, there = (at, NO_VALUE) if place is NO_VALUE else ((*at, place), items[place])
            inner = Mark((*path, index), here, item if is_tuple else (*path, index), each, there)
            yield from _leaves(inner, fields, is_partial)
    else:
        yield mark


def _places(wanted: list[Json], given: list[Json]) -> list[Any]:
    """The index of the given item for each wanted one, or NO_VALUE, and then those of the items that are left over.

    Where one item is missing and another is extra, that is taken as one wrong item.
    """
    pairs = match_items(wanted, given)
    spare = (new for old, new in pairs if old is None)
    return [*(next(spare, NO_VALUE) if new is None else new for _, new in pairs[: len(wanted)]), *spare]


def _is_empty(value: Json) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value is None or value == []

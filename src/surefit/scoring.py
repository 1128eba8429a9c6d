"""Field accuracy: values beside the values that were expected, one row at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, Path, dumps, show, show_path
from surefit.contract import Contract
from surefit.exchange.outcome import Status
from surefit.ledger import Entry
from surefit.reader import read, same

NO_VALUE: Any = object()
"""Stands for the value of a row that fell back, and for the expected value of a row that has no label."""

_WHOLE = "(whole value)"
_WORST_SHOWN = 5


class Score:
    """Running counts of fields that were right. A field is a leaf of the expected value."""

    def __init__(self, contract: Contract[Any]) -> None:
        self._contract = contract
        self._has_null = contract.fits(None)
        self.rows = self.perfect_rows = 0
        self.right: Counter[str] = Counter()
        self.total: Counter[str] = Counter()

    def add(self, expected: Json, value: Json = NO_VALUE) -> list[str]:
        """Score one row, and give the paths that it missed. `value` is JSON as it goes to the output."""
        missed = []
        for path, is_right in self._marks(expected, value):
            field = _field(path) or _WHOLE
            self.total[field] += 1
            self.right[field] += is_right
            if not is_right:
                missed.append(show_path(path) or _WHOLE)
        self.rows += 1
        self.perfect_rows += not missed
        return missed

    @property
    def accuracy(self) -> float | None:
        """The share of all fields that were right; None until a row is scored."""
        return self.right.total() / self.total.total() if self.total else None

    def to_json(self) -> Json:
        fields = {field: {"right": self.right[field], "total": total} for field, total in self.total.items()}
        return {"rows": self.rows, "perfect_rows": self.perfect_rows, "accuracy": self.accuracy, "fields": fields}

    def __str__(self) -> str:
        if self.accuracy is None:
            return "Field accuracy: no row has an expected value."
        worst = (self.total - self.right).most_common(_WORST_SHOWN)
        return "\n".join(
            [
                f"Field accuracy: {self.accuracy:.1%} ({self.right.total():,} of {self.total.total():,} fields); "
                f"{self.perfect_rows:,} of {self.rows:,} rows are wholly right.",
                *(f"  {field}: {wrong:,} of {self.total[field]:,} wrong" for field, wrong in worst),
            ]
        )

    def _marks(self, expected: Json, value: Json) -> Iterator[tuple[Path, bool]]:
        if expected is None and not self._has_null:  # no answer is the right one
            yield (), value is NO_VALUE or _is_empty(value)
            return
        whole = as_output(expected, self._contract, NO_VALUE)
        is_partial = whole is NO_VALUE
        for path, wanted, given in _pairs(expected if is_partial else whole, value, (), is_partial):
            yield path, given is not NO_VALUE and (same(wanted, given) or self._same_decimal(wanted, value, path))

    def _same_decimal(self, wanted: Json, value: Json, path: Path) -> bool:
        """A Decimal is written as text, and "12.50" is 12.5. It is one only where a number would fit as well."""
        if not self._contract.exact:
            return False
        try:
            number = Decimal(str(wanted))
            return number == Decimal(str(_at(value, path))) and self._contract.fits(_put(value, path, number))
        except (InvalidOperation, LookupError, TypeError):
            return False


def as_output(data: Json, contract: Contract[Any], otherwise: Json) -> Json:
    """Valid JSON as the output would spell its value, with the defaults filled in."""
    try:
        return contract.dump(contract.build(_read_json(dumps(data), contract)))
    except ParseError:
        return otherwise


def expected_in(cells: dict[str, Json], column: str, contract: Contract[Any], row: Json) -> Json:
    """The expected value among a row's cells, where it may be JSON text. A blank cell gives NO_VALUE."""
    cell = cells.get(column, "")
    if not isinstance(cell, str):
        return cell
    if not (text := cell.strip()):
        return NO_VALUE
    try:
        data = _read_json(text, contract)
    except ParseError as error:
        if contract.fits(text):
            return text
        raise ContractError(f"row {show(row)}: the cell in {show(column)} is not JSON ({error})") from None
    return text if data is not None and contract.fits(text) and not contract.fits(data) else data


def score_column(entries: Iterable[Entry], column: str, contract: Contract[Any]) -> Score:
    """Score a run's rows against one of the input's columns. Pending rows are left out; a default is no answer."""
    score = Score(contract)
    for entry in entries:
        if entry.status and (expected := expected_in(entry.cells, column, contract, entry.id)) is not NO_VALUE:
            score.add(expected, NO_VALUE if entry.status is Status.FALLBACK else entry.value)
    return score


def _read_json(text: str, contract: Contract[Any]) -> Json:
    """The reader also takes a dict as Python prints it, which is how pandas saves one."""
    return read(text, accepts=contract.fits, exact=contract.exact).data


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
        yield from (((*path, index), None, NO_VALUE) for index in range(len(wanted), len(items)))
    else:
        yield path, wanted, given


def _is_empty(value: Json) -> bool:
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value is None or value == []


def _field(path: Path) -> str:
    return "".join("[]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def _at(data: Json, path: Path) -> Json:
    return _at(data[path[0]], path[1:]) if path else data


def _put(data: Json, path: Path, leaf: Json) -> Json:
    if not path:
        return leaf
    changed = data.copy()
    changed[path[0]] = _put(data[path[0]], path[1:], leaf)
    return changed

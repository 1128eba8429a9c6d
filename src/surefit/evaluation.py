"""Labelled rows: reading them, holding some out, trying a model on them, and telling a difference from chance."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple, TypeVar, Unpack

from surefit import tables
from surefit.base.errors import InputError, ProviderError
from surefit.base.jsontext import Json, dumps, show
from surefit.batch import Batch, run_batch
from surefit.batch.run import InputOptions
from surefit.contract import Contract
from surefit.nearest import plain
from surefit.runtime.askers import Pipeline
from surefit.runtime.extractor import Extractor
from surefit.scoring import NO_VALUE
from surefit.tables.layout import read_label

T = TypeVar("T")

_INPUT, _LABEL = "surefit input", "surefit label"  # columns of our own, since the user's are the context


class LabelledRow(NamedTuple):
    input: Any
    """A text, chat messages or a file's path."""
    expected: Json
    """None where no answer is the right one, and NO_VALUE where nobody knows."""
    cells: Mapping[str, Json] = {}
    place: str = ""
    """Where it stands, for an error's message."""


def read_labelled(
    rows: tables.Source, contract: Contract[Any] | None, **reading: Unpack[InputOptions]
) -> Iterator[LabelledRow]:
    """The rows of a table with a column `expected`, or pairs of a text and its value. Each must have a label."""
    file = rows if isinstance(rows, str | PathLike) else None
    for row in tables.read_inputs(as_table(rows), also=["expected"], **reading):
        place = f"{file}, line {row.line}" if file else f"row {show(row.id)}"
        expected = row.cells.get("expected", NO_VALUE)
        if contract and expected is not NO_VALUE:
            expected = read_label(expected, contract, f"{place}: expected")
        if expected is NO_VALUE:
            raise InputError(f"{place}: there is no expected value. For no answer, write null.")
        yield LabelledRow(row.text, expected, row.cells, place)


def as_table(rows: tables.Source) -> tables.Source:
    """With each pair of a text and its value as a row."""
    if not isinstance(rows, list | tuple):
        return rows
    return [dict(zip(("text", "expected"), row, strict=False)) if isinstance(row, tuple) else row for row in rows]


def has_seen(plan: Pipeline[Any]) -> Callable[[object], bool]:
    """Tells whether an input is among the examples, or the rows that a model was trained on."""
    shown = {plain(example.text) for example in plan.examples}
    trained = [model.trained for model in plan.all_models if model.trained]
    return lambda text: isinstance(text, str) and (plain(text) in shown or any(each.covers(text) for each in trained))


def hold_out(rows: Sequence[T], count: int, text: Callable[[T], str]) -> tuple[list[T], list[T]]:
    """`count` rows as if drawn at random, and the rest. The texts decide, so the rows' order makes no difference."""
    seen, keys = Counter[str](), []
    for each in map(text, rows):
        key = f"{each}\0{seen[each]}" if seen[each] else each  # so that a text's repeats are spread like other rows
        keys.append(hashlib.sha256(key.encode(errors="replace")).digest())
        seen[each] += 1
    mixed = [rows[index] for index in sorted(range(len(rows)), key=keys.__getitem__)]
    return mixed[:count], mixed[count:]


def evaluate(extractor: Extractor[T], rows: Sequence[LabelledRow], **options: Any) -> Batch[T]:
    """The model's own answers to the rows, with their `score`. `options` are those of `run_batch`."""
    table = [{**row.cells, _INPUT: row.input, _LABEL: _as_cell(row.expected)} for row in rows]
    return run_trial(extractor, table, column=_INPUT, expected=_LABEL, **options)


def run_trial(extractor: Extractor[T], rows: tables.Source, **options: Any) -> Batch[T]:
    """A run that only measures: no correction is merged, nothing is queued, and every row is answered."""
    batch = run_batch(extractor.replace(trial=True, fallback=None, deadline=None), rows, **options)
    if batch.pending:
        name = extractor.models[0].name
        raise ProviderError(f"{name} left rows unanswered: {batch.stopped}. Try again to go on.", True)
    return batch


def chance_of_losing(lost: int, gained: int) -> float:
    """How likely one of two equal models is to lose this badly, on the rows where they part.

    It is McNemar's test, one-sided and with the mid-p value, which needs no large counts.
    """
    total, ways, worse = lost + gained, 1, 0
    for count in range(gained):
        worse, ways = worse + ways, ways * (total - count) // (count + 1)
    return (2 * worse + ways) / (2 << total)


def _as_cell(label: Json) -> str:
    return "" if label is NO_VALUE else dumps(label)

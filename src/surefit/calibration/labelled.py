"""The rows to calibrate on: each with a valid label, each once, and none that the model has been shown."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Unpack

from surefit import tables
from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, dumps, show
from surefit.base.wording import plural
from surefit.batch.entering import InputOptions
from surefit.decide.task import Task
from surefit.exchange.outcome import Example
from surefit.guard.telemetry import log
from surefit.nearest import plain
from surefit.reader import same
from surefit.scoring import NO_VALUE, expected_in


class LabelledInput(NamedTuple):
    row: tables.InputRow
    expected: Json


def read_labelled(
    task: Task[Any], rows: tables.Source, **reading: Unpack[InputOptions]
) -> tuple[list[LabelledInput], list[Example]]:
    """The rows to ask, and those that the model has seen, which can only add to the vocabulary."""
    shown = {plain(example.text) for example in task.examples}
    kept: dict[str, LabelledInput] = {}
    seen: list[Example] = []
    repeated = 0
    for each in _with_labels(task, tables.read_inputs(rows, also=["expected"], **reading)):
        text = each.row.text
        key = folded = plain(text) if isinstance(text, str) else str(text)
        if task.takes_context:  # the same text may then have another right answer
            key += dumps({name: cell for name, cell in each.row.cells.items() if name not in ("id", "expected")})
        if folded in shown or (isinstance(text, str) and any(model.has_learned(text) for model in task.models)):
            seen.append(Example(str(text), each.expected))
        elif (first := kept.setdefault(key, each)) is not each:
            repeated += 1
            if first.row.text == text and not same(first.expected, each.expected):
                ids = f"{show(first.row.id)} and {show(each.row.id)}"
                raise ContractError(f"The rows {ids} have the same text and different labels. Keep the right one.")
    if seen:
        log.warning("Left out %s that the model has seen, as an example or in training.", plural(len(seen), "row"))
    if repeated:
        log.warning("Left out %s of another row's text.", plural(repeated, "repeat"))
    return list(kept.values()), seen


def _with_labels(task: Task[Any], rows: Iterator[tables.InputRow]) -> Iterator[LabelledInput]:
    """A label must be whole: a field that it leaves out could be wrong unseen."""
    for row in rows:
        expected = expected_in(row.cells, "expected", task.contract, row.id)
        if expected is NO_VALUE:
            raise ContractError(f"The row {show(row.id)} has no expected value. For no answer, write null.")
        if expected is not None:
            what = f"The expected value of the row {show(row.id)}"
            expected = task.contract.as_data(expected, what)
            try:
                task.contract.construct(expected)
            except ParseError as error:
                raise ContractError(f"{what} does not satisfy the contract: {error}") from None
        yield LabelledInput(row, expected)

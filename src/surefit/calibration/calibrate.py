"""From labelled rows to a calibration, or to what they can show instead."""

from __future__ import annotations

import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Unpack
from uuid import uuid4

from surefit import tables
from surefit.base.errors import ConfigError, InputError, ParseError, SurefitError, needs_extra
from surefit.base.jsontext import Json, Path, dumps
from surefit.base.problems import Problem, Reason
from surefit.base.wording import plural
from surefit.batch import Tally
from surefit.batch.run import BatchOptions, InputOptions, split_limits
from surefit.calibration.assessing import Assessing
from surefit.calibration.calibration import RISK, Calibration, flawless_rows_needed, percent, table
from surefit.calibration.features import Evidence, MarkedAnswer, MarkedRow, Vocabulary
from surefit.contract import Contract
from surefit.decide.conversation import Turn
from surefit.decide.inputs import File, input_of, source_of
from surefit.evaluation import LabelledRow, evaluate, has_seen, read_labelled
from surefit.exchange.outcome import Example
from surefit.job import JobSpec
from surefit.ledger import Ledger, labels
from surefit.ledger.documents import text_of
from surefit.reader import same
from surefit.runtime.askers import Pipeline, identify
from surefit.runtime.extractor import Extractor
from surefit.runtime.telemetry import log
from surefit.schema import resolve
from surefit.scoring import NO_VALUE, marks_of


def unseen(plan: Pipeline[Any], rows: Iterable[LabelledRow]) -> tuple[list[LabelledRow], list[Example]]:
    """The rows to ask, and those that the model has seen, which can only add to the vocabulary."""
    is_seen, kept, seen = has_seen(plan), [], []
    for row in rows:
        if isinstance(text := row.input, str) and is_seen(text):
            seen.append(Example(text, None if row.expected is NO_VALUE else row.expected))
        else:
            kept.append(row)
    if seen:
        log.warning("Left out %s that the model has seen, as an example or in training.", plural(len(seen), "row"))
    return kept, seen


def _given(plan: Pipeline[Any], rows: tables.Source, **reading: Unpack[InputOptions]) -> Iterator[LabelledRow]:
    """A repeat counts like any row, as it does in a run. Only another id or context can give it another label."""
    firsts: dict[str, LabelledRow] = {}
    for row in read_labelled(rows, plan.contract, **reading):
        yield (row := _whole(row, plan.contract))
        if not (plan.takes_context or (reading.get("id") or "id") in row.cells):
            first = firsts.setdefault(str(row.input), row)
            if not same(first.expected, row.expected):
                raise InputError(f"{row.place} has the text of {first.place}, with different labels. Keep one.")


def _whole(row: LabelledRow, contract: Contract[Any]) -> LabelledRow:
    """A label must be whole: a field that it leaves out could be wrong unseen."""
    if row.expected is None:
        return row
    try:
        contract.construct(expected := contract.as_data(row.expected, f"{row.place}: the expected value"))
    except ParseError as error:
        raise InputError(f"{row.place}: the expected value does not satisfy the contract: {error}") from None
    return row._replace(expected=expected)


_UNCHECKED = (
    "%d of the %d rows that were drawn have no label, as they wait or were dismissed. Any answer to those counts as "
    "wrong, so review them to get a tighter bound."
)
_PLACE = "surefit row"  # a cell of our own, by which an answer's evidence finds its row


class _Collector(Assessing):
    """Keeps each row's evidence, as a run with a calibration will see it."""

    def __init__(self, contract: Contract[Any], readings: int, logprobs: bool) -> None:
        self.keys, self.readings, self._logprobs = keys_of(contract), readings, logprobs
        self.evidence: dict[int, Evidence] = {}

    def admit(self, job: JobSpec) -> None:
        """Any job can be measured."""

    def describe(self) -> Json:
        return {"collector": uuid4().hex}  # an outcome carried over from an earlier run would leave no evidence

    def wants_logprobs(self, rank: int) -> bool:
        return self._logprobs

    def assess(self, evidence: Evidence, turn: Turn) -> tuple[dict[str, float], tuple[Problem, ...]]:
        reply = evidence.reply if self._logprobs else replace(evidence.reply, tokens=(), scores={})
        self.evidence[turn.row.context[_PLACE]] = replace(evidence, reply=reply)
        return {}, ()


def ask(
    extractor: Extractor[Any], labelled: Sequence[LabelledRow], readings: int, logprobs: bool, **options: Any
) -> list[MarkedRow]:
    """Each model is asked alone, so that an outage leaves its rows pending and no other answers in its place.

    That is what it would answer in the list, since the next model starts afresh.
    """
    contract, cases = extractor.contract, list[MarkedRow]()
    rows = [row._replace(cells={**row.cells, _PLACE: place}) for place, row in enumerate(labelled)]
    for rank, model in enumerate(extractor.plan.models):
        collector = _Collector(contract, readings, logprobs)
        batch = evaluate(extractor.replace(model=model, calibration=collector), rows, **options)
        for place, (entry, row) in enumerate(zip(batch.ledger.entries(batch.run.id), rows, strict=True)):
            if not rank:
                text = input_of(row.input).text if isinstance(row.input, list) else text_of(batch.ledger, entry.input)
                cases.append(MarkedRow(Example(text, None if row.expected is NO_VALUE else row.expected), {}, set()))
            if entry.has_value:
                cases[place].answers[rank] = MarkedAnswer(collector.evidence[place], _wrong(row, entry.value, contract))
            elif entry.reason in (Reason.REFUSED, Reason.MAX_STEPS):
                cases[place].ended_by.add(rank)
    return cases


def _wrong(row: LabelledRow, value: Json, contract: Contract[Any]) -> list[Path]:
    """An answer that nobody checked is taken as wrong. To leave it out would flatter the model."""
    if row.expected is NO_VALUE:
        return [()]
    return [mark.given_at for mark in marks_of(row.expected, value, contract) if not mark.is_right]


def keys_of(contract: Contract[Any]) -> list[str]:
    return list(resolve(contract.outline, contract.outline).get("properties", ()))


class CalibrationError(SurefitError):
    """The labelled rows cannot show the bound. The message says what they can show."""


def calibrate(
    extractor: Extractor[Any],
    rows: tables.Source | None = None,
    *,
    max_error: float,
    readings: int = 0,
    logprobs: bool = True,
    ledger: str | PathLike[str] | None = None,
    on_progress: Callable[[Tally], object] | None = None,
    **options: Unpack[BatchOptions],
) -> Calibration:
    """A calibration under which, with 95% confidence, at most `max_error` of the accepted rows have a wrong field.

    `rows` have a `text` and an `expected` value; by default they are the task's audited rows. Each answer is compared
    with `readings` further ones, here and in every run. With a ledger, another `max_error` sends nothing.
    """
    if not (isinstance(max_error, int | float) and 0 < max_error < 1):
        raise ConfigError(f"max_error must be a share between 0 and 1, such as 0.05 for 5%, not {max_error!r}.")
    if not (isinstance(readings, int) and readings >= 0):
        raise ConfigError(f"readings must be 0 or more, not {readings!r}.")
    if extractor.plan.options.get("split") and len(extractor.plan.models) > 1:
        raise ConfigError("With split, calibrate takes one model: several could each answer a part of one row.")
    with needs_extra("calibration"):
        from surefit.calibration.threshold import Trials

    extractor = extractor.replace(calibration=None, ledger=ledger or extractor.ledger)
    limits, reading = split_limits(extractor, options)
    given = _audited(extractor) if rows is None else _given(extractor.plan, rows, **reading)
    labelled, seen = unseen(extractor.plan, given)
    if unchecked := sum(row.expected is NO_VALUE for row in labelled):
        log.warning(_UNCHECKED, unchecked, len(labelled))
    if len(labelled) - unchecked < flawless_rows_needed(max_error):
        raise CalibrationError(_too_few(len(labelled) - unchecked, max_error))
    cases = ask(extractor, labelled, readings, logprobs, id=reading.get("id"), on_progress=on_progress, **limits)
    _warn_of_weak_signals(extractor, cases)

    learned = (Vocabulary(model.trained.vocabulary) for model in extractor.plan.models if model.trained)
    trials = Trials(cases, len(extractor.plan.models), sum(learned, Vocabulary.of([*extractor.plan.examples, *seen])))
    trial = trials.at(max_error)
    if (threshold := trial.threshold(max_error)) is None:
        tradeoff = table(points := trial.tradeoff(None), trial.rows)
        if any(point.bound <= max_error for point in points):
            tradeoff += "\nThe first threshold to be tested failed, and the best of many lines is partly luck."
        raise CalibrationError(
            f"These labels cannot show that at most {percent(max_error)} of the accepted rows are wrong.\n"
            f"{tradeoff}\n{trials.advice(max_error)}"
        )
    return Calibration(
        max_error,
        threshold,
        [trial.threshold(max_error, alone=rank) for rank in range(len(extractor.plan.models))],
        readings,
        trial.rows,
        trial.tradeoff(threshold),
        extractor.job.answer_digests,
        keys_of(extractor.contract),
        trial.scorers,
        trial.vocabulary,
    )


def _audited(extractor: Extractor[Any]) -> list[LabelledRow]:
    if extractor.ledger is None:
        raise ConfigError("Give labelled rows, or a ledger that holds the task's audited rows.")
    ledger = extractor.ledger if isinstance(extractor.ledger, Ledger) else Ledger(extractor.ledger)
    if not (drawn := labels.audited(ledger, extractor.job)):
        raise CalibrationError(
            f"The task {extractor.job.name} has no audited rows. "
            "Give labelled rows, or audit some: surefit review sample 300, then surefit ui."
        )
    rows = [LabelledRow(_input(ledger, input), expected, cells) for input, cells, expected in drawn]
    if len({dumps(row.cells.get("id")) for row in rows}) < len(rows):  # they come from several tables or calls
        return [row._replace(cells={name: cell for name, cell in row.cells.items() if name != "id"}) for row in rows]
    return rows


def _input(ledger: Ledger, stored: Json) -> object:
    """A file that has gone or changed since is asked as the text that it had."""
    if not isinstance(file := source_of(stored), File):
        return stored
    path = pathlib.Path(file.path)
    return path if identify(path)["sha256"] == file.sha256 else text_of(ledger, stored)


def _too_few(rows: int, max_error: float) -> str:
    best = f"Even with no error, {plural(rows, 'row')} can show only {1 - RISK ** (1 / rows):.1%}." if rows else ""
    return (
        f"A bound of {percent(max_error)} takes at least {flawless_rows_needed(max_error):,} labelled rows that the "
        f"model has not seen. {best or 'There are none.'}"
    )


def _warn_of_weak_signals(extractor: Extractor[Any], cases: Sequence[MarkedRow]) -> None:
    for rank, model in enumerate(extractor.plan.models):
        answers = [case.answers[rank].answer for case in cases if rank in case.answers]
        agreed = [same(reading, answer.data) for answer in answers for reading in answer.readings]
        if agreed and all(agreed):
            log.warning("No further reading of %s differed from its first, so they only add to the cost.", model.name)
        elif answers and not agreed and not any(answer.reply.has_odds for answer in answers):
            log.warning(
                "%s gave no log-probabilities, so its confidence rests on the labels and the input alone. "
                "Further readings tell more, at one request each (readings=2, or --readings 2).",
                model.name,
            )

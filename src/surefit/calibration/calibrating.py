"""From labelled rows to a calibration, or to what they can show instead."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Unpack

from surefit import tables
from surefit.base.errors import ContractError, SurefitError, needs_extra
from surefit.base.wording import plural
from surefit.batch import Tally
from surefit.batch.entering import InputOptions
from surefit.calibration.answers import MarkedRow
from surefit.calibration.asking import Probe, ask, keys_of
from surefit.calibration.calibration import Calibration, identity
from surefit.calibration.labelled import read_labelled
from surefit.calibration.tradeoff import RISK, flawless_rows_needed, percent, table
from surefit.calibration.vocabulary import Vocabulary
from surefit.guard.extractor import Extractor
from surefit.guard.telemetry import log
from surefit.ledger import Ledger, labels
from surefit.reader import same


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
    concurrency: int | None = None,
    requests_per_minute: float | None = None,
    tokens_per_minute: float | None = None,
    token_budget: int | None = None,
    on_progress: Callable[[Tally], object] | None = None,
    **reading: Unpack[InputOptions],
) -> Calibration:
    """A calibration under which, with 95% confidence, at most `max_error` of the accepted rows have a wrong field.

    `rows` have a `text` and an `expected` value; by default they are the task's audited rows. Each answer is compared
    with `readings` further ones, here and in every run. With a ledger, another `max_error` sends nothing.
    """
    if not (isinstance(max_error, int | float) and 0 < max_error < 1):
        raise ContractError(f"max_error must be a share between 0 and 1, such as 0.05 for 5%, not {max_error!r}.")
    if not (isinstance(readings, int) and readings >= 0):
        raise ContractError(f"readings must be 0 or more, not {readings!r}.")
    if extractor.task.options.get("split") and len(extractor.models) > 1:
        raise ContractError("With split, calibrate takes one model: several could each answer a part of one row.")
    with needs_extra("calibration"):
        from surefit.calibration.trial import Trials

    extractor = extractor.replace(calibration=None, ledger=ledger or extractor.ledger)
    labelled, seen = read_labelled(extractor.task, _audited(extractor) if rows is None else _as_rows(rows), **reading)
    if len(labelled) < flawless_rows_needed(max_error):
        raise CalibrationError(_too_few(len(labelled), max_error))
    cases = ask(
        extractor,
        labelled,
        Probe(logprobs, readings),
        id=reading.get("id"),
        concurrency=concurrency,
        requests_per_minute=requests_per_minute,
        tokens_per_minute=tokens_per_minute,
        token_budget=token_budget,
        on_progress=on_progress,
    )
    _warn_of_weak_signals(extractor, cases)

    learned = (Vocabulary(model.learned_words()) for model in extractor.models)
    trials = Trials(cases, len(extractor.models), sum(learned, Vocabulary.of([*extractor.task.examples, *seen])))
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
        [trial.threshold(max_error, alone=rank) for rank in range(len(extractor.models))],
        readings,
        trial.rows,
        trial.tradeoff(threshold),
        identity(extractor.job),
        keys_of(extractor.contract),
        trial.scorers,
        trial.vocabulary,
    )


def _as_rows(rows: tables.Source) -> tables.Source:
    """Pairs of a text and its value are taken too, as they are for examples."""
    if not isinstance(rows, list | tuple):
        return rows
    return [dict(zip(("text", "expected"), row, strict=False)) if isinstance(row, tuple) else row for row in rows]


def _audited(extractor: Extractor[Any]) -> tables.Source:
    if extractor.ledger is None:
        raise ContractError("Give labelled rows, or a ledger that holds the task's audited rows.")
    if not (audited := labels.audited(Ledger(extractor.ledger), extractor.job)):
        raise CalibrationError(
            f"The task {extractor.job.name} has no audited rows from a run without a calibration. "
            "Give labelled rows, or audit some: surefit review sample 300, then surefit ui."
        )
    return [example._asdict() for example in audited]


def _too_few(rows: int, max_error: float) -> str:
    best = f"Even with no error, {plural(rows, 'row')} can show only {1 - RISK ** (1 / rows):.1%}." if rows else ""
    return (
        f"A bound of {percent(max_error)} takes at least {flawless_rows_needed(max_error):,} labelled rows that the "
        f"model has not seen. {best or 'There are none.'}"
    )


def _warn_of_weak_signals(extractor: Extractor[Any], cases: Sequence[MarkedRow]) -> None:
    for rank, model in enumerate(extractor.models):
        answers = [case.answers[rank].answer for case in cases if rank in case.answers]
        agreed = [same(reading, answer.data) for answer in answers for reading in answer.readings]
        if agreed and all(agreed):
            log.warning("No further reading of %s differed from its first, so they only add to the cost.", model.name)
        elif answers and not agreed and not any(answer.reply.tokens for answer in answers):
            log.warning(
                "%s gave no log-probabilities, so its confidence rests on the labels and the input alone. "
                "Further readings tell more, at one request each (readings=2, or --readings 2).",
                model.name,
            )

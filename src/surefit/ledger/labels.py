"""A task's rows as labelled examples, to learn from and to calibrate on."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.contract import Contract
from surefit.corrections import Change
from surefit.exchange.outcome import NO_VALUE, Example
from surefit.job import JobSpec
from surefit.ledger import codec, tasks
from surefit.ledger.documents import example_text
from surefit.ledger.store import Ledger

_CORRECTED = """SELECT entries.row, given_id, input, reviews.value, schema,
        iif(status = 'reviewed' AND entries.review = reviews.id, coalesce(data, entries.value), NULL)
    FROM standings JOIN items ON items.id = standings.item JOIN reviews ON reviews.id = items.review
    JOIN jobs ON jobs.id = reviews.job JOIN entries ON entries.row = standings.row
    WHERE standings.task = ? AND state = 'resolved'"""
_DRAWN = """SELECT input, cells, iif(state = 'resolved', reviews.value, NULL), schema
    FROM (SELECT DISTINCT item, nth FROM draws) JOIN standings USING (item) JOIN entries ON entries.row = standings.row
    JOIN items ON items.id = standings.item LEFT JOIN reviews ON reviews.id = items.review
    LEFT JOIN jobs ON jobs.id = reviews.job WHERE standings.task = ? ORDER BY standings.row"""
_ANSWERED = f"""SELECT entries.row, given_id, input, coalesce(data, value), schema, NULL
    FROM standings JOIN entries USING (row) JOIN jobs ON jobs.id = job
    WHERE standings.task = ? AND state = 'accepted' AND ? = (
        SELECT model FROM run_attempts WHERE row = entries.row AND {codec.ANSWERED} ORDER BY number DESC
    )"""


class Label(NamedTuple):
    id: Json
    text: str
    expected: Json


class DrawnRow(NamedTuple):
    input: Json
    cells: dict[str, Json]
    expected: Json
    """NO_VALUE where it waits, was dismissed, or was corrected under a contract that lacked some of the fields."""


def corrected(ledger: Ledger, job: JobSpec) -> list[Label]:
    """The standing corrections of the job's task that fit its schema, confirmations included.

    A field that the schema has gained since is as a run merged it.
    """
    return list(_labels(ledger, job, _CORRECTED))


def reviewed(ledger: Ledger, job: JobSpec) -> list[Example]:
    return [Example(text, expected) for _, text, expected in corrected(ledger, job)]


def answered_by(ledger: Ledger, job: JobSpec, model: str) -> list[Example]:
    """The task's rows whose accepted value is that model's, and which no person has or had in hand."""
    return [Example(text, expected) for _, text, expected in _labels(ledger, job, _ANSWERED, model)]


def audited(ledger: Ledger, job: JobSpec) -> list[DrawnRow]:
    """All the task's rows that were drawn at random, with a label or not. A repeat comes as often as it was drawn."""
    contract, schema, rows = Contract(job.schema).closed(), codec.encode(job.schema), []
    for input, cells, value, reviewed_under in ledger.query(_DRAWN, (_task(ledger, job),)):
        label = NO_VALUE if value is None else as_label(value, reviewed_under, schema)
        fits = label is not NO_VALUE and contract.fits(label)
        rows.append(DrawnRow(codec.decode(input), codec.decode(cells), label if fits else NO_VALUE))
    return rows


def as_label(value: str, then: str, now: str, merged: str | None = None) -> Json:
    """A stored value, carried from one stored schema to another. Gained fields come from `merged`.

    Without that it is NO_VALUE, since as it stands it would say that those fields are to be left out.
    """
    change = _change(then, now)
    if change.gained and not merged:
        return NO_VALUE
    return change.merged(codec.decode(value), codec.decode(merged), as_draft=True)


@lru_cache(16)
def _change(then: str, now: str) -> Change:
    return Change(codec.decode(then), codec.decode(now))


def _task(ledger: Ledger, job: JobSpec) -> int | None:
    with ledger.connection() as db:
        return tasks.find_task(db, job, ledger.folder)


def _labels(ledger: Ledger, job: JobSpec, sql: str, *parameters: object) -> Iterator[Label]:
    """A value from before the schema changed may be no answer to it, and an image that was never read has no text."""
    contract, now = Contract(job.schema).closed(), codec.encode(job.schema)
    for _, id, input, value, schema, merged in ledger.query(f"{sql} ORDER BY 1", (_task(ledger, job), *parameters)):
        expected = as_label(value, schema, now, merged)
        if expected is not NO_VALUE and contract.fits(expected) and (text := example_text(ledger, codec.decode(input))):
            yield Label(codec.decode(id), text, expected)

"""A task's rows as labelled examples, to learn from and to calibrate on."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.contract import Contract
from surefit.corrections import Change
from surefit.exchange.outcome import Example
from surefit.job import JobSpec
from surefit.ledger import codec, tasks
from surefit.ledger.documents import example_text
from surefit.ledger.store import Ledger

_CORRECTED = """SELECT entries.row, given_id, input, reviews.value, schema,
        iif(status = 'reviewed' AND entries.review = reviews.id, coalesce(data, entries.value), NULL)
    FROM standings JOIN items ON items.id = standings.item JOIN reviews ON reviews.id = items.review
    JOIN jobs ON jobs.id = reviews.job JOIN entries ON entries.row = standings.row
    WHERE standings.task = ? AND state = 'resolved'"""
_AUDITED = f"{_CORRECTED} AND sampled IN (SELECT id FROM runs WHERE json_extract(settings, '$.calibration') ISNULL)"
_ANSWERED = f"""SELECT entries.row, given_id, input, coalesce(data, value), schema, NULL
    FROM standings JOIN entries USING (row) JOIN jobs ON jobs.id = job
    WHERE standings.task = ? AND state = 'accepted' AND ? = (
        SELECT model FROM run_attempts WHERE row = entries.row AND {codec.ANSWERED} ORDER BY number DESC
    )"""


class Label(NamedTuple):
    id: Json
    text: str
    expected: Json


def corrected(ledger: Ledger, job: JobSpec) -> list[Label]:
    """The standing corrections of the job's task that fit its schema, confirmations included.

    A field that the schema has gained since is as a run merged it.
    """
    return list(_labels(ledger, job, _CORRECTED, takes_merged=True))


def reviewed(ledger: Ledger, job: JobSpec) -> list[Example]:
    return [Example(text, expected) for _, text, expected in corrected(ledger, job)]


def audited(ledger: Ledger, job: JobSpec) -> list[Example]:
    """Only those that were drawn at random, and not from the confident rows that a calibration let through."""
    return [Example(text, expected) for _, text, expected in _labels(ledger, job, _AUDITED)]


def answered_by(ledger: Ledger, job: JobSpec, model: str) -> list[Example]:
    """The task's rows whose accepted value is that model's, and which no person has or had in hand."""
    return [Example(text, expected) for _, text, expected in _labels(ledger, job, _ANSWERED, model)]


def _labels(ledger: Ledger, job: JobSpec, sql: str, *parameters: object, takes_merged: bool = False) -> Iterator[Label]:
    """A value from before the schema changed may be no answer to it, and an image that was never read has no text."""
    contract = Contract(job.schema).closed()
    change_since = cache(lambda schema: Change(codec.decode(schema), job.schema))
    with ledger.connection() as db:
        task = tasks.find_task(db, job, ledger.folder)
    for _, id, input, value, schema, merged in ledger.query(f"{sql} ORDER BY 1", (task, *parameters)):
        change = change_since(schema)
        if change.gained and not (takes_merged and merged):
            continue  # as it stands, it would say that the new fields are to be left out
        expected = change.merged(codec.decode(value), codec.decode(merged), as_draft=True)
        if contract.fits(expected) and (text := example_text(ledger, codec.decode(input))):
            yield Label(codec.decode(id), text, expected)

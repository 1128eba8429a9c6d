"""Single calls in the ledger."""

import os
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from surefit.base.jsontext import Json, dumps
from surefit.contract import Context
from surefit.corrections import Correction
from surefit.exchange.outcome import Outcome
from surefit.job import JobSpec
from surefit.ledger import Ledger, LedgerError, as_stored, labels
from surefit.runtime.askers import Call, Pipeline
from surefit.runtime.telemetry import log

T = TypeVar("T")


class CallLog:
    def __init__(self, path: str | os.PathLike[str], plan: Pipeline[Any], job: JobSpec) -> None:
        self.ledger, self._job = Ledger(path), job
        learn_from(self.ledger, plan, job)

    def correction(self, call: Call[T]) -> Correction | None:
        return self.ledger.correction(self._job, call.source.to_json())

    def keep(self, call: Call[T], outcome: Outcome[T], correction: Correction | None) -> Outcome[T]:
        """The outcome, with its id."""
        try:
            id = self._record(call, outcome.id, as_stored(outcome, call.plan.contract), correction)
        except LedgerError as error:
            error.outcome = outcome  # type: ignore[attr-defined]
            raise
        return replace(outcome, id=id)

    def keep_pending(self, call: Call[T], id: Json) -> None:
        """For a call that ends in an error, which a failure here must not hide."""
        try:
            self._record(call, id, None, None)
        except LedgerError as error:
            log.error("The replies of an interrupted call were not kept: %s", error)

    def _record(self, call: Call[T], id: Json, outcome: Outcome[Any] | None, correction: Correction | None) -> Json:
        row = call.row
        details: dict[str, Any] = {"cells": _storable(call.cells), "instructions": row.instructions or ""}
        return self.ledger.record(
            self._job, call.source.to_json(), row.new, outcome, id=id, correction=correction, **details
        )


def learn_from(ledger: Ledger, plan: Pipeline[Any], job: JobSpec) -> None:
    if plan.options.get("learn"):
        plan.learn(labels.reviewed(ledger, job))


def _storable(context: Context) -> dict[str, Json]:
    """Its plain data, for the checks on a reviewer's correction. A client or a connection is left out."""
    kept = {}
    for name, value in context.items():
        with suppress(TypeError, ValueError):
            dumps(value)
            kept[str(name)] = value
    return kept

"""Ending a row without a request: from a correction, from stored replies, or because it has no text."""

from dataclasses import replace
from typing import Any, TypeVar

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, dumps
from surefit.contract import Contract
from surefit.exchange.outcome import Outcome, Status
from surefit.guard.extractor import Extractor
from surefit.ledger import Call, Settled

T = TypeVar("T")


def settled(contract: Contract[Any], call: Call, outcome: Outcome[Any]) -> Settled:
    return Settled(call, replace(outcome, _value=contract.dump(outcome.value)) if outcome.has_value else outcome)


def rebuild(contract: Contract[T], data: Json) -> T:
    """The value of stored JSON, whose numbers are read as they would be from a reply."""
    return contract.build(contract.decode(dumps(data)))


def without_request(extractor: Extractor[Any], call: Call) -> Settled | None:
    if row := corrected(extractor.contract, call):
        return row
    is_new_text = not call.attempts and isinstance(call.input, str) and call.input.strip()
    outcome = None if is_new_text else extractor.rejudge(call.input, call.attempts)
    return settled(extractor.contract, call, outcome) if outcome else None


def corrected(contract: Contract[Any], call: Call) -> Settled | None:
    """A correction that today's checks refuse is not merged, and its row goes back to the queue."""
    if call.correction is None:
        return None
    try:
        value = rebuild(contract, call.correction.value)
    except ParseError:
        return None
    return settled(contract, call, Outcome(Status.REVIEWED, value, call.correction.value, attempts=call.attempts))

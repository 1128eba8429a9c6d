"""The verdict on one reply: its stop reason first, then its reading, the contract and the input."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason, Repair
from surefit.contract import Contract
from surefit.decide.prompt import ABSTAIN_KEY
from surefit.exchange import Form, Reply, Stop
from surefit.exchange.span import Span
from surefit.reader import Reading, read, same

_BAD_STOPS = {
    Stop.LENGTH: (Reason.TRUNCATED, "the reply was cut off by the token limit"),
    Stop.BROKEN: (Reason.TRUNCATED, "the reply broke off before its end"),
    Stop.REFUSED: (Reason.REFUSED, "the model or a content filter refused"),
    Stop.INPUT_TOO_LONG: (Reason.INPUT_TOO_LONG, "the input does not fit the model's context"),
}


@dataclass(frozen=True, slots=True)
class Verdict:
    problems: tuple[Problem, ...] = ()
    data: Json = None
    repairs: tuple[Repair, ...] = ()
    value: Any = None
    spans: dict[str, Span] = field(default_factory=dict)


def judge(reply: Reply, contract: Contract[Any], form: Form, sources: Sequence[str], may_abstain: bool) -> Verdict:
    if reply.stop is not Stop.COMPLETE:
        return Verdict(_stop_problems(reply))
    try:
        reading = _read_answer(reply, contract, form)
        data = _choose(reading.data, contract, form)
    except ParseError as error:
        return Verdict(tuple(error.problems))
    if may_abstain and _is_abstention(data) and not contract.fits(data):
        return Verdict((Problem(Reason.ABSTAINED, "the model says that the input does not hold the answer"),))
    problems: list[Problem] = []
    try:
        value = contract.build(data)
    except ParseError as error:
        problems += error.problems
    try:
        spans = contract.ground(data, *sources)
    except ParseError as error:  # told along with the rest, so that one retry can mend all
        faulted = {problem.path for problem in problems}
        problems += [problem for problem in error.problems if problem.path not in faulted]
    if problems:
        return Verdict(tuple(problems), data, reading.repairs)
    return Verdict((), data, reading.repairs, value, spans)


def _is_abstention(data: Json) -> bool:
    return isinstance(data, dict) and data.keys() == {ABSTAIN_KEY} and bool(data[ABSTAIN_KEY])


def _stop_problems(reply: Reply) -> tuple[Problem, ...]:
    if reply.stop not in _BAD_STOPS:
        return ()  # the service's trouble, not the model's
    reason, message = _BAD_STOPS[reply.stop]
    return (Problem(reason, f"{message}: {reply.detail}" if reply.detail else message),)


def _read_answer(reply: Reply, contract: Contract[Any], form: Form) -> Reading:
    def accepts(data: Json) -> bool:
        return contract.fits(form.restore(data)) or contract.fits(data)

    def read_one(text: str) -> Reading:
        return read(text, accepts=accepts, schemas=(form.schema, contract.schema), exact=contract.exact)

    first, *others = [read_one(call.arguments) for call in reply.tool_calls] or [read_one(reply.text)]
    if reply.tool_calls and reply.text:
        with suppress(ParseError):  # words beside a tool call are fine, a rival answer is not
            others += [rival for rival in [read_one(reply.text)] if accepts(rival.data)]
    if not all(same(form.restore(first.data), form.restore(other.data)) for other in others):
        raise ParseError([Problem(Reason.AMBIGUOUS, "the reply holds several different answers; give exactly one")])
    return first


def _choose(data: Json, contract: Contract[Any], form: Form) -> Json:
    """The answer in the contract's own shape. A server may have ignored the form, so a plain answer counts too."""
    restored = form.restore(data)
    if restored is data or same(restored, data) or not contract.fits(data):
        return restored
    if contract.fits(restored):
        raise ParseError([Problem(Reason.AMBIGUOUS, "the reply can be read as two different valid answers")])
    return data

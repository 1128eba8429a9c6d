"""The verdict on one reply: its stop reason first, then its reading, the contract and the input."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason, Repair
from surefit.contract import Context, Contract
from surefit.decide.prompt import ABSTAIN_KEY
from surefit.decide.steps import Flow, Invoke
from surefit.exchange import Form, Reply, Stop
from surefit.exchange.outcome import NO_VALUE, Attempt, Outcome, Span, Status
from surefit.grounding import Sources
from surefit.reader import Limits, Reading, read, same

DEFAULT_LIMITS = Limits()

_UNCLEAR = "the passage is only a part of a word, or has no one reading"
_BAD_STOPS = {
    Stop.LENGTH: (Reason.TRUNCATED, "the reply was cut off by the token limit"),
    Stop.BROKEN: (Reason.TRUNCATED, "the reply broke off before its end"),
    Stop.REFUSED: (Reason.REFUSED, "the model or a content filter refused"),
    Stop.INPUT_TOO_LONG: (
        Reason.INPUT_TOO_LONG,
        "the input does not fit the model's context (shorten it, or give the job split= or --split)",
    ),
}


@dataclass(slots=True)
class Verdict:
    problems: tuple[Problem, ...] = ()
    data: Json = None
    repairs: tuple[Repair, ...] = ()
    value: Any = NO_VALUE
    """Wherever it could be built. It is accepted only if there are no problems."""
    spans: dict[str, Span] = field(default_factory=dict)
    confidence: dict[str, float] = field(default_factory=dict)
    draft: Json = None
    """For a reviewer to start from, where the answer is no one attempt's."""
    attempt: Attempt | None = None
    """The one whose reply spells the whole answer, if any does."""
    own: "Verdict | None" = None
    """The model's own, where a correction had a say."""
    status: Status | None = None
    """Where the attempts alone do not tell."""

    def outcome(self, status: Status, attempts: tuple[Attempt, ...], input: Json, **more: Any) -> Outcome[Any]:
        """With this status if it has no problems, and otherwise a fallback."""
        more.update(attempts=attempts, confidence=self.confidence, input=input)
        if self.own:
            more["own"] = self.own.outcome(status, attempts, input)
        if self.problems:
            return Outcome(Status.FALLBACK, NO_VALUE, self.draft, self.problems[0].reason, self.problems, **more)
        return Outcome(self.status or status, self.value, self.data, spans=self.spans, **more)


def judge(
    reply: Reply,
    contract: Contract[Any],
    form: Form,
    sources: Sources | None,
    may_abstain: bool = False,
    limits: Limits = DEFAULT_LIMITS,
    context: Context | None = None,
) -> Verdict:
    """All but the user's checks, which `checked` adds. With no `sources`, quoted values are taken on trust."""
    if reply.stop is not Stop.COMPLETE:
        return Verdict(stop_problems(reply))
    try:
        if reply.is_data:
            data, repairs = contract.reread(reply.data), tuple[Repair, ...]()
        else:
            reading = _read_answer(reply, contract, form, limits)
            data, repairs = _choose(reading.data, contract, form), reading.repairs
    except ParseError as error:
        return Verdict(tuple(error.problems))
    if may_abstain and _is_abstention(data, contract) and not contract.fits(data):
        return Verdict((Problem(Reason.ABSTAINED, "the model says that the input does not hold the answer"),))
    data, mended = (data, ()) if reply.is_data else contract.mend(data)
    verdict = judge_data(data, contract, sources, may_abstain, repairs + mended, context)
    if sources and reply.spans:  # of a value's places, the model knows which one it meant
        verdict.spans |= {path: sources.span(*reply.spans[path]) for path in verdict.spans if path in reply.spans}
    if unclear := [path for path, score in reply.scores.items() if not score]:
        others = (each for each in verdict.problems if each.path not in unclear)
        verdict.problems = (*(Problem(Reason.AMBIGUOUS, _UNCLEAR, path) for path in unclear), *others)
    return verdict


def judge_data(
    data: Json,
    contract: Contract[Any],
    sources: Sources | None,
    may_abstain: bool = False,
    repairs: tuple[Repair, ...] = (),
    context: Context | None = None,
) -> Verdict:
    """As `judge`, for an answer that has been read."""
    verdict = Verdict((), data, repairs)
    try:
        verdict.value = contract.construct(data, context)
    except ParseError as error:
        verdict.problems = tuple(error.problems)
    if sources is not None and contract.has_quoted:
        verdict.spans, ungrounded = contract.locate(data, sources, may_abstain=may_abstain)
        if ungrounded:  # told along with the rest, so that one retry can mend all
            faulted = {problem.path for problem in verdict.problems}
            verdict.problems += tuple(problem for problem in ungrounded if problem.path not in faulted)
    return verdict


def checked(verdict: Verdict, contract: Contract[Any], context: Context) -> Flow[Verdict]:
    """The verdict, with the problems that the user's checks find in its value."""
    found: list[Problem | None] = []
    for check in () if verdict.value is NO_VALUE else contract.checks_on(verdict.value, context):
        try:
            result = yield Invoke(check.run)
        except ValueError as error:
            found += check.failures(error)
        else:
            found.append(check.returned(result))
    return replace(verdict, problems=(*filter(None, found), *verdict.problems)) if any(found) else verdict


def _is_abstention(data: Json, contract: Contract[Any]) -> bool:
    """It may come with a reason, or with null for each field. To ask again would push the model to invent them."""
    if not (isinstance(data, dict) and data.get(ABSTAIN_KEY)):
        return False
    answered = (data.get(name) is not None for name in contract.outline.get("properties", ()))
    return len(data) == 1 or (data[ABSTAIN_KEY] is True and not any(answered))


def stop_problems(reply: Reply) -> tuple[Problem, ...]:
    if reply.invalid:
        return (Problem(Reason.SCHEMA, f"the reply does not fit the schema: {reply.detail}"),)
    if reply.stop not in _BAD_STOPS:
        return ()  # the service's trouble, not the model's
    reason, message = _BAD_STOPS[reply.stop]
    return (Problem(reason, f"{message}: {reply.detail}" if reply.detail else message),)


def _read_answer(reply: Reply, contract: Contract[Any], form: Form, limits: Limits) -> Reading:
    def accepts(data: Json) -> bool:
        return contract.fits_mended(form.restore(data)) or contract.fits(data)

    def read_one(text: str) -> Reading:
        return read(text, accepts=accepts, schemas=(form.schema, contract.schema), exact=contract.exact, limits=limits)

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

"""One pass over the pending rows: each takes the replies that have come back, and leaves its next requests."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from surefit.base.errors import ProviderError
from surefit.bulk.lines import Question, Returned, Sent, next_number
from surefit.bulk.outbox import Outbox
from surefit.decide.call import Call
from surefit.decide.steps import Flow, Invoke, Send, Together
from surefit.exchange import Reply, Request, Stop
from surefit.exchange.outcome import Attempt
from surefit.guard.drivers import WouldSend
from surefit.guard.stepping import Stepper
from surefit.ledger import Pending
from surefit.model import guess_input_tokens
from surefit.providers import images
from surefit.providers.batches import BatchApi
from surefit.providers.failures import ErrorResponse
from surefit.providers.negotiation import MOST_POSTS, Negotiation

T = TypeVar("T")


@dataclass
class Restraint:
    """What a run has learnt about how much more it may ask."""

    tokens: float
    """Left of the budget, with the requests that are under way counted by a guess."""
    lines: float
    """How many requests may be with the providers at once."""
    stuck: set[Question] = field(default_factory=set)
    """Left for the next run."""
    why: str = ""
    error: ProviderError | None = None
    """One that no further round can mend."""

    def admits(self, request: Request, lines_taken: int) -> bool:
        if self.tokens <= 0:
            self.why = "the budget of tokens is spent"
        if is_admitted := self.tokens > 0 and lines_taken < self.lines:
            self.tokens -= guess_input_tokens(request)
        return is_admitted

    def leave(self, question: Question, error: ProviderError) -> None:
        self.stuck.add(question)
        self.why = str(error)
        if not error.transient:
            self.error = self.error or error


class Round:
    def __init__(
        self,
        apis: Mapping[int, BatchApi],
        returned: Mapping[Question, Returned],
        under_way: Collection[Question],
        restraint: Restraint,
    ) -> None:
        self._apis, self._returned, self._under_way, self._restraint = apis, dict(returned), under_way, restraint
        self._taken = len(under_way)
        self.outboxes = {rank: Outbox(rank, api) for rank, api in apis.items()}

    def divert(self, row: Pending, call: Call[Any], flow: Flow[T]) -> Flow[T]:
        """The same flow, but its requests to a model with a batch API are answered here, or raise `WouldSend`."""
        for step in (stepper := Stepper(flow)):
            with stepper:
                match step:
                    case Send():
                        attempts = [*row.attempts, *call.row.new]
                        stepper.result = yield from self._answer(step, Question(row.call, step.part), attempts)
                    case Together(are_tools=False):
                        flows = [_or_waiting(self.divert(row, call, each)) for each in step.flows]
                        ended = yield Together(flows)
                        if any(isinstance(each, WouldSend) for each in ended):
                            raise WouldSend([])
                        stepper.result = ended
                    case _:
                        stepper.result = yield step
        return stepper.value

    def _answer(self, send: Send, question: Question, attempts: list[Attempt]) -> Flow[Attempt | None]:
        if question in self._under_way or question in self._restraint.stuck:
            raise WouldSend([send])
        back = self._returned.pop(question, None)
        if back and back.sent.is_answered_in(attempts):  # it was collected once already, before a crash
            back = None
        if back and (back.sent.rank, back.sent.mode) != (send.rank, send.request.mode):
            # A row starts each round without the service's failures, so it is told again which modes were refused.
            refusal = _refusal_of(send, attempts)
            if refusal or not isinstance(back.result, Reply):
                self._returned[question], back = back, None  # for when the row has come that far again
            if refusal:
                return send.attempt(refusal, 0.0)
        if not back and send.rank not in self._apis:
            live: Attempt | None = yield send
            return live
        client = self._apis[back.sent.rank if back else send.rank].client
        try:
            with client.signed():
                negotiation = client.negotiation(client.with_prefix(send.request))
                if back and (reply := _reply_in(back, negotiation)):
                    return replace(back.sent.attempt(client.redacted(reply)), examples=send.examples)
                request: Request | Reply = negotiation.request
                if images.count(send.request):
                    request = yield Invoke(partial(client.prepared, negotiation.request))
        except ProviderError as error:
            self._restraint.leave(question, error)
            raise WouldSend([send]) from None
        if isinstance(request, Reply):
            return send.attempt(request, 0.0)
        if self._restraint.admits(request, self._taken):
            self._taken += 1
            body, asked = client.translator.encode(request, negotiation.tuning)
            refusals = back.sent.refusals + 1 if back else 0
            facts = send.model, send.rank, request.max_tokens, next_number(attempts)
            sent = Sent(question, *facts, asked, negotiation.tuning, refusals, request.logprobs)
            self.outboxes[send.rank].add(sent, body)
        raise WouldSend([send])


def _reply_in(back: Returned, negotiation: Negotiation) -> Reply | None:
    """None if the request should go again, mended. Raises `ProviderError` if this run will get no reply."""
    sent, result = back
    if isinstance(result, str):
        raise ProviderError(result, transient=True)
    negotiation.tuning = sent.tuning
    if isinstance(result, ErrorResponse):
        reply = negotiation.refused(result, may_repeat=sent.refusals < MOST_POSTS)
    else:
        reply = result
        if sent.mode is negotiation.request.mode:
            negotiation.answered()
    if reply and reply.stop.is_outage:
        raise ProviderError(f"({reply.stop}) {reply.detail}", transient=True)
    return reply


def _or_waiting(flow: Flow[T]) -> Flow[T | WouldSend]:
    """So that one part's wait does not keep the others from leaving their requests."""
    try:
        return (yield from flow)
    except WouldSend as waiting:
        return waiting


def _refusal_of(send: Send, attempts: list[Attempt]) -> Reply | None:
    alike = (
        each for each in attempts if (each.part, each.rank, each.mode) == (send.part, send.rank, send.request.mode)
    )
    return next((each.reply for each in alike if each.reply.stop is Stop.MODE_REJECTED), None)

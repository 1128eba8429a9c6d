"""One pass over the pending rows: each takes the replies that have come back, and leaves its next requests."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from surefit.base.errors import ProviderError
from surefit.bulk.lines import Question, Returned, Sent
from surefit.bulk.outbox import Outbox
from surefit.decide.call import Call
from surefit.decide.steps import Flow, Run, Send, Together
from surefit.exchange import Reply, Stop
from surefit.exchange.outcome import Attempt
from surefit.guard.drivers import WouldSend
from surefit.guard.stepping import Stepper
from surefit.ledger import Pending
from surefit.model import guess_input_tokens
from surefit.providers.batches import BatchApi
from surefit.providers.failures import ErrorResponse
from surefit.providers.negotiation import MOST_POSTS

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


class Round:
    def __init__(
        self,
        apis: Mapping[int, BatchApi],
        returned: Mapping[Question, Returned],
        under_way: Collection[Question],
        restraint: Restraint,
    ) -> None:
        self._apis, self._returned, self._under_way, self._restraint = apis, dict(returned), under_way, restraint
        self._room = restraint.lines - len(under_way)
        self.outboxes = {rank: Outbox(rank, api) for rank, api in apis.items()}

    def divert(self, row: Pending, call: Call[Any], flow: Flow[T]) -> Flow[T]:
        """The same flow, but its requests to a model with a batch API are answered here, or raise `WouldSend`."""
        for step in (stepper := Stepper(flow)):
            with stepper:
                match step:
                    case Send() if step.rank in self._apis or self._is_asked(Question(row.call, step.part)):
                        stepper.result = yield from self._answer(step, row, [*row.attempts, *call.row.new])
                    case Together(are_tools=False):
                        flows = [_or_waiting(self.divert(row, call, each)) for each in step.flows]
                        ended = yield Together(flows)
                        if any(isinstance(each, WouldSend) for each in ended):
                            raise WouldSend([])
                        stepper.result = ended
                    case _:
                        stepper.result = yield step
        return stepper.value

    def _is_asked(self, question: Question) -> bool:
        return question in self._under_way or question in self._returned

    def _answer(self, send: Send, row: Pending, attempts: list[Attempt]) -> Flow[Attempt | None]:
        question = Question(row.call, send.part)
        if question in self._under_way or question in self._restraint.stuck:
            raise WouldSend([send])
        back = self._returned.get(question)
        if back and back.sent.is_answered_in(attempts):  # it was collected once already, before a crash
            back = None
        if back and (back.sent.rank, back.sent.mode) != (send.rank, send.request.mode):
            # A row starts each round without the service's failures, so it is told again which modes were refused.
            if refusal := _refusal_of(send, attempts):
                return send.attempt(refusal, 0.0)
            if not isinstance(back.result, Reply):
                back = None
        self._returned.pop(question, None)
        if send.rank not in self._apis and not back:
            live: Attempt | None = yield send
            return live
        try:
            with self._apis[back.sent.rank if back else send.rank].client.signed():
                reply = yield from self._reply(send, question, attempts, back)
        except ProviderError as error:
            self._restraint.error = self._restraint.error or (None if error.transient else error)
            reply = str(error)
        if isinstance(reply, str):
            self._restraint.stuck.add(question)
            self._restraint.why = reply
        if not isinstance(reply, Reply):
            raise WouldSend([send])
        attempt = send.attempt(reply, 0.0)
        return replace(back.sent.attempt(attempt.reply), examples=attempt.examples) if back else attempt

    def _reply(
        self, send: Send, question: Question, attempts: list[Attempt], back: Returned | None
    ) -> Flow[Reply | str | None]:
        """The reply, or why this run will get none. None if the request is to go with a later batch."""
        client = self._apis[back.sent.rank if back else send.rank].client
        negotiation, result = client.negotiation(send.request), back.result if back else None
        if back:
            negotiation.tuning = back.sent.tuning
            if isinstance(result, ErrorResponse):
                result = negotiation.refused(result, may_repeat=back.sent.refusals < MOST_POSTS)
            elif isinstance(result, Reply) and back.sent.mode is send.request.mode:
                negotiation.answered()
        if isinstance(result, Reply):
            result = client.redacted(result)
            return f"{client.spec} ({result.stop}): {result.detail}" if result.stop.is_outage else result
        if isinstance(result, str):
            return result
        if self._restraint.tokens <= 0:
            return "the budget of tokens is spent"
        if self._room < 1:
            return None
        self._room -= 1
        self._restraint.tokens -= guess_input_tokens(send.request)
        request = send.request
        if any(message.images for message in request.messages):
            request = yield Run(partial(client.prepared, request))
            if isinstance(request, Reply):
                return request
        body, asked = client.translator.encode(request, negotiation.tuning)
        since, refusals = attempts[-1].number + 1 if attempts else 0, back.sent.refusals + 1 if back else 0
        sent = Sent(question, send.model, send.rank, request.max_tokens, since, asked, negotiation.tuning, refusals)
        self.outboxes[send.rank].add(sent, body)
        return None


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

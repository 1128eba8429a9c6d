"""`run_batch` in rounds: submit every pending request, wait, judge the replies, and submit the retries."""

import logging
import math
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from surefit.base.errors import ContractError, ProviderError
from surefit.batch.limits import Pace
from surefit.batch.recorder import TICK, Recorder
from surefit.batch.run import in_process
from surefit.bulk.submissions import (
    Outbox,
    Question,
    Returned,
    Sent,
    Shipment,
    Shipments,
    collect_leftovers,
    next_number,
    unclaimed,
)
from surefit.decide.steps import Flow, Invoke, Send, Together
from surefit.exchange import Reply, Request, Stop
from surefit.exchange.outcome import Attempt
from surefit.ledger import Pending
from surefit.model import guess_input_tokens
from surefit.providers import PROFILES, Endpoint, images
from surefit.providers.batches import BatchApi, batch_api
from surefit.providers.failures import ErrorResponse
from surefit.providers.negotiation import MOST_POSTS, Negotiation
from surefit.providers.prices import BATCH_SHARE
from surefit.runtime.askers import Call
from surefit.runtime.drivers import Stepper, WouldSend
from surefit.runtime.extractor import Extractor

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
                        stepper.result = yield from self._answer(step, Question(row.call, str(step.question)), attempts)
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
        each
        for each in attempts
        if (each.question, each.rank, each.mode) == (send.question, send.rank, send.request.mode)
    )
    return next((each.reply for each in alike if each.reply.stop is Stop.MODE_REJECTED), None)


log = logging.getLogger("surefit")

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
_MOST_SETBACKS = 8
_MOST_RETURNED = 50_000


class BatchEngine:
    """For `run_batch(..., engine=BatchEngine())`. Unless it is to `wait`, it collects, submits and returns."""

    def __init__(self, wait: bool = True) -> None:
        self._wait = wait

    def __call__(self, extractor: Extractor[Any], rows: Iterator[Pending], recorder: Recorder, pace: Pace) -> str:
        apis = _batch_apis(extractor)
        if not recorder.ledger.path:
            raise ContractError("A provider's batch takes hours, and is found again through the ledger. Pass ledger=.")
        collect_leftovers(recorder.ledger, recorder.run, apis.values())
        why = _Rounds(extractor, apis, recorder, pace).run(self._wait)
        if self._wait:  # hours may have passed
            collect_leftovers(recorder.ledger, recorder.run, apis.values())
        return why

    def price_shares(self, extractor: Extractor[Any]) -> Mapping[int, float]:
        return dict.fromkeys(_batch_apis(extractor), BATCH_SHARE)


def _batch_apis(extractor: Extractor[Any]) -> dict[int, BatchApi]:
    """By the rank of each model that has one."""
    served = [(rank, model) for rank, model in enumerate(extractor.models) if isinstance(model, Endpoint)]
    if apis := {rank: api for rank, model in served if (api := batch_api(model.client))}:
        return apis
    known = ", ".join(f"{prefix}:" for prefix, profile in PROFILES.items() if profile.batch_api)
    raise ContractError(f"{extractor.models[0].name} has no batch API. These have one: {known}")


class _Rounds:
    def __init__(self, extractor: Extractor[Any], apis: Mapping[int, BatchApi], recorder: Recorder, pace: Pace) -> None:
        self._extractor, self._apis, self._recorder, self._pace = extractor, apis, recorder, pace
        self._shipments = Shipments(recorder.ledger, recorder.run.job_id, apis)
        self._restraint = Restraint(tokens=pace.token_budget or math.inf, lines=math.inf)
        self._setbacks = 0
        self._is_due = True
        """Whether rows may have something to do, though no batch has ended."""

    def run(self, wait: bool) -> str:
        pause, has_told = FIRST_PAUSE, False
        while True:
            try:
                ended, returned = self._collect()
                if ended or self._is_due:
                    pause = FIRST_PAUSE if returned else pause
                    self._round(ended, returned)
            except ProviderError as error:
                self._setbacks += 1
                if not error.transient:
                    raise
                if not wait or self._setbacks > _MOST_SETBACKS:
                    return str(error)
            is_pending, is_out = self._recorder.tally.pending, self._shipments.open
            if is_out and not is_pending:
                log.warning("A batch for rows outside this run is still with the provider. A later run collects it.")
            if self._must_stop() or not (is_pending and (is_out or self._is_due)):
                return self._restraint.why
            if not wait:
                return "they are in a provider's batch; run the same again to collect them"
            if not has_told:
                log.warning("Waiting for the provider, for up to a day. You can stop, and run the same again later.")
                has_told = True
            self._sleep(pause)
            pause = min(pause * 1.5, LONGEST_PAUSE)

    def _collect(self) -> tuple[list[Shipment], dict[Question, Returned]]:
        ended, returned = [], dict[Question, Returned]()
        under_way = sum(shipment.ticket.size for shipment in self._shipments.open)
        for shipment in self._shipments.open:
            if len(returned) < _MOST_RETURNED and (ending := self._shipments.ended(shipment)):
                ended.append(shipment)
                if not ending.state:  # it was never made, so its rows are asked afresh
                    self._setbacks += 1
                elif ending.is_over_quota:  # its rows are asked again, fewer at a time
                    self._restraint.why = "the account may have no more requests waiting at the provider"
                    self._restraint.lines = min(self._restraint.lines, under_way // 2)
                else:
                    returned |= {each.sent.question: each for each in self._shipments.returned(shipment, ending)}
        if returned or any(shipment.ticket.id for shipment in self._shipments.open):
            self._setbacks = 0
        return ended, returned

    def _round(self, ended: list[Shipment], returned: dict[Question, Returned]) -> None:
        recorder, restraint = self._recorder, self._restraint
        restraint.tokens -= sum(back.usage.output_tokens for _, back in returned.values() if isinstance(back, Reply))
        under_way = self._shipments.questions(but=ended)
        this = Round(self._apis, returned, under_way, restraint)
        with ExitStack() as stack:
            outboxes = [stack.enter_context(closing(outbox)) for outbox in this.outboxes.values()]
            rows = recorder.ledger.pending_rows(recorder.run.id)
            restraint.why = in_process(self._extractor, rows, recorder, self._pace, divert=this.divert) or restraint.why
            recorder.flush()
            for call, attempt in unclaimed(recorder.ledger, returned.values()):
                recorder.attempt(call, attempt)
            recorder.secure()
            for shipment in ended:
                self._shipments.close(shipment)
            self._is_due = True
            if not self._must_stop():
                for parcel in (parcel for outbox in outboxes for parcel in outbox.parcels()):
                    self._shipments.send(parcel)
            self._is_due = False

    def _must_stop(self) -> bool:
        if self._restraint.error:
            raise self._restraint.error
        if self._setbacks > _MOST_SETBACKS:
            self._restraint.why = "the provider did not take the batch"
            return True
        return self._pace.stop_on_fallback and self._recorder.first_fallback is not None

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 5 * TICK))
            self._recorder.tick()

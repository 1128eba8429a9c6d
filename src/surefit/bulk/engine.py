"""`run_batch` in rounds: submit every pending request, wait, judge the replies, and submit the retries."""

import logging
import math
import time
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from surefit.base.errors import ContractError, ProviderError
from surefit.batch.recorder import TICK, Recorder
from surefit.batch.run import work_on
from surefit.bulk.submissions import (
    Outbox,
    RequestFile,
    Returned,
    RowQuestion,
    Sent,
    Submission,
    Submissions,
    TooMuch,
    collect_leftovers,
    next_number,
    unclaimed,
)
from surefit.decide.steps import Send
from surefit.exchange import Reply, Request, Stop
from surefit.exchange.outcome import Attempt
from surefit.ledger import Pending
from surefit.model import guess_input_tokens
from surefit.providers import PROFILES, Endpoint
from surefit.providers.batches import BatchApi, batch_api
from surefit.providers.failures import ErrorResponse
from surefit.providers.negotiation import MOST_POSTS, Negotiation
from surefit.providers.prices import BATCH_SHARE
from surefit.runtime.askers import Call
from surefit.runtime.drivers import WouldSend
from surefit.runtime.extractor import Extractor
from surefit.runtime.senders import Limits, Sender


@dataclass
class Budget:
    """What a run has learnt about how much more it may ask."""

    tokens: float
    """Left of the budget, with the requests that are under way counted by a guess."""
    lines: float
    """How many requests may be with the providers at once."""
    stuck: set[RowQuestion] = field(default_factory=set)
    """Left for the next run."""
    why: str = ""
    error: ProviderError | None = None
    """One that no further round can mend."""
    charged: dict[RowQuestion, int] = field(default_factory=dict)
    """The guess for each request that has had no reply. One that goes again is not charged twice."""

    def admits(self, question: RowQuestion, request: Request, lines_taken: int) -> bool:
        self.tokens += self.charged.pop(question, 0)
        if self.tokens <= 0:
            self.why = "the budget of tokens is spent"
        if is_admitted := self.tokens > 0 and lines_taken < self.lines:
            self.charged[question] = guess_input_tokens(request)
            self.tokens -= self.charged[question]
        return is_admitted

    def spend(self, returned: Iterable[Returned]) -> None:
        for sent, result in returned:
            if isinstance(result, Reply):
                self.charged.pop(sent.key, None)
                self.tokens -= result.usage.output_tokens

    def leave(self, question: RowQuestion, error: ProviderError) -> None:
        self.stuck.add(question)
        self.why = str(error)
        if not error.transient:
            self.error = self.error or error


class Round:
    """One pass over the pending rows: each takes the replies that have come back, and leaves its next requests."""

    def __init__(
        self,
        apis: Mapping[int, BatchApi],
        returned: Mapping[RowQuestion, Returned],
        under_way: Collection[RowQuestion],
        budget: Budget,
    ) -> None:
        self._apis, self._returned, self._under_way, self._budget = apis, dict(returned), under_way, budget
        self._taken = len(under_way)
        self.outboxes = {rank: Outbox(rank, api) for rank, api in apis.items()}

    async def answer(self, send: Send, question: RowQuestion, attempts: list[Attempt]) -> Attempt | None:
        """The reply that has come back, or None for a model with no batch API. Or leave the request for a batch."""
        if question in self._under_way or question in self._budget.stuck:
            raise WouldSend([send])
        back = self._returned.pop(question, None)
        if back and (back.sent.is_answered_in(attempts) or back.sent.reading not in ("", send.reading)):
            back = None  # it was collected before a crash, or is about another text of the file
        if back and (back.sent.rank, back.sent.mode) != (send.rank, send.request.mode):
            # A row starts each round without the service's failures, so it is told again which modes were refused.
            refusal = _refusal_of(send, attempts)
            if refusal or not isinstance(back.result, Reply):
                self._returned[question], back = back, None  # for when the row has come that far again
            if refusal:
                return send.attempt(refusal, 0.0)
        if not back and send.rank not in self._apis:
            return None
        client = self._apis[back.sent.rank if back else send.rank].client
        try:
            with client.signed():
                negotiation = client.negotiation(client.with_prefix(send.request))
                if back and (reply := _reply_in(back, negotiation)):
                    return replace(back.sent.attempt(client.redacted(reply)), examples=send.examples)
                request = await client.prepared(negotiation.request)
        except ProviderError as error:
            self._budget.leave(question, error)
            raise WouldSend([send]) from None
        if isinstance(request, Reply):
            return send.attempt(request, 0.0)
        if self._budget.admits(question, request, self._taken):
            self._taken += 1
            body, asked = client.translator.encode(request, negotiation.tuning)
            refusals = back.sent.refusals + 1 if back else 0
            facts = send.model, send.rank, request.max_tokens, next_number(attempts)
            sent = Sent(question, *facts, asked, negotiation.tuning, refusals, request.logprobs, send.reading)
            self.outboxes[send.rank].add(sent, body)
        raise WouldSend([send])


@dataclass
class _BatchApiSender(Sender):
    """Takes one row's requests to the round."""

    round: Round
    row: Pending
    call: Call[Any]

    async def send(self, send: Send, endpoint: Hashable) -> Attempt | None:
        attempts = [*self.row.attempts, *self.call.row.new]
        return await self.round.answer(send, RowQuestion(self.row.call, str(send.question)), attempts)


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

    def __call__(self, extractor: Extractor[Any], rows: Iterator[Pending], recorder: Recorder, limits: Limits) -> str:
        apis = _batch_apis(extractor)
        if not recorder.ledger.path:
            raise ContractError("A provider's batch takes hours, and is found again through the ledger. Pass ledger=.")
        collect_leftovers(recorder.ledger, recorder.run, apis.values())
        why = _Rounds(extractor, apis, recorder, limits).run(self._wait)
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
    def __init__(
        self, extractor: Extractor[Any], apis: Mapping[int, BatchApi], recorder: Recorder, limits: Limits
    ) -> None:
        self._extractor, self._apis, self._recorder, self._limits = extractor, apis, recorder, limits
        self._submissions = Submissions(recorder.ledger, recorder.run.job_id, apis)
        self._budget = Budget(tokens=limits.get("token_budget") or math.inf, lines=math.inf)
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
                    while not self._round(ended, returned):
                        ended, returned = [], {}
                    self._is_due = False
            except ProviderError as error:
                self._setbacks += 1
                if not error.transient:
                    raise
                if not wait or self._setbacks > _MOST_SETBACKS:
                    return str(error)
            is_pending, is_out = self._recorder.tally.pending, self._submissions.open
            if is_out and not is_pending:
                log.warning("A batch for rows outside this run is still with the provider. A later run collects it.")
            if self._must_stop() or not (is_pending and (is_out or self._is_due)):
                return self._budget.why
            if not wait:
                return "they are in a provider's batch; run the same again to collect them"
            if not has_told:
                log.warning("Waiting for the provider, for up to a day. You can stop, and run the same again later.")
                has_told = True
            self._sleep(pause)
            pause = min(pause * 1.5, LONGEST_PAUSE)

    def _collect(self) -> tuple[list[Submission], dict[RowQuestion, Returned]]:
        ended, returned = [], dict[RowQuestion, Returned]()
        under_way = sum(submission.ticket.size for submission in self._submissions.open)
        for submission in self._submissions.open:
            if len(returned) < _MOST_RETURNED and (ending := self._submissions.ended(submission)):
                ended.append(submission)
                if not ending.state:  # it was never made, so its rows are asked afresh
                    self._setbacks += 1
                elif ending.is_over_quota:  # its rows are asked again, fewer at a time
                    self._budget.why = "the account may have no more requests waiting at the provider"
                    self._budget.lines = min(self._budget.lines, under_way // 2)
                else:
                    returned |= {each.sent.key: each for each in self._submissions.returned(submission, ending)}
        if returned or any(submission.ticket.id for submission in self._submissions.open):
            self._setbacks = 0
        return ended, returned

    def _round(self, ended: list[Submission], returned: dict[RowQuestion, Returned]) -> bool:
        """False if it must be made again with fewer rows."""
        recorder, budget = self._recorder, self._budget
        budget.spend(returned.values())
        under_way = self._submissions.questions(but=ended)
        this = Round(self._apis, returned, under_way, budget)
        with ExitStack() as stack:
            outboxes = [stack.enter_context(closing(outbox)) for outbox in this.outboxes.values()]
            rows = recorder.ledger.pending_rows(recorder.run.id)
            extractor, sender_for = self._extractor, partial(_BatchApiSender, this)
            why = work_on(rows, extractor, recorder, self._limits, extractor.models, sender_for=sender_for)
            budget.why = why or budget.why
            recorder.flush()
            for call, attempt in unclaimed(recorder.ledger, returned.values()):
                recorder.attempt(call, attempt)
            recorder.commit()
            for submission in ended:
                self._submissions.close(submission)
            self._is_due = True
            files = (file for outbox in outboxes for file in outbox.files())
            return self._must_stop() or all(map(self._submit, files))

    def _submit(self, file: RequestFile) -> bool:
        """False if the provider has no room for it, so that a smaller round should follow at once."""
        try:
            self._submissions.send(file)
        except TooMuch:
            under_way = len(self._submissions.questions(but=[]))
            if not under_way and len(file.sent) == 1:  # so it was not the size, and waiting may help
                self._budget.lines = math.inf
                raise
            self._budget.lines = max(under_way, (under_way + len(file.sent)) // 2)
            return False
        return True

    def _must_stop(self) -> bool:
        if self._budget.error:
            raise self._budget.error
        if self._setbacks > _MOST_SETBACKS:
            self._budget.why = "the provider did not take the batch"
            return True
        return self._recorder.rules.stop_on_fallback and self._recorder.first_fallback is not None

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 5 * TICK))
            self._recorder.tick()

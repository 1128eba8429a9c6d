"""`run_batch` in rounds: submit every pending request, wait, judge the replies, and submit the retries."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any

from surefit.base.errors import ContractError, ProviderError
from surefit.batch.engine import in_process
from surefit.batch.gate import Pace
from surefit.batch.recorder import TICK, Recorder
from surefit.bulk.leftovers import collect_leftovers
from surefit.bulk.lines import Question, Returned, unclaimed
from surefit.bulk.rounds import Restraint, Round
from surefit.bulk.shipments import Shipment, Shipments
from surefit.exchange import Reply
from surefit.guard.extractor import Extractor
from surefit.ledger import Pending
from surefit.providers import PROFILES, Endpoint
from surefit.providers.batches import BatchApi, batch_api
from surefit.providers.prices import BATCH_SHARE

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

"""A job's batches at their providers. The ledger hears of each step first, so a crash never makes one twice."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from surefit.base.errors import ProviderError
from surefit.bulk.lines import Question, Returned, Sent
from surefit.bulk.outbox import Parcel
from surefit.exchange import Reply, Stop
from surefit.ledger import Ledger, submissions
from surefit.providers.batches import BatchApi, BatchTicket, Ended, Undecided
from surefit.providers.failures import Cause, ErrorResponse
from surefit.providers.quirks import WIRES
from surefit.providers.receiver import checked
from surefit.providers.transport import ConnectionLost, TooLarge
from surefit.providers.verbatim import MALFORMED
from surefit.providers.wire import Body

log = logging.getLogger("surefit")

SETTLING_SECONDS = 20.0
"""How long a provider may take to list a batch whose sender has gone."""
_RESULTS_LAST = 45 * 86_400.0  # longer than any provider keeps them


@dataclass
class Shipment:
    ticket: BatchTicket
    rank: int
    account: str
    posted: float | None = None
    """When the request that makes the batch set out. Without it, nothing can have been made."""
    is_done: bool = False
    """Its replies are in the ledger, and only cleaning up is left."""


class Shipments:
    """Its methods raise `ProviderError`, which is transient where trying later may help."""

    def __init__(self, ledger: Ledger, job: int, apis: Mapping[int, BatchApi]) -> None:
        self._ledger, self._job, self._apis = ledger, job, apis
        self._missed_since: dict[str, float] = {}
        self.open: list[Shipment] = []
        for _, state in submissions.unfinished(ledger, job):
            shipment = Shipment(**state | {"ticket": BatchTicket(**state["ticket"])})
            if shipment.is_done:
                self.close(shipment)
            else:
                self.open.append(shipment)

    def questions(self, but: list[Shipment]) -> set[Question]:
        """Those that are with a provider, or may be."""
        return {sent.question for each in self.open if each not in but for sent in self._sent(each).values()}

    def send(self, parcel: Parcel) -> None:
        api = self._apis[parcel.rank]
        shipment = Shipment(BatchTicket(parcel.key, len(parcel.sent)), parcel.rank, api.account)
        lines = (
            submissions.Line(f"{parcel.key}-{place}", sent.question.call, sent.to_json())
            for place, sent in enumerate(parcel.sent)
        )
        submissions.add(self._ledger, self._job, submissions.Submission(parcel.key, asdict(shipment)), lines)
        self.open.append(shipment)
        try:
            with _explained(api):
                make = api.prepare(shipment.ticket, parcel.lines)
                shipment.posted = time.time()
                self._save(shipment)
                try:
                    shipment.ticket.id = make()
                except ErrorResponse as error:
                    if error.status < 500 and error.status not in (408, 409):  # only then is it surely not made
                        shipment.posted = None
                    raise
        except ProviderError:
            if shipment.posted is None:
                self.close(shipment)
                raise
            return  # `ended` will look for it
        self._save(shipment)
        log.warning("Submitted %d requests to %s as %s", len(parcel.sent), api.client.spec, shipment.ticket.id)

    def ended(self, shipment: Shipment) -> Ended | None:
        """None while it may be running. One that was never made has ended with no state."""
        api, ticket = self._apis[shipment.rank], shipment.ticket
        with _explained(api):
            if not (ticket.id or self._is_found(shipment)):
                return None if self._may_yet_appear(shipment) else Ended({}, "")
            try:
                return api.ended(ticket)
            except ErrorResponse as error:
                if error.status != 404:
                    raise
            self._require_same_account(shipment)
            return Ended({}, "gone from the provider")

    def returned(self, shipment: Shipment, ended: Ended) -> Iterator[Returned]:
        missing = f"the batch {shipment.ticket.id} left them unanswered ({ended.state})"
        for line, sent in self._sent(shipment).items():
            result = ended.results.get(line, missing)
            yield Returned(sent, result if isinstance(result, str | ErrorResponse) else self._read(result, sent))

    def close(self, shipment: Shipment) -> None:
        """Once its replies are stored. What cannot be deleted now is left for the next run."""
        shipment.is_done = True
        self._save(shipment)
        self.open = [each for each in self.open if each is not shipment]
        try:
            with _explained(api := self._apis[shipment.rank]):
                api.clean_up(shipment.ticket)
        except ProviderError as error:
            log.warning("The files of a batch are still with the provider: %s", error)
        else:
            submissions.drop(self._ledger, shipment.ticket.key)

    def _is_found(self, shipment: Shipment) -> bool:
        if shipment.posted is None:
            return False
        try:
            shipment.ticket.id = self._apis[shipment.rank].find(shipment.ticket, {each.ticket.id for each in self.open})
        except Undecided:
            self._missed_since.pop(shipment.ticket.key, None)
            return False
        if shipment.ticket.id:
            self._save(shipment)
        else:
            self._require_same_account(shipment)
            self._missed_since.setdefault(shipment.ticket.key, time.monotonic())
        return bool(shipment.ticket.id)

    def _may_yet_appear(self, shipment: Shipment) -> bool:
        if shipment.posted is None:
            return False
        if (missed := self._missed_since.get(shipment.ticket.key)) is None:
            return True
        is_recent = time.time() - shipment.posted < self._apis[shipment.rank].client.timeout + SETTLING_SECONDS
        return is_recent and time.monotonic() - missed < SETTLING_SECONDS

    def _require_same_account(self, shipment: Shipment) -> None:
        """That another key cannot see a batch does not show that it is gone."""
        if (
            shipment.account != self._apis[shipment.rank].account
            and time.time() - (shipment.posted or 0) < _RESULTS_LAST
        ):
            raise ProviderError("this key cannot see a batch that another key submitted. Collect it with that key.")

    def _read(self, body: Body, sent: Sent) -> Reply | ErrorResponse:
        client = self._apis[sent.rank].client
        try:
            whole = checked(WIRES[sent.asked.wire], body, {})
            return client.redacted(client.translator.decode(whole, sent.asked, is_batched=True))
        except ErrorResponse as error:
            return error
        except ProviderError as error:
            return ErrorResponse(403, str(error), {})
        except MALFORMED:
            return Reply(stop=Stop.BROKEN, detail=f"the response is not in the {sent.asked.wire} format")

    def _sent(self, shipment: Shipment) -> dict[str, Sent]:
        return {line.id: Sent.from_json(line.request) for line in submissions.lines(self._ledger, shipment.ticket.key)}

    def _save(self, shipment: Shipment) -> None:
        submissions.update(self._ledger, submissions.Submission(shipment.ticket.key, asdict(shipment)))


@contextmanager
def _explained(api: BatchApi) -> Iterator[None]:
    with api.client.signed():
        try:
            yield
        except ErrorResponse as error:
            cause = error.cause(api.client.profile.quota_is_a_rate)
            raise ProviderError(f"its batch API said {error}", cause in (Cause.RATE, Cause.OUTAGE)) from None
        except (ConnectionLost, TooLarge) as error:
            raise ProviderError(str(error), transient=True) from None
        except MALFORMED as error:
            raise ProviderError(f"its batch API answered in an unknown form ({type(error).__name__})") from None

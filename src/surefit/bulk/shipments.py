"""A job's batches at their providers. The ledger hears of each step first, so a crash never makes one twice."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from surefit.base.errors import ProviderError
from surefit.base.wording import plural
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
"""How long a batch must have been missing before it is given up. A provider may be slow to show one."""
_LONGEST_IN_TRANSIT = 3600.0
_RESULTS_LAST = 45 * 86_400.0  # longer than any provider keeps them


@dataclass
class Shipment:
    ticket: BatchTicket
    rank: int
    account: str
    posted: float | None = None
    """When the request that makes the batch set out. Without it, nothing can have been made."""
    missed: float | None = None
    """Since when the provider has not known of it."""
    is_done: bool = False
    """Its replies are in the ledger, and only cleaning up is left."""


class Shipments:
    """Its methods raise `ProviderError`, which is transient where trying later may help."""

    def __init__(self, ledger: Ledger, job: int, apis: Mapping[int, BatchApi]) -> None:
        self._ledger, self._job, self._apis = ledger, job, apis
        self.open: list[Shipment] = []
        for _, state in submissions.unfinished(ledger, job):
            shipment = Shipment(**state | {"ticket": BatchTicket(**state["ticket"])})
            if not shipment.is_done:
                self.open.append(shipment)
            elif shipment.rank in apis:
                self.close(shipment)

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
        log.warning(
            "Submitted %s to %s as %s", plural(len(parcel.sent), "request"), api.client.spec, shipment.ticket.id
        )

    def ended(self, shipment: Shipment) -> Ended | None:
        """None while it may be running. One that was never made has ended with no state."""
        if shipment.posted is None:
            return Ended({}, "")
        api, ticket = self._apis[shipment.rank], shipment.ticket
        with _explained(api):
            try:
                is_found = self._is_found(shipment)
                ending = api.ended(ticket) if is_found else None
            except Undecided:
                is_found, ending = True, None
            except ErrorResponse as error:
                if error.status != 404 or not ticket.id:
                    raise
                is_found = False
            if not is_found:
                return Ended({}, "gone from the provider" if ticket.id else "") if self._is_lost(shipment) else None
        if shipment.missed:
            shipment.missed = None
            self._save(shipment)
        return ending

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
            log.warning("The texts of a batch are still with the provider: %s", error)
        else:
            submissions.drop(self._ledger, shipment.ticket.key)

    def _is_found(self, shipment: Shipment) -> bool:
        """Whether its id is known, if need be by a search among the account's batches."""
        ticket = shipment.ticket
        if not ticket.id and (id := self._apis[shipment.rank].find(ticket, {each.ticket.id for each in self.open})):
            ticket.id = id
            self._save(shipment)
        return bool(ticket.id)

    def _is_lost(self, shipment: Shipment) -> bool:
        """Of one that the provider does not know. That another key cannot see it does not show that it is gone."""
        api, now = self._apis[shipment.rank], time.time()
        age = now - (shipment.posted or 0)
        if shipment.account != api.account and age < _RESULTS_LAST:
            raise ProviderError("this key cannot see a batch that another key submitted. Collect it with that key.")
        if not shipment.ticket.id and age > _LONGEST_IN_TRANSIT:
            return True
        if not shipment.missed:
            shipment.missed = now
            self._save(shipment)
        return now - shipment.missed >= SETTLING_SECONDS

    def _read(self, body: Body, sent: Sent) -> Reply | ErrorResponse:
        client = self._apis[sent.rank].client
        try:
            whole = checked(WIRES[sent.asked.wire], body, {})
            reply = client.redacted(client.translator.decode(whole, sent.asked, is_batched=True))
        except ErrorResponse as error:
            return error
        except ProviderError as error:
            return ErrorResponse(403, str(error), {})
        except MALFORMED:
            return Reply(stop=Stop.BROKEN, detail=f"the response is not in the {sent.asked.wire} format")
        if sent.model != client.spec:  # an earlier job's model, whose prices are not at hand
            return replace(reply, usage=replace(reply.usage, cost=None, saved=0.0))
        return reply

    def _sent(self, shipment: Shipment) -> dict[str, Sent]:
        lines = submissions.lines(self._ledger, shipment.ticket.key)
        return {line.id: Sent.from_json(line.call, line.request) for line in lines}

    def _save(self, shipment: Shipment) -> None:
        submission = submissions.Submission(shipment.ticket.key, asdict(shipment))
        submissions.update(self._ledger, submission, is_collected=shipment.is_done)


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

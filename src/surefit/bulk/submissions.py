"""A job's batches at their providers. The ledger hears of each step first, so a crash loses none."""

import logging
import os
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Self

from surefit.base.errors import ProviderError
from surefit.base.jsontext import Json
from surefit.base.wording import plural
from surefit.exchange import Mode, Reply, Stop, outcome
from surefit.exchange.outcome import Attempt
from surefit.ledger import Ledger, Run, submissions
from surefit.providers.batches import BatchApi, BatchTicket, Ended, Undecided
from surefit.providers.failures import Cause, ErrorResponse
from surefit.providers.negotiation import Tuning
from surefit.providers.profiles import WIRES
from surefit.providers.receiver import checked
from surefit.providers.translator import Asked, as_bytes
from surefit.providers.transport import ConnectionLost, TooLarge
from surefit.providers.wire import MALFORMED, Body


class Question(NamedTuple):
    """What a row asks one request at a time."""

    call: int
    part: str


@dataclass(frozen=True, slots=True)
class Sent:
    """How a question went out. A later process may no longer ask it in the same way."""

    question: Question
    model: str
    rank: int
    max_tokens: int
    since: int
    """The number that the row's next attempt would have had."""
    asked: Asked
    tuning: Tuning
    refusals: int
    """How often its parameters were refused and mended."""
    wants_logprobs: bool

    @property
    def mode(self) -> Mode:
        return Mode(self.asked.mode)

    def attempt(self, reply: Reply) -> Attempt:
        reply = replace(reply, tokens_withheld=self.wants_logprobs and not reply.tokens)
        return Attempt(
            self.model,
            self.mode,
            self.max_tokens,
            reply,
            rank=self.rank,
            question=outcome.Question.parse(self.question.part),
        )

    def is_answered_in(self, attempts: Iterable[Attempt]) -> bool:
        later = (each for each in attempts if each.number >= self.since and each.part == self.question.part)
        return any(each.reply.stop.is_about_input for each in later)

    def to_json(self) -> Json:
        """Without its call, which the ledger keeps beside it, and changes if the row moves."""
        tuning = asdict(self.tuning) | {"dropped": sorted(self.tuning.dropped)}
        return asdict(self) | {"question": self.question.part, "tuning": tuning}

    @classmethod
    def from_json(cls, call: int, data: Json) -> Self:
        tuning = Tuning(**data["tuning"] | {"dropped": frozenset(data["tuning"]["dropped"])})
        question, asked = Question(call, data["question"]), Asked(*data["asked"])
        return cls(**data | {"question": question, "asked": asked, "tuning": tuning})


class Returned(NamedTuple):
    sent: Sent
    result: Reply | ErrorResponse | str
    """A text says why there is none."""


def unclaimed(ledger: Ledger, returned: Iterable[Returned]) -> Iterator[tuple[int, Attempt]]:
    """The replies that no row has taken, each with its call. They were paid for, and a later run will judge them."""
    paid = [(sent, result) for sent, result in returned if isinstance(result, Reply)]
    stored = ledger.attempts_by_call(sent.question.call for sent, _ in paid)
    for sent, reply in paid:
        if not sent.is_answered_in(attempts := stored[sent.question.call]):
            attempts.append(replace(sent.attempt(reply), number=next_number(attempts)))
            yield sent.question.call, attempts[-1]


def next_number(attempts: Sequence[Attempt]) -> int:
    return attempts[-1].number + 1 if attempts else 0


MOST_LINES = 20_000
"""Well under every provider's limit, as a batch's results are held in memory together."""


class Parcel(NamedTuple):
    """What becomes one batch."""

    key: str
    rank: int
    sent: list[Sent]
    lines: list[bytes]


class Outbox:
    """For one model."""

    def __init__(self, rank: int, api: BatchApi) -> None:
        self._rank, self._api = rank, api
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._parcels: list[tuple[str, list[Sent]]] = []
        self._bytes = 0

    def add(self, sent: Sent, body: Body) -> None:
        """A line that is too large by itself goes alone, and is refused alone."""
        if not (self._parcels and len(self._parcels[-1][1]) < MOST_LINES):
            self._begin()
        line = self._line(body)
        if self._bytes and self._bytes + len(line) > self._api.most_bytes:
            self._begin()
            line = self._line(body)
        self._bytes += self._file.write(line + b"\n") + 1
        self._parcels[-1][1].append(sent)

    def parcels(self) -> Iterator[Parcel]:
        self._file.seek(0)
        for key, sent in self._parcels:
            yield Parcel(key, self._rank, sent, [self._file.readline().rstrip() for _ in sent])

    def close(self) -> None:
        self._file.close()

    def _begin(self) -> None:
        self._parcels.append((os.urandom(8).hex(), []))
        self._bytes = 0

    def _line(self, body: Body) -> bytes:
        key, sent = self._parcels[-1]
        return as_bytes(self._api.line(f"{key}-{len(sent)}", body))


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


_ABANDONED_AFTER = 3 * 86_400.0


def collect_leftovers(ledger: Ledger, run: Run, apis: Collection[BatchApi]) -> None:
    """Store the replies of those that have ended, for their own jobs, and delete them at the provider."""
    by_provider = {_provider(api.client.spec, api.client.address.public): api for api in apis}
    for other in submissions.left_behind(ledger, run):
        providers = (_provider(*model) for model in other.job.models)
        reached = {rank: by_provider[each] for rank, each in enumerate(providers) if each in by_provider}
        shipments = Shipments(ledger, other.job_id, reached)
        for shipment in (each for each in shipments.open if each.rank in reached):
            try:
                _collect(ledger, other, shipments, shipment)
            except ProviderError as error:
                log.warning("A batch of run %d was not collected: %s", other.id, error)


def _collect(ledger: Ledger, run: Run, shipments: Shipments, shipment: Shipment) -> None:
    name = f"{shipment.ticket.id or shipment.ticket.name} of run {run.id}"
    if not (ending := shipments.ended(shipment)):
        log.warning("The batch %s has not ended yet.", name)
        return
    returned = list(shipments.returned(shipment, ending))
    if _need_their_job(run, returned) and time.time() - (shipment.posted or 0) < _ABANDONED_AFTER:
        log.warning("The batch %s is left to its own job for three days, as only that can go on from it.", name)
        return
    ledger.append_attempts(run.id, list(unclaimed(ledger, returned)))
    shipments.close(shipment)
    log.warning("Collected the batch %s. Its replies serve that job, if it is run again.", name)


def _need_their_job(run: Run, returned: list[Returned]) -> bool:
    """Only it can run a tool or mend a refused request. Two jobs that take turns would keep each other from that."""
    is_refused = any(isinstance(result, ErrorResponse) and result.status < 500 for _, result in returned)
    return is_refused or bool(run.job.tools)


def _provider(spec: str, base_url: str | None) -> tuple[str, str | None]:
    return spec.partition(":")[0], base_url

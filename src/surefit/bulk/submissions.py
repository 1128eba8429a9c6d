"""A job's batches at their providers. The ledger hears of each step first, so a crash loses none."""

import logging
import os
import re
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

from surefit.base.errors import ProviderError
from surefit.base.jsontext import Json
from surefit.base.wording import plural
from surefit.exchange import Mode, Reply, Stop
from surefit.exchange.outcome import Attempt, Question
from surefit.ledger import Ledger, Run
from surefit.ledger import submissions as stored
from surefit.providers.batches import BatchApi, BatchTicket, Ended, Undecided
from surefit.providers.client import checked
from surefit.providers.failures import Cause, ErrorResponse
from surefit.providers.negotiation import Tuning
from surefit.providers.profiles import WIRES
from surefit.providers.translator import Asked, as_bytes
from surefit.providers.transport import ConnectionLost, TooLarge
from surefit.providers.wire import MALFORMED, Body


class RowQuestion(NamedTuple):
    """What a row asks one request at a time."""

    call: int
    question: str


@dataclass(frozen=True, slots=True)
class Sent:
    """How a question went out. A later process may no longer ask it in the same way."""

    key: RowQuestion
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
    reading: str = ""

    @property
    def mode(self) -> Mode:
        return Mode(self.asked.mode)

    def attempt(self, reply: Reply) -> Attempt:
        reply = replace(reply, tokens_withheld=self.wants_logprobs and not reply.tokens)
        own: dict[str, Any] = {"question": Question.parse(self.key.question), "reading": self.reading}
        return Attempt(self.model, self.mode, self.max_tokens, reply, rank=self.rank, **own)

    def is_answered_in(self, attempts: Iterable[Attempt]) -> bool:
        later = (each for each in attempts if each.number >= self.since and str(each.question) == self.key.question)
        return any(each.reply.stop.is_about_input for each in later)

    def to_json(self) -> Json:
        """Without its call, which the ledger keeps beside it, and changes if the row moves."""
        tuning = asdict(self.tuning) | {"dropped": sorted(self.tuning.dropped)}
        parts = {name: part for name, part in asdict(self).items() if name != "key"}
        return parts | {"question": self.key.question, "tuning": tuning}

    @classmethod
    def from_json(cls, call: int, data: Json) -> Self:
        key = RowQuestion(call, data.pop("question"))
        tuning = Tuning(**data["tuning"] | {"dropped": frozenset(data["tuning"]["dropped"])})
        return cls(key, **data | {"asked": Asked(*data["asked"]), "tuning": tuning})


class Returned(NamedTuple):
    sent: Sent
    result: Reply | ErrorResponse | str
    """A text says why there is none."""


def unclaimed(ledger: Ledger, returned: Iterable[Returned]) -> Iterator[tuple[int, Attempt]]:
    """The replies that no row has taken, each with its call. They were paid for, and a later run will judge them."""
    paid = [(sent, result) for sent, result in returned if isinstance(result, Reply)]
    known = ledger.attempts_by_call(sent.key.call for sent, _ in paid)
    for sent, reply in paid:
        if not sent.is_answered_in(attempts := known[sent.key.call]):
            attempts.append(replace(sent.attempt(reply), number=next_number(attempts)))
            yield sent.key.call, attempts[-1]


def next_number(attempts: Sequence[Attempt]) -> int:
    return attempts[-1].number + 1 if attempts else 0


MOST_LINES = 20_000
"""Well under every provider's limit, as a batch's results are held in memory together."""


class RequestFile(NamedTuple):
    """What becomes one batch."""

    key: str
    rank: int
    sent: list[Sent]
    lines: list[bytes]


class Outbox:
    """For one model."""

    def __init__(self, rank: int, api: BatchApi) -> None:
        self._rank, self._api = rank, api
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._files: list[tuple[str, list[Sent]]] = []
        self._bytes = 0

    def add(self, sent: Sent, body: Body) -> None:
        """A line that is too large by itself goes alone, and is refused alone."""
        if not (self._files and len(self._files[-1][1]) < MOST_LINES):
            self._begin()
        line = self._line(body)
        most = self._api.most_bytes
        size = len(line) + 1 if len(line) <= (self._api.client.profile.batch_line_bytes or most) else most
        if self._bytes and self._bytes + size > most:
            self._begin()
            line = self._line(body)
        self._spool.write(line + b"\n")
        self._bytes += size
        self._files[-1][1].append(sent)

    def files(self) -> Iterator[RequestFile]:
        self._spool.seek(0)
        for key, sent in self._files:
            yield RequestFile(key, self._rank, sent, [self._spool.readline().rstrip() for _ in sent])

    def close(self) -> None:
        self._spool.close()

    def _begin(self) -> None:
        self._files.append((os.urandom(8).hex(), []))
        self._bytes = 0

    def _line(self, body: Body) -> bytes:
        key, sent = self._files[-1]
        return as_bytes(self._api.line(f"{key}-{len(sent)}", body))


log = logging.getLogger("surefit")

SETTLING_SECONDS = 20.0
"""How long a batch must have been missing before it is given up. A provider may be slow to show one."""
_QUEUE_IS_FULL = re.compile(r"enqueued|token_limit_exceeded|payload size exceeds")
_LONGEST_IN_TRANSIT = 3600.0
_RESULTS_LAST = 45 * 86_400.0  # longer than any provider keeps them


@dataclass
class Submission:
    ticket: BatchTicket
    rank: int
    account: str
    posted: float | None = None
    """When the request that makes the batch set out. Without it, nothing can have been made."""
    missed: float | None = None
    """Since when the provider has not known of it."""
    is_done: bool = False
    """Its replies are in the ledger, and only cleaning up is left."""


class TooMuch(ProviderError):
    """The provider refused a batch that it might take if it were smaller, or once others have ended."""


class Submissions:
    """Its methods raise `ProviderError`, which is transient where trying later may help."""

    def __init__(self, ledger: Ledger, job: int, apis: Mapping[int, BatchApi]) -> None:
        self._ledger, self._job, self._apis = ledger, job, apis
        self.open: list[Submission] = []
        for _, state in stored.unfinished(ledger, job):
            submission = Submission(**state | {"ticket": BatchTicket(**state["ticket"])})
            if not submission.is_done:
                self.open.append(submission)
            elif submission.rank in apis:
                self.close(submission)

    def questions(self, but: list[Submission]) -> set[RowQuestion]:
        """Those that are with a provider, or may be."""
        return {sent.key for each in self.open if each not in but for sent in self._sent(each).values()}

    def send(self, file: RequestFile) -> None:
        api = self._apis[file.rank]
        submission = Submission(BatchTicket(file.key, len(file.sent)), file.rank, api.account)
        lines = (
            stored.Line(f"{file.key}-{place}", sent.key.call, sent.to_json()) for place, sent in enumerate(file.sent)
        )
        stored.add(self._ledger, self._job, stored.Submission(file.key, asdict(submission)), lines)
        self.open.append(submission)
        try:
            with _explained(api):
                make = api.prepare(submission.ticket, file.lines)
                submission.posted = time.time()
                self._save(submission)
                try:
                    submission.ticket.id = make()
                except ErrorResponse as error:
                    if error.status < 500 and error.status not in (408, 409):  # only then is it surely not made
                        submission.posted = None
                    raise
        except ProviderError:
            if submission.posted is None:
                self.close(submission)
                raise
            return  # `ended` will look for it
        self._save(submission)
        log.warning(
            "Submitted %s to %s as %s", plural(len(file.sent), "request"), api.client.spec, submission.ticket.id
        )

    def ended(self, submission: Submission) -> Ended | None:
        """None while it may be running. One that was never made has ended with no state."""
        if submission.posted is None:
            return Ended({}, "")
        api, ticket = self._apis[submission.rank], submission.ticket
        with _explained(api):
            try:
                is_found = self._is_found(submission)
                ending = api.ended(ticket) if is_found else None
            except Undecided:
                is_found, ending = True, None
            except ErrorResponse as error:
                if error.status != 404 or not ticket.id:
                    raise
                is_found = False
            if not is_found:
                return Ended({}, "gone from the provider" if ticket.id else "") if self._is_lost(submission) else None
        if submission.missed:
            submission.missed = None
            self._save(submission)
        return ending

    def returned(self, submission: Submission, ended: Ended) -> Iterator[Returned]:
        missing = f"the batch {submission.ticket.id} left them unanswered ({ended.state})"
        for line, sent in self._sent(submission).items():
            result = ended.results.get(line, missing)
            yield Returned(sent, result if isinstance(result, str | ErrorResponse) else self._read(result, sent))

    def close(self, submission: Submission) -> None:
        """Once its replies are stored. What cannot be deleted now is left for the next run."""
        submission.is_done = True
        self._save(submission)
        self.open = [each for each in self.open if each is not submission]
        try:
            with _explained(api := self._apis[submission.rank]):
                api.clean_up(submission.ticket)
        except ProviderError as error:
            log.warning("The texts of a batch are still with the provider: %s", error)
        else:
            stored.drop(self._ledger, submission.ticket.key)

    def _is_found(self, submission: Submission) -> bool:
        """Whether its id is known, if need be by a search among the account's batches."""
        ticket = submission.ticket
        if not ticket.id and (id := self._apis[submission.rank].find(ticket, {each.ticket.id for each in self.open})):
            ticket.id = id
            self._save(submission)
        return bool(ticket.id)

    def _is_lost(self, submission: Submission) -> bool:
        """Of one that the provider does not know. That another key cannot see it does not show that it is gone."""
        api, now = self._apis[submission.rank], time.time()
        age = now - (submission.posted or 0)
        if submission.account != api.account and age < _RESULTS_LAST:
            raise ProviderError("this key cannot see a batch that another key submitted. Collect it with that key.")
        if not submission.ticket.id and age > _LONGEST_IN_TRANSIT:
            return True
        if not submission.missed:
            submission.missed = now
            self._save(submission)
        return now - submission.missed >= SETTLING_SECONDS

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

    def _sent(self, submission: Submission) -> dict[str, Sent]:
        lines = stored.lines(self._ledger, submission.ticket.key)
        return {line.id: Sent.from_json(line.call, line.request) for line in lines}

    def _save(self, submission: Submission) -> None:
        state = stored.Submission(submission.ticket.key, asdict(submission))
        stored.update(self._ledger, state, is_collected=submission.is_done)


@contextmanager
def _explained(api: BatchApi) -> Iterator[None]:
    with api.client.signed():
        try:
            yield
        except ErrorResponse as error:
            cause = error.cause(api.client.profile.quota_is_a_rate)
            is_full = cause is Cause.RATE or error.status == 413 or bool(_QUEUE_IS_FULL.search(error.text))
            kind = TooMuch if is_full else ProviderError
            raise kind(f"its batch API said {error}", is_full or cause is Cause.OUTAGE) from None
        except (ConnectionLost, TooLarge) as error:
            raise ProviderError(str(error), transient=True) from None
        except MALFORMED as error:
            raise ProviderError(f"its batch API answered in an unknown form ({type(error).__name__})") from None


_ABANDONED_AFTER = 3 * 86_400.0


def collect_leftovers(ledger: Ledger, run: Run, apis: Collection[BatchApi]) -> None:
    """Store the replies of those that have ended, for their own jobs, and delete them at the provider."""
    by_provider = {_provider(api.client.spec, api.client.address.public): api for api in apis}
    for other in stored.left_behind(ledger, run):
        providers = (_provider(*model) for model in other.job.models)
        reached = {rank: by_provider[each] for rank, each in enumerate(providers) if each in by_provider}
        submissions = Submissions(ledger, other.job_id, reached)
        for submission in (each for each in submissions.open if each.rank in reached):
            try:
                _collect(ledger, other, submissions, submission)
            except ProviderError as error:
                log.warning("A batch of run %d was not collected: %s", other.id, error)


def _collect(ledger: Ledger, run: Run, submissions: Submissions, submission: Submission) -> None:
    name = f"{submission.ticket.id or submission.ticket.name} of run {run.id}"
    if not (ending := submissions.ended(submission)):
        log.warning("The batch %s has not ended yet.", name)
        return
    returned = list(submissions.returned(submission, ending))
    if _need_their_job(run, returned) and time.time() - (submission.posted or 0) < _ABANDONED_AFTER:
        log.warning("The batch %s is left to its own job for three days, as only that can go on from it.", name)
        return
    ledger.append_attempts(run.id, list(unclaimed(ledger, returned)))
    submissions.close(submission)
    log.warning("Collected the batch %s. Its replies serve that job, if it is run again.", name)


def _need_their_job(run: Run, returned: list[Returned]) -> bool:
    """Only it can run a tool or mend a refused request. Two jobs that take turns would keep each other from that."""
    is_refused = any(isinstance(result, ErrorResponse) and result.status < 500 for _, result in returned)
    return is_refused or bool(run.job.tools)


def _provider(spec: str, base_url: str | None) -> tuple[str, str | None]:
    return spec.partition(":")[0], base_url

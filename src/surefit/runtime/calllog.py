"""Single calls in the ledger.

The ledger is used on the caller's own thread while it is free, as a hop to another thread costs more than the write.
"""

import asyncio
import os
import signal
import threading
from collections import deque
from collections.abc import Awaitable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass, replace
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any, Generic, TypeVar
from uuid import UUID

from surefit.base import blocking
from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps
from surefit.contract import Context
from surefit.corrections import Change, Correction, corrected
from surefit.decide.inputs import File
from surefit.decide.steps import Expired, Flow, Invoke, Send
from surefit.exchange.outcome import Outcome, Status
from surefit.job import JobSpec
from surefit.ledger import CallRecord, Ledger, LedgerError, as_stored, calls, codec, labels, owners, reviews
from surefit.ledger.database import Busy, Closed
from surefit.ledger.store import Revision
from surefit.runtime.askers import Call, Pipeline
from surefit.runtime.drivers import run_offline
from surefit.runtime.senders import Sender
from surefit.runtime.telemetry import log

T = TypeVar("T")

_TIMEOUT = 60.0  # seconds that a call waits for another writer
_PATIENCE = 0.5  # seconds that a retry, or a call past its deadline, waits for one
_DEEPEST = 8
_NEXT_TURN = Invoke(partial(asyncio.sleep, 0), must_finish=True)


class CallLog(Generic[T]):
    """An extractor's way into the ledger."""

    def __init__(self, ledger: str | os.PathLike[str] | Ledger, plan: Pipeline[T], job: JobSpec) -> None:
        self.ledger = ledger if isinstance(ledger, Ledger) else Ledger(ledger, timeout=_TIMEOUT)
        self.plan, self.job = plan, job
        self.ending = deque["LoggedCall[T]"]()
        """The async calls that have ended, and wait to share a commit."""
        self._learned = Revision() if plan.options.get("learn") else None
        self._learning = threading.Lock()
        if self._learned is not None:
            self.learn(self.ledger.look_up(job, lambda: None)[0])

    def is_behind(self, revision: Revision) -> bool:
        """Whether rows were reviewed or forgotten since it last took its examples."""
        return self._learned is not None and self._learned < revision

    def learn(self, revision: Revision) -> None:
        with self._learning:
            if self.is_behind(revision):
                learn_from(self.ledger, self.plan, self.job)
                self._learned = revision

    def find(self, id: Json) -> Outcome[T] | None:
        """The outcome of the task's latest call with that id, or its correction once there is one."""
        if not (found := reviews.latest_call(self.ledger, self.job, id)):
            return None
        (entry, correction), contract = found, self.plan.contract
        attempts = self.ledger.attempts_of(entry)
        if correction and not correction.is_suggested:
            answers = [entry.data] if entry.status is not Status.FALLBACK else []
            change = Change(correction.schema, contract.schema)
            with suppress(KeyError):  # a check reads a part of the context that could not be kept
                verdict = run_offline(corrected(correction, change, answers, contract, entry.cells))
                return verdict.outcome(Status.REVIEWED, attempts, entry.input, id=entry.id)
            data = contract.reread(change.merged(correction.value, entry.data, as_draft=True))
            return Outcome(Status.REVIEWED, contract.construct(data), data, attempts=attempts, id=entry.id)
        return entry.outcome(contract, attempts)


class LoggedCall(Sender, Generic[T]):
    """One call's record. As a sender, it commits the replies so far before each further request."""

    _call: Call[T]

    def __init__(self, log: CallLog[T], id: Json) -> None:
        self._log, self._id = log, id
        self._claim: owners.Claim | None = None
        self._revision = Revision()
        self._stored: calls.Stored | None = None
        self._outcome: Outcome[Json] | None = None
        self._saved = 0
        self._is_settled = False
        self._saving = threading.Lock()  # a write that was given up on may still be under way

    def begin(self, call: Call[T]) -> Flow[Correction | None]:
        """What a reviewer has left for the call."""
        self._call, log = call, self._log
        try:
            self._revision, self._claim = log.ledger.look_up(log.job, self._key, waits=False)
        except Busy:
            self._revision, self._claim = yield Invoke(partial(log.ledger.look_up, log.job, self._key))
        if log.is_behind(self._revision):
            yield Invoke(partial(log.learn, self._revision))
        return self._claim and self._claim.correction

    def send(self, send: Send, endpoint: Hashable) -> Awaitable[None] | None:
        # A file's text is in the ledger by now, and `forget` finds it only through its call.
        if self._saved < len(self._call.row.new) or (not self._stored and isinstance(self._call.source, File)):
            try:
                self._save_at_once()
            except Busy:
                return self._save_soon()
            except LedgerError as error:  # the call's end tries again, and raises
                log.error("The replies of a call were not kept before its next request: %s", error)
        return None

    def end(self, outcome: Outcome[T]) -> Flow[Outcome[T]]:
        """The outcome with its id, once it is committed."""
        self._outcome = as_stored(outcome, self._log.plan.contract)
        try:
            if not self._stored and asyncio._get_running_loop():
                self._log.ending.append(self)
                yield _NEXT_TURN
                with _uninterrupted():
                    self._save_together()
            try:
                self._save_at_once()
            except Busy:
                yield Invoke(self._save_in_turn, must_finish=True, patience=_PATIENCE)
        except Expired:
            self._save_aside()
            return outcome
        except LedgerError as error:
            error.outcome = outcome  # type: ignore[attr-defined]
            raise
        except (KeyboardInterrupt, SystemExit, asyncio.CancelledError):
            self._save_aside()
            raise
        return outcome if self._id is not None else replace(outcome, id=self._stored and self._stored.id)

    def abandon(self) -> Flow[None]:
        """Keep a call that is cancelled or ends in an error, which a failure here must not hide."""
        if (self._saved < len(self._call.row.new) or not self._stored) and (thread := self._save_aside()):
            with suppress(Expired):
                yield Invoke(partial(thread.join, _PATIENCE), must_finish=True, patience=_PATIENCE)

    def _save_at_once(self) -> None:
        if not self._is_settled:
            with _uninterrupted():
                self._save(self._log.ledger, waits=False)

    async def _save_in_turn(self) -> None:
        """On a thread even for a sync call, so that Ctrl-C ends the wait and not the write."""
        await blocking.in_thread(partial(self._save, self._log.ledger), must_finish=True)

    async def _save_soon(self) -> None:
        await asyncio.wait([blocking.in_thread(self._try_to_save, must_finish=True)], timeout=_PATIENCE)

    def _save_aside(self) -> threading.Thread | None:
        """At once if the ledger is free, and else on a thread that the program waits for at its exit."""
        with suppress(LedgerError):
            self._save_at_once()
            return None
        thread = threading.Thread(target=self._try_to_save, daemon=False)
        thread.start()
        return thread

    def _try_to_save(self) -> None:
        """The caller does not wait for this, and may close the ledger meanwhile."""
        ledger = self._log.ledger
        try:
            try:
                self._save(ledger)
            except Closed:
                with Ledger(ledger.path, create=False, timeout=ledger.timeout) as reopened:
                    self._save(reopened)
        except (LedgerError, ContractError) as error:
            log.error("The replies of an interrupted call were not kept: %s", error)

    def _save_together(self) -> None:
        """Calls that end in one turn of a loop share a commit. If that fails, each is left to make its own."""
        group: list[LoggedCall[T]] = []
        try:
            with suppress(IndexError):
                while each := self._log.ending.popleft():
                    if each._saving.acquire(blocking=False):
                        group.append(each)
            if unsaved := [each for each in group if not each._stored]:
                with suppress(Exception):
                    stored = self._log.ledger.add_calls([each._record() for each in unsaved], waits=False)
                    for each, place in zip(unsaved, stored, strict=True):
                        each._stored, each._is_settled = place, True
        finally:
            for each in group:
                each._saving.release()

    def _save(self, ledger: Ledger, waits: bool = True) -> None:
        """Commit what the ledger lacks of the call."""
        if not self._saving.acquire(blocking=waits):
            raise Busy("the call is being written")
        try:
            if not self._is_settled:
                record = self._record()
                if self._stored:
                    ledger.extend_call(self._stored, record, waits)
                else:
                    (self._stored,) = ledger.add_calls([record], waits)
                self._saved += len(record.attempts)
                self._is_settled = record.outcome is not None
        finally:
            self._saving.release()

    def _record(self) -> CallRecord:
        row, cells, job = self._call.row, self._call.cells, self._log.job
        outcome = self._outcome  # first: once there is one, no attempt is added
        record = CallRecord(job, self._call.source.to_json(), row.new[self._saved :], outcome, self._id)
        record.instructions, record.claim = row.instructions or "", self._claim
        record.erasures = self._revision.erasures
        record.cells = _storable(cells)
        if not record.claim and len(record.cells) < len(self._caller()):
            key = self._key()
            record.claim, record.is_alone = key and owners.unclaimed(job, key), key is None
        return record

    def _caller(self) -> Context:
        """What tells whose call it is, beside the id. With no id, a given reply does: it was made for somebody."""
        call = self._call
        if call.reply and self._id is None and not self._log.job.tools:
            return {**call.cells, "(reply)": call.reply.raw}
        return call.cells

    def _key(self) -> owners.Key | None:
        """None too where only an id could tell whether two callers' objects, such as their sessions, are the same."""
        job, objects = self._log.job, list[object]()
        context = _described(self._caller(), objects)
        if objects and self._id is None and not job.share_corrections:
            return None
        return calls.key_of(job, codec.encode_input(self._call.source.to_json()).digest, self._id, context)


def learn_from(ledger: Ledger, plan: Pipeline[Any], job: JobSpec) -> None:
    if plan.options.get("learn"):
        plan.learn(labels.reviewed(ledger, job))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back. In the midst of a write it would leave a lock held, or a commit unnoticed and so made twice."""
    is_main = threading.current_thread() is threading.main_thread()
    if not (is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield
        return
    held: list[int] = []
    signal.signal(signal.SIGINT, lambda number, frame: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if held:
            raise KeyboardInterrupt


def _storable(context: Context) -> dict[str, Json]:
    """Its plain data, for the checks on a reviewer's correction. A client or a connection is left out."""
    return {str(name): value for name, value in context.items() if _is_json(value)}


def _is_json(value: object) -> bool:
    try:
        dumps(value)
    except (TypeError, ValueError, RecursionError):
        return False
    return True


def _described(value: Any, objects: list[object], depth: int = 0) -> Json:
    """A part of a context as JSON that tells callers apart. Adds to `objects` whatever it cannot wholly describe."""
    if _is_json(value):
        return value
    inner = partial(_described, objects=objects, depth=depth + 1)
    if isinstance(value, float | bytes | date | time | timedelta | UUID | PurePath | Enum):
        return repr(value)
    if depth < _DEEPEST:
        if isinstance(value, Mapping):
            return {str(name): inner(child) for name, child in value.items()}
        if isinstance(value, list | tuple):
            return list(map(inner, value))
        if isinstance(value, set | frozenset):
            return sorted(map(inner, value), key=dumps)
        if (is_dataclass(value) or hasattr(value, "model_fields_set")) and hasattr(value, "__dict__"):
            return inner(vars(value))
    objects.append(value)
    named = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
    named.update(getattr(value, "__dict__", {}))
    public = {name: part for name, part in named.items() if isinstance(part, str | int) and not name.startswith("_")}
    return [type(value).__qualname__, public]

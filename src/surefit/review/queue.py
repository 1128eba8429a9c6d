"""The review queue: reading it, and deciding on its rows."""

import getpass
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self, Unpack

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, dumps, loads, show
from surefit.base.problems import Problem, Reason
from surefit.contract import Context, Contract
from surefit.ledger import Entry, Ledger, Run, audits, labels, reviews
from surefit.ledger.documents import text_of
from surefit.ledger.reviews import Counts, Filters, Ruling
from surefit.reader import same
from surefit.review.item import Item
from surefit.tables import check_output, read_text, write_table
from surefit.tables.secrets import Secrets

_MOST_JOBS = 256  # remembered at a time; a service may have a new schema for each call


class InvalidCorrection(ContractError):
    """A person's value does not satisfy the contract."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "The correction is refused: " + "; ".join(map(str, self.problems))


class Conflict(ContractError):
    """The row has a decision that this one would overwrite unseen."""

    def __init__(self, item: Item) -> None:
        super().__init__(item)
        self.item = item
        """The row as it stands now."""

    def __str__(self) -> str:
        last = self.item.decisions[-1]
        remedy = "To change that, reopen it first" if _is_decided(self.item) else "Look at it again"
        return f"Row {show(self.item.id)} was {last.action} by {last.reviewer} at {last.at[:19]} UTC. {remedy}."


class _KeptContext(dict[str, Any]):
    """What the ledger has of a single call's context."""

    def __bool__(self) -> bool:
        return True  # so that no plain dict stands in for an empty one

    def __missing__(self, name: str) -> Any:
        raise _NotKept(
            f"A check reads context[{name!r}], which is not in the ledger: that keeps only a context's JSON data, "
            "and no date or client. Give it again, as queue.resolve(row, value, context=...)."
        )


class _NotKept(ContractError, KeyError):
    __str__ = ContractError.__str__  # a KeyError would put it in quotes


class Queue:
    """A ledger's rows, each once however many runs it was in: those that wait for a person, and all the others.

    A contract is needed to correct the rows of a task whose contract is a Python type or has checks; give one for each
    such task. Wherever a row is asked for, give its `Item`, or its id if that is not ambiguous.
    """

    def __init__(
        self,
        ledger: str | PathLike[str] = "surefit.db",
        contract: object = None,
        *others: object,
        reviewer: str | None = None,
    ) -> None:
        self.reviewer = reviewer or _login()
        self._given = [Contract.of(each).closed() for each in (contract, *others) if each is not None]
        self.ledger = Ledger(ledger, create=False)
        self._run = lru_cache(_MOST_JOBS)(self.ledger.run)
        self._contracts: dict[tuple[int, int], Contract[Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.ledger.close()

    def items(self, *, after: int = 0, by_confidence: bool = False, **filters: Unpack[Filters]) -> Iterator[Item]:
        """The rows of a state, by default those that wait, read as they are asked for. `after` is an item's `row`."""
        return map(self._item, reviews.matching(self.ledger, {"state": "waiting", **filters}, after, by_confidence))

    def counts(self, **filters: Unpack[Filters]) -> Counts:
        return reviews.counts(self.ledger, {"state": "waiting", **filters})

    def states(self, **filters: Unpack[Filters]) -> Counter[str]:
        """How many rows are in each state."""
        return reviews.states(self.ledger, {**filters, "state": None})

    def revision(self) -> str:
        """A cheap token that changes whenever anyone, in any process, changes what the queue or a report shows."""
        return reviews.revision(self.ledger)

    def tasks(self) -> list[str]:
        return reviews.tasks(self.ledger)

    def files(self) -> list[str]:
        return reviews.files(self.ledger)

    def latest_run(self, *, task: str | None = None, job: int | None = None, file: str | None = None) -> Run:
        return self._run(reviews.latest_run(self.ledger, {"task": task, "job": job, "file": file}))

    def sample(self, count: int, run: int | None = None) -> int:
        """Queue random accepted rows of a run, by default the latest, to be audited. Gives how many there were."""
        if count < 1:
            raise ContractError(f"count must be 1 or more, not {count}.")
        return audits.sample(self.ledger, self.ledger.run(run).id, count)

    def find(self, id: Json, *, call: int | None = None, task: str | None = None, file: str | None = None) -> Item:
        """The row of that id, in any state. `call`, `task` and `file` pick one of several."""
        entries = reviews.entries_named(self.ledger, id, call)
        if task:
            entries = [each for each in entries if self._run(each.run).task == task]
        if file:
            sources = reviews.sources_named(self.ledger, file)
            entries = [each for each in entries if self._run(each.run).source in sources]
        if not entries:
            raise ContractError(f"The ledger has no row {show(id)}" + (" there." if call or task or file else "."))
        if not (
            items := [self._item(each) for each in entries if each.status and reviews.standing(self.ledger, each.item)]
        ):
            if self._run(entries[-1].run).kind == "calls":
                raise ContractError(f"Call {show(id)} has no outcome: it was cancelled, failed, or is under way.")
            raise ContractError(f"Row {show(id)} is still pending, so there is nothing to review yet.")
        items = [each for each in items if self._is_current(each)] or items
        items = [each for each in items if any(_is_of(given, each.run) for given in self._given)] or items
        *earlier, latest = items
        if not all(_yields_to(each, latest) for each in earlier):
            choices = "".join(f"\n  {_choice(each, items)}" for each in items)
            remedy = "Say which row is meant (in Python, by call= and task= of find)"
            raise ContractError(f"The id {show(id)} is ambiguous in this ledger. {remedy}:{choices}")
        return latest

    def at(self, row: int, version: int | None = None) -> Item | None:
        """The item of that `row`: as it is now, or as it was when it had `version` decisions."""
        if entry := reviews.entry_at(self.ledger, row):
            item = self._item(entry)
            if (version or 0) <= len(item.decisions):
                return replace(item, decisions=item.decisions[:version])
        return None

    def current(self, key: int, version: int | None = None) -> Item | None:
        """As `at`, for the latest row of the item with that `key`."""
        standing = reviews.standing(self.ledger, key)
        return self.at(standing.row, version) if standing else None

    def contract(self, run: Run) -> Contract[Any]:
        """What judges the corrections of a run's rows."""
        if not (contract := self._contracts.get(key := (run.id, run.job_id))):
            if len(self._contracts) >= _MOST_JOBS:
                self._contracts.clear()
            contract = self._contracts[key] = _contract_for(run, self._given)
        return contract

    def check(self, row: Item | Json, value: object, *, context: Context | None = None) -> Json:
        """A correction as JSON data, or `InvalidCorrection`. The checks get the row's cells, and `context` on top."""
        item = self._named(row)
        contract = self.contract(item.run)
        data = contract.as_data(value, "The correction")
        cells = _KeptContext(item.cells) if item.run.kind == "calls" else dict(item.cells)
        cells.update(context or {})
        if problems := contract.validate(data, cells):
            raise InvalidCorrection(problems)
        return data

    def resolve(
        self,
        row: Item | Json,
        value: object,
        note: str = "",
        *,
        reviewer: str | None = None,
        context: Context | None = None,
    ) -> bool:
        """Give a row its right value, as JSON data or as the contract's type. False if that was already recorded."""
        item = self._named(row)
        data, answer = self.check(item, value, context=context), reviews.answer(self.ledger, item.call)
        is_same = partial(_is_same_value, self.contract(item.run), data)
        confirms = (is_same(answer.data) or is_same(answer.value)) if answer else None
        return self._decide(item, Ruling("resolved", data, note.strip(), confirms), reviewer)

    def dismiss(self, row: Item | Json, reason: str, *, reviewer: str | None = None) -> bool:
        """Take a row off the queue with no value of yours. The output keeps its fallback, or its model's value."""
        if not reason.strip():
            raise ContractError("A row is dismissed only with a reason.")
        item = self._named(row)
        if item.state == "accepted":
            raise ContractError(f"Row {show(item.id)} was accepted and is not in the queue. To change it, resolve it.")
        return self._decide(item, Ruling("dismissed", note=reason.strip()), reviewer)

    def reopen(self, row: Item | Json, *, reviewer: str | None = None) -> bool:
        """Withdraw the decision on a row, which then waits again. The ledger keeps both. False if there is none."""
        item = self._named(row)
        return _is_decided(item) and self._decide(item, Ruling("reopened"), reviewer)

    def _decide(self, item: Item, ruling: Ruling, reviewer: str | None) -> bool:
        may_decide = ruling.action == "reopened" or not _is_decided(item)
        if may_decide and reviews.decide(self.ledger, item.row, len(item.decisions), ruling, reviewer or self.reviewer):
            return True
        if not (current := self.current(item.key)) or not current.decisions:
            raise ContractError(f"Row {show(item.id)} is no longer in the ledger.")
        last = current.decisions[-1]
        if last.action == ruling.action and same(last.value, ruling.value) and ruling.note in ("", last.note):
            return False
        raise Conflict(current)

    def _named(self, row: Item | Json) -> Item:
        return row if isinstance(row, Item) else self.find(row)

    def _is_current(self, item: Item) -> bool:
        """False where the input has since come under another id, as a numbered row does when it moves."""
        latest = self.current(item.key)
        return latest is not None and latest.run.id == item.run.id

    def _item(self, entry: Entry) -> Item:
        standing = reviews.standing(self.ledger, entry.item)
        if standing is None:
            raise ContractError(f"Row {show(entry.id)} is no longer in the ledger.")
        reason = standing.reason if standing.row == entry.row else None
        return Item(
            id=entry.id,
            input=entry.input,
            text=text_of(self.ledger, entry.input),
            cells=entry.cells,
            state=standing.state,
            reason=reason if reason == "changed" else entry.reason or reason,
            status=entry.status,
            data=entry.data if entry.has_value else None,
            value=entry.value,
            merged=None if entry.has_value else entry.data,
            problems=entry.problems,
            spans=entry.spans,
            confidence=entry.confidence,
            attempts=self.ledger.attempts_of(entry),
            decisions=reviews.decisions(self.ledger, entry.item)[: standing.version],  # one may have come since
            suggested=reviews.suggestion(self.ledger, entry.item) if standing.reason == "changed" else None,
            unread=entry.unread,
            run=self._run(entry.run, entry.job),
            key=entry.item,
            row=entry.row,
            call=entry.call,
            review=entry.review,
        )


def read_value(text: str, path: str = "") -> Json:
    """JSON that a person typed, with every digit kept."""
    try:
        return loads(text)
    except ValueError as error:
        raise InvalidCorrection([Problem(Reason.SYNTAX, f"this is not valid JSON: {error}", path)]) from None


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _is_decided(item: Item) -> bool:
    return item.state in ("resolved", "dismissed")


def _yields_to(earlier: Item, latest: Item) -> bool:
    """Whether an id plainly means the latest of its rows: the earlier is a former version, or in nobody's hands."""
    is_superseded = (earlier.task, earlier.file) == (latest.task, latest.file)
    if latest.suggested in earlier.decisions or (is_superseded and latest.file and _is_decided(earlier)):
        return True
    return earlier.state == "accepted" and (is_superseded or latest.state != "accepted")


def _choice(item: Item, rivals: list[Item]) -> str:
    shares_call = sum(each.call == item.call for each in rivals) > 1
    option = f"--call {item.call}" + f" --task {dumps(item.task)}" * shares_call
    place = ", ".join(filter(None, [item.state, f"task {item.task}", PurePath(item.file).name]))
    return f"{option}: {place}, {show(item.text, 60)}"


def _is_of(contract: Contract[Any], run: Run) -> bool:
    return any(same(each.schema, run.job.schema) for each in (contract, contract.quoting()))


def _contract_for(run: Run, given: list[Contract[Any]]) -> Contract[Any]:
    """Of several with the run's schema, the one with the run's own checks."""
    own = sorted((each for each in given if _is_of(each, run)), key=lambda each: each.code != run.job.code)
    if own and len(own[0].code) >= len(run.job.code):
        return own[0]
    if not run.job.code:
        return Contract(run.job.schema).closed()
    if given and not own:
        raise ContractError(f"That is not the contract of job {run.job_id} (task {run.task}): their schemas differ.")
    raise ContractError(
        f"The contract of job {run.job_id} has Python code ({', '.join(run.job.code)}), which a ledger cannot "
        "hold. Name it again, checks included: --schema file.py:Name, or Queue(ledger, contract)."
    )


def _is_same_value(contract: Contract[Any], data: Json, answer: Json) -> bool:
    """A Python type makes one value of several spellings: a default left out or written, a Decimal as text or not."""
    if same(data, answer) or contract.spec == contract.schema:
        return same(data, answer)
    try:
        return bool(contract.construct(data) == contract.construct(contract.as_data(answer)))
    except ParseError:
        return False


class Labelled(NamedTuple):
    rows: int
    left_out: int
    """Corrections that do not fit the task's latest schema, or whose file has no text."""


def export_labelled(
    queue: Queue, path: str | PathLike[str], *, task: str | None = None, include_secrets: bool = False
) -> Labelled:
    """Write the resolved rows of one task as JSON Lines of `id`, `text` and `expected`.

    A label is a whole value, so a contract with secret or excluded fields needs `include_secrets`.
    """
    if Path(path).suffix.lower() not in (".jsonl", ".ndjson"):
        raise ContractError(f"Labelled rows are JSON Lines, so the name {path} must end in .jsonl.")
    check_output(path, [queue.ledger.path, *queue.files()])
    resolved = {name: queue.states(task=name)["resolved"] for name in ([task] if task else queue.tasks())}
    names = [name for name, count in resolved.items() if count]
    if not names:
        raise ContractError("No row has been resolved, so there are no labels to write.")
    if len(names) > 1:
        raise ContractError(f"Several tasks have labels: {show(names, 300)}. Name the task to export.")
    job = queue.latest_run(task=names[0]).job
    if not include_secrets and (secret := Secrets.of(job).fields):
        raise ContractError(
            f"Labels are whole values, so they would show the secret or excluded fields ({', '.join(secret)}). "
            "To write them all the same, pass include_secrets=True or --include-secrets."
        )
    found = labels.corrected(queue.ledger, job)
    _keep_other_labels(queue, path, found)
    write_table(path, labels.Label._fields, (label._asdict() for label in found))
    return Labelled(len(found), resolved[names[0]] - len(found))


def _keep_other_labels(queue: Queue, path: str | PathLike[str], found: list[labels.Label]) -> None:
    """Only an earlier export is replaced: each of its lines must be a label that the ledger has, or once had."""
    kept = {dumps(label._asdict()) for label in found}
    for number, line in enumerate(read_text(path).split("\n") if Path(path).is_file() else (), 1):
        if line.strip() and not _was_exported(queue, line, kept):
            raise ContractError(
                f"{path} was left as it is: line {number} is no label of this ledger, and would be lost. "
                "Name another file, or delete that one."
            )


def _was_exported(queue: Queue, line: str, kept: set[str]) -> bool:
    try:
        row = loads(line)
    except ValueError:
        return False
    if not (isinstance(row, dict) and row.keys() == set(labels.Label._fields)):
        return False
    given = () if (is_kept := dumps(row) in kept) else reviews.values_given(queue.ledger, row["id"])
    return is_kept or any(same(value, row["expected"]) for value in given)

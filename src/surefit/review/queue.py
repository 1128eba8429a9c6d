"""The queue of fallbacks: reading it, and deciding on its rows."""

import getpass
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from os import PathLike
from typing import Any, Self

import jiter

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps, show
from surefit.base.problems import Problem, Reason
from surefit.contract import Contract
from surefit.exchange.outcome import Status
from surefit.ledger import Entry, Ledger, Run, reviews
from surefit.ledger.reviews import Action, Counts, Filter
from surefit.reader import same
from surefit.review.item import Item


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
        remedy = "Look at it again" if self.item.is_waiting else "To change that, reopen it first"
        return f"Row {show(self.item.id)} was {last.action} by {last.reviewer} at {last.at[:19]} UTC. {remedy}."


class Queue:
    """The fallbacks in a ledger that wait for a person.

    `contract` is needed to correct the rows of a job whose contract is a Python type or has checks. Wherever a row is
    asked for, give its `Item`, or its id if no other row under review has that.
    """

    def __init__(
        self, ledger: str | PathLike[str] = "surefit.db", contract: object = None, *, reviewer: str | None = None
    ) -> None:
        self.reviewer = reviewer or _login()
        self._given = None if contract is None else Contract.of(contract).closed()
        self.ledger = Ledger(ledger, create=False)
        self._run = cache(self.ledger.run)
        self._contracts: dict[int, Contract[Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.ledger.close()

    def items(
        self, *, reason: str | None = None, field: str | None = None, job: int | None = None, after: int = 0
    ) -> Iterator[Item]:
        """The waiting rows in input order, read as they are asked for. `after` is an item's `row`."""
        return map(self._item, reviews.waiting(self.ledger, Filter(reason, field, job), after))

    def counts(self, *, reason: str | None = None, field: str | None = None, job: int | None = None) -> Counts:
        return reviews.counts(self.ledger, Filter(reason, field, job))

    def find(self, id: Json, *, call: int | None = None) -> Item:
        """The row of that id, waiting or decided. `call` picks one of several."""
        entries = [entry for entry in reviews.entries_named(self.ledger, id) if call in (None, entry.call)]
        if not entries:
            raise ContractError(f"The ledger has no row {show(id)}" + (f" of call {call}." if call else "."))
        items = self._reviewable(entries)
        if not items:
            raise ContractError(f"Row {show(id)} did not fall back, so there is nothing to review.")
        if len(items) > 1:
            choices = "".join(f"\n  --call {each.call}: job {each.run.job_id}, {show(each.text, 60)}" for each in items)
            raise ContractError(f"The id {show(id)} is ambiguous in this ledger. Say which row is meant:{choices}")
        return items[0]

    def at(self, row: int, version: int | None = None) -> Item | None:
        """The item of that `row`: as it is now, or as it was when it had `version` decisions."""
        entry = reviews.entry_at(self.ledger, row)
        for item in self._reviewable([entry] if entry else []):
            if (version or 0) <= len(item.decisions):
                return replace(item, decisions=item.decisions[:version])
        return None

    def contract(self, run: Run) -> Contract[Any]:
        """What judges the corrections of a run's rows."""
        if run.id not in self._contracts:
            self._contracts[run.id] = _contract_for(run, self._given)
        return self._contracts[run.id]

    def resolve(self, row: Item | Json, value: object, note: str = "", *, reviewer: str | None = None) -> bool:
        """Give a row its right value, as JSON data or as the contract's type. False if that was already recorded."""
        item = self._named(row)
        contract = self.contract(item.run)
        data = _as_data(value, contract)
        if problems := contract.validate(data):
            raise InvalidCorrection(problems)
        return self._decide(item, "resolved", data, note, reviewer)

    def dismiss(self, row: Item | Json, reason: str, *, reviewer: str | None = None) -> bool:
        """Take a row off the queue with no value. It stays a fallback in the output."""
        if not reason.strip():
            raise ContractError("A row is dismissed only with a reason.")
        return self._decide(self._named(row), "dismissed", None, reason, reviewer)

    def reopen(self, row: Item | Json, *, reviewer: str | None = None) -> bool:
        """Withdraw the decision on a row. The ledger keeps both."""
        item = self._named(row)
        return not item.is_waiting and self._decide(item, "reopened", None, "", reviewer)

    def _decide(self, item: Item, action: Action, value: Json, note: str, reviewer: str | None) -> bool:
        seen, note = len(item.decisions), note.strip()
        may_decide = item.is_waiting or action == "reopened"
        if may_decide and reviews.decide(self.ledger, item.call, seen, action, value, note, reviewer or self.reviewer):
            return True
        current = replace(item, decisions=reviews.decisions(self.ledger, item.call))
        last = current.decisions[-1]
        if last.action == action and same(last.value, value) and note in ("", last.note):
            return False
        raise Conflict(current)

    def _named(self, row: Item | Json) -> Item:
        return row if isinstance(row, Item) else self.find(row)

    def _reviewable(self, entries: list[Entry]) -> list[Item]:
        pairs = zip(entries, map(self._item, entries), strict=True)
        return [item for entry, item in pairs if entry.status is Status.FALLBACK or item.decisions]

    def _item(self, entry: Entry) -> Item:
        attempts = self.ledger.attempts(entry.call, entry.attempt_count)
        decisions = reviews.decisions(self.ledger, entry.call)
        run = self._run(entry.run)
        return Item(
            entry.id, entry.input, entry.reason, entry.problems, attempts, decisions, run, entry.row, entry.call
        )


def read_value(text: str, path: str = "") -> Json:
    """JSON that a person typed, with every digit kept."""
    try:
        utf8 = text.encode(errors="backslashreplace")
        return jiter.from_json(utf8, allow_inf_nan=False, catch_duplicate_keys=True, float_mode="decimal")
    except ValueError as error:
        raise InvalidCorrection([Problem(Reason.SYNTAX, f"this is not valid JSON: {error}", path)]) from None


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _contract_for(run: Run, given: Contract[Any] | None) -> Contract[Any]:
    if given is None and not run.job.code:
        return Contract(run.job.schema).closed()
    if given and not any(same(each.schema, run.job.schema) for each in (given, given.quoting())):
        raise ContractError(f"That is not the contract of job {run.job_id}: their schemas differ.")
    if given is None or len(given.code) < len(run.job.code):
        raise ContractError(
            f"The contract of job {run.job_id} has Python code ({', '.join(run.job.code)}), which a ledger cannot "
            "hold. Name it again, checks included: --schema file.py:Name, or Queue(ledger, contract)."
        )
    return given


def _as_data(value: object, contract: Contract[Any]) -> Json:
    """JSON whose numbers are read as they would be from a reply, and as the next run will read them."""
    try:
        try:
            text = dumps(value)
        except TypeError:
            text = dumps(contract.dump(value))
        data = contract.decode(text)
        dumps(data)  # 1e999 has become infinity
    except ValueError as error:
        raise ContractError(f"The correction is not JSON data: {error}.") from None
    return data

"""What should be true of a job at each moment of its life, by the manual's rules. It imports nothing of surefit."""

import zlib
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

REQUESTS = {"first_pass": 1, "rescued": 2, "fallback": 2}
"""With one retry allowed."""


class Job(NamedTuple):
    model: str = "a"
    prompt: str = "Label it."
    contract: str = "plain"
    """plain; described, which has the same fields; or wider, which has a size too."""

    def answer(self, text):
        """How the model ends on a text, and its value."""
        luck = zlib.crc32(repr((*self, text)).encode()) % 10
        status = "fallback" if luck < 2 else "rescued" if luck < 4 else "first_pass"
        return status, None if status == "fallback" else self.fitted({"label": f"{self.model} on {text}", "size": 1})

    def fitted(self, value):
        return {"label": value["label"]} | ({"size": value.get("size", 1)} if self.contract == "wider" else {})


class Key(NamedTuple):
    """Whose a row is. Rows without an id that have one text are one."""

    id: str
    text: str
    user: str = ""


class Row(NamedTuple):
    key: Key
    status: str
    value: dict | None
    own: str | None
    """How the model itself ended, if it was asked."""
    answer: dict | None
    requests: int


@dataclass
class Item:
    latest: Row | None = None
    decision: str = ""
    correction: dict | None = None
    is_outdated: bool = False
    is_reopened: bool = False
    is_sampled: bool = False

    @property
    def state(self):
        if self.decision == "resolved":
            return "waiting" if self.is_outdated else "resolved"
        if self.decision == "dismissed":
            return "dismissed"
        waits = self.is_sampled or self.is_reopened or self.latest.status in ("fallback", "reviewed")
        return "waiting" if waits else "accepted"


@dataclass
class Truth:
    items: dict[Key, Item] = field(default_factory=dict)
    last_decided: dict[str, Key] = field(default_factory=dict)
    """For each id."""
    paid: set = field(default_factory=set)

    def settle(self, job, key, slot=None, is_scored=False):
        """A row's outcome, and the requests that it sends. In a batch, `slot` is the row whose replies are kept."""
        item, (own, answer) = self.items.setdefault(key, Item()), job.answer(key.text)
        earlier = self.items.get(self.last_decided.get(key.id), item)
        has_changed = not item.decision and earlier.decision == "resolved"
        is_corrected = item.decision == "resolved"
        lacks_size = is_corrected and job.contract == "wider" and "size" not in item.correction
        is_stored = slot is not None and (job, slot, key) in self.paid
        is_asked = is_stored or is_scored or lacks_size or not (is_corrected or has_changed)
        if is_asked and slot is not None:
            self.paid.add((job, slot, key))
        item.is_outdated, item.is_reopened = lacks_size and own == "fallback", False
        if has_changed or item.is_outdated:
            status, value = "fallback", None
        else:
            status, value = ("reviewed", job.fitted(item.correction)) if is_corrected else (own, answer)
        requests = REQUESTS[own] * is_asked
        item.latest = Row(key, status, value, own if is_asked else None, answer, requests)
        return item.latest, requests * (not is_stored)

    def decide(self, key, decision, correction=None):
        item = self.items[key]
        item.decision, item.correction, item.is_outdated = decision, correction, False
        item.is_reopened = decision == "reopened"
        if key.id:
            self.last_decided[key.id] = key

    def forget(self, id):
        self.items = {key: item for key, item in self.items.items() if key.id != id}
        self.paid = {each for each in self.paid if each[2].id != id}
        self.last_decided.pop(id, None)

    def census(self, job, rows):
        """The checked, wrong and unchecked rows of an audit that drew them all."""
        verdicts = []
        for row in rows:
            item = self.items[row.key]
            if row.own in ("first_pass", "rescued"):
                is_checked = item.state == "resolved" and row.answer.keys() <= item.correction.keys()
                verdicts.append(job.fitted(item.correction) != row.answer if is_checked else None)
        return len(verdicts) - verdicts.count(None), verdicts.count(True), verdicts.count(None)


def figures(rows):
    """The counts by status, each rate, and the requests that a row which was asked took."""
    counts, own = Counter(row.status for row in rows), Counter(row.own for row in rows if row.own)
    return (
        {"total": len(rows)} | {name: counts[name] for name in (*REQUESTS, "reviewed")},
        {name: own[name] / own.total() for name in REQUESTS if own},
        sum(row.requests for row in rows) / own.total() if own else None,
    )

"""The queue as the page shows it."""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import PurePath

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, dumps
from surefit.base.problems import Problem, Reason
from surefit.contract import Contract
from surefit.decide.inputs import File, source_of
from surefit.exchange.outcome import Status
from surefit.ledger import Run, reviews
from surefit.review import Item, Queue
from surefit.review.wording import REASONS, sentence
from surefit.schema import Field, field_tree
from surefit.web.evidence import Places, evidence
from surefit.web.form import MAX_FIELDS, form_of, full_title, place_of
from surefit.web.values import to_form, unseen_defaults, with_defaults

_MOST_FIELDS = 200  # a model can make up any number of keys


def overview(queue: Queue, filters: dict[str, Json]) -> dict[str, Json]:
    """Each filter's counts go by the other filters, and each view's by those that every view has."""

    def without(*names: str) -> dict[str, Json]:
        return {name: value for name, value in filters.items() if name not in names}

    counts = queue.counts(**filters)
    reasons = (queue.counts(**without("reason")) if "reason" in filters else counts).reasons
    states = queue.states(**without("state", "reason", "field"))
    runs = sorted(
        (run for run in queue.ledger.runs() if run.kind != "trial"), key=lambda run: run.updated, reverse=True
    )
    latest = {run.task: run for run in reversed(runs) if filters.get("task", run.task) == run.task}
    fields = []
    for task, run in latest.items():  # one path may be another field in each task
        is_counted = len(latest) == 1 and "field" not in filters
        found = (counts if is_counted else queue.counts(**without("field", "task"), task=task)).fields
        titles = {each.path: full_title(each) for each in islice(field_tree(run.job.schema).walk(), MAX_FIELDS)}
        fields += [
            {"value": path, "title": titles.get(path) or path, "count": count, "task": task if len(latest) > 1 else ""}
            for path, count in found.most_common(_MOST_FIELDS)
        ]
    return {
        "reviewer": queue.reviewer,
        "revision": queue.revision(),
        "states": {state: states[state] for state in ("waiting", "resolved", "dismissed", "accepted")},
        "tasks": [{"value": task} for task in queue.tasks() if task],
        "files": [{"value": file, "title": PurePath(file).name} for file in queue.files() if file],
        "reasons": [{"value": reason, "count": count} for reason, count in reasons.most_common() if reason],
        "fields": sorted(fields, key=lambda each: -each["count"]),
        "runs": [
            {"id": run.id, "task": run.task, "file": _file(run), "started": run.started, "updated": run.updated}
            for run in runs
        ],
    }


def _file(run: Run) -> str:
    return PurePath(run.source).name


def summary(item: Item) -> dict[str, Json]:
    return {
        "key": str(item.key),
        "id": item.id if isinstance(item.id, str) else dumps(item.id),
        "task": item.task,
        "reason": item.reason,
        "preview": item.text[:160],
    }


def standing(item: Item) -> dict[str, Json]:
    """The decision that stands, if any, and the version that the next one must name."""
    last = item.decisions[-1] if item.decisions else None
    decision = last and {
        "action": "outdated" if last.is_outdated else last.action,
        "reviewer": last.reviewer,
        "at": last.at,
        "note": last.note,
    }
    return {"version": len(item.decisions), "state": item.state, "decision": decision}


def detail(queue: Queue, item: Item) -> dict[str, Json]:
    try:
        contract, locked = queue.contract(item.run), ""
    except ContractError as error:
        contract, locked = Contract(item.run.job.schema), str(error)
    root, draft, best = field_tree(contract.schema), item.draft, item.best
    draft = with_defaults(draft, defaults_of(item, contract, draft))
    return summary(item) | {
        "stamp": _stamp(queue, item),
        "why": REASONS.get(item.reason or "", ""),
        "cells": _other_cells(item),
        "before": _as_corrected(queue, item),
        "unread": item.unread,
        "isCall": item.run.kind == "calls",
        "isValid": item.status is not Status.FALLBACK and item.correction is None,
        "marks": Places(queue.ledger, item, draft).marks(),
        "file": _file(item.run),
        "standing": standing(item),
        "locked": locked,
        "causes": problems((each for each in item.problems if each.reason is Reason.UNREADABLE), root),
        **evidence(queue.ledger, item),
        "layout": form_of(root, has_defaults=_is_python_type(contract)),
        "draft": None if draft is None else to_form(draft),
        "isCorrected": item.correction is not None,
        "problems": problems(item.draft_problems, root),
        "attempts": [
            {
                "model": each.model,
                "part": each.question.kind * bool(each.part),
                "reply": each.reply.raw,
                "isBest": each is best,
            }
            | {"problems": problems(each.problems, root)}
            for each in item.attempts
            if each.problems or each.reply.raw
        ],
    }


def forgotten(queue: Queue, stamps: Iterable[str]) -> list[str]:
    """Of the stamps that a browser keeps typing under, those of this ledger whose rows are gone."""
    own = filter(None, map(re.compile(rf"{_digest(queue.ledger.path)}-(\d{{1,12}})-\w+").fullmatch, stamps))
    return [found[0] for found in own if not reviews.has_item(queue.ledger, int(found[1]))]


def _stamp(queue: Queue, item: Item) -> str:
    """Another ledger may later have this one's port, or its path."""
    return f"{_digest(queue.ledger.path)}-{item.key}-{_digest((item.task, item.input))}"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _is_python_type(contract: Contract[Json]) -> bool:
    """A JSON Schema has no code but its checks."""
    return len(contract.code) > len(contract.checks)


def _other_cells(item: Item) -> list[list[str]]:
    """Less those that the page shows elsewhere: the id, the text and a file's path."""
    source = source_of(item.input)
    shown = (None, "", source.path if isinstance(source, File) else item.text)
    return [
        [name, cell if isinstance(cell, str) else dumps(cell)]
        for name, cell in item.cells.items()
        if cell not in shown and (name, cell) != ("id", item.id)
    ]


def _as_corrected(queue: Queue, item: Item) -> list[list[str]]:
    """For a row that has changed, what was otherwise in the one that was corrected."""
    if not (item.suggested and item.suggested.latest and (earlier := queue.at(item.suggested.latest))):
        return []
    then, now = ([["id", summary(each)["id"]], *_other_cells(each), ["input", each.text]] for each in (earlier, item))
    return [pair for pair in then if pair not in now]


def defaults_of(item: Item, contract: Contract[Json], data: Json) -> dict[Path, Json]:
    """What default factories put in the data's gaps: as it was delivered, where this is the row's own answer."""
    value = item.value if data == item.data else None
    if value is None and _is_python_type(contract):
        with suppress(Exception):  # saving will tell what is wrong, with the data or with the user's validators
            value = contract.dump(contract.construct(contract.reread(data), item.cells))
    return dict(unseen_defaults(data, value, field_tree(contract.schema)))


def problems(found: Iterable[Problem], root: Field) -> list[Json]:
    """Each sentence comes apart from its value, for the page to translate."""
    return [
        {"path": each.path, "place": place_of(root, each.path.steps), "reason": each.reason, "code": each.code}
        | {"sentence": (words := sentence(each)).template, "value": to_form(words.value)}
        for each in found
    ]

"""The queue as the page shows it."""

from collections.abc import Iterable
from itertools import islice
from pathlib import PurePath

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps
from surefit.base.paths import leaves
from surefit.base.problems import Problem, Reason
from surefit.contract import Contract
from surefit.ledger import Run
from surefit.review import Item, Queue
from surefit.schema import Field, field_tree
from surefit.web.evidence import evidence
from surefit.web.form import MAX_FIELDS, form_of, full_title, hint_for, place_of, to_form

_MOST_FIELDS = 200  # a model can make up any number of keys


def overview(queue: Queue, filters: dict[str, Json]) -> dict[str, Json]:
    """Each filter's counts go by the other filters, and each view's by those that every view has."""

    def without(*names: str) -> dict[str, Json]:
        return {name: value for name, value in filters.items() if name not in names}

    counts = queue.counts(**filters)
    reasons = (queue.counts(**without("reason")) if "reason" in filters else counts).reasons
    fields = (queue.counts(**without("field")) if "field" in filters else counts).fields
    states = queue.states(**without("state", "reason", "field"))
    runs = sorted(
        (run for run in queue.ledger.runs() if run.kind != "trial"), key=lambda run: run.updated, reverse=True
    )
    titles = _titles(run for run in runs if filters.get("task", run.task) == run.task) if fields else {}
    return {
        "reviewer": queue.reviewer,
        "states": {state: states[state] for state in ("waiting", "resolved", "dismissed", "accepted")},
        "tasks": [{"value": task} for task in queue.tasks() if task],
        "files": [{"value": file, "title": PurePath(file).name} for file in queue.files() if file],
        "reasons": [{"value": reason, "count": count} for reason, count in reasons.most_common() if reason],
        "fields": [
            {"value": field, "title": titles.get(field) or field, "count": count}
            for field, count in fields.most_common(_MOST_FIELDS)
        ],
        "runs": [
            {"id": run.id, "task": run.task, "file": _file(run), "started": run.started, "updated": run.updated}
            for run in runs
        ],
    }


def _titles(runs: Iterable[Run]) -> dict[str, str]:
    """The fields' names by their paths, from each task's latest run."""
    latest = {run.task: run for run in reversed(list(runs))}
    trees = (field_tree(run.job.schema) for run in latest.values())
    return {field.path: full_title(field) for tree in trees for field in islice(tree.walk(), MAX_FIELDS)}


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
    root = field_tree(item.run.job.schema)
    last = item.decisions[-1] if item.decisions else None
    decision = last and {
        "action": "outdated" if last.is_outdated else last.action,
        "reviewer": last.reviewer,
        "at": last.at,
        "note": last.note,
        "fields": [
            [place_of(root, path), "null" if leaf in ([], {}) else dumps(leaf)]
            for path, leaf in (leaves(last.value) if last.action == "resolved" else ())
        ],
    }
    return {"version": len(item.decisions), "state": item.state, "decision": decision}


def detail(queue: Queue, item: Item) -> dict[str, Json]:
    try:
        contract, locked = queue.contract(item.run), ""
    except ContractError as error:
        contract, locked = Contract(item.run.job.schema), str(error)
    root, draft, best = field_tree(contract.schema), item.draft, item.best
    is_python_type = len(contract.code) > len(contract.checks)
    return summary(item) | {
        "file": _file(item.run),
        "standing": standing(item),
        "locked": locked,
        "cause": next((each.message for each in item.problems if each.reason is Reason.UNREADABLE), ""),
        **evidence(queue.ledger, item, contract),
        "layout": form_of(root, has_defaults=is_python_type),
        "draft": None if draft is None else to_form(draft),
        "isCorrected": item.correction is not None,
        "problems": problems(item.draft_problems, root),
        "attempts": [
            {"model": each.model, "part": each.part, "reply": each.reply.raw, "isBest": each is best}
            | {"problems": problems(each.problems, root)}
            for each in item.attempts
            if each.problems or each.reply.raw
        ],
    }


def problems(found: Iterable[Problem], root: Field) -> list[Json]:
    """The page words each by its code, in the reviewer's language."""
    return [
        {
            "path": each.path,
            "place": place_of(root, each.path.steps),
            "reason": each.reason,
            "code": each.code,
            "expected": to_form(each.expected),
            "hint": hint_for(each.expected) if isinstance(each.expected, str) else "",
            "message": each.message,
        }
        for each in found
    ]

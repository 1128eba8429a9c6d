"""The queue as the page shows it."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import PurePath

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps
from surefit.base.problems import Problem
from surefit.contract import Contract
from surefit.exchange.span import Span
from surefit.review import Item, Queue
from surefit.web.form import form_of, to_form


def overview(queue: Queue) -> dict[str, Json]:
    counts = queue.counts()
    return {
        "reviewer": queue.reviewer,
        "reasons": counts.reasons.most_common(),
        "fields": counts.fields.most_common(200),  # a model can make up any number of keys
        "runs": [
            {"id": run.id, "name": PurePath(run.source).name, "started": run.started, "total": run.total}
            for run in sorted(queue.ledger.runs(), key=lambda run: run.updated, reverse=True)
        ],
    }


def summary(item: Item) -> dict[str, Json]:
    return {
        "row": item.row,
        "id": item.id if isinstance(item.id, str) else dumps(item.id),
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
        "detail": dumps(last.value) if last.action == "resolved" else last.note,
    }
    return {"version": len(item.decisions), "isWaiting": item.is_waiting, "decision": decision}


def detail(queue: Queue, item: Item) -> dict[str, Json]:
    try:
        contract, locked = queue.contract(item.run), ""
    except ContractError as error:
        contract, locked = Contract(item.run.job.schema), str(error)
    draft, best = item.draft, item.best
    return summary(item) | {
        "standing": standing(item),
        "locked": locked,
        "turns": list(_turns(item, contract)),
        "form": form_of(contract.outline),
        "draft": None if draft is None else to_form(draft),
        "problems": problems(item.draft_problems),
        "attempts": [
            {"model": each.model, "reply": each.reply.raw, "problems": problems(each.problems), "isBest": each is best}
            for each in item.attempts
            if each.problems or each.reply.raw
        ],
    }


def problems(found: Iterable[Problem]) -> list[Json]:
    return [{"path": each.path, "reason": each.reason, "message": each.message} for each in found]


def _turns(item: Item, contract: Contract[Json]) -> Iterator[Json]:
    """The input cut into pieces here, because a browser counts an emoji as two characters."""
    sources = [message.content for message in item.messages if message.role == "user"]
    spans, start = contract.spans(item.draft, *sources), 0
    for message in item.messages:
        is_source = message.role == "user"
        role = "" if isinstance(item.input, str) else message.role
        yield {"role": role, "pieces": _pieces(message.content, spans if is_source else {}, start)}
        start += len(message.content) + 1 if is_source else 0


def _pieces(text: str, spans: Mapping[str, Span], offset: int) -> list[Json]:
    """Each stretch of the text, with the paths of the values that cover it."""
    inside = {path: (span.start - offset, span.end - offset) for path, span in spans.items()}
    edges = sorted({0, len(text), *(edge for span in inside.values() for edge in span if 0 < edge < len(text))})
    return [
        {"text": text[start:end], "paths": [path for path, span in inside.items() if span[0] <= start < span[1]]}
        for start, end in pairwise(edges)
    ]

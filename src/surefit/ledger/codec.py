"""Between surefit's types and the ledger's columns. Only JSON is stored, so reading it runs no code."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from surefit.base.jsontext import Json, dumps
from surefit.base.problems import Problem, Reason, Repair
from surefit.exchange import Mode, Reply, Stop, ToolCall, Usage
from surefit.exchange.outcome import Attempt, Job, Outcome, Status, ToolUse
from surefit.exchange.span import Span
from surefit.ledger.records import Entry, Run

_INDEX = re.compile(r"\[\d+\]")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def storable(text: str) -> str:
    """SQLite refuses a lone surrogate, such as half an emoji. Within JSON its escape reads back as itself."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def encode(data: Json) -> str:
    return storable(dumps(data))


def _number(digits: str) -> float | Decimal:
    number = float(digits)
    return number if repr(number) == digits else Decimal(digits)


_decode = json.JSONDecoder(parse_float=_number).decode


def decode(text: str | None) -> Json:
    """A fraction comes back as a float where that keeps its digits, else as a Decimal."""
    return None if text is None else _decode(text)


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def id_text(id: Json) -> str:
    """An id as a user types it, so that 7 and "7" are the same row."""
    return storable(id) if isinstance(id, str) else encode(id)


def field_of(path: str) -> str:
    """`items[].price` for `items[3].price`."""
    return _INDEX.sub("[]", path)


def encode_problems(problems: Sequence[Problem]) -> str | None:
    return encode([{**asdict(problem), "field": field_of(problem.path)} for problem in problems]) if problems else None


def decode_problems(text: str | None) -> tuple[Problem, ...]:
    return tuple(Problem(Reason(p["reason"]), p["message"], p["path"], p["description"]) for p in decode(text) or ())


def _encode_each(items: Sequence[Any]) -> str | None:
    return encode([asdict(item) for item in items]) if items else None


def encode_verdict(attempt: Attempt) -> tuple[str | None, ...]:
    """The columns `repairs`, `problems` and `data`."""
    data = None if attempt.data is None else encode(attempt.data)
    return _encode_each(attempt.repairs), encode_problems(attempt.problems), data


def encode_attempt(call: int, number: int, attempt: Attempt) -> tuple[Any, ...]:
    """The columns of `attempts`, in order."""
    reply, usage = attempt.reply, attempt.reply.usage
    parts = {
        "text": reply.text,
        "tool_calls": [asdict(tool_call) for tool_call in reply.tool_calls],
        "native": reply.native,
        "detail": reply.detail,
        "wait": reply.wait,
    }
    return (
        *(call, number, now(), attempt.model, attempt.rank, attempt.mode.value, attempt.max_tokens, reply.stop.value),
        *(usage.input_tokens, usage.output_tokens, usage.cost, attempt.seconds),
        *encode_verdict(attempt),
        _encode_each(attempt.uses),
        encode({name: part for name, part in parts.items() if part}),
    )


def decode_attempt(row: sqlite3.Row) -> Attempt:
    parts = decode(row["reply"])
    parts["tool_calls"] = tuple(ToolCall(**tool_call) for tool_call in parts.get("tool_calls", ()))
    usage = Usage(row["input_tokens"], row["output_tokens"], row["cost"])
    return Attempt(
        model=row["model"],
        mode=Mode(row["mode"]),
        max_tokens=row["max_tokens"],
        reply=Reply(stop=Stop(row["stop"]), usage=usage, **parts),
        seconds=row["seconds"],
        rank=row["rank"],
        data=decode(row["data"]),
        problems=decode_problems(row["problems"]),
        repairs=tuple(Repair(**repair) for repair in decode(row["repairs"]) or ()),
        uses=tuple(ToolUse(**{**use, "call": ToolCall(**use["call"])}) for use in decode(row["uses"]) or ()),
    )


def encode_outcome(row: int, outcome: Outcome[Any], value: Json, review: int | None = None) -> tuple[Any, ...]:
    """The columns of `outcomes`, in order. `value` is the outcome's value as it goes to the output."""
    text = encode(value) if outcome.has_value else None
    data = encode(outcome.data) if outcome.has_value and outcome.data is not value else text
    return (
        *(row, outcome.status.value, outcome.reason and outcome.reason.value, len(outcome.attempts), review),
        encode_problems(outcome.problems),
        text,
        None if data == text else data,
        encode(outcome.spans) if outcome.spans else None,
    )


def decode_entry(row: sqlite3.Row) -> Entry:
    """From a row of the view `entries` or `queue`."""
    value = decode(row["value"])
    return Entry(
        row=row["row"],
        run=row["run"],
        call=row["call"],
        id=decode(row["given_id"]),
        input=decode(row["input"]),
        cells=decode(row["cells"]),
        status=row["status"] and Status(row["status"]),
        reason=row["reason"] and Reason(row["reason"]),
        problems=decode_problems(row["problems"]),
        has_value=row["value"] is not None,
        value=value,
        data=value if row["data"] is None else decode(row["data"]),
        spans={path: Span(*span) for path, span in (decode(row["spans"]) or {}).items()},
        attempt_count=row["attempts"],
    )


def decode_run(row: sqlite3.Row) -> Run:
    """From a row of `runs` joined with its job."""
    schema, prompt, models, settings = (decode(row[name]) for name in ("schema", "prompt", "models", "settings"))
    return Run(
        id=row["id"],
        job_id=row["job"],
        job=Job(schema, prompt, models, settings, decode(row["code"])),
        kind=row["kind"],
        source=row["source"],
        columns=decode(row["columns"]),
        total=row["total"],
        started=row["started"],
        updated=row["updated"],
    )

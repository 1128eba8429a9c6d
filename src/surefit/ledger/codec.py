"""Between surefit's types and the ledger's columns. Only JSON is stored, so reading it runs no code."""

import hashlib
import math
import sqlite3
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from datetime import UTC, datetime
from typing import Any, NamedTuple

from surefit.base.jsontext import Json, decoder, dumps, encodable
from surefit.base.problems import Problem, Reason, Repair
from surefit.exchange import Mode, Reply, Stop, ToolCall, Usage
from surefit.exchange.messages import Token
from surefit.exchange.outcome import Attempt, Example, Outcome, Question, Span, Status, ToolUse
from surefit.job import JobSpec
from surefit.ledger.records import Ending, Entry, Own, Run, Scored

ANSWERED = f"stop IN {tuple(stop.value for stop in Stop if stop.is_answer)}"
"""SQL for an attempt in which the model spoke, as against the service."""
ACCEPTED = "status IN ('first_pass', 'rescued')"
"""SQL for an outcome whose value is the model's."""

_PROBLEM_PARTS = [each.name for each in fields(Problem)]
_STATUSES = {each.value: each for each in Status}
_TOKEN = struct.Struct("<Idd")
_KEPT_APART = ("stop", "usage", "tokens", "tool_calls")
_REPLY_PARTS = [each.name for each in fields(Reply) if each.name not in _KEPT_APART]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def encode(data: Json) -> str:
    return encodable(dumps(data))


def encode_utf8(data: Json) -> bytes:
    """`encode`, for what is long: it is converted once, and bound as `CAST(? AS TEXT)`."""
    return dumps(data).encode(errors="backslashreplace")


_decode = decoder(object_pairs_hook=None).raw_decode  # what `encode` wrote has nothing around it


def decode(text: str | None) -> Json:
    """A fraction comes back as a float where that keeps its digits, else as a Decimal."""
    return None if text is None else _decode(text)[0]


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


class StoredInput(NamedTuple):
    digest: bytes
    kind: str
    text: bytes
    """Its JSON."""


def encode_input(input: Json) -> StoredInput:
    """A file is the same input under any name, and a chat whatever the order of its keys."""
    text = encode_utf8(input)
    if isinstance(input, str):
        return StoredInput(hashlib.sha256(text).digest(), "text", text)
    if isinstance(input, dict):
        return StoredInput(digest(f"file {input['sha256']}" if input["sha256"] else text.decode()), "file", text)
    return StoredInput(digest(encode(_in_order(input))), "chat", text)


def context_digest(context: Mapping[str, Json]) -> bytes:
    return digest(encode(_in_order(context)))[:16] if context else b""


def _in_order(data: Json) -> Json:
    if isinstance(data, Mapping):
        return {str(key): _in_order(data[key]) for key in sorted(data, key=str)}
    return list(map(_in_order, data)) if isinstance(data, list | tuple) else data


def encode_instructions(instructions: str) -> tuple[bytes, bytes | None]:
    """Their digest and their JSON."""
    if not instructions:
        return b"", None
    stored = encode_input(instructions)
    return stored.digest, stored.text


def id_text(id: Json) -> str:
    """An id as a user types it, so that 7 and "7" are the same row."""
    return encodable(id) if isinstance(id, str) else encode(id)


def encode_problems(problems: Sequence[Problem]) -> str | None:
    return encode(list(map(_encode_problem, problems))) if problems else None


def bare(problems: Sequence[Problem]) -> tuple[Problem, ...]:
    """With no word of the input, the reply or the schema."""
    return tuple(Problem(each.reason, "", code=each.code) for each in problems)


def _encode_problem(problem: Problem) -> dict[str, Json]:
    parts = {name: getattr(problem, name) for name in _PROBLEM_PARTS}
    return parts | {"steps": problem.path.steps, "field": problem.path.field}


def decode_problems(text: str | None) -> tuple[Problem, ...]:
    return tuple(map(_decode_problem, decode(text))) if text else ()


def _decode_problem(parts: dict[str, Json]) -> Problem:
    parts.update(reason=Reason(parts["reason"]), path=tuple(parts["steps"]))
    return Problem(*(parts[name] for name in _PROBLEM_PARTS))


def _encode_each(items: Sequence[Any]) -> str | None:
    return encode([asdict(item) for item in items]) if items else None


def _encode_tokens(tokens: Sequence[Token]) -> bytes | None:
    packed = (_TOKEN.pack(size, logprob, math.nan if rival is None else rival) for size, logprob, rival in tokens)
    return zlib.compress(b"".join(packed), 1) if tokens else None


def _decode_tokens(packed: bytes | None) -> tuple[Token, ...]:
    tokens = _TOKEN.iter_unpack(zlib.decompress(packed)) if packed else ()
    return tuple(Token(size, logprob, None if math.isnan(rival) else rival) for size, logprob, rival in tokens)


def encode_verdict(attempt: Attempt) -> tuple[str | None, ...]:
    """The columns `repairs`, `problems` and `data`."""
    data = None if attempt.data is None else encode(attempt.data)
    return _encode_each(attempt.repairs), encode_problems(attempt.problems), data


def encode_attempt(run: int, call: int, at: str, attempt: Attempt, examples: list[int]) -> tuple[Any, ...]:
    """The columns of `attempts`, in order."""
    reply, usage = attempt.reply, attempt.reply.usage
    parts = {name: part for name in _REPLY_PARTS if (part := getattr(reply, name))}
    if reply.is_data:  # which may be false or empty
        parts["data"] = reply.data
    if reply.tool_calls:
        parts["tool_calls"] = [asdict(tool_call) for tool_call in reply.tool_calls]
    return (
        *(call, attempt.number, None if reply.is_reused else run, at, *attempt.question, attempt.reading),
        *(attempt.model, attempt.rank, attempt.mode.value, attempt.max_tokens, reply.stop.value),
        *(usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cost, usage.saved, attempt.seconds),
        *encode_verdict(attempt),
        _encode_each(attempt.uses),
        encode(examples) if examples else None,
        encode(parts),
        _encode_tokens(reply.tokens),
    )


def decode_attempt(row: sqlite3.Row, examples: tuple[Example, ...]) -> Attempt:
    parts = decode(row["reply"])
    parts["tool_calls"] = tuple(ToolCall(**tool_call) for tool_call in parts.get("tool_calls", ()))
    usage = Usage(row["input_tokens"], row["output_tokens"], row["cost"], row["cached_tokens"], row["saved"])
    return Attempt(
        model=row["model"],
        mode=Mode(row["mode"]),
        max_tokens=row["max_tokens"],
        reply=Reply(stop=Stop(row["stop"]), usage=usage, tokens=_decode_tokens(row["tokens"]), **parts),
        seconds=row["seconds"],
        rank=row["rank"],
        data=decode(row["data"]),
        problems=decode_problems(row["problems"]),
        repairs=tuple(Repair(**repair) for repair in decode(row["repairs"]) or ()),
        uses=tuple(ToolUse(**{**use, "call": ToolCall(**use["call"])}) for use in decode(row["uses"]) or ()),
        number=row["number"],
        question=Question(row["kind"], row["key"]),
        reading=row["reading"],
        examples=examples,
    )


def encode_outcome(row: int, outcome: Outcome[Json], review: int | None) -> tuple[Any, ...]:
    """The columns of `outcomes`, in order."""
    value = encode(outcome.value) if outcome.has_value else None
    data = value if outcome.data is (outcome.value if outcome.has_value else None) else encode(outcome.data)
    numbers = [attempt.number for attempt in outcome.attempts]
    spans = {path: _encode_span(span) for path, span in outcome.spans.items()}
    return (
        *(row, outcome.status.value, outcome.reason and outcome.reason.value, len(numbers)),
        None if numbers == list(range(len(numbers))) else f" {' '.join(map(str, numbers))} ",
        review,
        min(outcome.confidence.values(), default=None),
        encode_problems(outcome.problems),
        value,
        None if data == value else data,
        encode(spans) if spans else None,
        encode(outcome.confidence) if outcome.confidence else None,
        encode(outcome.unread) if outcome.unread else None,
        *(_encode_own(outcome.own) if outcome.own else (None, None, None)),
    )


def _encode_own(own: Outcome[Any]) -> tuple[str | None, ...]:
    return own.status.value, own.reason and own.reason.value, encode(own.data)


def _encode_span(span: Span) -> list[int | None]:
    return [*span, span.source, span.page] if span.source or span.page else [*span]


ENTRIES = """SELECT row, run, call, item, given_id, input, cells, instructions, status, reason, problems, value,
    data, spans, confidence, review, numbers, attempts, job, unread, own_status, own_reason,
    iif(review ISNULL, NULL, own_data) FROM entries"""
"""The start of a query whose rows `decode_entry` reads."""


def decode_entry(columns: Sequence[Any]) -> Entry:
    """By position, and with no call for an empty column, since a finished run is written out as fast as this goes."""
    row, run, call, item, id, input, cells, instructions, status, reason, problems, stored, data = columns[:13]
    spans, confidence, review, numbers, attempts, job, unread, own_status, own_reason, own_data = columns[13:]
    value = stored and _decode(stored)[0]
    data = _decode(data)[0] if data else value
    own_data = decode(own_data) if review else data
    return Entry(
        row,
        run,
        call,
        item,
        _decode(id)[0],
        _decode(input)[0],
        _decode(cells)[0],
        decode(instructions) if instructions else "",
        status and _STATUSES[status],
        reason and Reason(reason),
        decode_problems(problems) if problems else (),
        stored is not None,
        value,
        data,
        {path: Span(*span) for path, span in decode(spans).items()} if spans else {},
        decode(confidence) if confidence else {},
        review,
        tuple(map(int, numbers.split())) if numbers else range(attempts or 0),
        job,
        tuple(decode(unread)) if unread else (),
        own_status and Own(_STATUSES[own_status], own_reason and Reason(own_reason), own_data),
    )


def decode_run(row: sqlite3.Row) -> Run:
    """From a row of `runs` joined with a job and its task."""
    parts = {name: decode(row[name]) for name in ("schema", "prompt", "models", "settings", "code", "traits")}
    job = JobSpec.from_json(parts | {"name": row["name"] if row["is_named"] else ""})
    vars(job)["fingerprint"] = row["fingerprint"]  # it stays the same job when an example of its prompt is forgotten
    return Run(
        id=row["id"],
        job_id=row["job_id"],
        job=job,
        kind=row["kind"],
        source=row["source"],
        columns=decode(row["columns"]),
        total=row["total"],
        started=row["started"],
        updated=row["updated"],
        task=row["name"],
        ending=row["ending"] and Ending(**decode(row["ending"])),
        score=row["score"] and Scored(**decode(row["score"])),
        task_id=row["task"],
        has_ids=bool(row["has_ids"]),
        is_scored=bool(row["is_scored"]),
    )


_SHOWN = """SELECT text, expected FROM json_each(?) AS shown CROSS JOIN examples ON examples.id = shown.value
    ORDER BY shown.key"""


def read_attempts(db: sqlite3.Connection, sql: str, *parameters: object) -> Iterator[tuple[int, Attempt]]:
    """The attempts that a query selects, each with its call. An example that was forgotten is left out."""
    for row in db.execute(sql, parameters):
        shown = db.execute(_SHOWN, (row["examples"],)) if row["examples"] else ()
        yield row["call"], decode_attempt(row, tuple(Example(*map(decode, each)) for each in shown))

"""Which task and which job of the ledger a `Job` is."""

import sqlite3
from dataclasses import replace

from surefit.base.jsontext import Schema
from surefit.exchange.outcome import Job
from surefit.ledger import codec
from surefit.schema import field_tree

_UNKNOWN_TRAITS = "[]"


def find_task(db: sqlite3.Connection, job: Job) -> int | None:
    """The task of the job's name, or else the unnamed one that the job's schema shows to be its own."""
    if named := db.execute("SELECT id FROM tasks WHERE is_named AND name = ?", (codec.storable(job.name),)).fetchone():
        return int(named["id"])
    unnamed = db.execute("SELECT id, name, fields FROM tasks WHERE NOT is_named ORDER BY id DESC").fetchall()
    if not unnamed:
        return None
    title, fields = _title(job.schema, job.code), _fields(job.schema)
    kin = []
    for id, name, known in unnamed:
        if known is None and name == title and job.name in ("", title, *job.code):
            return int(id)
        if known is not None and _has_grown_from(earlier := codec.decode(known), fields):
            kin.append((earlier == fields, len(earlier), id))
    return int(max(kin)[-1]) if kin else None


def enter_task(db: sqlite3.Connection, job: Job) -> int:
    task = find_task(db, job)
    if not job.name:
        return task or enter_unnamed(db, job.schema, job.code)
    if task is None:
        return db.execute("INSERT INTO tasks VALUES (NULL, ?, 1, NULL)", (codec.storable(job.name),)).lastrowid or 0
    sql = "UPDATE tasks SET name = ?, is_named = 1, fields = NULL WHERE id = ? AND NOT is_named"
    db.execute(sql, (codec.storable(job.name), task))
    return task


def enter_unnamed(db: sqlite3.Connection, schema: Schema, code: list[str]) -> int:
    """The one task of all unnamed jobs with this title, or with no title and these fields."""
    title, fields = _title(schema, code), _fields(schema)
    key = (title, None) if title else (codec.storable("+".join(fields)) or "value", codec.encode(fields))
    if known := db.execute("SELECT id FROM tasks WHERE NOT is_named AND name = ? AND fields IS ?", key).fetchone():
        return int(known["id"])
    return db.execute("INSERT INTO tasks VALUES (NULL, ?, 0, ?)", key).lastrowid or 0


def enter_job(db: sqlite3.Connection, job: Job) -> int:
    """A stored job whose traits are unknown becomes that of the first to come with its fingerprint."""
    traits = codec.encode(job.traits)
    if known := _find_job(db, job):
        if known["traits"] != traits:
            db.execute("UPDATE jobs SET traits = ? WHERE id = ?", (traits, known["id"]))
        return int(known["id"])
    parts = map(codec.encode, (job.schema, job.prompt, job.models))
    return db.execute("INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, ?)", (job.fingerprint, traits, *parts)).lastrowid or 0


def shorter_jobs(db: sqlite3.Connection, job: Job) -> list[int]:
    """The stored jobs that are this one without some of its last models."""
    shorter = (
        replace(job, models=job.models[:-dropped], traits=job.traits[:-dropped])
        for dropped in range(1, len(job.models))
    )
    return [known["id"] for each in shorter if (known := _find_job(db, each))]


def _find_job(db: sqlite3.Connection, job: Job) -> sqlite3.Row | None:
    sql = "SELECT id, traits FROM jobs WHERE fingerprint = ?1 AND traits IN (?2, ?3) ORDER BY traits = ?2 DESC"
    found: sqlite3.Row | None = db.execute(sql, (job.fingerprint, codec.encode(job.traits), _UNKNOWN_TRAITS)).fetchone()
    return found


def _title(schema: Schema, code: list[str]) -> str:
    """Every contract of the form `{"price": float}` has the same title, which so tells nothing."""
    title = schema.get("title") if isinstance(schema, dict) and code[:1] != ["dict"] else None
    return codec.storable(title) if isinstance(title, str) else ""


def _fields(schema: Schema) -> dict[str, list[str]]:
    """The top-level fields, each with its choices or else its types. A value that has no fields is one with no name."""
    root = field_tree(schema)
    objects = [root.item] if root.item else root.variants or [root]
    fields = {name: field for each in objects for name, field in each.fields.items()} or {"": root}
    kinds = {name: field.choices or field.types or ["any"] for name, field in fields.items()}
    return {name: sorted(map(codec.encode, kinds[name])) for name in sorted(kinds)}


def _has_grown_from(earlier: dict[str, list[str]], fields: dict[str, list[str]]) -> bool:
    """Whether each earlier field is still there, and not plainly something else."""
    return all(not set(kinds).isdisjoint(fields.get(name, ())) for name, kinds in earlier.items())

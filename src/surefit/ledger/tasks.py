"""Which task and which job of the ledger a `JobSpec` is."""

import logging
import sqlite3
from dataclasses import replace

from surefit.base.jsontext import Schema, dumps, encodable
from surefit.base.wording import plural
from surefit.job import JobSpec
from surefit.ledger import codec
from surefit.schema import field_tree

log = logging.getLogger("surefit")

_UNKNOWN_TRAITS = "[]"
_CORRECTED_TASKS = """SELECT name, schema, count FROM (
        SELECT task, max(job) AS job, count(*) AS count FROM reviews CROSS JOIN items ON items.id = item
        WHERE review = reviews.id AND action = 'resolved' GROUP BY task
    ) JOIN tasks ON tasks.id = task JOIN jobs ON jobs.id = job"""


def find_task(db: sqlite3.Connection, job: JobSpec) -> int | None:
    """The task of the job's name, or else the unnamed one that the job's schema shows to be its own."""
    sql = "SELECT id FROM tasks WHERE name = ? ORDER BY is_named DESC, id"
    if named := db.execute(sql, (encodable(job.name),)).fetchone():
        return int(named["id"])
    # A name starts a task of its own. Only what format 1 stored may have been this job's, as it kept no names.
    sql = "SELECT id, name, fields FROM tasks WHERE is_named ISNULL OR NOT (is_named OR ?) ORDER BY id DESC"
    if not (unnamed := db.execute(sql, (bool(job.name),)).fetchall()):
        return None
    title, fields = _title(job.schema, job.code), _fields(job.schema)
    kin = []
    for id, name, known in unnamed:
        if known is None and name == title and job.name in ("", *job.code):
            return int(id)
        if known is not None and _has_grown_from(earlier := codec.decode(known), fields):
            kin.append((earlier == fields, len(earlier), id))
    return int(max(kin)[-1]) if kin else None


def enter_task(db: sqlite3.Connection, job: JobSpec) -> int:
    task = find_task(db, job) or _add(db, job.schema, job.code)
    if job.name:
        sql = "UPDATE tasks SET name = ?, is_named = 1, fields = NULL WHERE id = ?"
        db.execute(sql, (encodable(job.name), task))
    else:
        db.execute("UPDATE tasks SET is_named = 0 WHERE id = ?", (task,))
    _warn_if_renamed(db, job, task)
    return task


def enter_format_1(db: sqlite3.Connection, schema: Schema, code: list[str]) -> int:
    """The one task of all its jobs with this title, or with no title and these fields."""
    known = db.execute("SELECT id FROM tasks WHERE name = ? AND fields IS ?", _identity(schema, code)).fetchone()
    return int(known["id"]) if known else _add(db, schema, code)


def _add(db: sqlite3.Connection, schema: Schema, code: list[str]) -> int:
    return db.execute("INSERT INTO tasks VALUES (NULL, ?, NULL, ?)", _identity(schema, code)).lastrowid or 0


def _identity(schema: Schema, code: list[str]) -> tuple[str, str | None]:
    """The columns `name` and `fields` of a task that has been given no name."""
    title, fields = _title(schema, code), _fields(schema)
    return (title, None) if title else (encodable("+".join(fields)) or "value", codec.encode(fields))


def _warn_if_renamed(db: sqlite3.Connection, job: JobSpec, task: int) -> None:
    """A new name, title, class or file name starts a task. Where its fields are another's, that may not be meant."""
    if db.execute("SELECT 1 FROM items WHERE task = ? AND row NOTNULL", (task,)).fetchone():
        return
    for name, schema, count in db.execute(_CORRECTED_TASKS).fetchall():
        if _fields(codec.decode(schema)).keys() & _fields(job.schema).keys():
            log.warning(
                "This task is new to the ledger, so it does not get the %s of the task %s. "
                "If it is that task, give it that name.",
                plural(count, "correction"),
                dumps(name),
            )


def enter_job(db: sqlite3.Connection, job: JobSpec) -> int:
    """A stored job whose traits are unknown becomes that of the first to come with its fingerprint."""
    traits = codec.encode(job.traits)
    if known := _find_job(db, job):
        if known["traits"] != traits:
            db.execute("UPDATE jobs SET traits = ? WHERE id = ?", (traits, known["id"]))
        return int(known["id"])
    parts = map(codec.encode, (job.schema, job.prompt, job.to_json()["models"]))
    return db.execute("INSERT INTO jobs VALUES (NULL, ?, ?, ?, ?, ?)", (job.fingerprint, traits, *parts)).lastrowid or 0


def shorter_jobs(db: sqlite3.Connection, job: JobSpec) -> list[int]:
    """The stored jobs that are this one without some of its last models."""
    shorter = (
        replace(job, models=job.models[:-dropped], traits=job.traits[:-dropped])
        for dropped in range(1, len(job.models))
    )
    return [known["id"] for each in shorter if (known := _find_job(db, each))]


def _find_job(db: sqlite3.Connection, job: JobSpec) -> sqlite3.Row | None:
    sql = "SELECT id, traits FROM jobs WHERE fingerprint = ?1 AND traits IN (?2, ?3) ORDER BY traits = ?2 DESC"
    found: sqlite3.Row | None = db.execute(sql, (job.fingerprint, codec.encode(job.traits), _UNKNOWN_TRAITS)).fetchone()
    return found


def _title(schema: Schema, code: list[str]) -> str:
    """Every contract of the form `{"price": float}` has the same title, which so tells nothing."""
    title = schema.get("title") if isinstance(schema, dict) and code[:1] != ["dict"] else None
    return encodable(title) if isinstance(title, str) else ""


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

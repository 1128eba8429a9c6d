"""Which task and which job of the ledger a `JobSpec` is."""

import logging
import os
import sqlite3
from dataclasses import replace
from itertools import count, zip_longest
from pathlib import Path
from typing import NamedTuple

from surefit.base.jsontext import Schema, dumps, encodable, sha256
from surefit.base.wording import plural
from surefit.job import JobSpec, ModelId
from surefit.ledger import codec
from surefit.schema import field_tree

log = logging.getLogger("surefit")

_UNKNOWN_TRAITS = "[]"
_CORRECTED_TASKS = """SELECT name, schema, count FROM (
        SELECT task, max(job) AS job, count(*) AS count FROM reviews CROSS JOIN items ON items.id = item
        WHERE review = reviews.id AND action = 'resolved' GROUP BY task
    ) JOIN tasks ON tasks.id = task JOIN jobs ON jobs.id = job"""


def find_task(db: sqlite3.Connection, job: JobSpec, folder: Path | None) -> int | None:
    """The task of the job's name, or else the unnamed one that the job's schema shows to be its own.

    `folder` is the ledger's.
    """
    if job.name and (namesakes := _namesakes(db, job)):
        return _own_task(db, job, namesakes, folder)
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


def enter_task(db: sqlite3.Connection, job: JobSpec, folder: Path | None) -> int:
    if not (task := find_task(db, job, folder)):
        _warn_if_renamed(db, job)
        task = (
            db.execute("INSERT INTO tasks (name, fields) VALUES (?, ?)", unnamed(job.schema, job.code)).lastrowid or 0
        )
    if not job.name:
        db.execute("UPDATE tasks SET is_named = 0 WHERE id = ? AND is_named ISNULL", (task,))
        return task
    taken = {each["name"] for each in _namesakes(db, job) if each["id"] != task}
    names = (encodable(job.name) + f" ({number})" * (number > 1) for number in count(1))
    name = next(each for each in names if each not in taken)
    db.execute(
        "UPDATE tasks SET name = ?, is_named = 1, fields = NULL WHERE id = ? AND is_named IS NOT 1", (name, task)
    )
    if job.origin:
        db.execute("UPDATE tasks SET origin = ?1 WHERE id = ?2 AND origin IS NOT ?1", (_origin(job, folder), task))
    return task


def unnamed(schema: Schema, code: list[str]) -> tuple[str, str | None]:
    """The columns `name` and `fields` of a task that has been given no name."""
    title, fields = _title(schema, code), _fields(schema)
    return (title, None) if title else (encodable("+".join(fields)) or "value", codec.encode(fields))


def _namesakes(db: sqlite3.Connection, job: JobSpec) -> list[sqlite3.Row]:
    """The task of the job's name. For a default name, those that were numbered to tell them from it too."""
    sql = """SELECT id, name, origin FROM tasks
        WHERE name = ?1 OR ?2 AND origin NOTNULL AND rtrim(name, '0123456789)') = ?1 || ' ('
        ORDER BY is_named DESC, id"""
    return db.execute(sql, (encodable(job.name), bool(job.origin))).fetchall()


def _own_task(db: sqlite3.Connection, job: JobSpec, namesakes: list[sqlite3.Row], folder: Path | None) -> int | None:
    """A default name leads to a task only from the place that first gave it, or from where that file has moved."""
    if not job.origin:
        return int(namesakes[0]["id"])
    sql = "SELECT 1 FROM runs JOIN jobs ON jobs.id = job WHERE task = ? AND schema = ?"
    for wanted in (_origin(job, folder), None):
        if found := [id for id, _, origin in namesakes if origin == wanted]:
            return int(found[0])
    for id, _, origin in namesakes:
        if _is_gone(origin, folder) and db.execute(sql, (id, codec.encode(job.schema))).fetchone():
            return int(id)
    return None


def _origin(job: JobSpec, folder: Path | None) -> str:
    """A file's is relative to the ledger, so that a project can be moved or copied whole."""
    path = Path(job.origin)
    is_near = folder and path.is_absolute() and path.drive == folder.drive
    return encodable(f"./{os.path.relpath(path, folder)}" if is_near else job.origin)


def _is_gone(origin: str, folder: Path | None) -> bool:
    """For a file's path, or that of a module with `:Name` after it. A module that has no file is never gone."""
    is_path = origin.startswith("./") or Path(origin).is_absolute()
    return is_path and not any(Path(folder or "", path).is_file() for path in (origin, origin.rpartition(":")[0]))


def _warn_if_renamed(db: sqlite3.Connection, job: JobSpec) -> None:
    """A new name, title, class or file starts a task. Where its fields are another's, that may not be meant."""
    for name, schema, corrections in db.execute(_CORRECTED_TASKS).fetchall():
        if _fields(codec.decode(schema)).keys() & _fields(job.schema).keys():
            log.warning(
                "This task is new to the ledger, so it does not get the %s of the task %s. "
                "If it is that task, give it that name.",
                plural(corrections, "correction"),
                dumps(name),
            )


def family(job: JobSpec) -> str:
    """Equal for jobs that differ only in their schemas and tools."""
    prompt = {name: part for name, part in job.prompt.items() if name not in ("tools", "may_abstain")}
    return sha256([prompt, job.to_json()["models"], job.mode, job.traits])[:16]


def enter_job(db: sqlite3.Connection, job: JobSpec) -> int:
    """A stored job whose traits are unknown, or whose functions have their former names, becomes this one."""
    identity = (job.fingerprint, codec.encode(job.traits), codec.encode(job.to_json()["models"]), family(job))
    if not (known := _find_job(db, job) or (job.former and _find_job(db, job.former))):
        sql = "INSERT INTO jobs (fingerprint, traits, models, family, schema, prompt) VALUES (?, ?, ?, ?, ?, ?)"
        return db.execute(sql, (*identity, codec.encode(job.schema), codec.encode(job.prompt))).lastrowid or 0
    id, *stored = known
    if tuple(stored) != identity:
        db.execute("UPDATE jobs SET (fingerprint, traits, models, family) = (?, ?, ?, ?) WHERE id = ?", (*identity, id))
    if known["fingerprint"] != job.fingerprint:
        sql = "UPDATE attempts SET model = ? WHERE rank = ? AND call IN (SELECT id FROM calls WHERE job = ?)"
        db.executemany(sql, [(model.name, rank, id) for rank, model in enumerate(job.models)])
    return int(id)


class Sibling(NamedTuple):
    """A stored job that asks as another does, but with another list of models."""

    id: int
    ranks: dict[int, int]
    """For the rank of each model that the other job has too, its rank there."""
    length: int
    """Of its list."""

    @property
    def shared_start(self) -> int:
        """How many models the two lists start with in common."""
        return next(rank for rank in count() if self.ranks.get(rank) != rank)


def siblings(db: sqlite3.Connection, job: JobSpec, own_id: int) -> list[Sibling]:
    """Those that have a model in common with the job, the latest first."""
    sql = "SELECT id, fingerprint, traits, models FROM jobs WHERE id != ? AND schema = ? ORDER BY id DESC"
    found = []
    for id, fingerprint, traits, stored in db.execute(sql, (own_id, codec.encode(job.schema))).fetchall():
        models = [ModelId(each["name"], each.get("base_url")) for each in codec.decode(stored)]
        if replace(job, models=models).fingerprint == fingerprint:
            named = (_ranks(each, models, codec.decode(traits)) for each in (job, job.former) if each)
            if ranks := max(named, key=len):
                found.append(Sibling(id, ranks, len(models)))
    return found


def _ranks(job: JobSpec, models: list[ModelId], traits: list[str]) -> dict[int, int]:
    """A model that is twice in a list is matched once for each place. No `traits` means that they are unknown."""
    if traits and traits[:1] != list(job.traits[:1]):  # the tools'
        return {}
    free = dict(enumerate(zip_longest(job.models, job.traits[1:] if traits else ())))
    ranks = {}
    for theirs, model in enumerate(zip_longest(models, traits[1:])):
        if (ours := next((rank for rank, each in free.items() if each == model), None)) is not None:
            ranks[theirs] = ours
            del free[ours]
    return ranks


def _find_job(db: sqlite3.Connection, job: JobSpec) -> sqlite3.Row | None:
    sql = """SELECT id, fingerprint, traits, models, family FROM jobs WHERE fingerprint = ?1 AND traits IN (?2, ?3)
        ORDER BY traits = ?2 DESC, id DESC"""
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

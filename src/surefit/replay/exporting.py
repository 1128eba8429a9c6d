"""From the ledger into the regression set."""

import os
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from surefit.base.errors import InputError
from surefit.base.problems import Reason
from surefit.decide.inputs import File
from surefit.exchange.outcome import Outcome
from surefit.job import JobSpec
from surefit.ledger import Ledger, Run
from surefit.ledger.cases import Trouble, troubles
from surefit.replay.cases import DEFAULT_FILE, Case, CaseResult, RegressionSet, digest
from surefit.runtime.askers import EXISTING
from surefit.scoring import NO_VALUE


class Exported(NamedTuple):
    cases: RegressionSet
    added: int
    relabelled: int
    """Earlier cases whose expected value a review changed."""
    left_out: list[int]
    """The runs of other tasks."""


def export(
    ledger: Ledger | str | PathLike[str], path: str | PathLike[str] = DEFAULT_FILE, *, run: int | None = None
) -> Exported:
    """Add the ledger's troubled inputs and corrections to the set at `path`. No case is lost, and no baseline moves.

    A new set takes its baseline from `run`, by default the latest. Runs of other tasks are left out, unless
    `run` names one.
    """
    if not isinstance(ledger, Ledger):
        with Ledger(ledger, create=False) as opened:
            return export(opened, path, run=run)
    exported = collect(ledger, Path(path), run)
    exported.cases.save()
    return exported


def collect(ledger: Ledger, path: Path, run: int | None) -> Exported:
    """As `export`, without saving."""
    asked = [each for each in ledger.runs() if each.job.models and each.kind != "trial"]  # parse has no model
    runs = {each.id: _without_disputes(each) for each in asked}
    if not runs or (run is not None and run not in runs):
        raise InputError(f"the ledger {ledger.path} has no run{'' if run is None else f' {run}'} that asked a model")
    chosen = max(runs.values(), key=lambda each: (each.id == run, each.updated))
    found = RegressionSet.load(path) if path.exists() else RegressionSet(path, chosen.job)
    tasks = {each.task for each in runs.values() if _is_of(each.job, found.job)} | ({chosen.task} if run else set())
    own = {id: each for id, each in runs.items() if each.task in tasks}
    jobs = {each.job_id: each.job for each in own.values()}
    preferred = next((id for id, job in jobs.items() if job.fingerprint == found.job.fingerprint), chosen.job_id)
    known, reviewed = set(found.cases), dict[str, Trouble]()
    for trouble in troubles(ledger, own, preferred, found.job.schema):
        entry = trouble.entry
        context = dict(entry.cells)
        existing, job = context.pop(EXISTING, None), runs[entry.run].job
        case = Case(id=entry.id, text=entry.input, context=context if job.takes_context else {}, existing=existing)
        if case.file:
            if not case.file.sha256:
                continue
            case.text = _portable(case.file, path).to_json()
        case = found.cases.setdefault(case.key, case)
        # Several callers may have sent one case. The latest correction that stands is its label.
        rival = reviewed.get(case.key, trouble)
        reviewed[case.key] = max(rival, trouble, key=lambda each: (bool(each.correction), each.review))
        if not (case.replies or case.baseline):
            _record(case, trouble, runs[entry.run], ledger, found)
    relabelled = sum(_label(found.cases[key], trouble) and key in known for key, trouble in reviewed.items())
    left_out = [id for id in runs if id not in own]
    return Exported(found, len(found.cases) - len(known), relabelled, left_out)


def _without_disputes(run: Run) -> Run:
    """What `compare` held back for review is no part of the job that a replay tests."""
    return replace(run, job=replace(run.job, calibration=None)) if run.job.queues_disputes else run


def _portable(file: File, path: Path) -> File:
    """So that the set and its documents can move together."""
    return file._replace(path=Path(os.path.relpath(Path(file.path).resolve(), path.resolve().parent)).as_posix())


def _is_of(job: JobSpec, baseline: JobSpec) -> bool:
    """Whether a job shows which of the ledger's tasks is the set's."""
    return job.name == baseline.name if job.name and baseline.name else job.schema == baseline.schema


def _label(case: Case, trouble: Trouble) -> bool:
    """Bring the expected value up to date with the reviews, and say whether it changed."""
    if trouble.correction and case.review != digest(*trouble.correction):
        (case.expected,), case.review = trouble.correction, digest(*trouble.correction)
        return True
    is_withdrawn = trouble.review and not trouble.correction
    if is_withdrawn and case.expected is not NO_VALUE and case.review == digest(case.expected):
        case.expected, case.review = NO_VALUE, None
        return True
    return False


def _record(case: Case, trouble: Trouble, run: Run, ledger: Ledger, found: RegressionSet) -> None:
    entry = trouble.entry
    if entry.own is None:
        return
    attempts = ledger.attempts_of(entry)
    case.record(found.enter(run.job), run.job, attempts, ledger)
    status, reason, data = entry.own
    was_disputed = reason is Reason.UNCERTAIN and not (run.job.calibration or run.job.second_opinion)
    if run.job.schema == found.job.schema and not was_disputed:  # a verdict by other rules is no baseline for these
        case.baseline = CaseResult.of(Outcome(status, data=data, reason=reason, attempts=attempts))

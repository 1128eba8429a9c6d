"""Today's results beside the baseline, case by case."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

from surefit.base.errors import ProviderError
from surefit.base.jsontext import Json, show
from surefit.base.wording import plural
from surefit.contract import Contract
from surefit.exchange.outcome import Outcome, Status
from surefit.job import JobSpec
from surefit.ledger import Ledger
from surefit.reader import same
from surefit.replay.cases import Case, CaseResult, RegressionSet
from surefit.replay.gate import STATUSES, Gate, Grade
from surefit.report.comparison import changes
from surefit.report.text import Section, percent, to_text
from surefit.scoring import NO_VALUE, Score, as_output

Kind: TypeAlias = Literal["worse", "changed", "better", "new", "same"]

_KINDS: tuple[Kind, ...] = ("worse", "changed", "better", "new")
_MOST_SHOWN = 20  # of each kind but the worse
_RATES = {
    "parse_rate": "parse rate (first reply)",
    "first_pass_rate": "valid at the first reply",
    "validation_rate": "validation rate (in the end)",
    "field_accuracy": "field accuracy",
}


class CaseChange(NamedTuple):
    kind: Kind
    id: Json
    text: Json
    before: str
    now: str
    why: str


class _Side:
    """The baseline's counts, or today's."""

    def __init__(self, contract: Contract[Any]) -> None:
        self._contract, self._score = contract, Score(contract)
        self._statuses: Counter[str] = Counter()
        self._parsed = 0
        self.grades: list[Grade] = []

    def add(self, result: CaseResult, expected: Json) -> list[str]:
        """Count a case, and give the fields that it missed."""
        self._statuses[result.status] += 1
        self._parsed += result.parsed
        missed = []
        if expected is not NO_VALUE:
            value = NO_VALUE if result.status == "fallback" else as_output(result.value, self._contract, result.value)
            missed = self._score.add(expected, value)
        self.grades.append(Grade.of(result, missed, expected))
        return missed

    def rates(self) -> dict[str, float | None]:
        total = self._statuses.total()
        counts = (self._parsed, self._statuses["first_pass"], total - self._statuses["fallback"])
        return dict(zip(_RATES, [*(n / total if total else None for n in counts), self._score.accuracy], strict=True))


class Replay:
    """Print it, or ask `.passed`. Both columns of rates cover the same cases: those judged that have a baseline."""

    def __init__(
        self,
        found: RegressionSet,
        job: JobSpec,
        contract: Contract[Any],
        judged: Sequence[tuple[Case, Outcome[Any]]],
        sent: Ledger | None = None,
        outage: str = "",
    ) -> None:
        """`sent` is the ledger of the run, where the cases were sent."""
        self._found, self._job, self._contract, self._judged = found, job, contract, judged
        self._sent, self.is_live, self.outage = sent, sent is not None, outage
        self.total, self.unjudged = len(found.cases), len(found.cases) - len(judged)
        before, now, new = _Side(contract), _Side(contract), _Side(contract)
        changed = []
        self.broken_pins: list[CaseChange] = []
        """The pinned cases that do not pass."""
        for case, outcome in judged:
            kind, change = _change(case, outcome, before, side := now if case.baseline else new)
            changed.append((case, change if kind else None))
            if case.pinned and not side.grades[-1].passes:
                self.broken_pins.append(change)
        self.gate = Gate.of(list(zip(before.grades, now.grades, strict=True))) if self.is_live else None
        """The paired tests. None offline, where every case must hold."""
        self.changes = sorted((each for _, each in changed if each), key=lambda change: _KINDS.index(change.kind))
        self._unlabelled = sum(_is_unchecked(case, outcome) for case, outcome in judged)
        self._worse_jobs = {case.job for case, change in changed if case.job and change and change.kind == "worse"}
        self.baseline, self.rates = before.rates(), (now if any(case.baseline for case, _ in judged) else new).rates()
        self.differs = self._differences()
        """For each of prompt, contract, model and settings that is not the baseline's, where."""

    @property
    def regressions(self) -> list[CaseChange]:
        return [change for change in self.changes if change.kind == "worse"]

    @property
    def passed(self) -> bool:
        return not (self.is_worse or self.is_undecided or self.broken_pins or self.outage)

    @property
    def is_worse(self) -> bool:
        """Whether more cases got worse than chance explains, or where the gate is exact, any."""
        return self.gate.is_worse if self.gate else bool(self.regressions)

    @property
    def is_undecided(self) -> bool:
        """Whether a live set lost more than it gained, but has too few cases to tell that from chance."""
        return bool(self.gate and self.gate.is_undecided)

    def save(self) -> None:
        """Make these results the baseline. Offline, only its contract changes: nothing else was put to the test."""
        if self.outage:
            raise ProviderError(f"The baseline was not saved, as some cases got no answer: {self.outage}", True)
        found = self._found
        found.job = self._job if self.is_live else with_contract(found.job, self._contract)
        key = found.enter(found.job)
        for case, outcome in self._judged:
            case.baseline = CaseResult.of(outcome)
            if self._sent:
                case.record(key, found.job, outcome.attempts, self._sent)
        found.save()

    def to_json(self) -> dict[str, Json]:
        return {
            "passed": self.passed,
            "live": self.is_live,
            "cases": self.total,
            "unjudged": self.unjudged,
            "outage": self.outage or None,
            "baseline": self.baseline,
            "now": self.rates,
            "differs": self.differs,
            "is_worse": self.is_worse,
            "is_undecided": self.is_undecided,
            "gate": self.gate and {name: test._asdict() for name, test in self.gate._asdict().items()},
            "broken_pins": [change._asdict() for change in self.broken_pins],
            "changes": [change._asdict() for change in self.changes],
        }

    def __repr__(self) -> str:
        return to_text([self._rates(), self._causes(), *self._listed(), Section(self._verdict())])

    def _differences(self) -> dict[str, list[str]]:
        """A case that was added from another job has that job's result as its baseline."""
        found = self._found
        differs = _changes(found.job, self._job)
        for key in sorted(self._worse_jobs if self.is_live else ()):
            for part, lines in _changes(found.jobs[key], self._job).items():
                differs[part] = list(dict.fromkeys([*differs.get(part, ()), *lines]))
        return differs

    def _rates(self) -> Section:
        rows = [
            [name, *("" if share is None else percent(share) for share in (self.baseline[key], self.rates[key]))]
            for key, name in _RATES.items()
            if self.rates[key] is not None
        ]
        how = "sent to the model" if self.is_live else "judged again from stored replies"
        notes = [f"{self.unjudged:,} more have no stored reply, so only a live replay can test them."]
        title = f"{plural(self.total - self.unjudged, 'case')} {how}"
        return Section(title, ["", ">baseline", ">now"], rows, notes if self.unjudged and not self.is_live else [])

    def _causes(self) -> Section:
        notes = [f"{part}: {line}" for part, lines in self.differs.items() for line in lines]
        if not self.is_live and (untested := [part for part in self.differs if part != "contract"]):
            notes.append(f"Stored replies cannot test another {' or '.join(untested)}: that takes live=True or --live.")
        if self.differs:
            return Section(f"Differs from the baseline: {', '.join(self.differs)}", notes=notes)
        suspects = ["the code of the checks"] * bool(self._job.code) + ["the model behind that name"] * self.is_live
        suspects += ["the calibration, which must be given again"] * bool(self._job.calibration and not self.is_live)
        notes = [f"What may have changed: {', or '.join([*suspects, 'the version of surefit'])}."] * bool(
            self.regressions
        )
        return Section("The setup is the same as the baseline's.", notes=notes)

    def _listed(self) -> Iterator[Section]:
        if self.broken_pins:
            lines = [line for change in self.broken_pins for line in _describe(change)]
            yield Section(f"Pinned, and not passing: {plural(len(self.broken_pins), 'case')}", notes=lines)
        for kind in _KINDS:
            if listed := [change for change in self.changes if change.kind == kind]:
                most = len(listed) if kind == "worse" else _MOST_SHOWN
                lines = [line for change in listed[:most] for line in _describe(change)]
                more = [f"and {len(listed) - most:,} more, all in the JSON"] * (len(listed) > most)
                hint = ["These have no baseline, so they cannot fail the gate until they are saved."] * (kind == "new")
                yield Section(f"{kind.capitalize()}: {plural(len(listed), 'case')}", notes=lines + more + hint)

    def _verdict(self) -> str:
        gap = f"{plural(self.unjudged, 'case')} got no answer and went unjudged ({self.outage})." if self.outage else ""
        worse, test = f"{plural(len(self.regressions), 'case')} got worse", self.gate and self.gate.passing
        counts = f"{test.lost:,} stopped passing and {test.gained:,} began to" if test else ""
        if self.is_worse:
            if self.gate and (harmed := self.gate.harm.lost):
                counts += f", and {harmed:,} that missed before now miss worse"
            why = f", beyond chance: {counts}" if test else ""
            return f"Failed: {worse}{why}. {gap}".rstrip()
        if self.broken_pins:
            return f"Failed: {plural(len(self.broken_pins), 'pinned case')} did not pass. {gap}".rstrip()
        if gap:
            return f"Incomplete: {gap} Run it again."
        if self.is_undecided:
            return f"Failed: {worse}, and the cases are too few to tell that from chance. Add more, or use --save."
        if not self.regressions:
            blind = f" But {plural(self._unlabelled, 'case')} got a new value that no label has judged."
            return "Passed: no case got worse." + blind * bool(self._unlabelled)
        return f"Passed: {worse}, but that does not show a worse model: {counts}. If one must pass, pin it with --pin."


def with_contract(job: JobSpec, contract: Contract[Any]) -> JobSpec:
    return replace(job, schema=contract.schema, may_abstain=contract.may_abstain, code=contract.code)


def _changes(before: JobSpec, after: JobSpec) -> dict[str, list[str]]:
    """Traits are left out: a script of other replies under the same name is how a test stands in for a model."""
    named = (each for each in (after, after.former) if each)  # as today, and as 0.2.0 named its functions
    return min((changes(replace(before, traits=[]), replace(each, traits=[])) for each in named), key=len)


def _change(case: Case, outcome: Outcome[Any], before: _Side, now: _Side) -> tuple[Kind | None, CaseChange]:
    """The kind is None for a case that ended as before."""
    old, new = case.baseline, CaseResult.of(outcome)
    missed = now.add(new, case.expected)
    kind = _kind(old, new, set(before.add(old, case.expected)), set(missed), case.expected) if old else "new"
    problems = outcome.problems or next((each.problems for each in outcome.attempts if each.problems), ())
    why = "; ".join(map(str, problems[:3]))
    if missed and new.status != "fallback":
        why = f"wrong in {', '.join(missed)}; expected {show(case.expected, 200)}"
    return kind, CaseChange(kind or "same", case.id, case.text, _state(old) if old else "", _state(new), why)


def _kind(old: CaseResult, new: CaseResult, missed_before: set[str], missed: set[str], expected: Json) -> Kind | None:
    """Being right comes first, and then how many tries it took."""
    was_silent, is_silent = (result.status == "fallback" for result in (old, new))
    if was_silent and not is_silent and missed:
        return "worse"  # a wrong value costs more than a fallback that says why
    if is_silent and not was_silent:
        return "better" if missed_before else "worse"
    if missed != missed_before:
        return "worse" if missed - missed_before else "better"
    if old.status != new.status:
        if old.reason == "abstained" and expected is NO_VALUE:
            return "changed"  # the input may truly hold no answer
        return "worse" if STATUSES.index(new.status) > STATUSES.index(old.status) else "better"
    return None if (old.reason, old.parsed) == (new.reason, new.parsed) and same(old.value, new.value) else "changed"


def _is_unchecked(case: Case, outcome: Outcome[Any]) -> bool:
    """Whether a case now has a value that its baseline had not, and no label says if that is right."""
    if not case.baseline or case.expected is not NO_VALUE or outcome.status is Status.FALLBACK:
        return False
    return case.baseline.status == "fallback" or not same(case.baseline.value, outcome.data)


def _state(result: CaseResult) -> str:
    if result.status == "fallback":
        return f"fallback ({result.reason})"
    return f"{result.status.replace('_', ' ')} {show(result.value, 200)}"


def _describe(change: CaseChange) -> Iterator[str]:
    yield f"{'' if change.id is None else f'{change.id}: '}{show(change.text, 60)}"
    parts = {"was": change.before, "now": change.now, "why": change.why}
    yield from (f"  {name} {part}" for name, part in parts.items() if part)

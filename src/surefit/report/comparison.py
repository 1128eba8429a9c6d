"""Two runs side by side."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import PurePath

from surefit.base.jsontext import Json, Path, dumps, show, show_path
from surefit.base.rates import Rate
from surefit.job import JobSpec
from surefit.ledger.statistics import Overlap
from surefit.report.summary import Summary
from surefit.report.text import RATE_NAMES, Section, change, paired_change, percent, say, seconds

_ABSENT = object()
_DERIVED_SETTINGS = ("checks", "token_caps", "marked", "tools_take_context")  # they follow from the other parts
_MOST_SHOWN = 50
_WIDTH = 160
_CONTEXT = 20
_SENTENCE_END = re.compile(r"(?<=[\n。！？])|(?<=[.!?] )")


def changes(before: JobSpec, after: JobSpec) -> dict[str, list[str]]:
    """For each part that differs, where it does."""
    old, new = _parts(before), _parts(after)
    found = {part: list(_differences(old[part], new[part], ())) for part in old}
    for part, line in _unnamed_changes(before, after):
        found[part].append(line)
    return {part: _shortened(lines) for part, lines in found.items() if lines}


def _parts(job: JobSpec) -> dict[str, Json]:
    contract = job.schema | {"python code": job.code}
    settings = {name: value for name, value in job.settings.items() if name not in _DERIVED_SETTINGS}
    if calibration := settings.get("calibration"):
        settings["calibration"] = {name: calibration.get(name) for name in ("max_error", "threshold", "digest")}
    return {"prompt": job.prompt, "contract": contract, "model": job.to_json()["models"], "settings": settings}


def _unnamed_changes(before: JobSpec, after: JobSpec) -> Iterator[tuple[str, str]]:
    """Of code and parameters a job keeps only digests, and a job from an older ledger none."""
    old_checks, new_checks = (job.checks for job in (before, after))
    if before.code == after.code and old_checks and new_checks and old_checks != new_checks:
        yield "contract", say("the code of a check")
    if not (before.traits and after.traits):
        return
    (old_tools, *old_models), (new_tools, *new_models) = before.traits, after.traits
    if old_tools != new_tools:
        yield "prompt", say("the code of a tool")
    known = list(zip(before.models, old_models, strict=False))
    for model, traits in zip(after.models, new_models, strict=False):
        if model in before.models and (model, traits) not in known:
            yield "model", say("{}: its parameters or code", model.name)


def _shortened(lines: list[str]) -> list[str]:
    hidden = len(lines) - _MOST_SHOWN
    return [*lines[:_MOST_SHOWN], say("and {} more", hidden)] if hidden > 0 else lines


def _differences(old: Json, new: Json, path: Path) -> Iterator[str]:
    where = f"{show_path(path)}: " if path else ""
    if old is _ABSENT:
        yield say("{}added {}", where, show(new, _WIDTH))
    elif new is _ABSENT:
        yield say("{}removed {}", where, show(old, _WIDTH))
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key, _ABSENT), new.get(key, _ABSENT), (*path, key))
        if path[-1:] == ("properties",) and [key for key in old if key in new] != [key for key in new if key in old]:
            yield say("{}in another order", where)
    elif isinstance(old, list) and isinstance(new, list):
        for gone, come in _unlike(list(map(dumps, old)), list(map(dumps, new))):
            if len(old[gone]) == len(new[come]):
                for index, pair in enumerate(zip(old[gone], new[come], strict=True), come.start):
                    yield from _differences(*pair, (*path, index) if len(new) > 1 else path)
            else:
                yield from (line for each in old[gone] for line in _differences(each, _ABSENT, path))
                yield from (line for each in new[come] for line in _differences(_ABSENT, each, path))
    elif isinstance(old, str) and isinstance(new, str):
        olds, news = _SENTENCE_END.split(old), _SENTENCE_END.split(new)
        for gone, come in _unlike(olds, news):
            yield where + _where_they_part("".join(olds[gone]), "".join(news[come]))
    elif dumps(old) != dumps(new):
        yield f"{where}{show(old, _WIDTH)} → {show(new, _WIDTH)}"


def _unlike(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[slice, slice]]:
    """The stretches in which two sequences differ."""
    for kind, *ends in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield slice(*ends[:2]), slice(*ends[2:])


def _where_they_part(old: str, new: str) -> str:
    """Two long sentences may begin alike."""
    shared = next((at for at, pair in enumerate(zip_longest(old, new)) if pair[0] != pair[1]), 0)
    start = shared - _CONTEXT if shared > 3 * _CONTEXT else 0
    return " → ".join(show("…" * bool(start) + text[start:], _WIDTH) for text in (old, new))


_PARTS = {
    "prompt": say("prompt"),
    "contract": say("contract"),
    "model": say("model"),
    "settings": say("settings"),
    "input": say("input"),
}
# What a row takes is of all its replies, whoever paid, so that reusing them does not pass for a saving.
_MEASURES: dict[str, Callable[[Summary], str]] = {
    say("rows"): lambda run: f"{run.settled:,}",
    say("tokens a row"): lambda run: f"{tokens:,.0f}" if (tokens := run.per_row[0]) else "",
    say("cost a row"): lambda run: run.money(cost) if (cost := run.per_row[1]) else "",
    say("requests paid for"): lambda run: f"{run.paid.requests:,}",
    say("requests reused"): lambda run: f"{run.reused.requests:,}",
    say("spent on retries"): lambda run: percent(run.retry_share),
    say("median latency"): lambda run: seconds(run.latency["p50"]) if run.latency else "",
}
_ERRORS = {"audit": say("wrong in audits"), "score": say("wrong by expected values")}


@dataclass(frozen=True)
class Comparison:
    before: Summary
    after: Summary
    inputs: Overlap

    @property
    def differs(self) -> dict[str, list[str]]:
        found = changes(self.before.run.job, self.after.run.job)
        return found | {"input": lines} if (lines := list(self._input_changes())) else found

    @property
    def rates(self) -> dict[str, Rate]:
        """The change in each rate."""
        if not (self.before.rated and self.after.rated):
            return {}
        before, after = self.before, self.after
        return {
            name: change(_of_all(before.rates[name], before, before.rated), _of_all(rate, after, after.rated))
            for name, rate in after.rates.items()
        }

    @property
    def errors(self) -> dict[str, Rate]:
        """The change in the share of wrong rows, by each way in which both runs were checked."""
        old, new, pairs = self.before.accuracy, self.after.accuracy, self.inputs.pairs
        found = {way: change(_wrong(self.before, way), _wrong(self.after, way)) for way in old if way in new}
        if "score" in found and pairs.total() == old["score"].checked == new["score"].checked:
            found["score"] = paired_change(pairs[True, False], pairs[False, True], pairs.total())
        return found

    def section(self) -> Section:
        before, after, rows = self.before, self.after, []
        for way, name in _ERRORS.items():
            if any(both := [run.accuracy.get(way) for run in (before, after)]):
                shares = [percent(each.rate.share) if each else say("Not measured") for each in both]
                rows.append([name, *shares, *_in_words(self.errors.get(way))])
            if any(items := [percent(each.wrong_items / each.items) if each and each.items else "" for each in both]):
                rows.append([say("  their list items"), *items, "", ""])
        for status, moved in self.rates.items():
            shares = [percent(run.rates[status].share) for run in (before, after)]
            rows.append([RATE_NAMES[status], *shares, *_in_words(moved)])
        rows += [[name, of(before), of(after), "", ""] for name, of in _MEASURES.items() if of(before) or of(after)]
        notes = [
            say("Differs in the {}: {}", _PARTS[part], line) for part, lines in self.differs.items() for line in lines
        ]
        notes = notes or [say("Same prompt, contract, model, settings and input.")]
        if before.unasked or after.unasked:
            notes += [say("Corrected rows that were not asked could go either way, so they widen these intervals.")]
        header = ["", say(">run {}", before.run.id), say(">run {}", after.run.id), say(">change (95% interval)"), ""]
        return Section(say("Beside run {}", before.run.id), header, rows, notes)

    def _input_changes(self) -> Iterator[str]:
        old, new = self.before.run, self.after.run
        if old.source != new.source:
            names = PurePath(old.source).name, PurePath(new.source).name
            yield " → ".join(show(each, 400) for each in (names if names[0] != names[1] else (old.source, new.source)))
        if self.inputs.added or self.inputs.removed:
            yield say("{:,} new or changed, and {:,} gone", self.inputs.added, self.inputs.removed)
        elif old.total != new.total:
            yield say("{:,} rows → {:,}", old.total, new.total)


def _wrong(run: Summary, way: str) -> Rate:
    accepted = run.rated - round(run.rates["fallback"].share * run.rated) if run.rated else 0
    return _of_all(run.accuracy[way].rate, run, accepted)


def _of_all(rate: Rate, run: Summary, rows: int) -> Rate:
    """A rate of that many rows, with an interval that holds for the unasked ones too: those are the hard ones."""
    known = rows / (rows + run.unasked) if run.unasked else 1
    return Rate(rate.share, rate.low * known, rate.high * known + 1 - known)


def _in_words(moved: Rate | None) -> tuple[str, str]:
    if moved is None:
        return "", ""
    points, low, high = (each * 100 for each in moved)
    verdict = say("within chance") if low <= 0 <= high else say("beyond chance")
    return say("{:+.1f} points ({:+.1f} to {:+.1f})", points, low, high), verdict

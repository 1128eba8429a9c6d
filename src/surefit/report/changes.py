"""Which of prompt, contract, model and settings differ between two jobs."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from surefit.base.jsontext import Json, Path, dumps, show, show_path
from surefit.exchange.outcome import Job
from surefit.report.phrases import say

_ABSENT = object()
_DERIVED_SETTINGS = ("checks", "token_caps")  # they follow from the contract and the models
_MOST_SHOWN = 50
_WIDTH = 160
_CONTEXT = 20
_SENTENCE_END = re.compile(r"(?<=[\n。！？])|(?<=[.!?] )")


def changes(before: Job, after: Job) -> dict[str, list[str]]:
    """For each part that differs, where it does."""
    old, new = _parts(before), _parts(after)
    found = {part: list(_differences(old[part], new[part], ())) for part in old}
    for part, line in _unnamed_changes(before, after):
        found[part].append(line)
    return {part: _shortened(lines) for part, lines in found.items() if lines}


def _parts(job: Job) -> dict[str, Json]:
    contract = job.schema | {"python code": job.code}
    settings = {name: value for name, value in job.settings.items() if name not in _DERIVED_SETTINGS}
    if calibration := settings.get("calibration"):
        settings["calibration"] = {name: calibration.get(name) for name in ("max_error", "threshold", "digest")}
    return {"prompt": job.prompt, "contract": contract, "model": job.models, "settings": settings}


def _unnamed_changes(before: Job, after: Job) -> Iterator[tuple[str, str]]:
    """Of code and parameters a job keeps only digests, and a job from an older ledger none."""
    old_checks, new_checks = (job.settings.get("checks") for job in (before, after))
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
            yield "model", say("{}: its parameters or code", model["name"])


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

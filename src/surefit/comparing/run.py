"""Running each contestant on the same rows, and queueing the rows on which they differ."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from os import PathLike
from statistics import median_low
from typing import Any, Unpack
from uuid import uuid4

from surefit import tables
from surefit.base.errors import ConfigError, InputError
from surefit.base.jsontext import Json, Path, dumps, show
from surefit.base.paths import FieldPath, part_at
from surefit.base.problems import Problem, Reason
from surefit.base.wording import plural
from surefit.batch import Batch, Tally, run_batch
from surefit.batch.run import BatchOptions, InputOptions
from surefit.comparing.result import Comparison, Disagreement, Trial
from surefit.decide.conversation import Turn
from surefit.decide.inputs import input_of
from surefit.decide.judge import Verdict
from surefit.decide.steps import Flow
from surefit.evaluation import as_table, has_seen, run_trial
from surefit.exchange import Stop, Usage
from surefit.exchange.outcome import Attempt
from surefit.job import DISPUTES, JobSpec
from surefit.ledger import Entry, Ledger
from surefit.ledger.documents import text_of
from surefit.local import LocalAbilities
from surefit.model import Model
from surefit.runtime.extractor import Extractor
from surefit.runtime.options import check_positive
from surefit.schema import Field, field_tree
from surefit.scoring import NO_VALUE, Score, expected_in
from surefit.second_opinion import differences, held_back
from surefit.tables.secrets import Secrets

log = logging.getLogger("surefit")

Contestants = Extractor[Any] | Sequence[Extractor[Any]] | Mapping[str, Extractor[Any]]

_TEXT_OPTIONS = ("column", "file_column", "template")


def compare(
    contestants: Contestants,
    rows: tables.Source,
    *,
    expected: str | None = None,
    limit: int | None = None,
    queue: bool = False,
    layouts: Mapping[str, InputOptions] | None = None,
    ledger: str | PathLike[str] | None = None,
    on_progress: Callable[[Tally], object] | None = None,
    **options: Unpack[BatchOptions],
) -> Comparison:
    """Run several extractors on the same rows, or each model of one extractor alone. A mapping gives them names.

    Labels are in the column `expected`. With none, the result has the rows on which the contestants differ, which
    `queue` leaves for review. Replies come from the ledger where they can, and no correction is seen.
    `layouts` gives a contestant, by its name, a `template`, `column` or `file_column` of its own.
    """
    named = names_of(alone(contestants)) if isinstance(contestants, Extractor) else names_of(contestants)
    if len(named) < 2:
        raise ConfigError("A comparison takes two or more models or jobs.")
    (leader, first), column = next(iter(named.items())), expected or "expected"
    kept = {name: ledger or each.ledger or first.ledger for name, each in named.items()}
    if kept[leader] is None and queue:
        raise ConfigError('The review queue is in a ledger: add ledger="surefit.db".')
    check_positive("limit", limit)
    rows = _rereadable(rows, options.get("encoding"))
    if unknown := (layouts := layouts or {}).keys() - named.keys():
        raise ConfigError(f"layouts names {show(min(unknown))}, but the contestants are {show(list(named), 300)}.")
    running = {"limit": limit, "on_progress": on_progress}
    own = {name: _with_layout(options, layouts.get(name, {})) | running | {"ledger": kept[name]} for name in named}
    inputs = {name: _read(rows, column, limit, own[name]) for name in named}
    if not (count := len(inputs[leader])):
        raise InputError("There are no rows to compare on.")
    labels = {
        name: [expected_in(row.cells, column, named[name].contract, row.id) for row in inputs[name]] for name in named
    }
    if expected and all(label is NO_VALUE for label in labels[leader]):
        raise InputError(f"No row has an expected value in a column {show(column)}.")
    shown = {name: [row.text for row in inputs[name]] for name in named}
    seen = _seen(named.values(), shown.values(), labels[leader])
    asked = {str([kept[name], each.job.fingerprint, each.job.traits, shown[name]]) for name, each in named.items()}
    if kept[leader] and len(asked) < len(named):
        log.warning("Some of these ask one model the same thing, so they share their replies and show no noise.")
    trials, batches, answers = [], [], []
    for name, extractor in named.items():
        batches.append(batch := run_trial(extractor.replace(learn=False), rows, **own[name]))
        answers.append(list(batch.ledger.entries(batch.run.id)))
        scored = [NO_VALUE if at in seen else each for at, each in enumerate(labels[name])]
        trials.append(_trial(name, batch, answers[-1], scored, extractor.models))
    fields, disagreements, problems = field_tree(first.contract.outline), [], {}
    secrets = [each for extractor in named.values() if (each := Secrets.of(extractor.job)).fields]
    for entries in zip(*answers, strict=True):
        if paths := _disputed(entries, fields):
            found = _disagreement(dict(zip(named, entries, strict=True)), paths, fields)
            disagreements.append(reduce(_without, secrets, found))
            if queue:
                problems[_text(batches[0].ledger, entries[0].input), dumps(entries[0].cells)] = _problems(found)
    if problems:
        held = alone(first)[0].replace(calibration=_Disputes(problems), fallback=None, learn=False)
        run_batch(held, rows, **own[leader])
    return Comparison(trials, count, disagreements)


def alone(extractor: Extractor[Any]) -> list[Extractor[Any]]:
    """An extractor for each of its models, with no other model and no calibration to hold its answers back."""
    return [extractor.replace(model=each, second_opinion=None, calibration=None) for each in extractor.plan.models]


def names_of(contestants: Sequence[Extractor[Any]] | Mapping[str, Extractor[Any]]) -> dict[str, Extractor[Any]]:
    """By their models' names. Where those repeat, each has its address or else a number."""
    if isinstance(contestants, Mapping):
        return dict(contestants)
    counts, named = Counter[str](), {}
    served = Counter(
        name for name, _ in {(model.name, model.base_url) for each in contestants for model in each.models}
    )
    for extractor in contestants:
        models = (
            f"{each.name} at {each.base_url}" if served[each.name] > 1 else each.name for each in extractor.models
        )
        counts[name := ", ".join(models)] += 1
        named[name if counts[name] == 1 else f"{name} ({counts[name]})"] = extractor
    return named


def _rereadable(rows: Any, encoding: str | None) -> tables.Source:
    if isinstance(rows, str) and rows == "-":
        return [row.cells for row in tables.read_rows(rows, encoding=encoding)]
    return as_table(list(rows) if isinstance(rows, Iterator) else rows)


def _with_layout(options: BatchOptions, layout: InputOptions) -> Any:
    beaten = _TEXT_OPTIONS if layout.keys() & _TEXT_OPTIONS else ()
    return {name: value for name, value in options.items() if name not in beaten} | layout


def _read(rows: tables.Source, column: str, limit: int | None, options: BatchOptions) -> list[tables.InputRow]:
    reading: Any = {name: value for name, value in options.items() if name in InputOptions.__optional_keys__}
    return list(islice(tables.read_inputs(rows, also=[column], **reading), limit))


def _seen(
    extractors: Iterable[Extractor[Any]], shown: Collection[Sequence[object]], labels: Sequence[Json]
) -> set[int]:
    """The labelled rows whose answer some contestant was shown or taught. They count for none."""
    tests = [has_seen(each.plan) for each in extractors]
    labelled = [at for at, label in enumerate(labels) if label is not NO_VALUE]
    seen = {at for at in labelled if any(test(texts[at]) for test in tests for texts in shown)}
    if seen and len(seen) == len(labelled):
        raise InputError("Every label is among a model's examples or training rows. Compare on other rows.")
    if seen:
        log.warning("Not scoring %s that a model has among its examples or training rows.", plural(len(seen), "row"))
    return seen


def _trial(
    name: str, batch: Batch[Any], entries: Sequence[Entry], labels: Sequence[Json], models: Sequence[Model]
) -> Trial:
    score = Score(batch.contract)
    scored = [(entry, label) for entry, label in zip(entries, labels, strict=True) if label is not NO_VALUE]
    rights = [not score.add(label, entry.value if entry.has_value else NO_VALUE) for entry, label in scored]
    wrongs = [entry.has_value and not is_right for (entry, _), is_right in zip(scored, rights, strict=True)]
    asked = [attempts for attempts in map(batch.ledger.attempts_of, entries) if attempts]
    seconds = median_low([sum(each.seconds for each in attempts) for attempts in asked] or [0.0])
    fallback = sum(not entry.has_value for entry in entries) / len(entries)
    return Trial(name, rights, score, fallback, _cost(asked, models), batch.run.job.currency, seconds, wrongs)


def _cost(rows: Sequence[Sequence[Attempt]], models: Sequence[Model]) -> float | None:
    """Of 1,000 rows at today's prices, whatever was paid for the stored replies."""

    def price(model: Model, used: Usage) -> float | None:
        if isinstance(model, LocalAbilities):
            return 0.0
        today = model.price(used.input_tokens, used.output_tokens, used.cached_tokens)
        return used.cost if today is None else today  # some servers state the cost themselves

    # A whole answer with no token counts has no known cost, where a request that failed has none at all.
    costs = [
        price(models[each.rank], each.reply.usage)
        for attempts in rows
        for each in attempts
        if each.reply.usage.total_tokens or each.reply.stop is Stop.COMPLETE
    ]
    return round(sum(filter(None, costs)) / len(rows) * 1000, 9) if costs and None not in costs else None


def _disputed(entries: Sequence[Entry], fields: Field) -> list[Path]:
    """The empty path stands for a row that only some have answered."""
    answers = [entry.data for entry in entries if entry.has_value]
    found = [each.path for other in answers[1:] for each in differences(answers[0], other, fields)]
    return list(dict.fromkeys(found)) or [()] * (0 < len(answers) < len(entries))


def _disagreement(entries: Mapping[str, Entry], paths: Sequence[Path], fields: Field) -> Disagreement:
    values = {name: entry.value for name, entry in entries.items() if entry.has_value}
    first = next(iter(values.values()))
    # A path is the first value's, and another may have that item elsewhere in its list.
    theirs = {name: dict(differences(first, value, fields)) for name, value in values.items()}

    def part(name: str, path: Path) -> Json:
        if path in theirs[name]:
            return theirs[name][path]
        # With a third model, one may differ in a whole object and another in one of its fields.
        differs = any(at[: len(path)] == path[: len(at)] for at in theirs[name])
        return part_at(values[name] if differs and int not in map(type, path) else first, path)

    parts = {FieldPath.of(path): {name: part(name, path) for name in values} for path in paths}
    return Disagreement(next(iter(entries.values())).id, list(parts), values, parts)


def _without(found: Disagreement, secrets: Secrets) -> Disagreement:
    """A comparison gets shared, as a table does."""
    hidden = {path: dict.fromkeys(found.values, "(secret)") for path in found.fields if secrets.touches(path.steps)}
    values = {name: secrets.remove(value) for name, value in found.values.items()}
    return found._replace(values=values, parts=found.parts | hidden)


def _problems(found: Disagreement) -> tuple[Problem, ...]:
    def problem(path: FieldPath) -> Problem:
        given = "; ".join(f"{name} gives {show(part, 200)}" for name, part in found.parts[path].items())
        if not path and len(set(map(dumps, found.parts[path].values()))) == 1:
            return Problem(Reason.UNCERTAIN, "another model gave no valid answer", code="unconfirmed")
        return Problem(Reason.UNCERTAIN, f"the models differ: {given}", path, code="disputed")

    return tuple(map(problem, found.fields))


def _text(ledger: Ledger, input: Json) -> str:
    return input_of(input).text if isinstance(input, list) else text_of(ledger, input)


@dataclass(frozen=True)
class _Disputes:
    """An assessor that holds back the inputs on which the contestants differ."""

    problems: Mapping[tuple[str, str], tuple[Problem, ...]]
    """By a row's text and the JSON of its cells."""

    def admit(self, job: JobSpec) -> None:
        """It suits any job."""

    def describe(self) -> Json:
        return {DISPUTES: uuid4().hex}  # so that no accepted row is carried over from an earlier run

    def wants_logprobs(self, rank: int) -> bool:
        return False

    def follow_up(self, verdict: Verdict, turn: Turn, opposed: Sequence[Path] | None = None) -> Flow[Verdict]:
        yield from ()
        problems = () if verdict.problems else self.problems.get((turn.input.text, dumps(turn.row.context)), ())
        return held_back(verdict, turn, problems) if problems else verdict

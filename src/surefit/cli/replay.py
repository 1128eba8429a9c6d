"""`surefit replay`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surefit.base.errors import ConfigError
from surefit.base.jsontext import dumps
from surefit.cli.app import DEFAULT_LEDGER, JsonOption, LedgerOption, command, emit, say
from surefit.cli.options import PaceFlags, given
from surefit.cli.progress import showing_progress
from surefit.config import JobConfig, ModelSpec, overlaid_models
from surefit.exchange.outcome import NO_VALUE, Example
from surefit.job import JobSpec, ModelId
from surefit.ledger import Ledger
from surefit.runtime.extractor import Extractor

if TYPE_CHECKING:
    from surefit.replay import RegressionSet


@command
def replay(
    settings: Annotated[JobConfig, "Contract", "Models", "Second opinion", "Prompt", "Documents", "Confidence"],
    pace: PaceFlags,
    file: Annotated[Path | None, typer.Argument(help="The regression set. Default: regression.jsonl.")] = None,
    export: Annotated[bool, typer.Option("--export", help="Add the ledger's troubled inputs to the set.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Send the inputs to the model.")] = False,
    save: Annotated[bool, typer.Option("--save", help="Accept the results as the new baseline.")] = False,
    pin: Annotated[list[str] | None, typer.Option(metavar="ID", help="Mark this case as one that must pass.")] = None,
    as_json: JsonOption = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
    run: Annotated[int | None, typer.Option(metavar="N", help="With --export: the run whose contract counts.")] = None,
) -> None:
    """Test the inputs that once gave trouble, and exit 1 if they got worse. Options left out are the baseline's."""
    from surefit.replay import run as running
    from surefit.replay.cases import DEFAULT_FILE

    path = file or DEFAULT_FILE
    if export:
        if live or save or as_json or pin:
            raise ConfigError("--export is a step of its own: run it first, without --live, --save, --pin or --json.")
        _export(ledger, path, run)
        return
    found = _open(path, None if file else ledger, run)
    if pin:
        found.pin(*pin)
        found.save()
        say(f"Pinned in {path}: {', '.join(pin)}.")
        if any(case.expected is NO_VALUE for case in found.cases.values() if str(case.id) in pin):
            say('A case with no "expected" passes with any valid value. Add one to its line to pin the value.')
        if not (live or save or as_json):
            return
    job = found.job
    today = settings.contract(None if settings.schema else running.baseline_contract(found))
    # Offline nothing is sent, so a second opinion must not ask for its key.
    second = settings.second_opinion
    settings = _with_models(settings, job) if live else replace(settings, second_opinion=None)
    options: Any = job.options() | settings.options(today)
    if live:
        extractor = Extractor(today, settings.resolve_models(), name=job.name, **options)
        with showing_progress() as show:
            result = running.replay(found, extractor, live=True, on_progress=show, **given(pace))
    else:
        result = running.offline(
            found, today, _as_given(job, options, settings, second), calibration=options.get("calibration")
        )
    emit(dumps(result.to_json()) if as_json else str(result))
    if save:
        result.save()
        say(f"Saved these results as the baseline in {path}.")
    if result.broken_pins or not (save or result.passed):
        raise typer.Exit(1)


def _export(ledger: Path, path: Path, run: int | None) -> None:
    from surefit.replay import export

    found, added, relabelled, left_out = export(ledger, path, run=run)
    say(f"Cases in {path}: {len(found.cases):,}. Added: {added:,}. Expected values changed: {relabelled:,}.")
    if left_out:
        say(f"Left out the runs of other tasks: {', '.join(map(str, left_out))}. To take one, add --run N.")


def _open(path: Path, ledger: Path | None, run: int | None) -> RegressionSet:
    """Until there is a set, the ledger's own cases stand in for the default one."""
    from surefit.replay import RegressionSet, exporting

    if path.exists() or not (ledger and ledger.exists()):
        if run is not None:
            raise ConfigError("--run goes with --export.")
        return RegressionSet.load(path)
    say(f"There is no {path} yet, so these cases come from {ledger}. Keep them with: surefit replay --export")
    with Ledger(ledger, create=False) as store:
        return exporting.collect(store, path, run).cases


def _as_given(job: JobSpec, options: dict[str, Any], settings: JobConfig, second: str | None) -> JobSpec:
    """The baseline's job with today's options, which stored replies cannot test but the result should name."""
    given: Any = {name: options[name] for name in job.options()}
    given["examples"] = [Example(**each) if isinstance(each, dict) else each for each in given["examples"]]
    job = replace(job, **given)
    before, answering = [model.name for model in job.models], len(job.models) - job.second_opinion
    names = [each.name for each in settings.models if each.name] or before[:answering]
    seconds = before[answering:] if second is None else [second] * bool(second)
    if (names, seconds) == (before[:answering], before[answering:]):
        return job
    return replace(job, models=[*map(ModelId, names + seconds)], traits=[], second_opinion=bool(seconds))


def _refuse_python_only(job: JobSpec, settings: JobConfig) -> None:
    if job.tools:
        raise ConfigError("These cases are an agent's. Send them from Python: replay(path, agent, live=True).")
    if job.own_instructions and settings.instructions is None:
        raise ConfigError("Their instructions are a function. Send them from Python: replay(..., live=True).")
    if job.nearest and settings.examples is None:
        raise ConfigError("These cases were shown their nearest examples. Name the pool again with --examples.")


def _with_models(settings: JobConfig, job: JobSpec) -> JobConfig:
    """The settings, with the baseline's models where they name none."""
    _refuse_python_only(job, settings)
    answering = len(job.models) - job.second_opinion
    if not any(each.name for each in settings.models):
        named = [ModelSpec(_baseline_name(each, "--model", "--base-url")) for each in job.models[:answering]]
        settings = replace(settings, models=overlaid_models(named, settings.models))
    if job.second_opinion and settings.second_opinion is None:
        second = _baseline_name(job.models[-1], "--second-opinion", "--second-base-url")
        settings = replace(settings, second_opinion=second, second_base_url=settings.second_base_url or "-")
    return settings


def _baseline_name(model: ModelId, flag: str, url_flag: str) -> str:
    """Anyone may have written the file, so it chooses no address for a key to go to, and no weights to load."""
    from surefit.providers.profiles import PROFILES

    name, url = model
    profile = PROFILES.get(name.partition(":")[0])
    if not (profile and url and url == profile.base_url):
        where, flags = (f" at {url}", f"{flag} and {url_flag}") if url else ("", flag)
        raise ConfigError(f"The baseline's model was {name}{where}. Name today's with {flags}.")
    return name

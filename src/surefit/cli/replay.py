"""`surefit replay`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surefit.base.errors import ContractError
from surefit.base.jsontext import dumps
from surefit.cli.app import (
    DEFAULT_LEDGER,
    BaseUrlOption,
    ExamplesOption,
    InstructionsOption,
    JsonOption,
    LedgerOption,
    MaxTokensOption,
    ModeOption,
    NoAbstainOption,
    QuotedOption,
    app,
    emit,
    say,
    with_flags,
)
from surefit.cli.progress import showing_progress
from surefit.cli.run import ConcurrencyOption, RequestRateOption, TokenBudgetOption, TokenRateOption
from surefit.exchange.outcome import Job
from surefit.guard.extractor import Extractor
from surefit.ledger import Ledger
from surefit.loading import load_contract, load_examples

if TYPE_CHECKING:
    from surefit.replay import RegressionSet


@app.command()
def replay(
    file: Annotated[Path | None, typer.Argument(help="The regression set. Default: regression.jsonl.")] = None,
    export: Annotated[bool, typer.Option("--export", help="Add the ledger's troubled inputs to the set.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Send the inputs to the model.")] = False,
    save: Annotated[bool, typer.Option("--save", help="Accept the results as the new baseline.")] = False,
    as_json: JsonOption = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
    run: Annotated[int | None, typer.Option(metavar="N", help="With --export: the run whose contract counts.")] = None,
    schema: Annotated[str | None, typer.Option(help="Today's contract. Needed where it is Python code.")] = None,
    models: Annotated[list[str] | None, typer.Option("--model", metavar="MODEL", help="Today's model.")] = None,
    base_url: BaseUrlOption = None,
    instructions: InstructionsOption = None,
    examples: ExamplesOption = None,
    quoted: QuotedOption = False,
    no_abstain: NoAbstainOption = False,
    retries: Annotated[int | None, typer.Option(min=0, help="Further answers allowed after an invalid one.")] = None,
    mode: ModeOption = None,
    max_tokens: MaxTokensOption = None,
    concurrency: ConcurrencyOption = None,
    requests_per_minute: RequestRateOption = None,
    tokens_per_minute: TokenRateOption = None,
    token_budget: TokenBudgetOption = None,
) -> None:
    """Test the inputs that once gave trouble, and exit 1 if any got worse. An option left out is as in the baseline."""
    from surefit.replay import running
    from surefit.replay.cases import DEFAULT_FILE

    path = file or DEFAULT_FILE
    if export:
        if live or save or as_json:
            raise ContractError("--export is a step of its own: run it first, without --live, --save or --json.")
        _export(ledger, path, run)
        return
    found = _open(path, None if file else ledger, run)
    contract = load_contract(schema) if schema else running.baseline_contract(found)
    contract = with_flags(contract, quoted=quoted, no_abstain=no_abstain)
    prompt = _updated(found.job.prompt, instructions=instructions, examples=examples and load_examples(examples))
    settings = _updated(found.job.settings, retries=retries, mode=mode, max_tokens=max_tokens)
    if live:
        if "tools" in prompt:
            raise ContractError("These cases are an agent's. Send them from Python: replay(path, agent, live=True).")
        extractor = Extractor(
            contract,
            models or _baseline_models(found.job),
            base_url=base_url,
            **{name: prompt[name] for name in ("instructions", "examples")},
            **{name: settings[name] for name in ("retries", "mode", "max_tokens")},
        )
        rates = {"requests_per_minute": requests_per_minute, "tokens_per_minute": tokens_per_minute}
        with showing_progress() as show:
            result = running.replay(
                found,
                extractor,
                live=True,
                concurrency=concurrency,
                token_budget=token_budget,
                on_progress=show,
                **rates,
            )
    else:
        is_same = not models or models == [model["name"] for model in found.job.models]
        named = found.job.models if is_same else [{"name": name, "base_url": base_url} for name in models or ()]
        result = running.offline(found, contract, replace(found.job, prompt=prompt, settings=settings, models=named))
    emit(dumps(result.to_json()) if as_json else str(result))
    if save:
        result.save()
        say(f"Saved these results as the baseline in {path}.")
    elif not result.passed:
        raise typer.Exit(1)


def _export(ledger: Path, path: Path, run: int | None) -> None:
    from surefit.replay import export

    found, added, relabelled, left_out = export(ledger, path, run=run)
    say(f"Cases in {path}: {len(found.cases):,}. Added: {added:,}. Expected values changed: {relabelled:,}.")
    if left_out:
        say(f"Left out the runs of other contracts: {', '.join(map(str, left_out))}. To take one, add --run N.")


def _open(path: Path, ledger: Path | None, run: int | None) -> RegressionSet:
    """Until there is a set, the ledger's own cases stand in for the default one."""
    from surefit.replay import RegressionSet, exporting

    if path.exists() or not (ledger and ledger.exists()):
        if run is not None:
            raise ContractError("--run goes with --export.")
        return RegressionSet.load(path)
    say(f"There is no {path} yet, so these cases come from {ledger}. Keep them with: surefit replay --export")
    with Ledger(ledger, create=False) as store:
        return exporting.collect(store, path, run).cases


def _updated(baseline: dict[str, Any], **given: Any) -> dict[str, Any]:
    return baseline | {name: value for name, value in given.items() if value is not None}


def _baseline_models(job: Job) -> list[str]:
    """Anyone may have written the file, so it chooses no address for a key to go to, and no weights to load."""
    from surefit.providers.profiles import PROFILES

    for model in job.models:
        name, url = model["name"], model.get("base_url")
        profile = PROFILES.get(name.partition(":")[0])
        if not (profile and url and url == profile.base_url):
            where = f" at {url}" if url else ""
            raise ContractError(
                f"The baseline's model was {name}{where}. Name today's with --model{' and --base-url' if url else ''}."
            )
    return [model["name"] for model in job.models]

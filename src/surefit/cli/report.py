"""`surefit report`."""

from pathlib import Path
from typing import Annotated

import typer

from surefit.base.errors import ConfigError
from surefit.base.jsontext import dumps
from surefit.cli.app import DEFAULT_LEDGER, JsonOption, LedgerOption, emit, say
from surefit.ledger import Ledger
from surefit.report import report as report_on
from surefit.report.sections import listing
from surefit.report.text import Language, to_text

LanguageOption = Annotated[Language | None, typer.Option("--language", "--lang", help="English or Chinese.")]


def _run_option(help: str) -> object:
    return typer.Option(metavar="N", help=help, min=1, max=2**31)


def report(
    ledger: LedgerOption = DEFAULT_LEDGER,
    run: Annotated[int | None, _run_option("The run's number. Default: the latest.")] = None,
    compare: Annotated[int | None, _run_option("Set this run beside it.")] = None,
    runs: Annotated[bool, typer.Option("--runs", help="List the ledger's runs instead.")] = False,
    as_json: JsonOption = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with charts.")] = None,
    language: LanguageOption = None,
) -> None:
    """Show how a run went, why rows failed, what it cost, and what to change."""
    if html and html.suffix.lower() not in (".html", ".htm"):  # so that a slip cannot overwrite the ledger or the data
        raise ConfigError(f"--html takes a name that ends in .html, not {html}.")
    if runs and (as_json or html or run is not None or compare is not None):
        raise ConfigError("--runs goes with no option but --ledger and --language.")
    language = language or "en"
    with Ledger(ledger, create=False) as store:
        if runs:
            emit(to_text([listing(store.runs()).translated(language)]))
            return
        found = report_on(store, run, compare=compare)
    if html:
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(found.to_html(language), encoding="utf-8")
        say(f"Wrote {html}")
    if as_json or not html:
        emit(dumps(found.to_json()) if as_json else found.to_text(language))

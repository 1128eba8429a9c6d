"""`surefit lint`."""

from dataclasses import asdict
from typing import Annotated

import typer

from surefit.base.jsontext import dumps
from surefit.cli.app import JsonOption, emit, say
from surefit.config import SCHEMA_HELP
from surefit.loading import load_contract


def lint(
    schema: Annotated[str, typer.Argument(metavar="SCHEMA", help=SCHEMA_HELP)],
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="Also say how this model will be asked. Sends nothing."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check a contract before any token is spent. Exits 1 if it cannot be used."""
    from surefit.lint import Level, lint

    findings = lint(load_contract(schema), model)
    if as_json:
        emit(dumps([asdict(finding) for finding in findings]))
    else:
        for finding in findings:
            emit(f"{finding.level}: {finding.path or '(root)'}: {finding.message} [{finding.rule}]\n  {finding.remedy}")
    levels = [finding.level for finding in findings]
    say(f"Errors: {levels.count(Level.ERROR)}. Warnings: {levels.count(Level.WARNING)}.")
    if Level.ERROR in levels:
        raise typer.Exit(1)

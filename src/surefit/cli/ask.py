"""`surefit ask`."""

from pathlib import Path
from typing import Annotated

import typer

from surefit.base.errors import ConfigError
from surefit.base.jsontext import dumps
from surefit.cli.app import command, emit
from surefit.config import JobConfig
from surefit.tables import read_text


@command
def ask(
    job: Annotated[JobConfig, "Contract", "Models", "Second opinion", "Prompt", "Documents", "Task", "Confidence"],
    text: Annotated[str | None, typer.Argument(help="The input, or - for standard input.")] = None,
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="A document, in place of the text.")
    ] = None,
    ledger: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the call in this SQLite file.")] = None,
) -> None:
    """Ask a model for one value, and print it as JSON."""
    if (input := file or text) is None or (file and text is not None):
        raise ConfigError("Give a text, or else a document with --file.")
    extractor = job.extractor(ledger=ledger)
    outcome = extractor(read_text("-") if input == "-" else input)
    emit(dumps(extractor.contract.dump(outcome.value)))

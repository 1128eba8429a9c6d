"""`surefit ask`."""

from pathlib import Path
from typing import Annotated

import typer

from surefit.base.jsontext import dumps
from surefit.cli.app import command, emit
from surefit.cli.options import (
    CalibrationFlag,
    ContractFlags,
    ModelFlags,
    PromptFlags,
    TaskFlags,
    build_extractor,
    given,
)
from surefit.tables import read_text


@command
def ask(
    text: Annotated[str, typer.Argument(help="The input, or - for standard input.")],
    contract: ContractFlags,
    models: ModelFlags,
    prompt: PromptFlags,
    task: TaskFlags,
    doubt: CalibrationFlag,
    ledger: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the call in this SQLite file.")] = None,
) -> None:
    """Ask a model for one value, and print it as JSON."""
    extractor = build_extractor(contract, models, prompt, ledger=ledger, **given(task), **doubt.options())
    outcome = extractor(read_text(text) if text == "-" else text)
    emit(dumps(extractor.contract.dump(outcome.value)))

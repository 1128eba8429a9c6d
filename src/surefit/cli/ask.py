"""`surefit ask`."""

from pathlib import Path
from typing import Annotated

import typer

from surefit.base.jsontext import dumps
from surefit.cli.app import (
    BaseUrlOption,
    ExamplesOption,
    InstructionsOption,
    MaxTokensOption,
    ModelsOption,
    ModeOption,
    NoAbstainOption,
    QuotedOption,
    RetriesOption,
    SchemaOption,
    app,
    build_extractor,
    emit,
)
from surefit.tables import read_text


@app.command()
def ask(
    text: Annotated[str, typer.Argument(help="The input, or - for standard input.")],
    schema: SchemaOption,
    models: ModelsOption,
    base_url: BaseUrlOption = None,
    instructions: InstructionsOption = None,
    examples: ExamplesOption = None,
    quoted: QuotedOption = False,
    no_abstain: NoAbstainOption = False,
    retries: RetriesOption = 2,
    mode: ModeOption = None,
    max_tokens: MaxTokensOption = None,
    ledger: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the call in this SQLite file.")] = None,
) -> None:
    """Ask a model for one value, and print it as JSON."""
    extractor = build_extractor(
        schema,
        models,
        base_url=base_url,
        instructions=instructions,
        examples=examples,
        quoted=quoted,
        no_abstain=no_abstain,
        retries=retries,
        mode=mode,
        max_tokens=max_tokens,
        ledger=ledger,
    )
    outcome = extractor(read_text(text) if text == "-" else text)
    emit(dumps(extractor.contract.dump(outcome.value)))

"""`surefit parse`."""

import tempfile
from pathlib import Path
from typing import Annotated, Literal

import typer

from surefit.base.errors import ContractError
from surefit.base.jsontext import dumps
from surefit.batch import parse_batch
from surefit.cli.app import command, emit, say
from surefit.cli.options import TableFlags, given
from surefit.cli.summary import deliver
from surefit.config import JobConfig
from surefit.runtime import parsing
from surefit.tables import check_output, read_text


@command
def parse(
    job: Annotated[JobConfig, "Contract"],
    table: TableFlags,
    file: Annotated[str, typer.Argument(help="One reply, or a table of them. Left out: standard input.")] = "-",
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where a table's values go.")] = None,
    source: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What the model read, for quoted values: a table's column, or a file."),
    ] = None,
    no_source: Annotated[bool, typer.Option("--no-source", help="Take quoted values on trust.")] = False,
    include_secrets: Annotated[
        bool, typer.Option("--include-secrets", help="Write secret and excluded fields to the table too.")
    ] = False,
) -> None:
    """Read replies that you already have, with no model."""
    held = job.contract()
    held.refuse_mistakes()
    if held.has_quoted and not (source or no_source):
        raise ContractError("Quoted values must stand in the input. Name it with --source, or say --no-source.")
    origin: str | Literal[False] = source or False
    if out is None:
        if table.column or table.id or table.sheet:
            raise ContractError("A table of replies needs --out FILE.")
        text = read_text(file, table.encoding)
        parsed = parsing.parse(text, held, source=origin and read_text(origin, table.encoding))
        if parsed.repairs:
            say("Repaired: " + ", ".join(dict.fromkeys(repair.kind for repair in parsed.repairs)))
        emit(dumps(held.dump(parsed.value)))
        return
    check_output(out, [file, *job.files])
    with tempfile.TemporaryDirectory() as folder:  # so that a large table need not fit in memory
        batch = parse_batch(file, held, source=origin, ledger=Path(folder, "rows.db"), **given(table))
        with batch.ledger:
            if not deliver(batch, out, include_secrets=include_secrets):
                raise typer.Exit(1)

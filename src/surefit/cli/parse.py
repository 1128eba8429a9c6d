"""`surefit parse`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from surefit.base.errors import ContractError
from surefit.base.jsontext import dumps
from surefit.batch import parse_batch
from surefit.cli.app import SchemaOption, app, emit, say
from surefit.cli.progress import deliver
from surefit.cli.run import EncodingOption, IdOption, SheetOption, file_of
from surefit.decide import parsing
from surefit.loading import load_contract
from surefit.tables import check_output, read_text


@app.command()
def parse(
    schema: SchemaOption,
    file: Annotated[str, typer.Argument(help="One reply, or a table of them. Left out: standard input.")] = "-",
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The table's column of replies.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where a table's values go.")] = None,
    id: IdOption = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
) -> None:
    """Read replies that you already have, with no model."""
    contract = load_contract(schema)
    if out is None:
        if column or id or sheet:
            raise ContractError("A table of replies needs --out FILE.")
        parsed = parsing.parse(read_text(file, encoding), contract)
        if parsed.repairs:
            say("Repaired: " + ", ".join(dict.fromkeys(repair.kind for repair in parsed.repairs)))
        emit(dumps(contract.dump(parsed.value)))
        return
    check_output(out, [file, file_of(schema)])
    with tempfile.TemporaryDirectory() as folder:  # so that a large table need not fit in memory
        ledger = Path(folder, "rows.db")
        batch = parse_batch(file, contract, column=column, id=id, encoding=encoding, sheet=sheet, ledger=ledger)
        with batch.ledger:
            deliver(batch, out)

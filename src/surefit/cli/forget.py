"""`surefit forget`."""

from datetime import datetime
from typing import Annotated

import typer

from surefit.base.errors import ContractError
from surefit.base.jsontext import show
from surefit.base.wording import plural
from surefit.cli.app import DEFAULT_LEDGER, LedgerOption, say
from surefit.ledger import Ledger

_EXPORTS = (
    "Exports that were made before now may still hold them: output tables and their failures files, review sheets, "
    "labelled rows, regression sets such as regression.jsonl, HTML reports, and models trained on them. "
    "So may copies and backups of the ledger."
)


def forget(
    ids: Annotated[list[str] | None, typer.Option("--id", metavar="ID...", help="The rows with these ids.")] = None,
    more_ids: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="ID")] = None,
    before: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The rows of runs that began before this UTC day."),
    ] = None,
    file: Annotated[
        str | None, typer.Option("--file", metavar="FILE", help="The input file that the ids are from.")
    ] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Remove rows from the ledger for good, with their replies and corrections."""
    from surefit.ledger import erase

    if bool(ids) == bool(before) or ((more_ids or file) and not ids):
        raise ContractError("Say which rows to forget, with either --id ID... or --before DATE.")
    with Ledger(ledger, create=False) as opened:
        done = erase.forget(opened, [*(ids or ()), *(more_ids or ())], before and before.date(), file)
    if not done.rows:
        say("No row is that old, so nothing was forgotten.")
        return
    say(f"Forgot {plural(done.rows, 'row')}, counted over all runs.")
    if done.still_held:
        say(f"Other rows have the same input, and were kept: {show(done.still_held, 300)}.")
    if done.sources:
        say(f"They came from {', '.join(done.sources)}. A run on what still holds them enters them again.")
    say(_EXPORTS)

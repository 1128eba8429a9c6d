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
        str | None, typer.Option("--file", metavar="FILE", help='The input file that the ids are from; "" for none.')
    ] = None,
    everywhere: Annotated[
        bool, typer.Option("--everywhere", help="Take every row of an id, even where files mean different rows by it.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="With --before, take unreviewed rows without asking.")
    ] = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Remove rows from the ledger for good, with their replies and corrections."""
    from surefit.ledger import erase

    if bool(ids) == bool(before) or (more_ids and not ids):
        raise ContractError("Say which rows to forget, with either --id ID... or --before DATE.")
    if before and (file is not None or everywhere):
        raise ContractError("--file and --everywhere go with --id. --before takes the old rows of every file.")
    with Ledger(ledger, create=False) as opened:
        if before and (waiting := erase.unreviewed(opened, before.date())):
            say(f"This would take {plural(len(waiting), 'row')} that nobody has reviewed yet: {show(waiting, 1000)}.")
            if not (yes or _agrees()):
                raise ContractError("Nothing was forgotten. Review them first, or add --yes.")
        done = erase.forget(opened, [*(ids or ()), *(more_ids or ())], before and before.date(), file, everywhere)
    if not done.rows:
        say("No row is that old, so nothing was forgotten.")
        return
    say(f"Forgot {plural(done.rows, 'row')}, counted over all runs.")
    if done.still_held:
        say(f"Other rows have the same input, and were kept: {show(done.still_held, 300)}.")
    if ids and done.shared:
        say(f"Those rows keep {plural(done.shared, 'correction')} that they shared. To remove that, forget them too.")
    for batch in done.batches:
        say(
            f"The provider's batch {batch} was sent some of them, and still holds them. Their replies will not be "
            "stored. Delete it in the provider's console, or let the next run with --engine batch do so."
        )
    if done.sources:
        say(f"They came from {', '.join(done.sources)}. A run on what still holds them enters them again.")
    say(_EXPORTS)


def _agrees() -> bool:
    try:
        return typer.confirm("Forget them too?", err=True)
    except typer.Abort:  # nobody is there to answer
        say("")
        return False

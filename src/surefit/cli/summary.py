"""How a batch ends on the command line: its counts, and its two files."""

from pathlib import Path
from typing import Any

from surefit.base.jsontext import show
from surefit.base.waiting import waiting
from surefit.base.wording import plural
from surefit.batch import Batch, FullerTableError, Tally
from surefit.cli.app import say
from surefit.cli.progress import shown_statuses
from surefit.exchange.outcome import Status
from surefit.ledger import statistics
from surefit.report.text import money
from surefit.tables import failures_path


def deliver(batch: Batch[Any], out: Path, explode: str | None = None, include_secrets: bool = False) -> bool:
    """Print the counts and write the files. False if the run gave no value, or left an earlier table in place."""
    tally = batch.tally
    _count(tally, batch.run.job.currency)
    if tally.pending and not tally.done:
        return False
    try:
        with waiting(f"Writing {out}"):
            results, failures = batch.write(out, explode=explode, include_secrets=include_secrets)
    except FullerTableError as error:
        say(str(error))
        return False
    beside = "its table failures" if failures_path(out) == out else failures_path(out)
    say(f"Wrote {plural(results.rows, 'row')} to {out} and {plural(failures.rows, 'failure')} to {beside}.")
    if escaped := results.escaped + failures.escaped:
        say(f"Put an apostrophe before {plural(escaped, 'cell')} that a spreadsheet would run as a formula.")
    if unread := statistics.unread(batch.ledger, batch.run.id):
        first = f"{show(unread[0].id)}: {unread[0].parts[0]}"
        say(
            f"{plural(len(unread), 'row')} had a file that was not read in full ({first}). To list them: surefit report"
        )
    if not tally.answered:
        say("No row got a value from a model.")
    return bool(tally.answered)


def _count(tally: Tally, currency: str) -> None:
    notes = {
        Status.FIRST_PASS: tally.repaired and f"{tally.repaired:,} repaired",
        Status.FALLBACK: ", ".join(f"{reason} {count:,}" for reason, count in tally.reasons.most_common()),
    }
    counts = [(status.replace("_", " "), tally.statuses[status], notes.get(status)) for status in shown_statuses(tally)]
    counts += [("pending", tally.pending, None)] if tally.pending else []
    unpriced = f", and {tally.unpriced:,} of them have no price" * bool(tally.unpriced)
    cost = f" ({money(tally.cost, currency)}{unpriced})" if tally.cost else ""
    say(plural(tally.total, "row") + (f", {tally.tokens:,} tokens spent{cost}" if tally.tokens else ""))
    for name, count, note in counts:
        line = f"  {name:<10} {count:>{len(f'{tally.total:,}')},} {count / (tally.total or 1):>7.1%}"
        say(line + (f"  ({note})" if note else ""))
    if merged := tally.statuses[Status.REVIEWED]:
        earlier = f", {tally.corrected_earlier:,} of them from an earlier prompt, contract or model"
        say(f"Merged {plural(merged, 'correction')}{earlier * bool(tally.corrected_earlier)}.")

"""`surefit run`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from surefit.base.errors import ConfigError
from surefit.base.jsontext import dumps
from surefit.batch import Batch, estimate_batch, run_batch
from surefit.batch.run import SUBMITTED, Engine, in_process
from surefit.cli.app import DEFAULT_LEDGER, LedgerOption, command, emit, say
from surefit.cli.options import FileFlags, PaceFlags, TableFlags, flag, given, option
from surefit.cli.progress import showing_progress
from surefit.cli.summary import deliver
from surefit.config import JobConfig
from surefit.exchange.outcome import ExtractionError
from surefit.ledger import Ledger, LedgerError
from surefit.ledger.audits import audit
from surefit.report.sections import NOT_MEASURED
from surefit.runtime.extractor import Extractor
from surefit.tables import Layout, check_output, failures_path

_GO_ON = "Run the same command again to go on."
_REVIEW_FIRST = "To go on, correct the row with surefit review and run again, or leave out --stop-on-fallback."


@command
def run(
    input: Annotated[
        str, typer.Argument(help="CSV, TSV, JSON Lines, JSON, xlsx, Parquet, a document, a folder, or -.")
    ],
    job: JobConfig,
    table: TableFlags,
    files: FileFlags,
    pace: PaceFlags,
    out: Annotated[
        Path | None, option("Output", "The table: .jsonl, .csv, .xlsx, .parquet or .sqlite.", "FILE")
    ] = None,
    explode: Annotated[str | None, option("Output", "Give each item of this list a row.", "FIELD")] = None,
    include_secrets: Annotated[
        bool, flag("Output", "Write secret and excluded fields too.", "--include-secrets")
    ] = False,
    dry_run: Annotated[bool, flag("Output", "Only print what would be sent, and its cost.", "--dry-run")] = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
    template: Annotated[str | None, option("Input", "Build the text from columns: '{title}: {body}'.", "TEXT")] = None,
    expected: Annotated[str | None, option("Input", "Score the values against this column.", "NAME")] = None,
    reply_column: Annotated[
        str | None, option("Input", "Answers that exist already: only those that fail are asked again.", "NAME")
    ] = None,
    limit: Annotated[int | None, option("Input", "Take only the first rows.", "N", min=1)] = None,
    stop_on_fallback: Annotated[bool, flag("Fallback", "Stop at the first fallback.", "--stop-on-fallback")] = False,
    engine: Annotated[
        Literal["local", "ray", "batch"], option("Pace", "Send from here, through Ray, or to a provider's batch API.")
    ] = "local",
    workers: Annotated[int | None, option("Pace", "Ray workers. Default: one for each CPU.", "N")] = None,
) -> None:
    """Turn texts or documents into a table of values and a list of failures. Run it again to go on where it stopped."""
    if out:
        check_output(out, [input, ledger, *job.files])
    sending = given(pace) | {"stop_on_fallback": stop_on_fallback, "engine": _engine(engine, workers)}
    extractor = job.extractor(open_ledger=lambda: Ledger.rehearsal(ledger) if dry_run else Ledger(ledger))
    Layout.of(extractor.contract, [], explode, include_secrets)  # refuses a wrong field before anything is paid for
    rows = given(table) | given(files) | {"template": template, "expected": expected, "limit": limit, "ledger": ledger}
    rows |= {"reply_column": reply_column, "exclude": [out, failures_path(out)] if out else []}
    if dry_run:
        emit(dumps(asdict(estimate_batch(extractor, input, engine=sending["engine"], **rows))))
        return
    if out is None:
        raise ConfigError("Name the table to write with --out.")
    batch, next_step = _attended(extractor, input, **rows, **sending)
    is_delivered = deliver(batch, out, explode, include_secrets)
    if batch.tally.answered or batch.score:
        say(_accuracy(batch))
    if next_step:
        say(next_step)
    if next_step or not is_delivered:
        raise typer.Exit(1)


def _accuracy(batch: Batch[Any]) -> str:
    if batch.score:
        return str(batch.score)
    if not (found := audit(batch.ledger, batch.run.id)).checked:
        return NOT_MEASURED
    return (
        f"Of {found.checked:,} audited rows, {found.wrong:,} had a wrong value: "
        f"between {found.low:.1%} and {found.high:.1%} of the accepted rows are wrong, with 95% confidence."
    ) + f" {found.unchecked:,} more were drawn and have no verdict." * bool(found.unchecked)


def _engine(name: str, workers: int | None) -> Engine:
    if name == "ray":
        from surefit.ray import RayEngine

        return RayEngine(workers)
    if workers is not None:
        raise ConfigError("--workers goes with --engine ray. On one machine, use --concurrency.")
    if name == "batch":
        from surefit.bulk import BatchEngine

        return BatchEngine()
    return in_process


def _attended(extractor: Extractor[Any], input: str, **options: Any) -> tuple[Batch[Any], str]:
    """The batch, and what to do if it stopped short. Even then it has results to write."""
    try:
        with showing_progress() as show:
            batch = run_batch(extractor, input, on_progress=show, **options)
    except LedgerError as error:
        say(f"surefit: {error}. Once that is mended, the same command goes on where it stopped.")
        raise typer.Exit(1) from None
    except (KeyboardInterrupt, ExtractionError) as error:
        if (partial := getattr(error, "batch", None)) is None:
            raise
        say(f"Stopped: {partial.stopped}")
        return partial, _GO_ON if isinstance(error, KeyboardInterrupt) else _REVIEW_FIRST
    if batch.stopped == SUBMITTED:
        return batch, "Run the same command with --engine batch to collect them."
    return batch, _GO_ON if batch.pending else ""

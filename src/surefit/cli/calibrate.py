"""`surefit calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from surefit.base.errors import ConfigError
from surefit.calibration import CalibrationError
from surefit.calibration import calibrate as calibrate_on
from surefit.cli.app import DEFAULT_LEDGER, LedgerOption, command, emit, say
from surefit.cli.options import FileFlags, PaceFlags, TableFlags, flag, given, option
from surefit.cli.progress import showing_progress
from surefit.config import JobConfig
from surefit.tables import check_target


@command
def calibrate(
    labelled: Annotated[
        str | None, typer.Argument(help="A table of text and expected. Default: the task's audited rows.")
    ] = None,
    *,
    job: Annotated[JobConfig, "Contract", "Models", "Second opinion", "Prompt", "Documents", "Task"],
    table: TableFlags,
    files: FileFlags,
    pace: PaceFlags,
    max_error: Annotated[float, option("Bound", "The share of accepted rows that may be wrong.", "SHARE")] = 0.05,
    readings: Annotated[int, option("Bound", "Further readings to compare, at one request each.", "N", min=0)] = 0,
    no_logprobs: Annotated[bool, flag("Bound", "Do without the model's log-probabilities.", "--no-logprobs")] = False,
    out: Annotated[Path, option("Output", "The file for run's --calibration.", "FILE")] = Path("calibration.json"),
    template: Annotated[str | None, option("Input", "Build the text from columns: '{title}: {body}'.", "TEXT")] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Find how sure an answer must be to keep the errors under a bound. Trying another bound sends nothing."""
    if not 0 < max_error < 1:
        raise ConfigError(f"--max-error takes a share between 0 and 1, such as 0.05 for 5%, not {max_error:g}.")
    check_target(out, [labelled, ledger, *job.files])
    extractor = job.extractor(ledger=ledger)
    options = (
        given(table)
        | given(files)
        | given(pace)
        | {"template": template, "readings": readings, "logprobs": not no_logprobs}
    )
    try:
        with showing_progress() as show:
            calibration = calibrate_on(extractor, labelled, max_error=max_error, on_progress=show, **options)
    except CalibrationError as error:
        say(f"{error}\nNothing was written.")
        raise typer.Exit(1) from None
    calibration.save(out)
    emit(str(calibration))
    say(f"Wrote {out}. Use it with the same options: surefit run ... --calibration {out}")

"""`surefit compare`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from surefit.base.errors import ConfigError
from surefit.base.jsontext import dumps
from surefit.base.wording import plural
from surefit.cli.app import DEFAULT_LEDGER, JsonOption, LedgerOption, command, emit, say
from surefit.cli.config import LAYOUT, load_job
from surefit.cli.options import FileFlags, PaceFlags, TableFlags, flag, given, option
from surefit.cli.progress import showing_progress
from surefit.comparing import compare as compare_on
from surefit.comparing.run import names_of
from surefit.config import JobConfig, JobFile
from surefit.runtime.extractor import Extractor
from surefit.runtime.telemetry import IS_FALLBACK


@command
def compare(
    labelled: Annotated[str, typer.Argument(help="A table of text and expected. Without labels, any input of run's.")],
    settings: Annotated[JobConfig, "Contract", "Models", "Prompt", "Documents", "Task"],
    table: TableFlags,
    files: FileFlags,
    pace: PaceFlags,
    job: Annotated[list[Path] | None, option("Models", "A job file to compare. Repeat for more.", "FILE")] = None,
    expected: Annotated[str | None, option("Input", "The column of labels. Default: expected.", "NAME")] = None,
    template: Annotated[str | None, option("Input", "Build the text from columns: '{title}: {body}'.", "TEXT")] = None,
    limit: Annotated[int | None, option("Input", "Take only the first rows.", "N", min=1)] = None,
    html: Annotated[Path | None, option("Output", "Write a page with accuracy against cost.", "FILE")] = None,
    queue: Annotated[bool, flag("Output", "Leave the rows on which they differ for review.", "--queue")] = False,
    as_json: JsonOption = False,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Run each --model alone, or each --job, on the same rows, and say which to use. Stored replies cost nothing."""
    if html and html.suffix.lower() not in (".html", ".htm"):  # so that a slip cannot overwrite the ledger or the data
        raise ConfigError(f"--html takes a name that ends in .html, not {html}.")
    options = given(table) | given(files) | given(pace) | {"template": template, "expected": expected, "limit": limit}
    contestants = _contestants(settings, job or [], ledger)
    options["layouts"] = {str(path): _layout(JobFile(path)) for path in job or ()}
    log = logging.getLogger("surefit")
    log.addFilter(_is_no_fallback)  # such a line names no contestant, and the table counts them
    try:
        with showing_progress() as show:
            result = compare_on(contestants, labelled, queue=queue, on_progress=show, **options)
    finally:
        log.removeFilter(_is_no_fallback)
    emit(dumps(result.to_json()) if as_json else str(result))
    if html:
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(result.to_html(), encoding="utf-8")
        say(f"Wrote {html}")
    if queue and result.disagreements:
        kept = next(iter(contestants.values())).ledger
        review = "surefit ui" + f" --ledger {kept}" * (kept != DEFAULT_LEDGER)
        say(f"They differ on {plural(len(result.disagreements), 'row')}. To review those with no correction: {review}")


def _is_no_fallback(record: logging.LogRecord) -> bool:
    return not hasattr(record, IS_FALLBACK)


def _layout(file: JobFile) -> dict[str, str]:
    return {key: file.as_typed(key, value, None, False) for key, value in file.sections[()].items() if key in LAYOUT}


def _contestants(settings: JobConfig, paths: list[Path], ledger: Path) -> dict[str, Extractor[Any]]:
    """A job file takes from the options what it leaves out. Models that one takes are not compared by themselves."""
    jobs = {str(path): load_job(path) for path in paths}
    models = settings.models if all(each.models for each in jobs.values()) else ()
    if len(models) + len(jobs) < 2:
        raise ConfigError("Name two or more to compare, by repeating --model or --job.")
    named = names_of([replace(settings, models=(each,), ledger=ledger).extractor() for each in models])
    for name, own in jobs.items():
        written = JobFile(Path(name)).sections[()]
        said = {key: value for key, value in vars(own).items() if key in written}
        kept = own.ledger if own.ledger and ledger == DEFAULT_LEDGER else ledger  # where the job's replies are
        said |= {"models": own.models or settings.models, "ledger": kept}
        named[name] = replace(settings, **said).extractor()
    return named

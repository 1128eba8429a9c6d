"""`surefit run`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from surefit.base.errors import ContractError
from surefit.batch import Batch, run_batch
from surefit.batch.engine import Engine, in_process
from surefit.cli.app import (
    DEFAULT_LEDGER,
    BaseUrlOption,
    ExamplesOption,
    InstructionsOption,
    LedgerOption,
    MaxTokensOption,
    ModelsOption,
    ModeOption,
    NoAbstainOption,
    QuotedOption,
    RetriesOption,
    SchemaOption,
    app,
    build_extractor,
    say,
)
from surefit.cli.progress import deliver, showing_progress
from surefit.decide.fallbacks import Default
from surefit.exchange.outcome import ExtractionError
from surefit.guard.extractor import Extractor
from surefit.ledger import LedgerError
from surefit.tables import check_output

_GO_ON = "Run the same command again to go on."
_REVIEW_FIRST = "To go on, correct the row with surefit review and run again, or leave out --stop-on-fallback."


def _option(panel: str, help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


IdOption = Annotated[str | None, _option("Input", "The column of ids. Default: id, else the row's number.", "NAME")]
EncodingOption = Annotated[str | None, _option("Input", "Such as gbk. Default: detected.", "NAME")]
SheetOption = Annotated[str | None, _option("Input", "A workbook's sheet.", "NAME")]
ConcurrencyOption = Annotated[int | None, _option("Pace", "Requests in flight. Default: the model's own.", "N")]
RequestRateOption = Annotated[float | None, _option("Pace", "The most to send to each model.", "N")]
TokenRateOption = Annotated[float | None, _option("Pace", "The most to spend on each model.", "N")]
TokenBudgetOption = Annotated[int | None, _option("Pace", "Stop once this many tokens are spent.", "N")]


@app.command()
def run(
    input: Annotated[str, typer.Argument(help="CSV, TSV, JSON Lines, JSON, xlsx, Parquet, a folder of texts, or -.")],
    schema: SchemaOption,
    models: ModelsOption,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The table: .jsonl, .csv, .xlsx or .parquet.")],
    base_url: BaseUrlOption = None,
    instructions: InstructionsOption = None,
    examples: ExamplesOption = None,
    quoted: QuotedOption = False,
    no_abstain: NoAbstainOption = False,
    retries: RetriesOption = 2,
    mode: ModeOption = None,
    max_tokens: MaxTokensOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
    column: Annotated[str | None, _option("Input", "The column of texts. Default: text.", "NAME")] = None,
    id: IdOption = None,
    template: Annotated[str | None, _option("Input", "Build the text from columns: '{title}: {body}'.")] = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    expected: Annotated[str | None, _option("Input", "Score the values against this column.", "NAME")] = None,
    default: Annotated[str | None, _option("Fallback", "The value for a row that falls back.", "JSON")] = None,
    stop: Annotated[bool, _option("Fallback", "Stop at the first fallback.", None, "--stop-on-fallback")] = False,
    concurrency: ConcurrencyOption = None,
    requests_per_minute: RequestRateOption = None,
    tokens_per_minute: TokenRateOption = None,
    token_budget: TokenBudgetOption = None,
    engine: Annotated[Literal["local", "ray"], _option("Pace", "Send from this process, or through Ray.")] = "local",
    workers: Annotated[int | None, _option("Pace", "Ray workers. Default: one for each CPU.", "N")] = None,
) -> None:
    """Turn a file of texts into a table of values and a list of failures. Run it again to go on where it stopped."""
    check_output(out, [input, examples, ledger, file_of(schema)])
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
    )
    batch, next_step = _attended(
        extractor if default is None else _with_default(extractor, default),
        input,
        column=column,
        id=id,
        template=template,
        encoding=encoding,
        sheet=sheet,
        expected=expected,
        ledger=ledger,
        concurrency=concurrency,
        requests_per_minute=requests_per_minute,
        tokens_per_minute=tokens_per_minute,
        token_budget=token_budget,
        stop_on_fallback=stop,
        engine=_engine(engine, workers),
    )
    deliver(batch, out)
    if score := batch.score:
        say(str(score))
    if next_step:
        say(next_step)
        raise typer.Exit(1)


def file_of(schema: str) -> str:
    return schema.rpartition(":")[0] if ".py:" in schema else schema


def _with_default(extractor: Extractor[Any], text: str) -> Extractor[Any]:
    try:
        value = extractor.contract.decode(text)
    except ValueError as error:
        raise ContractError(f"--default takes JSON: {error}") from None
    return extractor.replace(fallback=Default(value))


def _engine(name: str, workers: int | None) -> Engine:
    if name == "ray":
        from surefit.ray import RayEngine

        return RayEngine(workers)
    if workers is not None:
        raise ContractError("--workers goes with --engine ray. On one machine, use --concurrency.")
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
    return batch, _GO_ON if batch.pending else ""

"""`surefit train`."""

from datetime import timedelta
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

import typer

from surefit.base.errors import ConfigError
from surefit.cli.app import DEFAULT_LEDGER, LedgerOption, command, say
from surefit.cli.options import option
from surefit.cli.progress import LINE_SECONDS
from surefit.config import JobConfig
from surefit.loading import load_examples

if TYPE_CHECKING:
    from surefit.training import Progress

_LEFT_OUT_SHOWN = 5


@command
def train(
    job: Annotated[JobConfig, "Contract", "Task"],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the model. Use it as local:FOLDER.")],
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="Start from local:NAME. Default: an encoder, if one will do."),
    ] = None,
    examples: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of text and expected.")] = None,
    learn_from: Annotated[str | None, option("Task", "Add the rows that this model answered.", "MODEL")] = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
    instructions: Annotated[str | None, typer.Option(metavar="TEXT", help="What to tell a language model.")] = None,
    ocr: Annotated[bool, typer.Option("--ocr", help="Read examples that are scans or photos as text.")] = False,
    epochs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: more for fewer rows.")] = None,
) -> None:
    """Train a small model of your own on labelled rows."""
    from surefit import training
    from surefit.local.model import require_torch
    from surefit.training.run import PRIVACY

    require_torch("peft")
    if not (examples or job.learn or learn_from):
        raise ConfigError("Name the rows to learn: --examples FILE, --learn or --learn-from MODEL.")
    held = job.contract()
    done = training.train(
        held,
        model,
        load_examples(examples, held) if examples else (),
        out,
        ledger=ledger,
        learn_from=learn_from,
        instructions=instructions,
        ocr=ocr,
        epochs=epochs,
        on_progress=_Lines(),
        name=job.name,
        learn=job.learn,
    )
    if done.left_out:
        say(f"Left out {len(done.left_out):,} of the examples:")
        for cause in done.left_out[:_LEFT_OUT_SHOWN]:
            say(f"  {cause}")
    say(str(done))
    say(f"Wrote {out}. Use it with --model {done.model}\n{PRIVACY}")


class _Lines:
    """Says each stage as it starts, and now and then how far it has come."""

    def __init__(self) -> None:
        self._started = self._said = monotonic()
        self._losses: list[float] = []

    def __call__(self, progress: "Progress") -> None:
        now = monotonic()
        self._losses += [] if progress.loss is None else [progress.loss]
        if not progress.done:
            self._started, self._said, self._losses = now, now, []
            say(progress.stage)
        elif now - self._said >= LINE_SECONDS:
            left = timedelta(seconds=round((progress.total - progress.done) * (now - self._started) / progress.done))
            loss = f", loss {sum(self._losses) / len(self._losses):.3f}" if self._losses else ""
            say(f"  {progress.done:,}/{progress.total:,}{loss}, {left} left")
            self._said, self._losses = now, []

"""What every command shares: its declaration, common options, and the two output streams."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

import typer

LedgerOption = Annotated[Path, typer.Option("--ledger", metavar="FILE", help="The SQLite file that keeps every call.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DEFAULT_LEDGER = Path("surefit.db")

job_file: ContextVar[str] = ContextVar("job_file", default="")
"""The one that --config names."""

_SUGGESTED = re.compile(r"(?<=`)surefit [^`]+(?=`)|(?<=: )surefit [\w -]+$")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Marks a command that takes records of options. Those are imported late, as `--help` needs none."""
    from surefit.cli.options import flattened

    return flattened(function)


def printable(text: str) -> str:
    """Text that cannot steer a terminal. Inside a JSON string, each escape reads back as what it replaced."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def with_job_file(command: str, file: str) -> str:
    """The command, as it must be typed in the user's shell."""
    if os.name != "nt":
        return f"{command} --config {shlex.quote(file)}"
    return f'{command} --config "{file}"'


def emit(data: str) -> None:
    """Data, to standard output."""
    print(printable(data))


def say(message: str) -> None:
    """A message, to standard error. A command that it suggests is given the job file, so as to find the same ledger."""
    if file := job_file.get():
        message = _SUGGESTED.sub(lambda found: with_job_file(found[0], file), message)
    with suppress(OSError):  # after a hang-up there is no terminal, and the results must still be written
        print(printable(message), file=sys.stderr)

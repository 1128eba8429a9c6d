"""What every command shares: the app, its options, and the two output streams."""

import dataclasses
import inspect
import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(
    name="surefit",
    help="Make a language model's output safe for programs: a validated value, or a fallback that says why.",
    epilog='New here? Try: surefit init myjob --input data.csv --fields "city:str,mood:good|bad"',
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

SCHEMA_HELP = "The contract: a JSON Schema as JSON or YAML, or file.py:Name."
SchemaArgument = Annotated[str, typer.Argument(metavar="SCHEMA", help=SCHEMA_HELP)]
LedgerOption = Annotated[Path, typer.Option("--ledger", metavar="FILE", help="The SQLite file that keeps every call.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DEFAULT_LEDGER = Path("surefit.db")

job_file: ContextVar[str] = ContextVar("job_file", default="")
"""The one that --config names."""

_SUGGESTED = re.compile(r"(?<=`)surefit [^`]+(?=`)|(?<=: )surefit [\w -]+$")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        emit(f"surefit {version('surefit')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    from surefit.cli.progress import show_log

    show_log()


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a command. A parameter whose type is a dataclass stands for that record's options."""
    parameters = inspect.signature(function, eval_str=True).parameters
    types: dict[str, Any] = {name: each.annotation for name, each in parameters.items()}
    records = {name: types[name] for name in types if dataclasses.is_dataclass(types[name])}
    groups = {name: inspect.signature(record).parameters for name, record in records.items()}

    @wraps(function)
    def flattened(**given: Any) -> None:
        built = {name: records[name](**{key: given.pop(key) for key in group}) for name, group in groups.items()}
        function(**built, **given)

    flat = [each for name, own in parameters.items() for each in groups.get(name, {name: own}).values()]
    flattened.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    flattened.__annotations__ = {each.name: each.annotation for each in flat}
    return app.command()(flattened)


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

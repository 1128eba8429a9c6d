"""The `surefit` command. Each module holds the command of its name."""

import io
import sys
from collections.abc import Sequence
from contextvars import copy_context

from surefit.base.errors import ParseError, ProviderError, SurefitError
from surefit.base.signals import stopping_as_on_ctrl_c
from surefit.cli import commands
from surefit.cli.app import say


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and end in `SystemExit`. Nothing of it stays behind, so a process may run many."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8 whatever the locale
    copy_context().run(_run, arguments)


def _run(arguments: Sequence[str] | None) -> None:
    try:
        with stopping_as_on_ctrl_c():
            commands.load_for(sys.argv[1:] if arguments is None else arguments)(arguments, "surefit")
    except (SurefitError, OSError) as error:
        say(f"surefit: {error}")
        sys.exit(_exit_code(error))


def _exit_code(error: Exception) -> int:
    """1 where the same command may yet succeed or the model gave no value; 2 where the user must change something."""
    from surefit.exchange.outcome import ExtractionError

    is_outage = isinstance(error, ProviderError) and error.transient
    return 1 if is_outage or isinstance(error, ParseError | ExtractionError) else 2

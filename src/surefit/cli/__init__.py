"""The `surefit` command. Each module registers its own commands."""

import io
import sys

from surefit.base.errors import ParseError, ProviderError, SurefitError
from surefit.base.signals import stopping_as_on_ctrl_c
from surefit.cli import ask, calibrate, forget, lint, parse, replay, report, review, run, train, ui  # noqa: F401
from surefit.cli.app import app, say
from surefit.cli.progress import show_log
from surefit.exchange.outcome import ExtractionError


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8 whatever the locale
    show_log()
    try:
        with stopping_as_on_ctrl_c():
            app()
    except (SurefitError, OSError) as error:
        say(f"surefit: {error}")
        sys.exit(_exit_code(error))


def _exit_code(error: Exception) -> int:
    """1 where the same command may yet succeed or the model gave no value; 2 where the user must change something."""
    is_outage = isinstance(error, ProviderError) and error.transient
    return 1 if is_outage or isinstance(error, ParseError | ExtractionError) else 2

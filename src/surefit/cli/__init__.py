"""The `surefit` command. Each module registers its own commands."""

import io
import sys

from surefit.base.errors import ParseError, ProviderError, SurefitError
from surefit.base.signals import stopping_as_on_ctrl_c
from surefit.cli import commands
from surefit.cli.app import say


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8 whatever the locale
    try:
        with stopping_as_on_ctrl_c():
            commands.load_for(sys.argv[1:])()
    except (SurefitError, OSError) as error:
        say(f"surefit: {error}")
        sys.exit(_exit_code(error))


def _exit_code(error: Exception) -> int:
    """1 where the same command may yet succeed or the model gave no value; 2 where the user must change something."""
    from surefit.exchange.outcome import ExtractionError

    is_outage = isinstance(error, ProviderError) and error.transient
    return 1 if is_outage or isinstance(error, ParseError | ExtractionError) else 2

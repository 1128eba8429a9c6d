"""The list of commands. Importing them all would take longer than most of them do."""

from collections.abc import Iterable, Sequence
from importlib import import_module

import typer

from surefit.cli.app import app

SUMMARIES = {
    "init": "Start a job: write its schema and its job file.",
    "run": "Turn texts or documents into a table of values.",
    "review": "Correct the rows that fell back, and audit those that did not.",
    "ui": "Review rows in your browser.",
    "report": "Show how a run went, what it cost, and what to change.",
    "ask": "Ask a model for one value.",
    "parse": "Read replies that you already have, with no model.",
    "lint": "Check a contract before any token is spent.",
    "replay": "Test the inputs that once gave trouble.",
    "calibrate": "Find how sure an answer must be to keep the errors under a bound.",
    "train": "Train a small model of your own on labelled rows.",
    "forget": "Remove rows from the ledger for good.",
}
"""In the order in which a user meets them. Each is registered by the module of its name."""


def load_all() -> typer.Typer:
    return _load(SUMMARIES)


def load_for(arguments: Sequence[str]) -> typer.Typer:
    """The app, with as much of it as these arguments need."""
    name = next((each for each in arguments if not each.startswith("-")), None)
    if name not in SUMMARIES:
        for name, summary in SUMMARIES.items():
            app.command(name, help=summary)(lambda: None)  # only ever listed
        return app
    # A job file may hold any command's options.
    return load_all() if any(each.startswith("--config") for each in arguments) else _load([name])


def _load(names: Iterable[str]) -> typer.Typer:
    from surefit.cli.config import Configurable

    for name in names:
        import_module(f"surefit.cli.{name}")
    for group in [app, *(each.typer_instance for each in app.registered_groups)]:
        for command in group.registered_commands if group else ():
            command.cls = Configurable
    return app

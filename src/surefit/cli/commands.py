"""The list of commands. Importing them all would take longer than most of them do."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption
from typer.main import get_command

from surefit.cli.app import emit, job_file

SUMMARIES = {
    "init": "Start a job: write its schema and its job file.",
    "run": "Turn texts or documents into a table of values.",
    "review": "Correct the rows that fell back, and audit those that did not.",
    "ui": "Review rows in your browser.",
    "report": "Show how a run went, what it cost, and what to change.",
    "serve": "Guard any OpenAI client's replies, over HTTP.",
    "ask": "Ask a model for one value.",
    "parse": "Read replies that you already have, with no model.",
    "lint": "Check a contract before any token is spent.",
    "compare": "Find the cheapest model or prompt that is good enough.",
    "replay": "Test the inputs that once gave trouble.",
    "calibrate": "Find how sure an answer must be to keep the errors under a bound.",
    "train": "Train a small model of your own on labelled rows.",
    "forget": "Remove rows from the ledger for good.",
}
"""In the order in which a user meets them. Each is a function or a group, in the module of the same name."""


_CONFIG_HELP = "Take the options that are left out from this TOML file. --no-NAME turns off a switch that it sets."


def load_all() -> typer.Typer:
    return _load(SUMMARIES)


def load_for(arguments: Sequence[str]) -> typer.Typer:
    """A new app, with as much in it as these arguments need."""
    if (name := next((each for each in arguments if not each.startswith("-")), "")) in SUMMARIES:
        return _load([name])
    app = _load([])
    for name, summary in SUMMARIES.items():
        app.command(name, help=summary)(lambda: None)  # only ever listed
    return app


def _load(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        name="surefit",
        help="Make a language model's output safe for programs: a validated value, or a fallback that says why.",
        epilog='New here? Try: surefit init myjob --input data.csv --fields "city:str,mood:good|bad"',
        callback=_before_any_command,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in names:
        found = getattr(import_module(f"surefit.cli.{name}"), name)
        if isinstance(found, typer.Typer):
            app.add_typer(found, name=name)
            for each in found.registered_commands:
                each.cls = _Command
        else:
            app.command(name, cls=_Command)(found)
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        emit(f"surefit {version('surefit')}")
        raise typer.Exit


def _before_any_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    from surefit.cli.progress import showing_log

    context.with_resource(showing_log())


_with_config = typer.Typer(add_completion=False)


@_with_config.command()
def _(config: Annotated[str, typer.Option(metavar="FILE", help=_CONFIG_HELP, expose_value=False)] = "") -> None:
    """Typer makes an option only from a function's parameter."""


class _Command(TyperCommand):
    """A command that also takes `--config`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.params += get_command(_with_config).params

    def make_parser(self, ctx: Any) -> Any:
        """Each switch gets its opposite, which would only lengthen the help."""
        parser, taken = super().make_parser(ctx), {name for each in self.params for name in each.opts}
        for each in self.params:
            if isinstance(each, TyperOption) and each.is_bool_flag:
                names = {f"--no-{name[2:]}".replace("--no-no-", "--") for name in each.opts} - taken
                parser.add_option(obj=each, opts=sorted(names), dest=each.name, action="store_const", const=False)
        return parser

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed = self.make_parser(ctx).parse_args(list(args))[0]
        if typed.get("config") is not None:
            from surefit.cli.config import apply_job_file

            apply_job_file(ctx, typed)
            job_file.set(typed["config"])
        return super().parse_args(ctx, args)

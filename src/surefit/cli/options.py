"""The options that commands share, each declared once, in records."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any, get_args

import typer

from surefit.config import MODEL_KEYS, Flag, JobConfig, models_of, overlaid_models
from surefit.config import given as given

_UNCLEAR = "Give one --{flag} for each --model, in their order. Write - for a model's usual."


def option(panel: str, help: str, metavar: str | None = None, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, **limits)


def flag(panel: str, help: str, name: str) -> Any:
    return option(panel, help, None, name)


@dataclass(frozen=True)
class _ModelFlags:
    model: Annotated[
        list[str] | None,
        option("Models", "Such as openai:NAME or local:NAME. Repeat to escalate or compare.", "MODEL", "--model"),
    ] = None
    base_url: Annotated[list[str] | None, option("Models", "For each model, its server, or -.", "URL")] = None
    key_variable: Annotated[list[str] | None, option("Models", "For each model, its key's variable, or -.", "NAME")] = (
        None
    )
    prices: Annotated[
        list[str] | None,
        option("Models", "For each model, per million tokens: input=0.8,output=2, or -.", "PRICES", "--prices"),
    ] = None


@dataclass(frozen=True)
class TableFlags:
    column: Annotated[str | None, option("Input", "The column of texts. Default: text.", "NAME")] = None
    id: Annotated[str | None, option("Input", "The column of ids. Default: id, else the row's number.", "NAME")] = None
    encoding: Annotated[str | None, option("Input", "Such as gbk. Default: detected.", "NAME")] = None
    sheet: Annotated[str | None, option("Input", "A workbook's sheet.", "NAME")] = None


@dataclass(frozen=True)
class FileFlags:
    file_column: Annotated[str | None, option("Documents", "A column of paths, in place of texts.", "NAME")] = None
    allow_outside: Annotated[bool, flag("Documents", "Allow paths outside the table's folder.", "--allow-outside")] = (
        False
    )


@dataclass(frozen=True)
class PaceFlags:
    concurrency: Annotated[int | None, option("Pace", "Requests in flight. Default: the model's own.", "N")] = None
    requests_per_minute: Annotated[float | None, option("Pace", "The most to send to each model.", "N")] = None
    tokens_per_minute: Annotated[float | None, option("Pace", "The most to spend on each model.", "N")] = None
    token_budget: Annotated[int | None, option("Pace", "Stop once this many tokens are spent.", "N")] = None


def flattened(function: Callable[..., None]) -> Callable[..., None]:
    """A command in which each parameter whose type is a dataclass stands for that record's options.

    `Annotated[JobConfig, "Contract", "Models"]` stands for the settings in those panels of the help.
    """
    parameters = inspect.signature(function, eval_str=True).parameters
    types = {name: get_args(each.annotation) or (each.annotation,) for name, each in parameters.items()}
    groups = {name: _options_of(*types[name]) for name in types if is_dataclass(types[name][0])}

    @wraps(function)
    def command(typer_context: typer.Context, **typed: Any) -> None:
        for name, group in groups.items():
            values = {each.name: typed.pop(each.name) for each in group}
            if "base_url" in values:
                lists = [values.pop(key) or () for key in MODEL_KEYS]
                values["models"] = overlaid_models(typer_context.obj or (), models_of(*lists, unclear=_UNCLEAR))
            typed[name] = types[name][0](**values)
        function(**typed)

    flat = [inspect.Parameter("typer_context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    flat += [each for name, own in parameters.items() for each in groups.get(name, [own])]
    command.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in flat}
    return command


def _options_of(record: Any, *panels: str) -> list[inspect.Parameter]:
    parameters = list(inspect.signature(record).parameters.values())
    if record is not JobConfig:
        return parameters
    options = []
    for each in parameters:
        kind, shown = get_args(each.annotation)
        if each.name == "models" and (not panels or "Models" in panels):
            options += _options_of(_ModelFlags)
        elif isinstance(shown, Flag) and (not panels or shown.panel in panels):
            declared = option(
                shown.panel, shown.help, shown.metavar, "--" + each.name.replace("_", "-"), min=shown.least
            )
            options.append(each.replace(annotation=Annotated[kind, declared]))
    return options

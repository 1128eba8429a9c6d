"""The options that commands share, each declared once, in records."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, cast, get_args

import typer

from surefit.base.errors import ContractError
from surefit.config import MODEL_KEYS, SCHEMA_HELP, Flag, JobConfig, models_of, overlaid_models
from surefit.config import given as given
from surefit.contract import Contract
from surefit.loading import load_contract, load_examples
from surefit.runtime.extractor import Extractor
from surefit.runtime.models import ModelLike
from surefit.runtime.options import Options

_UNCLEAR = "Give one --{flag} for each --model, in their order. Write - for a model's usual."


def option(panel: str, help: str, metavar: str | None = None, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel, **limits)


def flag(panel: str, help: str, name: str) -> Any:
    return option(panel, help, None, name)


@dataclass(frozen=True)
class _ModelFlags:
    model: Annotated[
        list[str] | None, option("Models", "Such as openai:NAME or local:NAME. Repeat to escalate.", "MODEL", "--model")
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


# Until every command takes a JobConfig.


@dataclass(frozen=True)
class ContractFlags:
    schema: Annotated[str | None, option("Contract", SCHEMA_HELP, "SCHEMA", "--schema")] = None
    quoted: Annotated[bool, flag("Contract", "Every free-text value must stand in the input.", "--quoted")] = False
    no_abstain: Annotated[bool, flag("Contract", "Do not let the model decline to answer.", "--no-abstain")] = False

    @property
    def file(self) -> str | None:
        return self.schema.rpartition(":")[0] if self.schema and ".py:" in self.schema else self.schema

    def contract(self, otherwise: Contract[Any] | None = None) -> Contract[Any]:
        contract = load_contract(self.schema) if self.schema else otherwise
        if contract is None:
            raise ContractError("Name the contract with --schema.")
        contract = contract.quoting() if self.quoted else contract
        return contract.without_abstaining() if self.no_abstain else contract


@dataclass(frozen=True)
class ModelFlags:
    models: Annotated[
        list[str] | None, option("Models", "Such as openai:NAME or local:NAME. Repeat to escalate.", "MODEL", "--model")
    ] = None
    base_urls: Annotated[
        list[str] | None, option("Models", "For each model, its server, or - for the usual.", "URL", "--base-url")
    ] = None
    key_variables: Annotated[
        list[str] | None, option("Models", "For each model, its key's variable, or -.", "NAME", "--key-variable")
    ] = None
    prices: Annotated[
        list[str] | None,
        option(
            "Models", "For each model, per million tokens: input=0.8,output=2,cached=0.1, or -.", "PRICES", "--prices"
        ),
    ] = None
    currency: Annotated[str | None, option("Models", "Of --prices. Default: USD.", "CODE")] = None
    timeout: Annotated[float | None, option("Models", "For one request. Default: 600.", "SECONDS")] = None

    def resolve(self) -> list[ModelLike]:
        if not self.models:
            raise ContractError("Name a model with --model, such as openai:NAME or local:NAME.")
        own = {"--base-url": self.base_urls, "--key-variable": self.key_variables, "--prices": self.prices}
        for name, values in own.items():
            if values and len(values) != len(self.models):
                raise ContractError(f"Give one {name} for each --model, in their order. Write - for a model's usual.")
        columns = [values or ["-"] * len(self.models) for values in own.values()]
        return [self._model(*row) for row in zip(self.models, *columns, strict=True)]

    def _model(self, name: str, base_url: str, key_variable: str, prices: str) -> ModelLike:
        from surefit.providers import Endpoint

        own: dict[str, Any] = {}
        if base_url != "-":
            own["base_url"] = base_url
        if key_variable != "-":
            own["key_variables"] = (key_variable,)
        if prices != "-":
            own |= {"prices": _prices(prices), "currency": self.currency or "USD"}
        if not name.startswith("local:"):
            timeout: dict[str, Any] = {} if self.timeout is None else {"timeout": self.timeout}
            return Endpoint(name, **own, **timeout)
        if own:
            raise ContractError(f"{name} runs in this process, so it takes no address, key or prices.")
        return name


def _prices(text: str) -> dict[str, float]:
    try:
        return {name.strip(): float(price) for name, price in (each.split("=") for each in text.split(","))}
    except ValueError:
        raise ContractError(f"--prices takes a form such as input=0.8,output=2, not {text}.") from None


@dataclass(frozen=True)
class PromptFlags:
    instructions: Annotated[str | None, option("Prompt", "What to tell the model first.", "TEXT")] = None
    examples: Annotated[Path | None, option("Prompt", "A table of text and expected, to show the model.", "FILE")] = (
        None
    )
    nearest: Annotated[int | None, option("Prompt", "Show only the K examples most like each input.", "K", min=1)] = (
        None
    )
    retries: Annotated[int | None, option("Prompt", "Further answers after a bad one. Default: 2.", "N", min=0)] = None
    mode: Annotated[str | None, option("Prompt", "Pin one of schema, tool, json and prompt.", "MODE", "--mode")] = None
    max_tokens: Annotated[int | None, option("Prompt", "The first token limit; raised on a cut.", "N", min=1)] = None
    split: Annotated[
        int | None, option("Documents", "Read a longer input in parts of about this size.", "CHARACTERS", min=2)
    ] = None
    ocr: Annotated[bool, flag("Documents", "Read scans and photos as text, on this machine.", "--ocr")] = False
    password_variable: Annotated[str | None, option("Documents", "The variable with the PDFs' password.", "NAME")] = (
        None
    )

    def options(self, contract: Contract[Any]) -> Options:
        options = given(self)
        if variable := options.pop("password_variable", None):
            if not os.environ.get(variable):
                raise ContractError("The variable that --password-variable names is not set.")
            options["password"] = os.environ[variable]
        if self.examples:
            options["examples"] = load_examples(self.examples, contract)
        return cast(Options, options)


@dataclass(frozen=True)
class TaskFlags:
    name: Annotated[
        str | None, option("Task", "What its corrections belong to. Default: the contract's name.", "NAME", "--name")
    ] = None
    learn: Annotated[bool, flag("Task", "Add the task's reviewed rows to the examples.", "--learn")] = False


@dataclass(frozen=True)
class CalibrationFlag:
    calibration: Annotated[
        Path | None, option("Task", "Hold back doubtful rows, by what surefit calibrate wrote.", "FILE")
    ] = None

    def options(self) -> Any:
        if self.calibration is None:
            return {}
        from surefit.calibration import Calibration

        return {"calibration": Calibration.load(self.calibration)}


def build_extractor(contract: ContractFlags, models: ModelFlags, prompt: PromptFlags, **more: Any) -> Extractor[Any]:
    held = contract.contract()
    return Extractor(held, models.resolve(), **prompt.options(held), **more)

"""`--config`: a job file's keys as the defaults of a command's options."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command

from surefit.base.errors import ContractError
from surefit.base.jsontext import dumps
from surefit.cli.app import job_file
from surefit.cli.jobfile import OWN_KEYS, JobFile, Section, Table, models_in, with_models

_LAYOUT = ("column", "file_column", "template", "id")
_MEANT_FOR = {
    **dict.fromkeys(("out", "limit"), ("run",)),
    **dict.fromkeys(("input", "encoding", "sheet"), ("run", "init")),
    **dict.fromkeys(_LAYOUT, ("run", "init", "calibrate")),
    **dict.fromkeys(("file", "source", "reason", "labelled"), ()),
}
"""The keys that mean different things to different commands, and the commands that take them from the top of a file."""
_RIVALS = ({"column", "file_column", "template"}, {"id", "before"}, {"text", "file"})
"""Options that exclude each other: one that is given closer to the command puts the others aside."""
_PATHS = ("input", "schema", "file", "labelled")
"""Besides the options that are shown as FILE or FOLDER."""

_CONFIG_HELP = "Take the options that are left out from this TOML file."
_with_config = typer.Typer(add_completion=False)


@_with_config.command()
def _(config: Annotated[str, typer.Option(metavar="FILE", help=_CONFIG_HELP, expose_value=False)] = "") -> None:
    """Typer makes an option only from a function's parameter."""


class Configurable(TyperCommand):
    """A command that also takes `--config`. A key is an option's name, with either - or _."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._keys = {key: parameter for parameter in self.params for key in _keys_of(parameter)}
        self.params += get_command(_with_config).params

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        typed = self.make_parser(ctx).parse_args(list(args))[0]
        if typed.get("config") is not None:
            known = {path: set(command._keys) for path, command in _commands(ctx.find_root().command)}
            known[()] = {key for keys in known.values() for key in keys if _MEANT_FOR.get(key) != ()}
            given = {key: typed[each.name] for key, each in self._keys.items() if typed.get(each.name) is not None}
            ctx.default_map = self._defaults(JobFile(Path(typed["config"]), known), _path_of(ctx), given)
            job_file.set(typed["config"])
        return super().parse_args(ctx, args)

    def _defaults(self, job: JobFile, path: Section, given: Table) -> Table:
        table = _shared(job.sections[()], path[0], has_table="labelled" in given or "labelled" in job.section(path))
        for depth in range(len(path)):
            table = _overlaid(table, job.section(path[: depth + 1]))
        defaults = {}
        for key, value in _overlaid(table, given).items():
            if parameter := self._keys.get(key):
                defaults[parameter.name] = value if key in given else _as_typed(value, key, parameter, job)
        return defaults


def _keys_of(parameter: Any) -> list[str]:
    return [name.removeprefix("--").replace("-", "_") for name in parameter.opts if not parameter.hidden]


def _path_of(ctx: Any) -> Section:
    return (*_path_of(ctx.parent), ctx.info_name) if ctx.parent else ()


def _commands(command: object, path: Section = ()) -> Iterator[tuple[Section, Configurable]]:
    if isinstance(command, Configurable):
        yield path, command
    elif isinstance(command, TyperGroup):
        for name, each in command.commands.items():
            yield from _commands(each, (*path, name))


def _shared(top: Table, command: str, has_table: bool) -> Table:
    """What a command takes from the top of the file, which describes the job as `run` does it."""
    table = {key: value for key, value in top.items() if command in _MEANT_FOR.get(key, [command])}
    left_out: tuple[str, ...] = ()
    if command == "train":  # its model is the one to start from
        left_out = ("model",)
    if command in ("review", "ui") and ".py:" not in str(top.get("schema")):  # the ledger holds any other
        left_out = ("schema",)
    if command == "calibrate":
        left_out = () if has_table else _LAYOUT
        table |= {"out": top["calibration"]} if "calibration" in top else {}
    return {key: value for key, value in table.items() if key not in left_out}


def _overlaid(under: Table, over: Table) -> Table:
    """An address, a key and prices belong to their model, so they do not pass to another that takes its place."""
    beaten = {key for rivals in _RIVALS if rivals & over.keys() for key in rivals}
    table = {key: value for key, value in under.items() if key not in beaten} | over
    if not (models := models_in(under)):
        return table
    names = _listed(over["model"]) if "model" in over else under["model"]
    if any(key in over and len(_listed(over[key])) != len(names) for key in OWN_KEYS):
        return table  # the command says what is wrong
    chosen = []
    for place, name in enumerate(names):
        own = {key: _listed(over[key])[place] for key in OWN_KEYS if key in over}
        known = [each for each in models if each["model"] == name] if "model" in over else [models[place]]
        # A key goes only to the address that it was written down with.
        at_address = [each for each in known if own.get("base_url", each["base_url"]) == each["base_url"]]
        if len(at_address) > 1:
            raise ContractError(f"The job file has {name} more than once. Say which is meant with --base-url.")
        prices = {"prices": known[0]["prices"]} if len(known) == 1 else {}
        chosen.append({"model": name} | (at_address[0] if at_address else prices) | own)
    return with_models(table, chosen)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_typed(value: Any, key: str, parameter: Any, job: JobFile) -> Any:
    """The value as the command line would give it, so that it is checked in the same way."""
    if getattr(parameter, "is_flag", False):
        if not isinstance(value, bool):
            raise ContractError(f"{job.path}: {key} is true or false, with no quotation marks.")
        return value
    if parameter.metavar == "JSON":
        return value if isinstance(value, str) else dumps(value)
    values = _listed(value)
    if any(isinstance(each, bool | list | Mapping) for each in values):
        raise ContractError(f"{job.path}: {key} takes a text or a number.")
    is_path = parameter.metavar in ("FILE", "FOLDER") or key in _PATHS
    texts = [job.locate(str(each)) if is_path else str(each) for each in values]
    if parameter.multiple:
        return texts
    if len(texts) != 1 and key != "model":  # lint asks about the first model
        raise ContractError(f"{job.path}: {key} takes one value.")
    return texts[0]

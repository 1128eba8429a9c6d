"""`--config`: a job file's keys as the defaults of a command's options."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer
from typer.core import TyperCommand, TyperGroup
from typer.main import get_command

from surefit.base.errors import ContractError
from surefit.base.jsontext import dumps
from surefit.cli.app import job_file

Table: TypeAlias = dict[str, Any]
Section: TypeAlias = tuple[str, ...]
"""A command's words, such as `("review", "list")`. The top of the file is `()`."""

OWN_KEYS = ("base_url", "key_variable", "prices")
"""What each model has of its own. As on the command line, each is a list in the models' order."""
USUAL = "-"

_SECRET_KEY = re.compile(r"(.*_)?(api_?)?(key|token|secret|password)s?(?<!tokens)", re.IGNORECASE)
_SECRET_IN_URL = re.compile(r"//[^/]*:[^/]*@|[?&][\w-]*(key|token|secret|sig)=", re.IGNORECASE)
_VARIABLE = re.compile(r"-|[A-Z_][A-Z\d_]*|[A-Za-z_]\w{0,23}|[a-z_]+")
_NO_SECRETS = (
    "A job file gets shared, so it may hold no key or password. Put that in an environment variable, and name the "
    'variable: key_variable = "MY_KEY".'
)


class JobFile:
    def __init__(self, path: Path, known: Mapping[Section, Collection[str]]) -> None:
        """`known` has the keys that each command takes, and under `()` those that may stand at the top."""
        from surefit.tables import read_text

        self.path, self._known = path, known
        try:
            document = tomllib.loads(read_text(path))
        except tomllib.TOMLDecodeError as error:
            hint = "Text goes in straight quotation marks, and a Windows path in single ones: 'C:\\data\\in.csv'."
            raise ContractError(f"{path} is not valid TOML: {error}. {hint}") from None
        try:
            self.sections = dict(self._sections(document, ()))
        except ContractError as error:
            raise ContractError(f"{path}: {error}") from None

    def section(self, path: Section) -> Table:
        return self.sections.get(path, {})

    def locate(self, name: str) -> str:
        """A path in the file is relative to the file."""
        return name if name == "-" else str(self.path.parent / Path(name).expanduser())

    def _sections(self, written: Table, section: Section) -> Iterator[tuple[Section, Table]]:
        below = [path for path in self._known if path[: len(section)] == section]
        inner = {path[len(section)] for path in below if len(path) > len(section)}
        keys = {key for path in below for key in self._known[path]} if section else self._known[()]
        table = {}
        for key, value in _respelt(written).items():
            if key in inner and isinstance(value, dict):
                yield from self._sections(value, (*section, key))
            elif key in keys:
                table[key] = value
            else:
                raise self._unknown(key, section, inner if isinstance(value, dict) else set(), keys)
        table = _with_flat_models(table)
        refuse_secrets(table)
        if "model" in table:
            table["model"] = list(map(self._locate_model, table["model"]))
        if "learn_from" in table:
            table["learn_from"] = self._locate_model(str(table["learn_from"]))
        yield section, table

    def _locate_model(self, name: str) -> str:
        """In full, as a model's name is part of its job, which must be the same from any working folder."""
        folder = Path(self.locate(name.removeprefix("local:")))
        return f"local:{folder.resolve()}" if name.startswith("local:") and folder.is_dir() else name

    def _unknown(self, key: str, section: Section, sections: set[str], keys: Collection[str]) -> ContractError:
        if takers := [f"[{'.'.join(path)}]" for path, known in self._known.items() if path and key in known]:
            return ContractError(f"{key} belongs under {' or '.join(takers[:6])}.")
        return _unknown(key, f"under [{'.'.join(section)}]" if section else "of any command", [*sections, *keys])


def models_in(table: Table) -> list[dict[str, str]]:
    """Each model, with all that is its own."""
    return [
        {"model": name} | {key: table[key][place] if key in table else USUAL for key in OWN_KEYS}
        for place, name in enumerate(table.get("model", ()))
    ]


def with_models(table: Table, models: list[dict[str, str]]) -> Table:
    columns = {key: [model.get(key, USUAL) for model in models] for key in ("model", *OWN_KEYS)}
    others = {key: value for key, value in table.items() if key not in columns}
    return others | {key: column for key, column in columns.items() if set(column) - {USUAL}}


def refuse_secrets(table: Table) -> None:
    """With no word of the secret itself, as messages end up in logs."""
    variables = [*table.get("key_variable", ()), str(table.get("password_variable", USUAL))]
    if not all(_VARIABLE.fullmatch(name) or name in os.environ for name in variables):
        raise ContractError(f"What should be a variable's name looks like its value. {_NO_SECRETS}")
    if any(map(_SECRET_IN_URL.search, table.get("base_url", ()))):
        raise ContractError(f"An address holds a secret. {_NO_SECRETS}")


def _with_flat_models(table: Table) -> Table:
    """`[[model]]` tables become the lists that the command line would give."""
    lists = {
        key: table[key] if isinstance(table[key], list) else [table[key]]
        for key in ("model", *OWN_KEYS)
        if key in table
    }
    models = [_model(each) for each in lists.pop("model", ())]
    own = {key: list(map(_as_text, values)) for key, values in lists.items()}
    if not models:
        return with_models(table, []) | own
    for key, values in own.items():
        if len(values) != len(models) or any(key in model for model in models):
            raise ContractError(f"It is not clear whose {key} this is. Put it under its own [[model]].")
    return with_models(table, models) | own


def _model(written: object) -> dict[str, str]:
    model = _respelt(written) if isinstance(written, dict) else {"name": written}
    for key in model.keys() - {"name", *OWN_KEYS}:
        unknown = _unknown(key, "of a model", ["name", *OWN_KEYS])
        raise ContractError(f"{unknown} The job's own keys go above the first [[model]].")
    if not isinstance(name := model.pop("name", None), str):
        raise ContractError('A model needs its name, such as name = "openai:NAME".')
    return {"model": name} | {key: _as_text(value) for key, value in model.items()}


def _as_text(value: object) -> str:
    return ",".join(f"{name}={price}" for name, price in value.items()) if isinstance(value, dict) else str(value)


def _respelt(table: Table) -> Table:
    respelt = {key.replace("-", "_"): value for key, value in table.items()}
    if len(respelt) < len(table):
        raise ContractError("A key stands twice, once with - and once with _.")
    return respelt


def _unknown(key: str, where: str, known: list[str]) -> ContractError:
    if _SECRET_KEY.fullmatch(key):
        return ContractError(f"Remove {key}. {_NO_SECRETS}")
    nearest = "".join(f" Did you mean {name}?" for name in get_close_matches(key.lower(), known, 1))
    return ContractError(f"{key} is no option {where}.{nearest}")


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

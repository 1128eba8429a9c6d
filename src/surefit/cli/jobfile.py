"""Reading a job file: its sections, its keys and its models."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

from surefit.base.errors import ContractError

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

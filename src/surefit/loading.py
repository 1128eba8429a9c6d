"""Reading contracts and examples from the files that a user names."""

import importlib.util
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema
from surefit.contract import Contract
from surefit.schema import rewrite
from surefit.tables import read_rows, read_text

MODULE_PREFIX = "_surefit_contract_"
"""Starts the name of each module that was loaded from a contract's file."""


def load_contract(source: str | os.PathLike[str]) -> Contract[Any]:
    """The contract in a JSON or YAML file, or at `file.py:Name`."""
    file, _, name = str(source).rpartition(":")
    if file.endswith(".py"):
        return Contract.of(_import_name(Path(file), name)).named(name)
    path = Path(source)
    if path.suffix == ".py":
        raise ContractError(f"Name the type or contract in the file: {path}:Name")
    schema = _read_yaml(path) if path.suffix.lower() in (".yaml", ".yml") else _read_json(path)
    if not isinstance(schema, dict):
        raise ContractError(f"{path} does not hold a JSON Schema: expected an object at its root.")
    return Contract(schema).named(path.stem)


def load_examples(path: str | os.PathLike[str]) -> list[dict[str, Json]]:
    """The examples in a JSON Lines file of `text` and `expected`."""
    return [row.cells for row in read_rows(Path(path), wanted=("text", "expected"))]


def _read_json(path: Path) -> Json:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise ContractError(f"{path} is not valid JSON: {error}") from None


def _read_yaml(path: Path) -> Json:
    import yaml

    class Loader(yaml.SafeLoader):
        """Knows only JSON's scalars, so that `no`, `007`, `12:30` and `2026-01-01` stay text."""

        yaml_implicit_resolvers = {}  # noqa: RUF012

    scalars = {
        "null": "null|~|",
        "bool": "[Tt]rue|[Ff]alse",
        "int": r"-?(0|[1-9]\d*)",
        "float": r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?",
        "merge": "<<",
    }
    for tag, pattern in scalars.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"), None)
    try:
        schema = yaml.load(read_text(path), Loader)
    except yaml.YAMLError as error:
        raise ContractError(f"{path} is not valid YAML: {error}") from None
    return rewrite(schema, _name_null_type) if isinstance(schema, dict) else schema


def _name_null_type(node: Schema) -> Schema:
    """`type: [string, null]` means the type named "null"."""
    if isinstance(node.get("type"), list):
        return node | {"type": [kind or "null" for kind in node["type"]]}
    return node | {"type": "null"} if node.get("type", ...) is None else node


def _import_name(path: Path, name: str) -> object:
    spec = importlib.util.spec_from_file_location(MODULE_PREFIX + path.stem, path)
    if not (path.is_file() and spec and spec.loader):
        raise ContractError(f"{path}: no such file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # for the file's own neighbours
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise ContractError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise ContractError(f"{path} defines no {name}.")
    return getattr(module, name)

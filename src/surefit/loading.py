"""Reading contracts and examples from the files that a user names."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, loads
from surefit.contract import Contract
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
    schema = _read_schema(path)
    if not isinstance(schema, dict):
        raise ContractError(f"{path} does not hold a JSON Schema: expected an object at its root.")
    return Contract(schema).named(path.stem)


def load_examples(path: str | os.PathLike[str]) -> list[dict[str, Json]]:
    """The examples in a JSON Lines file of `text` and `expected`."""
    return [row.cells for row in read_rows(Path(path), wanted=("text", "expected"))]


def _read_schema(path: Path) -> Json:
    text, is_yaml = read_text(path), path.suffix.lower() in (".yaml", ".yml")
    try:
        if is_yaml:
            from surefit.schema.from_yaml import schema_from_yaml

            return schema_from_yaml(text)
        return loads(text, float)
    except ValueError as error:
        raise ContractError(f"{path} is not valid {'YAML' if is_yaml else 'JSON'}: {error}") from None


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

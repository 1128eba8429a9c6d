"""Reading contracts and examples from the files that a user names."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from surefit.base.errors import ContractError, InputError
from surefit.base.jsontext import Json, loads
from surefit.contract import Contract
from surefit.tables import read_rows, read_text

MODULE_PREFIX = "_surefit_contract_"
"""Starts the name of each module that was loaded from a contract's file."""


def load_contract(source: str | os.PathLike[str]) -> Contract[Any]:
    """The contract in a JSON or YAML file, or at `file.py:Name`."""
    file, _, name = str(source).rpartition(":")
    if file.endswith(".py"):
        return Contract.of(_import_name(Path(file), name)).named(name, origin=f"{Path(file).resolve()}:{name}")
    path = Path(source)
    if path.suffix == ".py":
        raise ContractError(f"Name the type or contract in the file: {path}:Name")
    schema = _read_schema(path)
    if not isinstance(schema, dict):
        raise ContractError(f"{path} does not hold a JSON Schema: expected an object at its root.")
    return Contract(schema).named(path.stem, origin=str(path.resolve()))


def load_examples(
    path: str | os.PathLike[str], contract: object = None, *, encoding: str | None = None
) -> list[dict[str, Json]]:
    """The examples in a table with the columns `text` and `expected`. In place of `text`, `file` names documents.

    Given the contract, `expected` may be JSON text in a cell, or a plain label where the contract has one field.
    """
    from surefit.evaluation import read_labelled

    first = next(read_rows(path, encoding=encoding, wanted=["text", "file", "expected"]), None)
    has_files = first and "file" in first.cells and "text" not in first.cells
    column: Any = {"file_column": "file"} if has_files else {"column": "text"}
    rows = list(read_labelled(path, None if contract is None else Contract.of(contract), encoding=encoding, **column))
    if empty := [row for row in rows if not row.input]:
        raise InputError(f"{empty[0].place}: an example needs a text.")
    return [{"text": row.input, "expected": row.expected} for row in rows]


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
        raise InputError(f"{path}: no such file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # for the file's own neighbours
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise ContractError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise ContractError(f"{path} defines no {name}.")
    return getattr(module, name)

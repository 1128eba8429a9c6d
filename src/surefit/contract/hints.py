"""Specs as types that pydantic takes, and their names."""

import functools
import operator
import sys
import types
import typing
from pathlib import Path
from typing import Any

import typing_extensions

from surefit.base.errors import ContractError


def as_type(spec: Any, name: str = "Answer") -> Any:
    if isinstance(spec, dict):
        return typed_dict(name, {key: as_type(value, str(key)) for key, value in spec.items()})
    if isinstance(spec, list) and len(spec) == 1:
        return types.GenericAlias(list, as_type(spec[0], name))
    if isinstance(spec, str | list):
        raise ContractError(f"{name}: expected a type, got {spec!r}. To read a file, use load_contract(path).")
    return _portable(spec, {})


def typed_dict(name: str, fields: dict[str, Any]) -> Any:
    return typing.cast(Any, typing_extensions.TypedDict)(name, fields)


def type_name(hint: Any) -> str:
    """Such as `Booking` or `list[Booking | None]`, whatever module it was imported from."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return type_name(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(type_name, arguments))
    if arguments:
        return f"{type_name(origin)}[{', '.join(map(type_name, arguments))}]"
    return "None" if hint is types.NoneType else getattr(hint, "__name__", None) or repr(hint)


def type_origin(hint: Any) -> str:
    """Such as `/app/models.py:Booking`, for the first class in a type that is not Python's own."""
    arguments = typing.get_args(hint)
    if arguments or not isinstance(hint, type):
        inner = arguments[:1] if typing.get_origin(hint) is typing.Annotated else arguments
        return next(filter(None, map(type_origin, inner)), "")
    if hint.__module__.partition(".")[0] in sys.stdlib_module_names:
        return ""
    file = getattr(sys.modules.get(hint.__module__), "__file__", None)
    return f"{Path(file).resolve() if file else hint.__module__}:{hint.__qualname__}"


def _portable(hint: Any, around: dict[type, Any]) -> Any:
    """On Python 3.11 pydantic takes only typing_extensions' TypedDict, so remake the standard one as that."""
    if typing.is_typeddict(hint) and sys.version_info < (3, 12):
        return around.get(hint) or _remade(hint, around)
    arguments = typing.get_args(hint)
    changed = tuple(_portable(argument, around) for argument in arguments)
    if all(map(operator.is_, changed, arguments)):
        return hint
    origin = typing.get_origin(hint)
    if origin is types.UnionType:
        return functools.reduce(operator.or_, changed)
    return origin[changed if len(changed) > 1 else changed[0]]


def _remade(hint: Any, around: dict[type, Any]) -> Any:
    # One that was defined in a function can name itself, though its module does not know it.
    fields = typing.get_type_hints(hint, localns={hint.__name__: hint}, include_extras=True)
    for key, field in fields.items():
        if typing.get_origin(field) not in (typing.Required, typing.NotRequired):
            wrap: Any = typing.Required if key in hint.__required_keys__ else typing.NotRequired
            fields[key] = wrap[field]
    remade = typed_dict(hint.__name__, fields)
    remade.__doc__ = hint.__doc__
    remade.__annotations__.update({key: _portable(field, around | {hint: remade}) for key, field in fields.items()})
    return remade

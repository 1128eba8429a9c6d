"""An agent's tool, described by its function's signature and docstring."""

import inspect
import re
import sys
import typing
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, NotRequired

from surefit.base.errors import ContractError
from surefit.contract import Contract
from surefit.decide import prompt
from surefit.decide.toolcalls import AgentTool

_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def describe(function: Callable[..., object]) -> AgentTool:
    named = function
    while isinstance(named, partial) and not hasattr(named, "__name__"):
        named = named.func
    name = getattr(named, "__name__", "")
    if not _PORTABLE_NAME.fullmatch(name) or name == prompt.ANSWER:
        raise ContractError(f"{function!r} needs a name of ASCII letters, digits and _, not {prompt.ANSWER}.")
    return AgentTool(name, inspect.getdoc(named) or "", Contract(_arguments_type(function, name)).closed(), function)


def _arguments_type(function: Callable[..., object], tool: str) -> object:
    from pydantic import Field
    from pydantic.fields import FieldInfo

    from surefit.contract.hints import as_type, typed_dict

    fields: dict[str, Any] = {}
    for name, parameter in _unbound_parameters(function).items():
        hint, default = _hint(parameter, function, tool), parameter.default
        if isinstance(default, str | int | float | None):  # shown to the model; others are left to the function
            default = Field(default=default)
        is_required = default.is_required() if isinstance(default, FieldInfo) else default is parameter.empty
        hint = Annotated[hint, default] if isinstance(default, FieldInfo) else hint
        fields[name] = as_type(hint if is_required else NotRequired[hint])
    return typed_dict(tool, fields)


def _hint(parameter: inspect.Parameter, function: Callable[..., object], tool: str) -> Any:
    """Resolved alone, since the annotations of the result and of bound parameters need not resolve at all."""
    is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    if not is_named or parameter.annotation is parameter.empty:
        raise ContractError(f"In the tool {tool}, {parameter.name} must be a named parameter with a type.")
    annotated = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    try:
        return typing.get_type_hints(annotated, _namespace(function), include_extras=True)[parameter.name]
    except NameError as error:
        raise ContractError(f"The tool {tool} has an annotation that cannot be resolved: {error}") from None


def _unwrapped(function: Any) -> Any:
    """The function under any decorators, or a partial if one comes first."""
    return inspect.unwrap(function, stop=lambda each: isinstance(each, partial))


def _unbound_parameters(function: Any) -> dict[str, inspect.Parameter]:
    """The parameters that no partial has set. A signature would still offer those set by keyword to the model."""
    if not isinstance(inner := _unwrapped(function), partial):
        return dict(inspect.signature(function).parameters)
    left = list(_unbound_parameters(inner.func).items())[len(inner.args) :]
    return {name: parameter for name, parameter in left if name not in inner.keywords}


def _namespace(function: Any) -> dict[str, Any]:
    if isinstance(inner := _unwrapped(function), partial):
        return _namespace(inner.func)
    return getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])

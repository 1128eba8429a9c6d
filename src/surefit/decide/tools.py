"""An agent's tools, each with a contract for its arguments."""

import inspect
import re
import sys
import typing
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, NotRequired

from surefit.base.errors import ContractError
from surefit.base.jsontext import Schema
from surefit.base.problems import Repair
from surefit.contract import Contract
from surefit.decide import prompt
from surefit.decide.judge import Verdict, judge
from surefit.exchange import Form, Reply, ToolCall
from surefit.schema import embed

_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class FunctionTool:
    """A typed function, described by its signature and docstring."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        described = _described(function)
        self.name: str = getattr(described, "__name__", "")
        if not _PORTABLE_NAME.fullmatch(self.name) or self.name == prompt.ANSWER:
            raise ContractError(f"{function!r} needs a name of ASCII letters, digits and _, not {prompt.ANSWER}.")
        self.description = inspect.getdoc(described) or ""
        self.contract: Contract[dict[str, Any]] = Contract(self._parameters()).closed()

    def arguments(self, text: str) -> tuple[str, tuple[Repair, ...]]:
        """A call's arguments as JSON text. Some servers send nothing, or null, for a call that has none."""
        return ("{}", (Repair("empty_arguments", 0),)) if text.strip() in ("", "null") else (text, ())

    def check(self, call: ToolCall, form: Form, sources: Sequence[str]) -> Verdict:
        """Judge a call's arguments exactly as an answer is judged."""
        arguments, _ = self.arguments(call.arguments)
        return judge(Reply(arguments), self.contract, form, sources, may_abstain=False)

    def step_schema(self, definitions: Schema) -> Schema:
        """A call of this tool, for a model that can only answer in JSON."""
        arguments = embed(self.contract.outline, definitions)
        properties = {prompt.TOOL_KEY: {"type": "string", "const": self.name}, "arguments": arguments}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    def _parameters(self) -> object:
        from pydantic import Field
        from pydantic.fields import FieldInfo

        from surefit.contract.hints import as_type, typed_dict

        fields: dict[str, Any] = {}
        for name, parameter in _unbound_parameters(self.function).items():
            hint = self._hint(parameter)
            default = parameter.default
            if isinstance(default, str | int | float | None):  # shown to the model; others are left to the function
                default = Field(default=default)
            is_required = default.is_required() if isinstance(default, FieldInfo) else default is parameter.empty
            hint = Annotated[hint, default] if isinstance(default, FieldInfo) else hint
            fields[name] = hint if is_required else NotRequired[hint]
        return typed_dict(self.name, {name: as_type(hint) for name, hint in fields.items()})

    def _hint(self, parameter: inspect.Parameter) -> Any:
        """Resolved alone, since the annotations of the result and of bound parameters need not resolve at all."""
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not is_named or parameter.annotation is parameter.empty:
            raise ContractError(f"In the tool {self.name}, {parameter.name} must be a named parameter with a type.")
        annotated = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
        try:
            return typing.get_type_hints(annotated, _namespace(self.function), include_extras=True)[parameter.name]
        except NameError as error:
            raise ContractError(f"The tool {self.name} has an annotation that cannot be resolved: {error}") from None


def _described(function: Any) -> Any:
    """What holds a tool's name and docstring."""
    return (
        _described(function.func) if isinstance(function, partial) and not hasattr(function, "__name__") else function
    )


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

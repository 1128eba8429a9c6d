"""An agent's tools, each with a contract for its arguments."""

import inspect
import re
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NotRequired

from surefit.base.errors import ContractError
from surefit.base.jsontext import Schema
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
        self.name: str = getattr(function, "__name__", "")
        if not _PORTABLE_NAME.fullmatch(self.name) or self.name == prompt.ANSWER:
            raise ContractError(f"{function!r} needs a name of ASCII letters, digits and _, not {prompt.ANSWER}.")
        self.description = inspect.getdoc(function) or ""
        self.contract: Contract[dict[str, Any]] = Contract(self._parameters()).closed()

    def check(self, call: ToolCall, form: Form, sources: Sequence[str]) -> Verdict:
        """Judge a call's arguments exactly as an answer is judged."""
        takes_nothing = not self.contract.outline.get("properties")
        arguments = "{}" if takes_nothing and not call.arguments.strip() else call.arguments
        return judge(Reply(arguments), self.contract, form, sources, may_abstain=False)

    def step_schema(self, definitions: Schema) -> Schema:
        """A call of this tool, for a model that can only answer in JSON."""
        arguments = embed(self.contract.outline, definitions)
        properties = {prompt.TOOL_KEY: {"type": "string", "const": self.name}, "arguments": arguments}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    def _parameters(self) -> object:
        from pydantic import Field
        from pydantic.fields import FieldInfo

        from surefit.contract.python_types import as_type, typed_dict

        try:
            hints = typing.get_type_hints(self.function, include_extras=True)
        except NameError as error:
            raise ContractError(f"The tool {self.name} has an annotation that cannot be resolved: {error}") from None
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self.function).parameters.items():
            if name not in hints or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise ContractError(f"In the tool {self.name}, {name} must be a named parameter with a type.")
            hint: Any = hints[name]
            default = parameter.default
            if isinstance(default, str | int | float | None):  # shown to the model; others are left to the function
                default = Field(default=default)
            is_required = default.is_required() if isinstance(default, FieldInfo) else default is parameter.empty
            hint = Annotated[hint, default] if isinstance(default, FieldInfo) else hint
            fields[name] = hint if is_required else NotRequired[hint]
        return typed_dict(self.name, {name: as_type(hint) for name, hint in fields.items()})

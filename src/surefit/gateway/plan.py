"""What a request's reply is held to, and the ways of asking each model for it. Equal requests share one plan."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cachetools import LRUCache
from pydantic_core import to_json

from surefit import dialects
from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema, dumps
from surefit.contract import Context, Contract
from surefit.decide import prompt
from surefit.decide.tools import AgentTool
from surefit.exchange import Form, Mode, Tool
from surefit.gateway import limits
from surefit.gateway.limits import Refusal, SchemaBudget, too_large
from surefit.gateway.request import ClientRequest
from surefit.model import Model
from surefit.providers import Endpoint
from surefit.providers.wire import MALFORMED
from surefit.schema import embed, map_children, normalize, rewrite, subschemas

CALLS, ANSWER = "tool_calls", "answer"
"""The keys of a value in the ledger, where a request offers tools."""

_CACHE_BYTES = 8 * 2**20
_ANY_OBJECT: Schema = {"type": "object"}
_SAY = f'To reply without a tool, put your words in "{prompt.ANSWER}".'


class _ClientContract(Contract[Any]):
    """A client's schema, left open where it is open. Numbers are read as their digits, which go back as written."""

    exact = True

    def construct(self, data: Json, context: Context | None = None) -> Any:
        return data if self.fits(data) else super().construct(data, context)  # the data is all that a client gets

    def for_part(self, schema: Schema) -> Contract[Any]:
        return _ClientContract(schema, may_abstain=False)


TEXT = _ClientContract(
    {
        "type": "object",
        "properties": {prompt.ANSWER: {"type": "string"}},
        "required": [prompt.ANSWER],
        "additionalProperties": False,
    }
)
"""Plain text from a model that is asked for its tool calls as JSON."""


@dataclass(frozen=True, slots=True)
class Way:
    """How one model is asked in one mode."""

    answer: Tool
    tools: tuple[Tool, ...] = ()
    instructions: str = ""
    """Added to the client's own."""

    @property
    def is_free_text(self) -> bool:
        return not self.answer.name


class Plan:
    def __init__(self, request: ClientRequest) -> None:
        self.format, self._declared = request.format, request.tools
        self.choice, self.forced = request.controls.tool_choice, request.controls.forced_tool
        self.budget = SchemaBudget()
        self.contract = self.format and self._compile(self.format.schema, "response_format")
        self.tools = {
            name: AgentTool(name, description, self._compile(_ANY_OBJECT | (schema or {}), f"tools[{place}]"))
            for place, (name, description, schema, _) in enumerate(request.tools)
        }
        self.callable = [] if self.choice == "none" else [self.forced] if self.forced else list(self.tools)
        self.answer_name = prompt.ANSWER
        while self.answer_name in self.tools:
            self.answer_name += "_"
        self._ways: dict[tuple[Model, Mode], Way | None] = {}
        self._modes: dict[Model, list[Mode]] = {}

    @property
    def takes_text(self) -> bool:
        return self.contract is None and self.choice != "required"

    def modes(self, model: Model) -> Sequence[Mode]:
        """Strongest first."""
        if model not in self._modes:
            if self.callable:  # a forced tool for the answer would leave no way to call the others
                wanted = [Mode.AGENT, Mode.SCHEMA, Mode.JSON, Mode.PROMPT]
                if self.choice == "required" and _wire(model) == "ollama":  # it cannot force a call, but can a schema
                    wanted.insert(1, wanted.pop(0))
            elif self.format:
                wanted = [Mode.SCHEMA, Mode.TOOL] if self.format.schema is not None else []
                wanted += [Mode.JSON, Mode.PROMPT]
            else:
                wanted = [Mode.AGENT, Mode.PROMPT] if self.tools else [Mode.PROMPT]
            self._modes[model] = [mode for mode in wanted if mode in model.modes or mode is Mode.PROMPT]
        return self._modes[model]

    def way(self, model: Model, mode: Mode) -> Way | None:
        """None where the model cannot be asked so. There is always one in the prompt mode."""
        if (model, mode) not in self._ways:
            self._ways[model, mode] = self._way(model, mode)
        return self._ways[model, mode]

    @cached_property
    def name(self) -> str:
        """The task's. It leaves out what may change with each request."""
        answer = self.format and (self.format.name or (self.format.schema or {}).get("title") or "json")
        tools = ", ".join(sorted(self.tools))
        return " with ".join(filter(None, [answer, tools and f"tools: {tools}"]))[:200] or "text"

    @cached_property
    def stored_schema(self) -> Schema:
        """That of the values in the ledger, which a reviewer's form is made from."""
        if not self.tools:
            return self.contract.schema if self.contract else {"type": "string"}
        definitions: Schema = {}
        calls = [tool.step_schema(definitions) for tool in self.tools.values()]
        answer = embed(self.contract.outline, definitions) if self.contract else {"type": "string"}
        properties = {CALLS: {"type": "array", "items": _any_of(calls)}, ANSWER: answer}
        return {"type": "object", "properties": properties} | ({"$defs": definitions} if definitions else {})

    def _compile(self, schema: Schema | None, param: str) -> Contract[Any]:
        schema = _ANY_OBJECT if schema is None else schema
        self.budget.add_patterns(schema, param)
        try:
            dumps(schema)  # a number may have become infinity
            with suppress(*MALFORMED):  # no schema at all, which the contract says better
                schema = map_children(schema, lambda child: rewrite(child, _with_null))
                self.budget.add_nodes(normalize(schema), param)
            return _ClientContract(schema, may_abstain=False)
        except (ContractError, *MALFORMED) as error:
            why = str(error) if isinstance(error, ContractError) else "The schema cannot be read."
            raise Refusal(f"{param}: {why}", param, code="invalid_schema") from None

    def _way(self, model: Model, mode: Mode) -> Way | None:
        if mode is Mode.AGENT:
            return self._with_tools(model)
        if self.callable:
            return self._with_tools_as_json(model, mode)
        if not (self.format and self.contract):
            return Way(Tool("", "", Form(mode, {})))
        if (form := _form(model, mode, self.contract, self.format.strict)) is None:
            return None
        name = self.format.name if mode is Mode.SCHEMA and self.format.name else self.answer_name
        instructions = prompt.system(form, self.format.description, None).content
        return Way(Tool(name, prompt.ANSWER_DESCRIPTION, form), (), instructions)

    def _with_tools(self, model: Model) -> Way | None:
        tools = []
        for name, description, _, strict in self._declared:
            if (form := _form(model, Mode.AGENT, self.tools[name].contract, strict)) is None:
                return None
            tools.append(Tool(name, description, form))
        if not (self.format and self.contract) or self.choice == "required":
            # An endpoint remembers what it refused by the answer's form, so that stands for these tools.
            return Way(Tool("", "", Form(Mode.AGENT, {"anyOf": [tool.form.schema for tool in tools]})), tuple(tools))
        if (form := _form(model, Mode.AGENT, self.contract, self.format.strict)) is None:
            return None
        said = prompt.system(form, "", None).content.replace(prompt.ANSWER, self.answer_name, 1)
        answer = Tool(self.answer_name, self.format.description or prompt.ANSWER_DESCRIPTION, form)
        return Way(answer, tuple(tools), said)

    def _with_tools_as_json(self, model: Model, mode: Mode) -> Way | None:
        definitions: Schema = {}
        tools = [self.tools[name] for name in self.callable]
        choices = [tool.step_schema(definitions) for tool in tools]
        if self.choice != "required":
            choices.append(embed((self.contract or TEXT).outline, definitions))
        if (form := model.form(mode, _any_of(choices) | ({"$defs": definitions} if definitions else {}))) is None:
            return None
        listed = [Tool(tool.name, tool.description, form) for tool in tools]
        instructions = prompt.system(form, _SAY if self.takes_text else "", None, listed).content
        return Way(Tool(prompt.ANSWER, prompt.ANSWER_DESCRIPTION, form), (), instructions)


class Plans:
    """The plans of recent requests, within a fixed amount of memory."""

    def __init__(self) -> None:
        self._plans: LRUCache[bytes, tuple[Plan, int]] = LRUCache(_CACHE_BYTES, lambda kept: kept[1])

    def of(self, request: ClientRequest) -> Plan:
        key = to_json([request.format, request.tools, request.controls.tool_choice, request.controls.forced_tool])
        if kept := self._plans.get(key):
            return kept[0]
        if len(key) > limits.SCHEMA_BYTES:
            param = "tools" if request.tools else "response_format"
            raise too_large("the bytes of a request's schemas and tools", limits.SCHEMA_BYTES, param)
        plan = Plan(request)
        size = 8000 + 30 * len(key) + 1000 * plan.budget.pattern_size  # about what it takes once compiled
        self._plans[key] = plan, min(size, _CACHE_BYTES // 4)
        return plan


def _with_null(node: Schema) -> Schema:
    """OpenAPI's `nullable`, which JSON Schema would ignore, in JSON Schema's words."""
    if node.get("nullable") is not True:
        return node
    node = {key: value for key, value in node.items() if key != "nullable"}
    if not isinstance(node.get("type"), str) or node.keys() & {"enum", "const", "$ref", "allOf", "anyOf", "oneOf"}:
        return {"anyOf": [node, {"type": "null"}]}
    return node | {"type": list(dict.fromkeys([node["type"], "null"]))}


def _any_of(choices: list[Schema]) -> Schema:
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _wire(model: Model) -> str:
    return model.profile.wire if isinstance(model, Endpoint) else ""


def _form(model: Model, mode: Mode, contract: Contract[Any], strict: bool) -> Form | None:
    """The client's schema as it is, wherever a provider takes that. A dialect would close its open objects."""
    if not isinstance(model, Endpoint) or _wire(model) == "ollama" or mode in (Mode.JSON, Mode.PROMPT):
        return model.form(mode, contract.outline)
    is_like_openai = model.profile.dialect in (dialects.GENERIC, dialects.OPENAI)
    needs_dialect = mode is Mode.SCHEMA or strict
    if not is_like_openai and needs_dialect and not _is_open(contract.outline):
        return model.form(mode, contract.outline)
    if mode is Mode.SCHEMA and _wire(model) == "anthropic":  # it takes only closed objects there
        return None
    if contract.schema.get("type") == "object" and contract.schema.keys().isdisjoint({"anyOf", "oneOf", "allOf"}):
        return Form(mode, contract.schema, strict and is_like_openai)
    return dialects.adapt(contract.outline, dialects.PLAIN, mode, object_root=True)


def _is_open(outline: Schema) -> bool:
    objects = (node for node in subschemas(outline) if "properties" in node or node.get("type") == "object")
    return any(node.get("additionalProperties") is not False for node in objects)

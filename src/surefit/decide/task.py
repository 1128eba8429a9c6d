"""What stays the same from call to call: the contract, the prompt and each model's ladder of modes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Generic, TypeAlias, TypeVar

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema
from surefit.contract import Contract
from surefit.decide import prompt
from surefit.decide.fallbacks import checked
from surefit.decide.rules import Ladder, Rung
from surefit.decide.tools import FunctionTool
from surefit.exchange import Form, Mode, Tool
from surefit.model import Model
from surefit.schema import embed, subschemas

T = TypeVar("T")

Example: TypeAlias = tuple[str, object] | Mapping[str, object]

_BASE_TOKENS = 512
_MOST_TOKENS_FOR_INPUT = 4096
_CONSTRAINING = frozenset(
    {"type", "properties", "required", "items", "prefixItems", "enum", "const", "additionalProperties", "not", "if"}
    | {"pattern", "patternProperties", "minimum", "maximum", "minLength", "maxLength", "minItems", "contains"}
)


class Task(Generic[T]):
    def __init__(
        self,
        contract: Contract[T],
        models: Sequence[Model],
        instructions: str,
        examples: Iterable[Example],
        mode: Mode | None,
        max_tokens: int | None,
        tools: Sequence[FunctionTool],
    ) -> None:
        nodes = list(subschemas(contract.outline))
        if all(_CONSTRAINING.isdisjoint(node) for node in nodes):
            raise ContractError(
                "This schema constrains nothing, so any reply would pass. Write a JSON Schema, such as "
                '{"type": "object", "properties": {"price": {"type": "number"}}, "required": ["price"]}.'
            )
        self.contract, self.models, self.instructions = contract, models, instructions
        self.tools = {tool.name: tool for tool in tools}
        self.may_abstain = contract.may_abstain and not contract.has_empty_answer()
        self.examples = [self._example(number, example) for number, example in enumerate(examples, 1)]
        self.field_names = {name for node in nodes for name in node.get("properties", ())}
        self._max_tokens = max_tokens
        # A token is never less than a byte, so this is twice what the keys and their punctuation can need.
        self._frame_tokens = 2 * sum(len(f'"{name}": "", '.encode(errors="replace")) for name in self.field_names)
        self._rungs = [self._rungs_of(model, mode) for model in models]

    def ladders(self, input_bytes: int) -> list[Ladder]:
        """Each model's ladder for an input of this size, less the rungs that it is known to reject."""
        estimate = _BASE_TOKENS + self._frame_tokens + min(input_bytes // 2, _MOST_TOKENS_FOR_INPUT)
        return [
            Ladder(
                [rung for rung in rungs[:-1] if not model.has_rejected(rung.answer.form)] + rungs[-1:],
                self._max_tokens or min(estimate + model.thinking_tokens, model.max_output_tokens),
                model.max_output_tokens,
            )
            for model, rungs in zip(self.models, self._rungs, strict=True)
        ]

    def rung(self, rank: int, mode: Mode) -> Rung:
        """The rung that an attempt used; a plain one if the attempt was stored by another setup."""
        found = (rung for rungs in self._rungs[rank : rank + 1] for rung in rungs if rung.mode is mode)
        return next(found, None) or Rung(Tool(prompt.ANSWER, "", Form(mode, self.contract.outline)), ())

    def _example(self, number: int, example: Example) -> tuple[str, Json]:
        """An example as JSON. Where abstaining is offered the contract refuses null, so None stands for that."""
        match example:
            case (str(text), expected) | {"text": str(text), "expected": expected}:
                if expected is None and self.may_abstain:
                    return text, None
                return text, checked(expected, self.contract, f"Example {number}")[0]
        raise ContractError(f"Example {number} needs a text and an expected value.")

    def _rungs_of(self, model: Model, pinned: Mode | None) -> list[Rung]:
        if self.tools:  # a forced answer tool would leave no way to call the others
            modes = sorted(set(model.modes) - {Mode.TOOL}, key=[Mode.AGENT, *Mode].index)
            pinned = Mode.AGENT if pinned is Mode.TOOL else pinned
        else:
            modes = [mode for mode in model.modes if mode is not Mode.AGENT]
        rungs = [rung for mode in ([pinned] if pinned else modes) if (rung := self._rung(model, mode))]
        if not rungs:
            raise ContractError(f"{model.name} cannot be asked for this contract in the mode {pinned or modes[-1]}.")
        return rungs

    def _rung(self, model: Model, mode: Mode) -> Rung | None:
        # Where no decoder holds the model to the schema, a sentence is enough to offer abstaining.
        abstains_by_schema = self.may_abstain and mode not in (Mode.JSON, Mode.PROMPT)
        if (form := model.form(mode, self._schema(mode, abstains_by_schema))) is None:
            return None
        tools = []
        for tool in self.tools.values():
            outline = tool.contract.outline
            if (parameters := model.form(mode, outline) if mode is Mode.AGENT else Form(mode, outline)) is None:
                return None
            tools.append(Tool(tool.name, tool.description, parameters))

        def express(data: Json) -> Json:
            if data is None and self.may_abstain:
                return form.express(prompt.ABSTENTION) if abstains_by_schema else prompt.ABSTENTION
            return form.express(data)

        examples = [(text, express(expected)) for text, expected in self.examples]
        abstention = express(None) if self.may_abstain else None
        if (opening := model.trained_opening(self.contract.schema)) is None:
            opening = prompt.opening(form, self.instructions, examples, abstention, tools)
        answer = Tool(prompt.ANSWER, prompt.ANSWER_DESCRIPTION, form)
        return Rung(answer, opening, tuple(tools) if mode is Mode.AGENT else ())

    def _schema(self, mode: Mode, with_abstention: bool) -> Schema:
        """Everything that the model may reply."""
        definitions: Schema = {}
        choices = [embed(self.contract.outline, definitions)]
        if mode is not Mode.AGENT:
            choices += [tool.step_schema(definitions) for tool in self.tools.values()]
        if with_abstention:
            choices.append(prompt.ABSTENTION_SCHEMA)
        if len(choices) == 1:
            return self.contract.outline
        return {"anyOf": choices} | ({"$defs": definitions} if definitions else {})

"""What stays the same from call to call: the contract, the prompt and each model's modes."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, TypeVar

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema
from surefit.contract import Contract
from surefit.decide import prompt
from surefit.decide.inputs import Input
from surefit.decide.rules import RetryPolicy
from surefit.decide.tools import AgentTool
from surefit.exchange import Form, Message, Mode, Tool
from surefit.exchange.outcome import Example
from surefit.model import Abilities
from surefit.schema import embed, subschemas


@dataclass(slots=True)
class ModePlan:
    answer: Tool
    opening: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    abstention: Json = None
    """The reply that abstains, in the form's own shape, where that is offered."""
    is_trained: bool = False
    """The model is asked as it was trained, with no other instructions or examples."""

    @property
    def form(self) -> Form:
        return self.answer.form

    def show(self, examples: Sequence[Example]) -> Iterator[Message]:
        for text, expected in examples:
            abstains = expected is None and self.abstention is not None
            yield from prompt.example(text, self.abstention if abstains else self.form.express(expected))


@dataclass(frozen=True, slots=True)
class PromptSpec:
    """What every model is told, whatever its dialect."""

    contract: Contract[Any]
    instructions: str
    examples: Sequence[Example]
    tools: Sequence[AgentTool]
    may_abstain: bool

    def for_mode(self, model: Abilities, mode: Mode) -> ModePlan | None:
        """None where the model cannot be asked for this contract in this mode."""
        # Where no decoder holds the model to the schema, a sentence is enough to offer abstaining.
        abstains_by_schema = self.may_abstain and mode not in (Mode.JSON, Mode.PROMPT)
        if (form := model.form(mode, self._schema(mode, abstains_by_schema))) is None:
            return None
        tools = []
        for tool in self.tools:
            outline = tool.contract.outline
            if (parameters := model.form(mode, outline) if mode is Mode.AGENT else Form(mode, outline)) is None:
                return None
            tools.append(Tool(tool.name, tool.description, parameters))
        mode_plan = ModePlan(
            Tool(prompt.ANSWER, prompt.ANSWER_DESCRIPTION, form), (), tuple(tools) * (mode is Mode.AGENT)
        )
        if self.may_abstain:
            mode_plan.abstention = form.express(prompt.ABSTENTION) if abstains_by_schema else prompt.ABSTENTION
        if model.trained:
            mode_plan.opening, mode_plan.is_trained = model.trained.opening(self.contract.schema), True
        else:
            mode_plan.opening = (
                prompt.system(form, self.instructions, mode_plan.abstention, tools),
                *mode_plan.show(self.examples),
            )
        return mode_plan

    def _schema(self, mode: Mode, with_abstention: bool) -> Schema:
        """Everything that the model may reply."""
        definitions: Schema = {}
        choices = [embed(self.contract.outline, definitions)]
        if mode is not Mode.AGENT:
            choices += [tool.step_schema(definitions) for tool in self.tools]
        if with_abstention:
            choices.append(prompt.ABSTENTION_SCHEMA)
        if len(choices) == 1:
            return self.contract.outline
        return {"anyOf": choices} | ({"$defs": definitions} if definitions else {})


T = TypeVar("T")

_BASE_TOKENS = 512
_MOST_TOKENS_FOR_INPUT = 4096
_BYTES_IN_AN_IMAGE = 4000  # about a page of text


DEFAULT_RETRIES = 2


@dataclass(eq=False)
class CallPlan(Generic[T]):
    """Takes models by their abilities alone, so that lint and replay need no key."""

    contract: Contract[T]
    """What answers are held to."""
    models: Sequence[Abilities]
    _: KW_ONLY
    asked: Contract[Any] | None = None
    """What the models are shown, if that is another."""
    instructions: str = ""
    shown_examples: Sequence[Example] = ()
    pick_examples: Callable[[Input], tuple[Example, ...]] = lambda input: ()
    """Gives the further examples for one input."""
    tools: Mapping[str, AgentTool] = field(default_factory=dict)
    max_steps: int = 1
    retries: int = DEFAULT_RETRIES
    max_tokens: int | None = None
    mode: str | None = None
    logprobs: Collection[int] = ()
    """The ranks of the models whose log-probabilities are wanted."""
    accepts_abstaining: bool = False
    """Whether an abstention is understood although it is not offered."""

    def __post_init__(self) -> None:
        asked = self.asked or self.contract
        self.may_abstain = self.accepts_abstaining or offers_abstaining(self.contract)
        self.field_names = {name for node in subschemas(asked.outline) for name in node.get("properties", ())}
        # A token is never less than a byte, so this is twice what the keys and their punctuation can need.
        self._frame_tokens = 2 * sum(len(f'"{name}": "", '.encode(errors="replace")) for name in self.field_names)
        tools = list(self.tools.values())
        self.spec = PromptSpec(asked, self.instructions, self.shown_examples, tools, offers_abstaining(asked))
        self._mode_plans = [self._mode_plans_of(model) for model in self.models]

    def policies(self, input: Input) -> list[RetryPolicy]:
        """Each model's policy for an input of this size, less the modes that it is known to reject."""
        size = sum(len(m.content.encode(errors="replace")) + _BYTES_IN_AN_IMAGE * len(m.images) for m in input.messages)
        estimate = _BASE_TOKENS + self._frame_tokens + min(size // 2, _MOST_TOKENS_FOR_INPUT)
        policies = []
        for model, plans in zip(self.models, self._mode_plans, strict=True):
            *stronger, weakest = plans
            modes = [mode for mode in stronger if not model.has_rejected(plans[mode].form)]
            first = self.max_tokens or min(estimate + model.thinking_tokens, model.max_output_tokens)
            policies.append(RetryPolicy([*modes, weakest], first, model.max_output_tokens))
        return policies

    def for_mode(self, rank: int, mode: Mode) -> ModePlan:
        """A stored attempt may be in a mode that is not among today's."""
        mode_plan = self._mode_plans[rank].get(mode) or self.spec.for_mode(self.models[rank], mode)
        return mode_plan or ModePlan(Tool(prompt.ANSWER, "", Form(mode, self.spec.contract.outline)))

    def _mode_plans_of(self, model: Abilities) -> dict[Mode, ModePlan]:
        pinned = Mode(self.mode) if self.mode else None
        if self.tools:  # a forced answer tool would leave no way to call the others
            modes = sorted(set(model.modes) - {Mode.TOOL}, key=[Mode.AGENT, *Mode].index)
            pinned = Mode.AGENT if pinned is Mode.TOOL else pinned
        else:
            modes = [each for each in model.modes if each is not Mode.AGENT]
        plans = {
            each: mode_plan
            for each in ([pinned] if pinned else modes)
            if (mode_plan := self.spec.for_mode(model, each))
        }
        if not plans:
            raise ContractError(f"{model.name} cannot be asked for this contract in the mode {pinned or modes[-1]}.")
        return plans


def offers_abstaining(contract: Contract[Any]) -> bool:
    return contract.may_abstain and not contract.has_empty_answer()

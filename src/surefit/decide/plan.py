"""What stays the same from call to call: the contract, the prompt and each model's ladder of modes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema, dumps
from surefit.contract import Contract
from surefit.corrections import Change, Correction
from surefit.decide import prompt
from surefit.decide.inputs import Input
from surefit.decide.judge import Verdict
from surefit.decide.options import DEFAULT_NEAREST, DEFAULT_RETRIES, Default, Options, check_fallback, check_options
from surefit.decide.row import RowState
from surefit.decide.rules import Ladder
from surefit.decide.steps import Flow
from surefit.decide.tools import AgentTool
from surefit.exchange import Form, Message, Mode, Tool
from surefit.exchange.outcome import Example
from surefit.model import Abilities
from surefit.nearest import Index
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

    def rung(self, model: Abilities, mode: Mode) -> ModePlan | None:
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
        rung = ModePlan(Tool(prompt.ANSWER, prompt.ANSWER_DESCRIPTION, form), (), tuple(tools) * (mode is Mode.AGENT))
        if self.may_abstain:
            rung.abstention = form.express(prompt.ABSTENTION) if abstains_by_schema else prompt.ABSTENTION
        if (trained := model.trained_opening(self.contract.schema)) is not None:
            rung.opening, rung.is_trained = trained, True
        else:
            rung.opening = (prompt.system(form, self.instructions, rung.abstention, tools), *rung.show(self.examples))
        return rung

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


class Splitting(Protocol):
    """Takes the place of a call's one conversation, so as to ask a long input in parts."""

    def flow(self, input: Input, row: RowState) -> Flow[Verdict]: ...
    def judged_by(self, plan: "CallPlan[Any]") -> Self: ...


class CallPlan(Generic[T]):
    """Takes models by their abilities alone, so that lint and replay need no key."""

    def __init__(
        self,
        contract: Contract[T],
        models: Sequence[Abilities],
        options: Options,
        tools: Sequence[AgentTool] = (),
        max_steps: int = 1,
        splitting: "Callable[[CallPlan[T]], Splitting] | None" = None,
    ) -> None:
        check_options(options, has_tools=bool(tools))
        contract.refuse_mistakes()
        self.contract, self.models, self.options, self.max_steps = contract, models, options, max_steps
        self.tools = {tool.name: tool for tool in tools}
        self.retries, self.assessor = options.get("retries", DEFAULT_RETRIES), options.get("calibration")
        self.may_abstain = _offers_abstaining(contract)
        self.field_names = {name for node in subschemas(contract.outline) for name in node.get("properties", ())}
        # A token is never less than a byte, so this is twice what the keys and their punctuation can need.
        self._frame_tokens = 2 * sum(len(f'"{name}": "", '.encode(errors="replace")) for name in self.field_names)
        self._changes: dict[str, Change] = {}

        check_fallback(fallback := options.get("fallback"))
        if isinstance(fallback, Default):
            self.default, _ = contract.accept(fallback.value, "The default value")

        given = [self._example(number, each) for number, each in enumerate(options.get("examples", ()), 1)]
        fixed, self._given_pool = ([], given) if options.get("nearest") else (given, [])
        self.learn(())
        instructions = options.get("instructions")
        self.brief = PromptSpec(
            contract, instructions if isinstance(instructions, str) else "", fixed, tools, self.may_abstain
        )
        self._rungs = [self._rungs_of(model) for model in models]
        self._splitting, self.splitter = splitting, splitting(self) if splitting else None

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.contract, self.models, self.options, list(self.tools.values()), self.max_steps
        return type(self), (*arguments, self._splitting), {"_pool": self._pool}

    @property
    def takes_context(self) -> bool:
        return self.contract.takes_context or callable(self.options.get("instructions"))

    @property
    def examples(self) -> list[Example]:
        """All that a call may be shown."""
        return [*self.brief.examples, *self._pool.examples]

    def learn(self, reviewed: Iterable[Example]) -> None:
        """Pick from these too, in place of any that were learned before."""
        self._pool = _Pool([*self._given_pool, *reviewed])

    def judged_by(self, contract: Contract[Any]) -> Self:
        """A copy that reads replies in the forms that this task asked for, and holds them to another contract."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other.contract, other.may_abstain, other._changes = contract, _offers_abstaining(contract), {}
        other.splitter = self.splitter and self.splitter.judged_by(other)
        return other

    def ladders(self, input: Input) -> list[Ladder]:
        """Each model's ladder for an input of this size, less the rungs that it is known to reject."""
        size = sum(len(m.content.encode(errors="replace")) + _BYTES_IN_AN_IMAGE * len(m.images) for m in input.messages)
        estimate = _BASE_TOKENS + self._frame_tokens + min(size // 2, _MOST_TOKENS_FOR_INPUT)
        ladders = []
        for model, rungs in zip(self.models, self._rungs, strict=True):
            *stronger, weakest = rungs
            modes = [mode for mode in stronger if not model.has_rejected(rungs[mode].form)]
            first = self.options.get("max_tokens") or min(estimate + model.thinking_tokens, model.max_output_tokens)
            ladders.append(Ladder([*modes, weakest], first, model.max_output_tokens))
        return ladders

    def rung(self, rank: int, mode: Mode) -> ModePlan:
        """A stored attempt may be in a mode that is not on today's ladder."""
        rung = self._rungs[rank].get(mode) or self.brief.rung(self.models[rank], mode)
        return rung or ModePlan(Tool(prompt.ANSWER, "", Form(mode, self.contract.outline)))

    def pick_examples(self, input: Input) -> tuple[Example, ...]:
        """Those of the pool that are most like the input, the nearest last."""
        return self._pool.nearest(input, self.options.get("nearest") or DEFAULT_NEAREST)

    def change_since(self, correction: Correction) -> Change:
        if (key := dumps(correction.schema)) not in self._changes:
            self._changes[key] = Change(correction.schema, self.contract.schema)
        return self._changes[key]

    def _example(self, number: int, example: object) -> Example:
        """An example as JSON. Where abstaining is offered the contract refuses null, so None stands for that."""
        match example:
            case (str(text), expected) | {"text": str(text), "expected": expected}:
                if expected is None and self.may_abstain:
                    return Example(text, None)
                return Example(text, self.contract.accept(expected, f"Example {number}")[0])
        raise ContractError(f"Example {number} needs a text and an expected value.")

    def _rungs_of(self, model: Abilities) -> dict[Mode, ModePlan]:
        pinned = Mode(mode) if (mode := self.options.get("mode")) else None
        if self.tools:  # a forced answer tool would leave no way to call the others
            modes = sorted(set(model.modes) - {Mode.TOOL}, key=[Mode.AGENT, *Mode].index)
            pinned = Mode.AGENT if pinned is Mode.TOOL else pinned
        else:
            modes = [each for each in model.modes if each is not Mode.AGENT]
        rungs = {each: rung for each in ([pinned] if pinned else modes) if (rung := self.brief.rung(model, each))}
        if not rungs:
            raise ContractError(f"{model.name} cannot be asked for this contract in the mode {pinned or modes[-1]}.")
        return rungs


class _Pool:
    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples, self._index = examples, Index(example.text for example in examples)

    def nearest(self, input: Input, count: int) -> tuple[Example, ...]:
        places = self._index.nearest(input.text, count) if self.examples else ()
        return tuple(self.examples[place] for place in places)


def _offers_abstaining(contract: Contract[Any]) -> bool:
    return contract.may_abstain and not contract.has_empty_answer()

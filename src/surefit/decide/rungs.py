"""One way of asking one model: the contract in that model's dialect, and the messages that precede each input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from surefit.base.jsontext import Json, Schema
from surefit.contract import Contract
from surefit.decide import prompt
from surefit.decide.toolcalls import AgentTool
from surefit.exchange import Form, Message, Mode, Tool
from surefit.exchange.outcome import Example
from surefit.model import Abilities
from surefit.schema import embed


@dataclass(slots=True)
class Rung:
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
class Brief:
    """What every model is told, whatever its dialect."""

    contract: Contract[Any]
    instructions: str
    examples: Sequence[Example]
    tools: Sequence[AgentTool]
    may_abstain: bool

    def rung(self, model: Abilities, mode: Mode) -> Rung | None:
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
        rung = Rung(Tool(prompt.ANSWER, prompt.ANSWER_DESCRIPTION, form), (), tuple(tools) * (mode is Mode.AGENT))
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

"""What surefit says to a model: the opening, the input, and the exchanges since."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from surefit.base.jsontext import Json, Schema, dumps
from surefit.base.problems import Problem, Reason
from surefit.dialects import words
from surefit.exchange import Form, Message, Mode, Stop, Tool
from surefit.exchange.outcome import Attempt, ToolUse
from surefit.schema import EVERY_ROW, QUOTED, rewrite

ANSWER = "final_answer"
ANSWER_DESCRIPTION = "Give the final answer."
ABSTAIN_KEY = "cannot_answer"
ABSTENTION = {ABSTAIN_KEY: True}
ABSTENTION_SCHEMA: Schema = {
    "type": "object",
    "properties": {ABSTAIN_KEY: {"type": "boolean", "const": True}},
    "required": [ABSTAIN_KEY],
    "additionalProperties": False,
}
TOOL_KEY = "use_tool"
ANSWER_NOW = "Give the JSON answer for the conversation above."
NOT_REPEATED = "This call ran earlier, and was not run again. Its result then: "
INTERRUPTED = "The call was interrupted, and gave no result."
ANSWERED_TOO_EARLY = "Not accepted: read the other tools' results, then answer."

_PROBLEMS_SHOWN = 60
_OUR_KEYWORDS = (QUOTED, EVERY_ROW)


def system(form: Form, instructions: str, abstention: Json, tools: Sequence[Tool] = ()) -> Message:
    """The message that precedes every input. `abstention` is already in the form's own shape."""
    parts = [instructions] if instructions else []
    if abstention:  # said last, it is what small models copy
        parts.append(f"Only if the input does not hold the answer, reply {dumps(abstention)} instead of guessing.")
    if form.mode is Mode.AGENT:
        parts.append(f"Use the tools as needed, then call {ANSWER}. Its JSON must fit this JSON Schema:")
    else:
        if tools:
            step = f'{{"{TOOL_KEY}": NAME, "arguments": {{...}}}}'
            listed = "\n".join(f"- {tool.name}: {tool.description}" for tool in tools)
            parts.append(f"To use a tool, reply {step} and wait for its result. The tools:\n{listed}")
        parts.append("Reply with exactly one JSON value, with no code fence and no explanation. Its JSON Schema:")
    parts[-1] += "\n" + dumps(rewrite(form.schema, _spell_out))
    return Message("system", "\n\n".join(parts))


def example(text: str, expected: Json) -> tuple[Message, Message]:
    return Message("user", text), Message("assistant", dumps(expected))


def _spell_out(node: Schema) -> Schema:
    """No model knows our keywords, so they are told in words, unless a dialect has done that."""
    shown = {keyword: value for keyword, value in node.items() if keyword not in _OUR_KEYWORDS}
    description = str(node.get("description", ""))
    said = words.paragraph(note for note in words.annotations(node) if note.keyword in _OUR_KEYWORDS)
    if said not in description:
        shown["description"] = f"{description} ({said})" if description else said
    return shown


def list_problems(problems: Sequence[Problem]) -> str:
    lines = [f"- {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
    rest = Counter(problem.path.field or "the answer" for problem in problems[_PROBLEMS_SHOWN:])
    lines += [f"- and {count} more in {field}" for field, count in rest.most_common(_PROBLEMS_SHOWN)]
    return "\n".join(lines)


def feedback(problems: Sequence[Problem]) -> str:
    return f"Your reply was not accepted:\n{list_problems(problems)}\nReply again with the whole corrected JSON only."


def refused_call(problems: Sequence[Problem]) -> str:
    return f"The tool did not run:\n{list_problems(problems)}"


def tool_results(uses: Sequence[ToolUse]) -> str:
    return "\n".join(f"Result of {use.call.name}({use.call.arguments}):\n{use.result}" for use in uses)


def asked(messages: Sequence[Message], calls_tools: bool) -> Iterator[Message]:
    """The input's turns. A model that knows no tool calls is told in words what the tools gave."""
    role = "user"
    for message in messages:
        if calls_tools or not (message.tool_calls or message.answers):
            yield message
        elif message.answers:
            yield Message("user", tool_results([ToolUse(message.answers, message.content, ran=True)]))
        elif message.content:
            yield Message("assistant", message.content)
        role = role if message.role == "system" else message.role
    if role == "assistant":  # many models refuse a conversation that ends on their own turn
        yield Message("user", ANSWER_NOW)


def retried(attempts: Sequence[Attempt], rank: int | None, mode: Mode) -> Iterator[Message]:
    """The turns so far. Another model or mode starts afresh, and is told only what the tools have already done."""
    for attempt in (each for each in attempts if each.reply.stop.is_answer):
        if (attempt.rank, attempt.mode) == (rank, mode):
            yield from _exchange(attempt)
        elif done := [use for use in attempt.uses if not use.failed]:
            yield Message("user", tool_results(done))


def _exchange(attempt: Attempt) -> Iterator[Message]:
    """A reply, and what we have to say to it."""
    reply = attempt.reply
    if reply.stop is Stop.LENGTH:
        return  # the higher limit is the only change
    if reply.stop is Stop.BROKEN or attempt.reason is Reason.TOO_LARGE or not (reply.text.strip() or reply.tool_calls):
        yield Message("user", tool_results(attempt.uses) or feedback(attempt.problems))
        return
    yield Message("assistant", reply.text, reply.tool_calls, reply.native)
    if not reply.tool_calls:
        yield Message("user", tool_results(attempt.uses) or feedback(attempt.problems))
    elif attempt.uses:
        yield from (Message("tool", use.result, answers=use.call, is_error=use.failed) for use in attempt.uses)
    else:
        for call in reply.tool_calls:
            yield Message("tool", feedback(attempt.problems), answers=call, is_error=True)


def joined(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Many chat templates take only one system message, and users' turns only between the assistant's."""
    turns = [messages[0]]
    for message in messages[1:]:
        at = 0 if message.role == "system" else -1
        if message.role == turns[at].role and message.role in ("system", "user"):
            turns[at] = replace(
                turns[at], content=f"{turns[at].content}\n\n{message.content}", images=turns[at].images + message.images
            )
        else:
            turns.append(message)
    return tuple(turns)

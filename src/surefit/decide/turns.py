"""The turns of a request that follow its opening: the input, and the exchanges since."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from surefit.base.problems import Reason
from surefit.decide import prompt
from surefit.exchange import Message, Mode, Stop
from surefit.exchange.outcome import Attempt, ToolUse


def asked(messages: Sequence[Message], calls_tools: bool) -> Iterator[Message]:
    """The input's turns. A model that knows no tool calls is told in words what the tools gave."""
    role = "user"
    for message in messages:
        if calls_tools or not (message.tool_calls or message.answers):
            yield message
        elif message.answers:
            yield Message("user", prompt.tool_results([ToolUse(message.answers, message.content, ran=True)]))
        elif message.content:
            yield Message("assistant", message.content)
        role = role if message.role == "system" else message.role
    if role == "assistant":  # many models refuse a conversation that ends on their own turn
        yield Message("user", prompt.ANSWER_NOW)


def retried(attempts: Sequence[Attempt], rank: int, mode: Mode) -> Iterator[Message]:
    """The turns so far. Another model or mode starts afresh, and is told only what the tools have already done."""
    for attempt in (each for each in attempts if each.reply.stop.is_answer):
        if (attempt.rank, attempt.mode) == (rank, mode):
            yield from _exchange(attempt)
        elif done := [use for use in attempt.uses if not use.failed]:
            yield Message("user", prompt.tool_results(done))


def _exchange(attempt: Attempt) -> Iterator[Message]:
    """A reply, and what we have to say to it."""
    reply = attempt.reply
    if reply.stop is Stop.LENGTH:
        return  # the higher limit is the only change
    if reply.stop is Stop.BROKEN or attempt.reason is Reason.TOO_LARGE or not (reply.text.strip() or reply.tool_calls):
        yield Message("user", prompt.tool_results(attempt.uses) or prompt.feedback(attempt.problems))
        return
    yield Message("assistant", reply.text, reply.tool_calls, reply.native)
    if not reply.tool_calls:
        yield Message("user", prompt.tool_results(attempt.uses) or prompt.feedback(attempt.problems))
    elif attempt.uses:
        yield from (Message("tool", use.result, answers=use.call, is_error=use.failed) for use in attempt.uses)
    else:
        for call in reply.tool_calls:
            yield Message("tool", prompt.feedback(attempt.problems), answers=call, is_error=True)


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

"""What follows each reply, as one pure function of the attempts so far."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from surefit.base.problems import Problem, Reason
from surefit.decide import prompt
from surefit.exchange import Message, Mode, Request, Stop, Tool
from surefit.exchange.outcome import Attempt

OUTAGE_RETRIES = 4
FIRST_BACKOFF = 0.5
LONGEST_WAIT = 120.0
LIMIT_GROWTH = 4

_FINAL = (Reason.REFUSED, Reason.ABSTAINED, Reason.MAX_STEPS)


@dataclass(frozen=True, slots=True)
class Rung:
    """One way of asking one model."""

    answer: Tool
    opening: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()

    @property
    def mode(self) -> Mode:
        return self.answer.form.mode


@dataclass(frozen=True, slots=True)
class Ladder:
    """The ways of asking one model, strongest first."""

    rungs: Sequence[Rung]
    first_limit: int
    top_limit: int


@dataclass(frozen=True, slots=True)
class Question:
    messages: tuple[Message, ...]
    sources: tuple[str, ...]
    ladders: Sequence[Ladder]
    retries: int


@dataclass(frozen=True, slots=True)
class Send:
    rank: int
    request: Request
    wait: float


@dataclass(frozen=True, slots=True)
class Finish:
    problems: tuple[Problem, ...] = ()
    """None if the last attempt holds the value; otherwise why the call falls back."""


@dataclass(frozen=True, slots=True)
class GiveUp:
    """The service failed, not the model, so there is no fallback."""

    last: Attempt


def decide(question: Question, attempts: Sequence[Attempt]) -> Send | Finish | GiveUp:
    last = attempts[-1] if attempts else None
    if last and (last.reason in _FINAL or is_accepted(last)):
        return Finish(last.problems)
    for rank in range(last.rank if last else 0, len(question.ladders)):
        if send := _next_request(question, rank, attempts):
            return send
    last = attempts[-1]
    if not last.problems:
        return GiveUp(last)
    # If only our feedback made the input too long, the real fault is the answer before it.
    own_answers = (attempt for attempt in reversed(attempts) if attempt.rank == last.rank and is_answer(attempt))
    return Finish(next(own_answers, last).problems or last.problems)


def _next_request(question: Question, rank: int, attempts: Sequence[Attempt]) -> Send | None:
    """The next request to one model, or None when that model has had its chance."""
    ladder = question.ladders[rank]
    own = [attempt for attempt in attempts if attempt.rank == rank]
    failures = _streak([attempt for attempt in own if is_answer(attempt)], lambda attempt: bool(attempt.problems))
    rejected = {attempt.mode for attempt in own if attempt.reply.stop is Stop.MODE_REJECTED}
    rung = next((rung for rung in ladder.rungs if rung.mode not in rejected), None)
    limit, wait = _token_limit(ladder, own), _wait(own)
    if failures > question.retries or (own and own[-1].reason is Reason.INPUT_TOO_LONG):
        return None
    if rung is None or limit is None or wait is None:
        return None
    turns = _join_turns([*rung.opening, *question.messages, *_history(attempts, rank, rung.mode)])
    shared = len(rung.opening) if rung.opening and turns[0] is rung.opening[0] else 0
    return Send(rank, Request(turns, rung.answer, limit, rung.tools, question.sources, shared), wait)


def is_accepted(attempt: Attempt) -> bool:
    return is_answer(attempt) and not attempt.problems and not attempt.uses


def is_answer(attempt: Attempt) -> bool:
    """Whether the model spoke, as against the service."""
    return attempt.reply.stop in (Stop.COMPLETE, Stop.LENGTH, Stop.BROKEN)


def _streak(attempts: Sequence[Attempt], holds: Callable[[Attempt], bool]) -> int:
    return len(list(takewhile(holds, reversed(attempts))))


def _token_limit(ladder: Ladder, own: Sequence[Attempt]) -> int | None:
    if not own:
        return ladder.first_limit
    last = own[-1]
    if last.reply.stop is Stop.LENGTH and last.max_tokens >= ladder.top_limit:
        return None  # asking for a shorter answer would invite a partial one
    if last.reason is Reason.TRUNCATED:  # some servers cut a reply and still call it complete
        return max(last.max_tokens, min(last.max_tokens * LIMIT_GROWTH, ladder.top_limit))
    return last.max_tokens


def _wait(own: Sequence[Attempt]) -> float | None:
    if not (outages := _streak(own, lambda attempt: attempt.reply.stop.is_outage)):
        return 0.0
    asked = own[-1].reply.wait
    wait = FIRST_BACKOFF * 2.0 ** (outages - 1) if asked is None else asked
    return wait if outages <= OUTAGE_RETRIES and wait <= LONGEST_WAIT else None


def _history(attempts: Sequence[Attempt], rank: int, mode: Mode) -> Iterator[Message]:
    """Another model or mode starts afresh, and is told only what the tools have already done."""
    for attempt in filter(is_answer, attempts):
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


def _join_turns(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Many chat templates take only one system message, and users' turns only between the assistant's."""
    turns = [messages[0]]
    for message in messages[1:]:
        at = 0 if message.role == "system" else -1
        if message.role == turns[at].role and message.role in ("system", "user"):
            turns[at] = replace(turns[at], content=f"{turns[at].content}\n\n{message.content}")
        else:
            turns.append(message)
    return tuple(turns)

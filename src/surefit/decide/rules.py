"""What follows each reply, as one pure function of the attempts so far."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from surefit.base.problems import Problem, Reason
from surefit.exchange import Mode, Stop
from surefit.exchange.outcome import Attempt

OUTAGE_RETRIES = 4
FIRST_BACKOFF = 0.5
LONGEST_WAIT = 120.0
LIMIT_GROWTH = 4

_FINAL = (Reason.REFUSED, Reason.MAX_STEPS)
_FOR_THE_NEXT_MODEL = (Reason.ABSTAINED, Reason.UNCERTAIN, Reason.INPUT_TOO_LONG)
_HELD_BY_THE_SERVER = (Mode.SCHEMA, Mode.JSON)


@dataclass(slots=True)
class RetryPolicy:
    """The ways of asking one model, strongest first, and its token limits."""

    modes: Sequence[Mode]
    first_limit: int
    top_limit: int
    spent: int = 0
    """Retries that went on other questions about its answers."""


@dataclass(slots=True)
class Ask:
    rank: int
    mode: Mode
    max_tokens: int
    wait: float = 0.0


@dataclass(slots=True)
class Finish:
    problems: tuple[Problem, ...] = ()
    """None if the last attempt holds the value; otherwise why the call falls back."""


@dataclass(slots=True)
class GiveUp:
    """The service failed, not the model, so there is no fallback."""

    last: Attempt


def decide(
    policies: Sequence[RetryPolicy], retries: int, attempts: Sequence[Attempt], skipped: Collection[int] = ()
) -> Ask | Finish | GiveUp:
    """`policies` has one for each model. `skipped` are the ranks of those not to ask, and never holds the last."""
    last = attempts[-1] if attempts else None
    if last and (last.reason in _FINAL or is_accepted(last)):
        return Finish(last.problems)
    for rank in range(last.rank if last else 0, len(policies)):
        own = [attempt for attempt in attempts if attempt.rank == rank]
        if rank not in skipped and (ask := _next_request(rank, policies[rank], retries, own)):
            return ask
    last = attempts[-1]
    if not last.problems:
        return GiveUp(last)
    # If only our feedback made the input too long, the real fault is the answer before it.
    own_answers = (each for each in reversed(attempts) if each.rank == last.rank and each.reply.stop.is_answer)
    return Finish(next(own_answers, last).problems or last.problems)


def is_accepted(attempt: Attempt) -> bool:
    return attempt.reply.stop.is_answer and not attempt.problems and not attempt.uses


def failures(own: Sequence[Attempt]) -> int:
    """How many of one model's latest answers have failed."""
    return _streak([each for each in own if each.reply.stop.is_answer], lambda attempt: bool(attempt.problems))


def _next_request(rank: int, policy: RetryPolicy, retries: int, own: Sequence[Attempt]) -> Ask | None:
    """The next request to one model, or None when that model has had its chance."""
    if not own:
        return Ask(rank, policy.modes[0], policy.first_limit)
    if failures(own) + policy.spent > retries or own[-1].reason in _FOR_THE_NEXT_MODEL:
        return None
    if own[-1].reply.is_data:  # a model that writes no text reads no feedback, and would answer the same
        return None
    mode, limit, wait = _mode(policy, own), _token_limit(policy, own[-1]), _wait(own)
    return None if mode is None or limit is None or wait is None else Ask(rank, mode, limit, wait)


def _mode(policy: RetryPolicy, own: Sequence[Attempt]) -> Mode | None:
    rejected = {attempt.mode for attempt in own if attempt.reply.stop is Stop.MODE_REJECTED}
    allowed = [mode for mode in policy.modes if mode not in rejected]
    # Some servers take a response format and then blank the answer.
    blanked = {each.mode for each in own if each.reason is Reason.EMPTY and each.mode in _HELD_BY_THE_SERVER}
    return next((mode for mode in allowed if mode not in blanked), allowed[-1] if allowed else None)


def _streak(attempts: Sequence[Attempt], holds: Callable[[Attempt], bool]) -> int:
    return len(list(takewhile(holds, reversed(attempts))))


def _token_limit(policy: RetryPolicy, last: Attempt) -> int | None:
    if last.reply.stop is Stop.LENGTH and last.max_tokens >= policy.top_limit:
        return None  # asking for a shorter answer would invite a partial one
    if last.reason is Reason.TRUNCATED:  # some servers cut a reply and still call it complete
        return max(last.max_tokens, min(last.max_tokens * LIMIT_GROWTH, policy.top_limit))
    return max(last.max_tokens, policy.first_limit)


def _wait(own: Sequence[Attempt]) -> float | None:
    if not (outages := _streak(own, lambda attempt: attempt.reply.stop.is_outage)):
        return 0.0
    wait = own[-1].reply.wait or FIRST_BACKOFF * 2.0 ** (outages - 1)  # a wait of 0 must not bring a burst
    return wait if outages <= OUTAGE_RETRIES and wait <= LONGEST_WAIT else None

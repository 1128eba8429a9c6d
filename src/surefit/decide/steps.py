"""What a call asks of the world. Its flow is a generator of these steps, and a driver performs them.

The driver sends each step's result back into the flow, and throws in whatever went wrong, cancellation included.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from surefit.base.jsontext import Json
from surefit.exchange import Reply, Request
from surefit.exchange.outcome import ANSWER, Attempt, Example, Partial, Question

T = TypeVar("T")


@dataclass(slots=True)
class Send:
    """Wait, then send the request. Gives its `attempt`, or None to pass over a model that `has_backup`."""

    model: str
    rank: int
    request: Request
    wait: float = 0.0
    has_backup: bool = False
    question: Question = ANSWER
    examples: tuple[Example, ...] = ()
    reading: str = ""
    is_aside: bool = False
    """Whether it follows up an answer, and so is not streamed as one."""

    def attempt(self, reply: Reply, seconds: float) -> Attempt:
        if self.request.logprobs and not reply.has_odds:
            reply = replace(reply, tokens_withheld=True)
        mode, limit = self.request.mode, self.request.max_tokens
        own: dict[str, Any] = {"question": self.question, "examples": self.examples, "reading": self.reading}
        return Attempt(self.model, mode, limit, reply, seconds, self.rank, **own)


@dataclass(slots=True)
class Invoke:
    """Call a function, sync or async, without holding up other calls. Gives its result."""

    function: Callable[[], object]
    must_finish: bool = False
    """It starts even past the deadline, and ends even if the call is cancelled."""
    patience: float | None = None
    """For one that must finish: the most seconds to wait for it past the deadline, after which it goes on alone."""


@dataclass(slots=True)
class Record:
    """An attempt has been judged. A batch stores it before the flow goes on."""

    attempt: Attempt


@dataclass(slots=True)
class Preview:
    """The answer so far, for a stream, where no one reply spells it."""

    data: Json
    restore: Callable[[Json], Json]

    def partial(self) -> Partial:
        return Partial(lambda: self.data, self.restore)


@dataclass(slots=True)
class Together:
    """Take several flows to their ends side by side. Gives their results, or raises the first one's error."""

    flows: Sequence["Flow[Any]"]
    are_tools: bool = False
    """Each runs although another has raised, and a sync call runs them in order on the caller's thread."""


Step: TypeAlias = Send | Invoke | Record | Preview | Together
Flow: TypeAlias = Generator[Step, Any, T]


class Expired(Exception):
    """Thrown into a flow whose deadline has passed."""

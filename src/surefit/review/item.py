"""One row that fell back, with all that a reviewer needs to decide on it."""

from dataclasses import dataclass

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, dumps, show_path
from surefit.base.problems import Problem, Reason
from surefit.contract.validation import UNKNOWN_KEY
from surefit.decide.inputs import to_messages
from surefit.exchange import Message
from surefit.exchange.outcome import Attempt
from surefit.ledger import Run
from surefit.ledger.reviews import Decision


@dataclass(frozen=True, slots=True)
class Item:
    """A row as it stood when it was read. A decision on it is refused if another was made since."""

    id: Json
    """The user's own."""
    input: Json
    reason: Reason | None
    problems: tuple[Problem, ...]
    attempts: tuple[Attempt, ...]
    decisions: tuple[Decision, ...]
    """Oldest first."""
    run: Run
    row: int
    """The ledger's number for it within all runs."""
    call: int
    """The ledger's number for its job, id and input together, which tells rows of one id apart."""

    def __repr__(self) -> str:
        return f"Item(id={self.id!r}, reason='{self.reason}', call={self.call})"

    @property
    def is_waiting(self) -> bool:
        return not self.decisions or self.decisions[-1].action == "reopened" or self.decisions[-1].is_outdated

    @property
    def messages(self) -> tuple[Message, ...]:
        """The input as a chat, of one turn if it is a text."""
        try:
            return to_messages(self.input)[: len(self.input) or 1]  # less the turn that we add to some
        except ContractError:  # a reply given to `surefit parse` may only look like a chat
            return (Message("user", dumps(self.input)),)

    @property
    def text(self) -> str:
        """The input, with each turn of a chat under its role."""
        if isinstance(self.input, str):
            return self.input
        return "\n".join(f"{message.role}: {message.content}" for message in self.messages)

    @property
    def best(self) -> Attempt | None:
        """Of the attempts that could be read, the latest with the fewest problems."""
        readable = [attempt for attempt in reversed(self.attempts) if attempt.data is not None]
        return min(readable, key=lambda attempt: len(attempt.problems), default=None)

    @property
    def correction(self) -> Decision | None:
        return next((each for each in reversed(self.decisions) if each.action == "resolved"), None)

    @property
    def draft(self) -> Json:
        """What a reviewer starts from: the latest correction, else the best attempt less its unknown keys."""
        if self.correction:
            return self.correction.value
        if (best := self.best) is None:
            return None
        return _without(best.data, {problem.path for problem in best.problems if problem.message == UNKNOWN_KEY}, ())

    @property
    def draft_problems(self) -> tuple[Problem, ...]:
        """What is known to be wrong with the draft."""
        if self.correction or (best := self.best) is None:
            return ()
        return tuple(problem for problem in best.problems if problem.message != UNKNOWN_KEY)


def _without(data: Json, unknown: set[str], path: Path) -> Json:
    if unknown and isinstance(data, dict):
        kept = (key for key in data if show_path((*path, key)) not in unknown)
        return {key: _without(data[key], unknown, (*path, key)) for key in kept}
    if unknown and isinstance(data, list):
        return [_without(each, unknown, (*path, index)) for index, each in enumerate(data)]
    return data

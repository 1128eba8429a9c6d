"""A row, with all that a reviewer needs to decide on it."""

from dataclasses import dataclass

from surefit.base.jsontext import Json, Path, show_path
from surefit.base.problems import Code, Problem, Reason
from surefit.corrections import Change
from surefit.exchange import Message
from surefit.exchange.outcome import ANSWER, Attempt, Span, Status
from surefit.ledger import Run
from surefit.ledger.documents import turns_of
from surefit.ledger.reviews import Decision, State

_ACCEPTED = (Status.FIRST_PASS, Status.RESCUED)


@dataclass(frozen=True, slots=True)
class Item:
    """A row as it stood when it was read. A decision on it is refused if another was made since."""

    id: Json
    """The user's own."""
    input: Json
    text: str
    """The input: a file's text as it was read, or each turn of a chat under its role."""
    cells: dict[str, Json]
    """The row's columns, or a single call's context."""
    state: State
    reason: str | None
    """Why it came to a person: its fallback's `Reason`, `audit` or `reopened`. For `changed`, see `suggested`."""
    status: Status | None
    data: Json
    """What the row's value was built from, if it has one."""
    value: Json
    """That value as it went to the output, with its defaults."""
    merged: Json
    """What several replies gave together, such as parts or patches, where that was not accepted."""
    problems: tuple[Problem, ...]
    spans: dict[str, Span]
    confidence: dict[str, float]
    attempts: tuple[Attempt, ...]
    decisions: tuple[Decision, ...]
    """Oldest first."""
    suggested: Decision | None
    """A correction that may no longer apply: made before the row changed, or once shared with another."""
    unread: tuple[str, ...]
    """What of a file the model was not shown."""
    run: Run
    key: int
    """The ledger's number for its task, input, id and context together, which stays the same from run to run."""
    row: int
    """The ledger's number for it within all runs."""
    call: int
    """The ledger's number for its job, id and input together, which tells rows of one id apart."""
    review: int | None
    """The correction that its run merged, or found to fail."""

    def __repr__(self) -> str:
        return (
            f"Item(id={self.id!r}, state='{self.state}', reason={self.reason and str(self.reason)!r}, call={self.call})"
        )

    @property
    def is_waiting(self) -> bool:
        return self.state == "waiting"

    @property
    def task(self) -> str:
        return self.run.task

    @property
    def file(self) -> str:
        return self.run.source

    @property
    def messages(self) -> tuple[Message, ...]:
        """The input as a chat, of one turn if it is a text or a file."""
        return turns_of(self.input) if isinstance(self.input, list) else (Message("user", self.text),)

    @property
    def best(self) -> Attempt | None:
        """Of the attempts at the whole input that could be read, the latest with the fewest problems."""
        readable = [
            attempt
            for attempt in reversed(self.attempts)
            if attempt.data is not None and attempt.question.kind == ANSWER.kind
        ]
        return min(readable, key=lambda attempt: len(attempt.problems), default=None)

    @property
    def correction(self) -> Decision | None:
        """The latest, unless it was withdrawn and a run has since delivered the model's value."""
        last = self.decisions[-1] if self.decisions else None
        if not last:
            return self.suggested
        if last.action != "resolved" and last.latest != self.row and self.status in _ACCEPTED:
            return None
        return next((each for each in reversed(self.decisions) if each.action == "resolved"), None)

    @property
    def draft(self) -> Json:
        """What a reviewer starts from: the latest correction, else the row's value, else the best attempt."""
        correction, answer = self.correction, self._answer
        if correction is None or (self.status is Status.REVIEWED and self.review == correction.id):
            return answer
        return Change(correction.schema, self.run.job.schema).draft(correction.value, answer)

    @property
    def draft_problems(self) -> tuple[Problem, ...]:
        """What is known to be wrong with the draft."""
        if self.status is not Status.FALLBACK:
            return ()
        if correction := self.correction:
            problems = self.problems if self.review == correction.id else ()
        elif self.merged is not None:
            problems = self.problems
        else:
            problems = (best.problems or self.problems) if (best := self.best) else ()
        return tuple(problem for problem in problems if problem.code not in (Code.UNKNOWN_KEY, Reason.CHANGED))

    @property
    def _answer(self) -> Json:
        if self.status is not Status.FALLBACK:
            return self.data
        if self.merged is not None:
            return _without_unknown(self.merged, self.problems)
        return _without_unknown(best.data, best.problems) if (best := self.best) else None


def _without_unknown(data: Json, problems: tuple[Problem, ...]) -> Json:
    unknown = {str(problem.path) for problem in problems if problem.code == Code.UNKNOWN_KEY}

    def kept(part: Json, path: Path) -> Json:
        if isinstance(part, dict):
            return {key: kept(part[key], (*path, key)) for key in part if show_path((*path, key)) not in unknown}
        return [kept(each, (*path, index)) for index, each in enumerate(part)] if isinstance(part, list) else part

    return kept(data, ()) if unknown else data

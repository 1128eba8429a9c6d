"""What a stream yields before its outcome."""

from collections.abc import Callable
from dataclasses import dataclass

from surefit.base.jsontext import Json
from surefit.base.problems import Problem


class Partial:
    """The answer so far, as plain JSON data. Nothing in it has been validated: show it, never store it."""

    def __init__(self, snapshot: Callable[[], Json], restore: Callable[[Json], Json]) -> None:
        self._snapshot, self._restore = snapshot, restore

    @property
    def data(self) -> Json:
        """Built only when asked for, so that events that nobody looks at cost nothing."""
        return self._restore(self._snapshot())

    def __repr__(self) -> str:
        return f"Partial({self.data!r})"


@dataclass(frozen=True, slots=True)
class Restart:
    """Another request follows: discard the partials so far."""

    problems: tuple[Problem, ...]

"""The user's checks: how each is called, and what its result means."""

import dis
import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from numbers import Number
from typing import Annotated, Any, TypeAlias

from surefit.base import blocking
from surefit.base.errors import CheckError, ContractError
from surefit.base.paths import FieldPath
from surefit.base.problems import Problem, Reason

Context: TypeAlias = Annotated[Mapping[str, Any], "surefit.Context"]
"""Your own data about a call. A tool's parameter of this type gets it, and the model never sees that parameter."""

_MATCHERS = ("fullmatch", "match", "search")


class Check:
    """A function of the value, and perhaps of the call's context."""

    def __init__(self, function: Callable[..., object]) -> None:
        if not callable(function):
            raise ContractError(f"A check must be a function of the value, not {function!r}.")
        self.name = name_of(function)
        # Only through its method can a driver tell that a callable object is async.
        self._function = function.__call__ if inspect.iscoroutinefunction(type(function).__call__) else function  # type: ignore[operator]
        self._context = _context_parameter(function)
        self.returns_a_match = _returns_a_match(function)

    @property
    def takes_context(self) -> bool:
        return self._context is not None

    def bind(self, value: object, context: Context) -> Callable[[], object]:
        if self._context is None:
            return partial(self._function, value)
        if self._context.kind is inspect.Parameter.POSITIONAL_ONLY:
            return partial(self._function, value, context)
        return partial(self._function, value, **{self._context.name: context})


@dataclass(frozen=True, slots=True)
class BoundCheck:
    """One check of one value, for a driver to run."""

    name: str
    run: Callable[[], object]
    """A coroutine function if the check is one."""
    value: object
    place: Callable[[Problem], Problem]
    """Gives a problem its field's name and description in the schema."""
    returns_a_match: bool
    """Then None is a pattern that did not match, which was never meant to pass."""

    def returned(self, result: Any) -> Problem | None:
        """The problem that a result stands for, if any. One that could be taken either way is the caller's bug."""
        if self.returns_a_match and result is None:
            raise ContractError(f"The check {self.name} returns a match or None. Wrap its result in bool(...).")
        if type(result).__module__ == "numpy" and not result.shape:
            result = result.item()
        if result is None or result is True or (result is self.value and result is not False):
            return None
        if isinstance(result, Number) and not result:
            return self.failures(ValueError())[0]
        if type(result) is type(self.value) and result == self.value:
            return None
        raise ContractError(
            f"The check {self.name} returned {reprlib.repr(result)}. To pass, return None, True or the value. "
            "To fail, raise ValueError with a message, or return False."
        )

    def failures(self, error: ValueError) -> list[Problem]:
        """A problem for each path that the error names."""
        message = str(error) or f"the value fails the check {self.name}"
        return [self.place(Problem(Reason.CHECK, message, path)) for path in paths_of(error)]

    def problems(self) -> list[Problem]:
        """Run it here and now."""
        try:
            result = blocking.call(self.run)
        except ValueError as error:
            return self.failures(error)
        return [problem] if (problem := self.returned(result)) else []


def paths_of(error: object) -> Sequence[FieldPath]:
    return error.paths if isinstance(error, CheckError) else [FieldPath()]


def name_of(code: object) -> str:
    return getattr(code, "__name__", type(code).__name__)


def _returns_a_match(function: Callable[..., object]) -> bool:
    """Whether it is `pattern.fullmatch`, or ends as `lambda v: re.fullmatch(...)` does."""
    function = function.func if isinstance(function, partial) else function
    if not inspect.isfunction(function):
        return name_of(function) in _MATCHERS and inspect.isbuiltin(function)
    steps = [(step, step.positions and step.positions[::2]) for step in dis.get_instructions(function)]
    # A call starts at the same line and column as each name in what it calls, of which the last counts.
    called = {start: step.argval for step, start in steps if step.opname.startswith("LOAD_")}
    return any(
        call.opname.startswith("CALL") and following.opname == "RETURN_VALUE" and called.get(start) in _MATCHERS
        for (call, start), (following, _) in pairwise(steps)
    )


def _context_parameter(function: Callable[..., object]) -> inspect.Parameter | None:
    """The second parameter, unless a default shows that it is the check's own, as in `lambda v, limit=5`."""
    try:
        _, *others = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # many built-ins have no signature
        return None
    for position, other in enumerate(others):
        if other.kind in (other.VAR_POSITIONAL, other.VAR_KEYWORD):
            continue
        is_needed = other.default is other.empty
        if (position == 0 and is_needed) or (other.name in ("context", "ctx") and (is_needed or other.default is None)):
            return other
    return None

"""The user's contract: a schema or a type, and business checks."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cache
from typing import Any, Generic, NewType, Self, TypeVar, cast, get_origin, overload

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, Path, Schema, show, show_path, to_data
from surefit.base.problems import Problem, Reason
from surefit.contract.outline import Outline, is_free_text
from surefit.contract.validation import compile_schema, misses, passes
from surefit.exchange.span import Span
from surefit.grounding.source import Source
from surefit.schema import QUOTED, normalize, rewrite

T = TypeVar("T")


class Contract(Generic[T]):
    """What a value must satisfy.

    `spec` is any type that pydantic takes, a JSON Schema, or a dict such as `{"price": float}`. A check takes the
    value and raises `ValueError` with a message for the model.
    """

    @overload
    def __init__(
        self, spec: type[T], *, checks: Iterable[Callable[[T], object]] = (), may_abstain: bool = True
    ) -> None: ...
    @overload
    def __init__(
        self: Contract[Any], spec: object, *, checks: Iterable[Callable[[Any], object]] = (), may_abstain: bool = True
    ) -> None: ...
    def __init__(self, spec: Any, *, checks: Iterable[Callable[[Any], object]] = (), may_abstain: bool = True) -> None:
        self.spec = spec
        self.checks = (checks,) if callable(checks) else tuple(checks)
        self.may_abstain = may_abstain
        for check in self.checks:
            if not callable(check) or inspect.iscoroutinefunction(check):
                raise ContractError(f"A check must be a plain function of the value, not {check!r}.")
        self._is_closed = self._quotes_all = False
        self._compile()

    def _compile(self) -> None:
        self._type = None
        if isinstance(self.spec, dict | bool) and not _holds_types(self.spec):
            schema = gate = cast(Schema, copy.deepcopy(self.spec))
        else:
            from surefit.contract.python_types import PythonType

            self._type = PythonType(self.spec)
            schema, gate = self._type.schema, self._type.gate
        if self._is_closed and isinstance(gate, dict) and "properties" in gate and "type" not in gate:
            gate = {"type": "object"} | gate  # by the draft alone, the citation in "see [1]" would pass
        self._validator = compile_schema(gate)
        if self._quotes_all:
            schema, gate = (rewrite(each, _quote_free_text) for each in (schema, gate))
        self.schema: Schema = schema
        self._structure = Outline(normalize(gate))
        self.outline: Schema = normalize(schema) if self._type else self._structure.schema

    @staticmethod
    def of(spec: object) -> Contract[Any]:
        return spec if isinstance(spec, Contract) else Contract(spec)

    def closed(self) -> Self:
        """The same contract, in which a key that the schema declares nowhere is a problem."""
        return self if self._is_closed else self._with(_is_closed=True)

    def quoting(self) -> Self:
        """The same contract with every free-text field quoted."""
        return self._with(_quotes_all=True)

    def without_abstaining(self) -> Self:
        return self._with(may_abstain=False)

    @property
    def code(self) -> list[str]:
        """The names of what judges a value beyond the schema: a Python type, and the checks."""
        return [_name(each) for each in [self.spec] * (self._type is not None) + [*self.checks]]

    @property
    def exact(self) -> bool:
        """Whether numbers must be read as their own digits."""
        return self._structure.has_decimal and self._type is not None

    def has_empty_answer(self) -> bool:
        return self._structure.has_empty_answer()

    def fits(self, data: Json) -> bool:
        """Whether `data` has the right shape. Runs none of the user's code."""
        return passes(self._validator, data) and not (self._is_closed and any(self._structure.undeclared(data)))

    def validate(self, data: Json) -> list[Problem]:
        """Every problem of decoded JSON; none if it is valid."""
        try:
            self.build(data)
        except ParseError as error:
            return error.problems
        return []

    def build(self, data: Json) -> T:
        """The value for decoded JSON, or `ParseError`."""
        if found := self._shape_misses(data):
            raise ParseError([self._problem(Reason.SCHEMA, *miss) for miss in found])
        own = copy.deepcopy(data) if self.checks else data  # a check may change what it is given
        own = self._structure.with_floats(own, [self._structure.schema]) if self.exact else own
        value, refused = self._type.build(own) if self._type else (own, [])
        if problems := [self._problem(*miss) for miss in refused] or list(self._failed_checks(value)):
            raise ParseError(problems)
        return cast(T, value)

    def decode(self, text: str) -> Json:
        """Clean JSON text as data, with its numbers read as they would be from a reply."""
        return json.loads(text, parse_float=Decimal if self.exact else float)

    def dump(self, value: object) -> Json:
        """A value as JSON data."""
        try:
            return self._type.dump(value) if self._type else to_data(value)
        except ValueError as error:
            raise ContractError(f"{value!r} cannot be written as JSON: {error}") from error

    def spans(self, data: Json, *sources: str) -> dict[str, Span]:
        """Where the quoted values stand. Offsets run through the sources as if joined by newlines."""
        return {show_path(path): span for path, _, span in self._locate(data, sources) if span}

    def ground(self, data: Json, *sources: str) -> dict[str, Span]:
        """As `spans`, but a quoted value that stands nowhere raises `ParseError`."""
        located = list(self._locate(data, sources))
        message = "{} is not in the input; copy the value exactly as it is written there"
        if missed := [(path, message.format(show(value))) for path, value, span in located if not span]:
            raise ParseError([self._problem(Reason.UNGROUNDED, *miss) for miss in missed])
        return {show_path(path): span for path, _, span in located if span}

    def _locate(self, data: Json, texts: Iterable[str]) -> Iterator[tuple[Path, Json, Span | None]]:
        if self._structure.has_quoted:
            find = cache(Source("\n".join(texts)).find)
            yield from ((path, value, find(value)) for path, value in self._structure.quoted(data))

    def _shape_misses(self, data: Json) -> list[tuple[Path, str]]:
        found = []
        if not passes(self._validator, data):
            found = self._structure.innermost_misses(data) or misses(self._validator, data)
        if self._is_closed:
            found += self._structure.undeclared(data)
        return list(dict.fromkeys(found))

    def _failed_checks(self, value: T) -> Iterator[Problem]:
        for check in self.checks:
            try:
                result = check(value)
                if inspect.isawaitable(result):
                    raise ContractError(f"The check {_name(check)} must be a plain function, not an async one.")
                if result is not None and result is not value and not result:  # written as a predicate
                    raise ValueError
            except ValueError as error:
                yield Problem(Reason.CHECK, str(error) or f"the value fails the check {_name(check)}")

    def _problem(self, reason: Reason, path: Path, message: str) -> Problem:
        return Problem(reason, message, show_path(path), self._structure.description(path))

    def _with(self, **changes: bool) -> Self:
        changed = object.__new__(type(self))
        changed.__setstate__(self.__getstate__() | changes)
        return changed

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("spec", "checks", "may_abstain", "_is_closed", "_quotes_all")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile()


def _holds_types(spec: object) -> bool:
    """Tells `{"price": float}` from a JSON Schema."""
    if isinstance(spec, dict):
        return any(map(_holds_types, spec.values()))
    if isinstance(spec, list):
        return any(map(_holds_types, spec))
    return isinstance(spec, type | NewType) or get_origin(spec) is not None


def _name(code: object) -> str:
    return getattr(code, "__name__", type(code).__name__)


def _quote_free_text(node: Schema) -> Schema:
    return node | {QUOTED: True} if is_free_text(node) else node

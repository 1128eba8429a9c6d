"""The user's contract: a schema or a type, and business checks."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Any, Generic, NewType, Self, TypeAlias, TypeVar, cast, get_origin, overload

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, Path, Schema, dumps, loads, to_data
from surefit.base.paths import FieldPath
from surefit.base.problems import Problem, Reason, Repair
from surefit.contract.checks import BoundCheck, Check, Context, name_of
from surefit.contract.mending import Mender
from surefit.contract.outline import Grounding, Outline, is_deeper, is_free_text, locate
from surefit.contract.validation import Mistake, compile_schema, find_mistakes, misses, passes
from surefit.exchange.outcome import Span
from surefit.grounding import Sources
from surefit.schema import QUOTED, normalize, rewrite

T = TypeVar("T")
CheckOf: TypeAlias = Callable[[T], object] | Callable[[T, Any], object]

_MAX_DEPTH = 200  # the validator recurses in native code, where too deep a value would end the process
_MAX_SCHEMA_DEPTH = 128  # of its JSON text; schemas are walked by recursion


class Contract(Generic[T]):
    """What a value must satisfy.

    `spec` is any type that pydantic takes, a JSON Schema, or a dict such as `{"price": float}`. A check, sync or
    async, takes the value and perhaps the call's context, and raises `ValueError` with a message for the model.
    """

    @overload
    def __init__(self, spec: type[T], *, checks: Iterable[CheckOf[T]] = (), may_abstain: bool = True) -> None: ...
    @overload
    def __init__(
        self: Contract[Any], spec: object, *, checks: Iterable[CheckOf[Any]] = (), may_abstain: bool = True
    ) -> None: ...
    def __init__(self, spec: Any, *, checks: Iterable[CheckOf[Any]] = (), may_abstain: bool = True) -> None:
        self.spec = spec
        self.checks = (checks,) if callable(checks) else tuple(checks)
        self.may_abstain = may_abstain
        self._default_name = self._origin = ""
        self._is_closed = self._quotes_all = False
        self._compile()

    def _compile(self) -> None:
        if is_deeper(self.spec, _MAX_SCHEMA_DEPTH):
            raise ContractError(f"The schema is nested more than {_MAX_SCHEMA_DEPTH} levels deep.")
        self._checks = [Check(function) for function in self.checks]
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

    def for_part(self, schema: Schema) -> Contract[Any]:
        """A contract for some part of this one's values, whose numbers are read as this one's are."""
        return (_Exact if self.exact else Contract)(schema, may_abstain=False).closed()

    def without_abstaining(self) -> Self:
        return self._with(may_abstain=False)

    def named(self, name: str, origin: str = "") -> Self:
        """The same contract, with this name and this origin where it has none of its own."""
        if self.name and (self._origin or not origin):
            return self
        return self._with(_default_name=self.name or name, _origin=self._origin or origin)

    @property
    def origin(self) -> str:
        """Where it was defined, which tells apart two contracts of one name. Empty if that is not known."""
        if not self._type:
            return self._origin
        from surefit.contract.hints import type_origin

        return type_origin(self.spec) or self._origin

    @property
    def name(self) -> str:
        """The type's name, or the schema's title or file name. Empty if there is none, as for a dict of types."""
        if isinstance(self.spec, dict | list | bool):
            own = self.schema.get("title") if isinstance(self.schema, dict) and not self._type else ""
        else:
            from surefit.contract.hints import type_name

            own = type_name(self.spec)
        return own or self._default_name

    @property
    def code(self) -> list[str]:
        """The names of what judges a value beyond the schema: a Python type, and the checks."""
        return [name_of(each) for each in [self.spec] * (self._type is not None) + [*self.checks]]

    @property
    def exact(self) -> bool:
        """Whether numbers must be read as their own digits."""
        return self._structure.has_decimal and self._type is not None

    @property
    def has_quoted(self) -> bool:
        return self._structure.has_quoted

    @property
    def has_every_row(self) -> bool:
        return self._structure.has_every_row

    @property
    def takes_context(self) -> bool:
        """Whether any check or pydantic validator does."""
        return any(check.takes_context for check in self._checks) or bool(self._type and self._type.takes_context)

    @property
    def marked_outline(self) -> Schema:
        """The outline, in which each secret or excluded field is `writeOnly`."""
        return normalize(self._type.marked) if self._type else self.outline

    def has_empty_answer(self) -> bool:
        return self._structure.has_empty_answer()

    def mistakes(self) -> list[Mistake]:
        """The slips that leave a value unchecked, such as a misspelt keyword."""
        found = find_mistakes(self.outline)
        return [each for each in found if each.rule in ("unconstrained", "no_list")] if self._type else found

    def refuse_mistakes(self) -> None:
        """Raise `ContractError` if there are any. Whatever may spend a token calls this first."""
        if found := self.mistakes():
            lines = (
                f"The schema is wrong at {each.path or 'its root'}: {each.message} {each.remedy}" for each in found
            )
            raise ContractError("\n".join(lines))

    def mend(self, data: Json) -> tuple[Json, tuple[Repair, ...]]:
        """A model's data with the repairs that the contract leaves one way to make. Data that fits is left alone."""
        if passes(self._validator, data):
            return data, ()
        mender = Mender(self._structure, self.exact)
        mended = mender.mended(data, [self._structure.schema])
        return (mended, tuple(mender.repairs)) if mender.repairs else (data, ())

    def fits_mended(self, data: Json) -> bool:
        if self.fits(data):
            return True
        mended, repairs = self.mend(data)
        return bool(repairs) and self.fits(mended)

    def fits(self, data: Json) -> bool:
        """Whether `data` has the right shape. Runs none of the user's code."""
        return passes(self._validator, data) and not (self._is_closed and any(self._structure.undeclared(data)))

    def validate(self, data: Json, context: Context | None = None) -> list[Problem]:
        """Every problem of decoded JSON; none if it is valid."""
        if is_deeper(data, _MAX_DEPTH):
            return [Problem(Reason.TOO_LARGE, f"the value is nested more than {_MAX_DEPTH} levels deep")]
        try:
            self.build(data, context)
        except ParseError as error:
            return error.problems
        return []

    def build(self, data: Json, context: Context | None = None) -> T:
        """The value for decoded JSON, with the checks run here and now, or `ParseError`."""
        value = self.construct(data, context)
        _run(self.checks_on(value, context or {}))
        return value

    def construct(self, data: Json, context: Context | None = None) -> T:
        """The value for decoded JSON, or `ParseError` with the problems of every part that fails.

        A type's own validators run, with `context` as `info.context`, but no check does.
        """
        problems = self._shape_misses(data)
        if not problems or (self._type and not self._structure.is_costly(data)):
            own = copy.deepcopy(data) if self.checks else data  # a check may change what it is given
            own = self._structure.with_floats(own, [self._structure.schema]) if self.exact else own
            value, problems = self._type.build(own, context, problems) if self._type else (own, [])
            if not problems:
                return cast(T, value)
        raise ParseError(list(map(self._placed, problems)))

    def checks_on(self, value: T, context: Context | None) -> list[BoundCheck]:
        """The checks, ready to run. A value of no call has None for a context, and skips those that take one."""
        return [
            BoundCheck(check.name, check.bind(value, context or {}), value, self._placed, check.returns_a_match)
            for check in self._checks
            if context is not None or not check.takes_context
        ]

    def as_data(self, given: object, what: str = "The value") -> Json:
        """What a user gave, as JSON data or as the contract's type, in the form of an answer. Not yet validated."""
        try:
            if is_deeper(given, _MAX_DEPTH):
                raise ValueError(f"it is nested more than {_MAX_DEPTH} levels deep")
            try:
                text = dumps(given)
            except TypeError:
                text = dumps(self._as_answer(given))
            data = self.decode(text)
            dumps(data)  # 1e999 has become infinity
        except ValueError as error:
            raise ContractError(f"{what} cannot be taken as JSON data: {error}.") from None
        return data

    def accept(self, given: object, what: str, context: Context | None = None) -> tuple[Json, T]:
        """A default, an example or the like, as data and as a fresh value. `what` names it in the `ContractError`."""
        data = self.as_data(given, what)
        try:
            value = self.construct(data, context)
            _run(self.checks_on(value, context))
        except ParseError as error:
            problems = "; ".join(map(str, error.problems))
            raise ContractError(f"{what} does not satisfy the contract: {problems}") from None
        return data, value

    def decode(self, text: str) -> Json:
        """Clean JSON text as data, with its numbers read as they would be from a reply."""
        return loads(text, Decimal if self.exact else float)

    def reread(self, data: Json) -> Json:
        """A copy of stored data, with its numbers as they would be from a reply."""
        return self.decode(dumps(data))

    def dump(self, value: object) -> Json:
        """A value as JSON data for output: under the schema's names, with no field excluded or masked."""
        try:
            return _finite(self._type.dump(value) if self._type else to_data(value))
        except ValueError as error:
            raise ContractError(f"{value!r} cannot be written as JSON: {error}") from error

    def locate(self, data: Json, sources: Sources, *, may_abstain: bool = False) -> Grounding:
        """Where the quoted values stand, and a problem for each that stands nowhere."""
        return locate(self._structure, data, sources, may_abstain)

    def every_row_lists(self, data: Json) -> list[Path]:
        """The paths of the lists that are marked `EveryRow`."""
        return list(self._structure.every_row_lists(data))

    def ground(self, data: Json, *texts: str) -> dict[str, Span]:
        """Where the quoted values stand in `texts`, or `ParseError`."""
        spans, problems = self.locate(data, Sources(texts))
        if problems:
            raise ParseError(problems)
        return spans

    def _placed(self, problem: Problem) -> Problem:
        """A problem at its field as the schema names it, with what the schema says of that field."""
        if self._type and problem.reason is Reason.CHECK:
            problem = replace(
                problem, path=FieldPath.of(self._structure.aliased(problem.path.steps, self._type.aliases))
            )
        return self._structure.explained(problem)

    def _as_answer(self, given: object) -> Json:
        from surefit.contract.python_types import as_answer

        is_own_type = self.spec in type(given).__mro__
        return self._type.as_answer(given) if self._type and is_own_type else as_answer(given)

    def _shape_misses(self, data: Json) -> list[Problem]:
        found: list[Problem] = []
        if not passes(self._validator, data):
            found += self._structure.innermost_misses(data) if self._structure.is_costly(data) else []
            found = found or misses(self._validator, data)
        if self._is_closed and self._structure.has_silent_object:
            found += self._structure.undeclared(data)
        return list(dict.fromkeys(found))

    def _with(self, **changes: object) -> Self:
        changed = object.__new__(type(self))
        changed.__setstate__(self.__getstate__() | changes)
        return changed

    def __getstate__(self) -> dict[str, Any]:
        names = "spec", "checks", "may_abstain", "_default_name", "_origin", "_is_closed", "_quotes_all"
        return {name: vars(self)[name] for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile()


class _Exact(Contract[Any]):
    exact = True


def _holds_types(spec: object) -> bool:
    """Tells `{"price": float}` from a JSON Schema."""
    if isinstance(spec, dict):
        return any(map(_holds_types, spec.values()))
    if isinstance(spec, list):
        return any(map(_holds_types, spec))
    return isinstance(spec, type | NewType) or get_origin(spec) is not None


def _run(checks: list[BoundCheck]) -> None:
    if problems := [problem for check in checks for problem in check.problems()]:
        raise ParseError(problems)


def _finite(data: Json) -> Json:
    """With null for NaN and infinity, which a default or a validator can make and JSON cannot say."""
    if isinstance(data, dict):
        return {key: _finite(child) for key, child in data.items()}
    if isinstance(data, list):
        return [_finite(child) for child in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data


def _quote_free_text(node: Schema) -> Schema:
    return node | {QUOTED: True} if is_free_text(node) else node

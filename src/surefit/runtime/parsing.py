"""Reading one reply against a contract, with no model."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, overload

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json
from surefit.base.problems import Repair
from surefit.contract import Context, Contract
from surefit.decide.inputs import Given, input_of
from surefit.decide.judge import DEFAULT_LIMITS, Verdict, checked, judge
from surefit.decide.steps import Flow
from surefit.exchange import Form, Mode, Reply
from surefit.exchange.outcome import Span
from surefit.reader import Limits
from surefit.runtime.drivers import AsyncDriver, run_offline

T = TypeVar("T")

_Source = Given | Literal[False] | None


@dataclass(frozen=True, slots=True)
class Parsed(Generic[T]):
    value: T
    data: Json
    """The JSON that the value was built from."""
    repairs: tuple[Repair, ...]
    spans: dict[str, Span]


@overload
def parse(
    text: str, contract: Contract[T] | type[T], *, source: _Source = ..., context: Context = ..., limits: Limits = ...
) -> Parsed[T]: ...
@overload
def parse(
    text: str, contract: object, *, source: _Source = ..., context: Context = ..., limits: Limits = ...
) -> Parsed[Any]: ...
def parse(
    text: str,
    contract: object,
    *,
    source: _Source = None,
    context: Context | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Parsed[Any]:
    """The one valid value in `text`, or `ParseError`.

    `source` is the input that the model read, which quoted values must stand in. False takes them on trust.
    """
    return _parsed(judge_text(text, Contract.of(contract), source, context or {}, limits))


@overload
async def aparse(
    text: str, contract: Contract[T] | type[T], *, source: _Source = ..., context: Context = ..., limits: Limits = ...
) -> Parsed[T]: ...
@overload
async def aparse(
    text: str, contract: object, *, source: _Source = ..., context: Context = ..., limits: Limits = ...
) -> Parsed[Any]: ...
async def aparse(
    text: str,
    contract: object,
    *,
    source: _Source = None,
    context: Context | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Parsed[Any]:
    """`parse` on the caller's loop, where its async checks then run."""
    return _parsed(await AsyncDriver(()).run(_judging(text, Contract.of(contract), source, context or {}, limits)))


def _parsed(verdict: Verdict) -> Parsed[Any]:
    if verdict.problems:
        raise ParseError(verdict.problems)
    return Parsed(verdict.value, verdict.data, verdict.repairs, verdict.spans)


def judge_text(
    text: str, contract: Contract[Any], source: _Source, context: Context, limits: Limits = DEFAULT_LIMITS
) -> Verdict:
    return run_offline(_judging(text, contract, source, context, limits))


def _judging(text: str, contract: Contract[Any], source: _Source, context: Context, limits: Limits) -> Flow[Verdict]:
    require_source(contract, source)
    sources = None if source is None or source is False else input_of(source).sources()
    verdict = judge(Reply(text), contract, Form(Mode.PROMPT, contract.schema), sources, limits=limits, context=context)
    return (yield from checked(verdict, contract, context)) if contract.checks else verdict


def require_source(contract: Contract[Any], source: object) -> None:
    if source is None and contract.has_quoted:
        raise ContractError(
            "The contract has quoted values, which must stand in the input. "
            "Give that as source=, or pass source=False to leave them unchecked."
        )

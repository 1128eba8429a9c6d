"""What a call ends in when the model gives no acceptable value."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, dumps
from surefit.contract import Contract
from surefit.exchange.outcome import Outcome

T = TypeVar("T")


@dataclass(frozen=True)
class Default:
    """End in this value, which must satisfy the contract."""

    value: object


@dataclass(frozen=True)
class Review:
    """End with no value, and leave the input in the ledger's queue for a person."""


Fallback: TypeAlias = Default | Review | Callable[[Outcome[Any]], object] | None


def check_fallback(fallback: Fallback, contract: Contract[Any], has_ledger: bool) -> None:
    if isinstance(fallback, Default):
        checked(fallback.value, contract, "The default value")
    elif isinstance(fallback, Review):
        if not has_ledger:
            raise ContractError('Review() keeps its queue in a ledger: add ledger="surefit.db".')
    elif fallback is not None and (
        not callable(fallback) or isinstance(fallback, type) or inspect.iscoroutinefunction(fallback)
    ):
        raise ContractError(f"fallback must be Default(value), Review() or a plain function, not {fallback!r}.")


def fall_back(outcome: Outcome[T], fallback: Fallback, contract: Contract[T]) -> Outcome[T]:
    """The failed outcome, with the fallback's value if it gives one."""
    if fallback is None or isinstance(fallback, Review):
        return outcome
    given = fallback.value if isinstance(fallback, Default) else fallback(outcome)
    data, value = checked(given, contract, "The fallback's value")  # built anew, so no two calls share it
    return replace(outcome, _value=value, data=data)


def checked(given: object, contract: Contract[T], what: str) -> tuple[Json, T]:
    """A value that the caller supplied, as JSON and as the contract builds it."""
    try:
        data, is_plain = contract.decode(dumps(given)), True
    except (TypeError, ValueError):
        data, is_plain = contract.dump(given), False
    try:
        value = contract.build(data)
    except ParseError as error:
        problems = "; ".join(map(str, error.problems))
        raise ContractError(f"{what} does not satisfy the contract: {problems}") from None
    if not is_plain and type(value) is type(given) and value != given:  # a secret, or a validator that converts
        raise ContractError(f"{what} changes when it is written as JSON and read again. Give it as plain JSON data.")
    return data, value

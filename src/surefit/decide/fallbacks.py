"""What a call ends in when the model gives no acceptable value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from surefit.base.errors import ContractError
from surefit.exchange.outcome import Outcome


@dataclass(frozen=True)
class Default:
    """End in this value, which must satisfy the contract."""

    value: object


@dataclass(frozen=True)
class Review:
    """End with no value, and leave the input in the ledger's queue for a person."""


Fallback: TypeAlias = Default | Review | Callable[[Outcome[Any]], object] | None


def check_fallback(fallback: object) -> None:
    is_function = callable(fallback) and not isinstance(fallback, type)
    if not (is_function or isinstance(fallback, Default | Review | None)):
        raise ContractError(f"fallback must be Default(value), Review() or a function, not {fallback!r}.")

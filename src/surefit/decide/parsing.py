"""Reading one reply against a contract, with no model."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

from surefit.base.jsontext import Json
from surefit.base.problems import Repair
from surefit.contract import Contract
from surefit.reader import Limits, read

T = TypeVar("T")

_DEFAULT_LIMITS = Limits()


@dataclass(frozen=True, slots=True)
class Parsed(Generic[T]):
    value: T
    data: Json
    """The JSON that the value was built from."""
    repairs: tuple[Repair, ...]


@overload
def parse(text: str, contract: Contract[T] | type[T], *, limits: Limits = ...) -> Parsed[T]: ...
@overload
def parse(text: str, contract: object, *, limits: Limits = ...) -> Parsed[Any]: ...
def parse(text: str, contract: object, *, limits: Limits = _DEFAULT_LIMITS) -> Parsed[Any]:
    """The one valid value in `text`, or `ParseError`."""
    held = Contract.of(contract)
    reading = read(text, accepts=held.fits, schemas=[held.schema], exact=held.exact, limits=limits)
    return Parsed(held.build(reading.data), reading.data, reading.repairs)

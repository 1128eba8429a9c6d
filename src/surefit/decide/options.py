"""An extractor's options, declared once, and the fallbacks that it may declare."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from surefit.base.errors import ContractError
from surefit.contract import Context
from surefit.decide.assessing import Assessor
from surefit.exchange import Mode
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


if TYPE_CHECKING:
    from os import PathLike

    from surefit.providers.secrets import Secret

DEFAULT_RETRIES = 2
DEFAULT_NEAREST = 8


class Options(TypedDict, total=False):
    instructions: str | Callable[[Context], str | Awaitable[str]] | None
    """What to tell the model first, or a function that gives it for a call's context."""
    examples: "Iterable[tuple[str | PathLike[str], object] | Mapping[str, object]]"
    """Each a text or a file, and its expected value."""
    nearest: int | None
    """Show each call only this many examples: those most like its input."""
    learn: bool
    """Add the task's reviewed rows in the ledger to the examples that are picked from."""
    split: int | None
    """Read a longer input in overlapping parts of about this many characters."""
    ocr: bool
    """Read scans and photos as text on this machine, and send no image."""
    password: "str | Secret | None"
    """Opens encrypted PDFs. It is never stored."""
    retries: int
    """Further answers that each model may give after its first."""
    fallback: Fallback
    """What a failed call ends in. With none, it raises `ExtractionError`."""
    deadline: float | None
    """Seconds for a whole call."""
    calibration: Assessor | None
    """Gives each field a confidence, and holds back the answers that are too doubtful."""
    base_url: str | None
    api_key: str | None
    max_tokens: int | None
    """The first token limit, which is raised if a reply is cut."""
    mode: str | None
    """Pins one of schema, tool, json and prompt."""
    ledger: "str | PathLike[str] | None"
    """The SQLite file that keeps every call."""
    name: str | None
    """The task's, which its corrections belong to. By default the contract's."""


def check_options(options: Options, has_tools: bool) -> None:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"There is no option {min(unknown)!r}, only {', '.join(Options.__annotations__)}.")
    if options.get("retries", DEFAULT_RETRIES) < 0:
        raise ContractError("retries must be 0 or more.")
    for name in ("max_tokens", "nearest", "deadline"):
        check_positive(name, options.get(name))
    if (split := options.get("split")) is not None and not (type(split) is int and split > 1):
        raise ContractError(f"split must be a number of characters, such as 8000, not {split!r}.")
    if (mode := options.get("mode")) not in (None, *Mode) or (mode == Mode.AGENT and not has_tools):
        raise ContractError(f"mode must be schema, tool, json or prompt, not {mode!r}.")
    if not (isinstance(instructions := options.get("instructions") or "", str) or callable(instructions)):
        raise ContractError(f"instructions must be text or a function of the context, not {instructions!r}.")


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, int | float) and value > 0):
        raise ContractError(f"{name} must be a number above 0, not {value!r}.")

"""An extractor's options, declared once."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, TypedDict

from surefit.base.errors import ConfigError
from surefit.base.jsontext import Json, Path
from surefit.contract import Context
from surefit.decide.call import Fallback
from surefit.decide.conversation import Turn
from surefit.decide.judge import Verdict
from surefit.decide.steps import Flow
from surefit.exchange import Mode
from surefit.job import JobSpec

if TYPE_CHECKING:
    from os import PathLike

    from surefit.ledger import Ledger
    from surefit.providers.secrets import Secret
    from surefit.runtime.models import ModelLike
    from surefit.runtime.senders import Sender

DEFAULT_NEAREST = 8


class Assessor(Protocol):
    """Says how far to trust a valid answer. Pure, and fit to be pickled."""

    def admit(self, job: JobSpec) -> None:
        """Raise `ContractError` for a job that it was not made for."""

    def describe(self) -> Json:
        """What a run keeps of it among its settings. Equal only for assessors that give the same verdicts."""

    def wants_logprobs(self, rank: int) -> bool: ...

    def follow_up(self, verdict: Verdict, turn: Turn, opposed: Sequence[Path] | None = None) -> Flow[Verdict]:
        """`opposed` is where a second opinion differs, if one was asked."""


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
    scan: bool
    """Take every page as a scan, whatever text it has: as an image, or with `ocr` through OCR."""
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
    second_opinion: "ModelLike | None"
    """Another model to ask too. An answer on which the two differ goes on as `uncertain`."""
    senders: "Sequence[Sender]"
    """What each request passes through, to share with other extractors. By default a circuit breaker of its own."""
    base_url: str | None
    api_key: str | None
    max_tokens: int | None
    """The first token limit, which is raised if a reply is cut."""
    mode: str | None
    """Pins one of schema, tool, json and prompt."""
    ledger: "str | PathLike[str] | Ledger | None"
    """The SQLite file that keeps every call."""
    name: str | None
    """The task's, which its corrections belong to. By default the contract's."""
    share_corrections: bool
    """Merge a correction into every call with the same input, for a task in which the text alone decides."""
    version: str | None
    """Stands for the code of your functions. Stored replies are reused until you change it."""
    trial: bool
    """Only measure the models: merge no correction, and queue nothing."""
    logprobs: bool
    """Ask for the log-probabilities of each reply's tokens."""


def check_options(options: Options, has_tools: bool) -> None:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"There is no option {min(unknown)!r}, only {', '.join(Options.__annotations__)}.")
    if has_tools and options.get("second_opinion"):
        raise ConfigError("A second opinion would run an agent's tools again. second_opinion= is for an Extractor.")
    if options.get("retries", 0) < 0:
        raise ConfigError("retries must be 0 or more.")
    for name in ("max_tokens", "nearest", "deadline"):
        check_positive(name, options.get(name))
    if (split := options.get("split")) is not None and not (type(split) is int and split > 1):
        raise ConfigError(f"split must be a number of characters, such as 8000, not {split!r}.")
    if (mode := options.get("mode")) not in (None, *Mode) or (mode == Mode.AGENT and not has_tools):
        raise ConfigError(f"mode must be schema, tool, json or prompt, not {mode!r}.")
    if not (isinstance(instructions := options.get("instructions") or "", str) or callable(instructions)):
        raise ConfigError(f"instructions must be text or a function of the context, not {instructions!r}.")


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, int | float) and value > 0):
        raise ConfigError(f"{name} must be a number above 0, not {value!r}.")

"""Errors, by whose fault they are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from surefit.base.jsontext import Path
from surefit.base.paths import as_path
from surefit.base.problems import Problem


class SurefitError(Exception):
    """The base of every error that surefit raises."""


class ContractError(SurefitError):
    """The caller's mistake: a wrong contract, option or file."""


class InputError(ContractError):
    """An input, or a file of rows or labels, is missing or cannot be read."""


class ConfigError(ContractError):
    """An option, a job file or the installation is wrong."""


class ParseError(SurefitError):
    """A reply has no single valid reading."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = list(problems)
        self.reason = problems[0].reason

    def __str__(self) -> str:
        return f"{self.reason}: " + "; ".join(map(str, self.problems[:10]))


class CheckError(SurefitError, ValueError):
    """Raised by a check to say which field is wrong.

    `path` is such as `"items[0].price"`, or a tuple of its steps. A list of paths names several fields.
    """

    def __init__(self, message: str, path: str | Path | list[str | Path] = "") -> None:
        super().__init__(message)
        if isinstance(path, list) and any(isinstance(step, int) for step in path):
            path = cast(Path, tuple(path))
        self.paths = [as_path(each) for each in path or [""]] if isinstance(path, list) else [as_path(path)]
        self.path = self.paths[0]


class ProviderError(SurefitError):
    """The service's fault. An outage is `transient`; a bad key, no credit or an unknown model is not."""

    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


class ToolError(SurefitError):
    """Raised by an agent's tool to tell the model what went wrong. Any other exception propagates."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into its install line."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"{error.name} is not installed. In surefit's folder, run: pip install '.[{extra}]'"
        ) from error

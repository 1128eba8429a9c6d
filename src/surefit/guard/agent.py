"""A tool loop on the extractor's own retry rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, Unpack, overload

from surefit.base.errors import ContractError
from surefit.contract import Contract
from surefit.decide.options import Options
from surefit.decide.tools import describe
from surefit.guard.extractor import Extractor
from surefit.guard.models import ModelSpec

T = TypeVar("T")


class Agent(Extractor[T]):
    """An extractor whose model may call `tools`, which are plain typed functions, before it answers.

    A step is one turn of the model: tool calls, or the final answer. Rejected answers are counted by `retries`.
    """

    @overload
    def __init__(
        self,
        contract: Contract[T] | type[T],
        model: ModelSpec | Sequence[ModelSpec],
        *,
        tools: Iterable[Callable[..., object]],
        max_steps: int = ...,
        **options: Unpack[Options],
    ) -> None: ...
    @overload
    def __init__(
        self: Agent[Any],
        contract: object,
        model: ModelSpec | Sequence[ModelSpec],
        *,
        tools: Iterable[Callable[..., object]],
        max_steps: int = ...,
        **options: Unpack[Options],
    ) -> None: ...
    def __init__(
        self,
        contract: Any,
        model: ModelSpec | Sequence[ModelSpec],
        *,
        tools: Iterable[Callable[..., object]],
        max_steps: int = 10,
        **options: Unpack[Options],
    ) -> None:
        self.tools = [describe(function) for function in tools]
        self.max_steps = max_steps
        if len({tool.name for tool in self.tools}) < len(self.tools):
            raise ContractError("Two tools have the same name.")
        if max_steps < 1:
            raise ContractError("max_steps must be 1 or more.")
        super().__init__(contract, model, **options)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"tools": [tool.function for tool in self.tools], "max_steps": self.max_steps}

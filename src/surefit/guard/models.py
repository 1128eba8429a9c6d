"""From what a user names as a model to a `Model`."""

import zlib
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import TypeAlias

from surefit.base import blocking
from surefit.base.errors import ContractError
from surefit.exchange import Reply, Request
from surefit.model import Model

ModelFunction: TypeAlias = Callable[[list[dict[str, str]]], str | Awaitable[str]]
ModelSpec: TypeAlias = str | Model | ModelFunction


class FunctionModel(Model):
    """A plain function from chat messages to text."""

    def __init__(self, function: ModelFunction) -> None:
        self.function = function
        # A ledger knows a model by its name, and must not answer a changed function from an old one's replies.
        digest = zlib.crc32(repr(list(_traits(function))).encode())
        self.name = f"function:{getattr(function, '__name__', type(function).__name__)}-{digest:08x}"

    def send(self, request: Request) -> Reply:
        return self._reply(blocking.call(self._bound(request)))

    async def asend(self, request: Request) -> Reply:
        return self._reply(await blocking.acall(self._bound(request)))

    def _bound(self, request: Request) -> Callable[[], object]:
        return partial(self.function, [{"role": turn.role, "content": turn.content} for turn in request.messages])

    def _reply(self, text: object) -> Reply:
        if not isinstance(text, str):
            raise ContractError(f"{self.name} must return the reply's text, not {type(text).__name__}.")
        return Reply(text)


def _traits(part: object) -> Iterator[object]:
    """What tells functions apart and stays the same from run to run: their code, and the strings bound to them."""
    inner: Sequence[object] = ()
    match part:
        case str() | int() | float():
            yield part
        case partial():
            inner = (part.func, *part.args, *part.keywords.values())
        case MethodType():
            inner = (part.__func__, *_strings(getattr(part.__self__, "__dict__", {}).values()))
        case FunctionType():
            bound = [cell.cell_contents for cell in part.__closure__ or () if cell != CellType()]
            bound += [*(part.__defaults__ or ()), *(part.__kwdefaults__ or {}).values()]
            inner = (part.__code__, *_strings(bound))
        case CodeType():
            yield part.co_code, part.co_names
            inner = part.co_consts
        case _ if callable(part) and isinstance(part.__call__, MethodType):
            inner = (part.__call__,)
    for each in inner:
        yield from _traits(each)


def _strings(values: Iterable[object]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def resolve_models(
    spec: ModelSpec | Sequence[ModelSpec], base_url: str | None = None, api_key: str | None = None
) -> tuple[Model, ...]:
    specs = list(spec) if isinstance(spec, list | tuple) else [spec]
    if not specs:
        raise ContractError("The list of models is empty.")
    if len(specs) > 1 and (base_url or api_key):
        raise ContractError(
            "A URL and a key belong to one model. In a list, give each its own surefit.providers.Endpoint."
        )
    return tuple(resolve_model(each, base_url, api_key) for each in specs)


def resolve_model(spec: object, base_url: str | None = None, api_key: str | None = None) -> Model:
    if isinstance(spec, str) and not spec.startswith("local:"):
        from surefit.providers import Endpoint

        return Endpoint(spec, base_url=base_url, api_key=api_key)
    if base_url or api_key:
        raise ContractError("base_url and api_key go with a served model's name, such as compatible:NAME.")
    if isinstance(spec, str):
        from surefit.local import LocalModel

        return LocalModel(spec.removeprefix("local:"))
    if isinstance(spec, Model):
        return spec
    if callable(spec):
        return FunctionModel(spec)
    raise ContractError(f"A model is a name such as openai:NAME, an Endpoint or a function, not {spec!r}.")

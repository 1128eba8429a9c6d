"""From what a user names as a model to a `Model`."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeAlias

from surefit import identity
from surefit.base import blocking
from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.exchange import Reply, Request
from surefit.model import Abilities, Model

ModelFunction: TypeAlias = Callable[[list[dict[str, str]]], str | Awaitable[str]]
ModelLike: TypeAlias = str | Model | ModelFunction


class FunctionModel(Model):
    """A plain function from chat messages to text."""

    def __init__(self, function: ModelFunction) -> None:
        self.function = function
        self.name = f"function:{getattr(function, '__name__', type(function).__name__)}-{identity.checksum(function)}"

    @property
    def traits(self) -> Json:
        return identity.digest(self.function)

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


def resolve_models(
    spec: ModelLike | Sequence[ModelLike], base_url: str | None = None, api_key: str | None = None
) -> tuple[Model, ...]:
    specs = list(spec) if isinstance(spec, list | tuple) else [spec]
    if not specs:
        raise ContractError("The list of models is empty.")
    if len(specs) > 1 and (base_url or api_key):
        raise ContractError(
            "A URL and a key belong to one model. In a list, give each its own surefit.providers.Endpoint."
        )
    models = tuple(resolve_model(each, base_url, api_key) for each in specs)
    currencies = {model.currency for model in models}
    if len(currencies) > 1 and len({model.currency for model in models if model.price(1, 1) is not None}) > 1:
        raise ContractError(f"The models are priced in {' and '.join(sorted(currencies))}. Give all prices in one.")
    return models


def abilities_of(spec: ModelLike, traits: str | None = None) -> Abilities:
    """What a model can do, with no key, no extra and no weights.

    With the `traits` that a job holds for it, `spec` is a stored model's name, which may be a function's.
    """
    from surefit.local import LocalAbilities
    from surefit.providers import ServedAbilities
    from surefit.providers.profiles import PROFILES

    if not isinstance(spec, str):
        return resolve_model(spec)
    prefix, _, name = spec.partition(":")
    if prefix == "local":
        return LocalAbilities(name, traits)
    if prefix in PROFILES or traits is None:
        return ServedAbilities(spec)
    plain = Abilities()
    plain.name, plain.takes_images = spec, True  # whatever it was shown, it has answered
    return plain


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

"""From what a user names as a model to a `Model`."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from surefit import identity
from surefit.base import blocking
from surefit.base.errors import ConfigError, ContractError
from surefit.base.jsontext import Json, sha256
from surefit.exchange import Reply, Request
from surefit.job import JobSpec
from surefit.model import NOT_SERVED, Abilities, Model

ModelFunction: TypeAlias = Callable[[list[dict[str, str]]], str | Awaitable[str]]
ModelLike: TypeAlias = str | Model | ModelFunction

AS_SECOND = "/second"
"""Ends the traits of a second opinion's model, so that its job is not taken for one that escalates to that model."""


class FunctionModel(Model):
    """A plain function from chat messages to text."""

    def __init__(self, function: ModelFunction) -> None:
        self.function = function
        self.name = f"function:{getattr(function, '__name__', type(function).__name__)}"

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


class Wrapper(Model):
    """A model that passes its requests on to another."""

    model: Model
    own_traits: Sequence[Json] = ()

    @property
    def traits(self) -> Json:
        return _traits(self, identity.digest)


def function_in(model: Abilities) -> FunctionModel | None:
    """The user's function that answers for a model, if one does."""
    if isinstance(model, Wrapper):
        return function_in(model.model)
    return model if isinstance(model, FunctionModel) else None


def _traits(model: Abilities, digest: Callable[[object], Json]) -> Json:
    if isinstance(model, Wrapper):
        return [_traits(model.model, digest), *model.own_traits]
    return digest(model.function) if isinstance(model, FunctionModel) else model.traits


def with_code(
    job: JobSpec, models: Sequence[Abilities], tools: Sequence[object], checks: Sequence[object], version: str | None
) -> JobSpec:
    """The job with the digests of its models' traits and of the user's functions, or with the `version` of those."""

    def digested(digest: Callable[[object], Json], check_digest: Callable[[object], str]) -> JobSpec:
        own = [_traits(each, digest) for each in models]
        traits = [sha256(each)[:16] if each else "" for each in ([*map(digest, tools)], *own)]
        traits[-1] += AS_SECOND * job.second_opinion
        return replace(job, traits=traits, checks=[*map(check_digest, checks)])

    functions = {rank: found for rank, each in enumerate(models) if (found := function_in(each))}
    if version is not None:
        job = digested(lambda _: [version], lambda _: sha256(version)[:16])
        return job if tools or functions else replace(job, traits=[sha256(version)[:16], *job.traits[1:]])
    if not (functions or tools or checks):
        return digested(identity.digest, identity.digest)
    from surefit.identity import legacy

    names = list(job.models)
    for rank, each in functions.items():
        name = names[rank].name.replace(each.name, f"{each.name}-{legacy.checksum(each.function)}", 1)
        names[rank] = names[rank]._replace(name=name)
    former = replace(digested(legacy.digest, legacy.checksum), models=names)
    return replace(digested(identity.digest, identity.digest), former=former)


def local_source(spec: object) -> str | None:
    """The folder, or the name on the hub, of a model that is written as local:NAME."""
    return spec.removeprefix("local:") if isinstance(spec, str) and spec.startswith("local:") else None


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


def resolve_second(spec: ModelLike, answering: Sequence[Model]) -> Model:
    """The model that gives a second opinion on these."""
    second = _beside(spec, answering[0])
    twins = [each for each in answering if (each.name, each.base_url) == (second.name, second.base_url)]
    if (second.base_url or local_source(second.name)) and any(each.traits == second.traits for each in twins):
        raise ConfigError(
            f"{second.name} would agree with its own answers. Take the second opinion from another model."
        )
    return second


def _beside(spec: ModelLike, first: Model) -> Model:
    """A name at the first model's provider takes that one's address and key, so that no row goes round a proxy."""
    if isinstance(first, Wrapper):
        return _beside(spec, first.model)
    if isinstance(spec, str) and first.base_url and spec.partition(":")[0] == first.name.partition(":")[0]:
        from surefit.providers import Endpoint

        if isinstance(first, Endpoint):
            return first.beside(spec)
    return resolve_model(spec)


def abilities_of(spec: ModelLike, traits: str | None = None) -> Abilities:
    """What a model can do, with no key, no extra and no weights.

    With the `traits` that a job holds for it, `spec` is a stored model's name, which may be a function's.
    """
    from surefit.local import LocalAbilities
    from surefit.providers import ServedAbilities
    from surefit.providers.profiles import PROFILES

    if not isinstance(spec, str):
        return resolve_model(spec)
    if source := local_source(spec):
        return LocalAbilities(source, traits)
    if spec.partition(":")[0] in PROFILES or traits is None:
        return ServedAbilities(spec)
    plain = Abilities()
    plain.name, plain.takes_images = spec, True  # whatever it was shown, it has answered
    return plain


def resolve_model(spec: object, base_url: str | None = None, api_key: str | None = None) -> Model:
    source = local_source(spec)
    if isinstance(spec, str) and not source:
        from surefit.providers import Endpoint

        return Endpoint(spec, base_url=base_url, api_key=api_key)
    if base_url or api_key:
        if isinstance(spec, Model):
            return spec.moved(base_url, api_key)
        raise ConfigError(NOT_SERVED)
    if source:
        from surefit.encoder import EncoderModel
        from surefit.local import LocalAbilities, LocalModel

        named = LocalAbilities(source)
        return (EncoderModel if named.trained and named.trained.fields else LocalModel)(named.source)
    if isinstance(spec, Model):
        return spec
    if callable(spec):
        return FunctionModel(spec)
    raise ContractError(f"A model is a name such as openai:NAME, an Endpoint or a function, not {spec!r}.")

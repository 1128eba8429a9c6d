"""What a served model can be asked, known from its name alone."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from surefit.base.jsontext import Json, Schema, dumps
from surefit.dialects import PLAIN, Dialect, adapt
from surefit.exchange import Form, Mode, Request
from surefit.model import Abilities, guess_tokens
from surefit.providers.images import ImageLimits
from surefit.providers.prices import Tariff
from surefit.providers.profiles import PROFILES, profile_for
from surefit.providers.quirks import REPLY_NEUTRAL, Profile
from surefit.providers.wire import TokenCounts, offered


class ServedAbilities(Abilities):
    """Takes the arguments of `Endpoint` that bear on what is asked. It needs no key and no address."""

    def __init__(
        self, spec: str, *, base_url: str | None = None, profile: Profile | None = None, **overrides: Any
    ) -> None:
        self.name = spec
        self.profile = profile_for(spec, base_url, profile, overrides)
        usual = profile_for(spec, base_url, None, {}) if spec.partition(":")[0] in PROFILES else Profile()
        self.traits = _departures(self.profile, usual) or None
        self.modes = self.profile.modes
        self.max_output_tokens = self.profile.max_output_tokens
        self.thinking_tokens = self.profile.thinking_tokens
        self.takes_images = self.profile.takes_images
        self.currency = self.profile.currency

    def count_tokens(self, request: Request) -> int:
        """Hosted providers also bill for the schema beside the messages, where others only mask by it."""
        is_billed = request.mode is Mode.SCHEMA and self.profile.needs_key
        tools = (request.answer,) if is_billed else offered(request)
        beside = "".join(tool.description + dumps(tool.form.schema) for tool in tools)
        return super().count_tokens(request) + guess_tokens(beside)

    def price(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float | None:
        tariff = Tariff(self.name.partition(":")[2].strip(), self.profile.price_list, self.profile.prices)
        return tariff.cost(TokenCounts(input_tokens, output_tokens, cached_tokens))

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        profile = self.profile
        if mode in (Mode.JSON, Mode.PROMPT):
            return adapt(schema, PLAIN, mode, object_root=mode is Mode.JSON)
        if mode is Mode.SCHEMA:
            return adapt(schema, profile.dialect, mode, object_root=profile.object_root)
        form = adapt(schema, profile.dialect, mode, object_root=True) if mode in profile.dialect_tools else None
        return form or adapt(schema, profile.tool_dialect, mode, object_root=True)


def _departures(profile: Profile, usual: Profile) -> dict[str, Json]:
    """Only the user's own choices count, so that a release with better defaults discards no paid reply."""
    return {
        name: _in_order(value)
        for name, value in vars(profile).items()
        if name not in REPLY_NEUTRAL and value != getattr(usual, name)
    }


def _in_order(value: object) -> Json:
    """JSON that is the same in every process, however the value was written."""
    match value:
        case Dialect() | ImageLimits():
            return _in_order(asdict(value))
        case Mapping():
            return {str(key): _in_order(value[key]) for key in sorted(value, key=str)}
        case frozenset() | set():
            return sorted(value)
        case list() | tuple():
            return [_in_order(item) for item in value]
    return value

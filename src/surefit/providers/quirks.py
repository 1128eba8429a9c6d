"""The ways in which one provider differs from another."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from surefit import dialects
from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.dialects import Dialect
from surefit.exchange import Mode
from surefit.providers.anthropic import Anthropic
from surefit.providers.chat import ChatCompletions
from surefit.providers.gemini import Gemini
from surefit.providers.images import ImageLimits
from surefit.providers.ollama import Ollama
from surefit.providers.prices import check_prices
from surefit.providers.responses import Responses
from surefit.providers.wire import CACHE_MARKS, Wire

WIRES: dict[str, Wire] = {
    "chat": ChatCompletions(),
    "responses": Responses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "ollama": Ollama(),
}


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The defaults describe a Chat Completions server of which nothing is known."""

    wire: str = "chat"
    base_url: str | None = field(default=None, repr=False)
    bare_path: str = ""
    """Added to a base URL that has no path."""
    key_variables: tuple[str, ...] = ()
    needs_key: bool = False
    key_header: str = "Authorization"
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    modes: tuple[Mode, ...] = tuple(Mode)
    dialect: Dialect = dialects.GENERIC
    object_root: bool = True
    """The schema mode takes only an object at the root."""
    dialect_tools: tuple[Mode, ...] = (Mode.TOOL, Mode.AGENT)
    """The modes whose tools go out in `dialect` where it can express them."""
    tool_dialect: Dialect = dialects.GENERIC
    """For all other tools."""

    parameters: Mapping[str, Json] = field(default_factory=lambda: {"temperature": 0, "seed": 7})
    """Sent with every request, until the model refuses them."""
    switches: Mapping[str, Json] = field(default_factory=dict)
    """Parameters that surefit depends on. A user's `parameters` add to them."""
    mode_parameters: Mapping[Mode, Mapping[str, Json]] = field(default_factory=dict)
    limit_field: str = "max_tokens"
    max_output_tokens: int = 32_768
    thinking_tokens: int = 0
    max_context: int = 0
    """The largest context to ask for, where the client sets its size."""
    concurrency: int = 8

    needs_reasoning: bool = False
    """With tools, every assistant turn must carry `reasoning_content`."""
    quota_is_a_rate: bool = False
    """`insufficient_quota` means tokens per minute, not money."""
    has_responses: bool = False
    """It also serves the Responses API, where its newest models take the tools that they refuse on Chat."""
    takes_foreign_calls: bool = True
    """A history may hold calls to tools that are not on offer. Otherwise they are told in words."""
    takes_images: bool = True
    image_limits: ImageLimits = ImageLimits()  # noqa: RUF009 (it is frozen)

    caching: str | None = None
    """How the shared prefix is marked, where a provider caches nothing or too much unasked: a key of `CACHE_MARKS`."""
    batch_api: str | None = None
    """Whose protocol for half-price batches it speaks: `openai`, `anthropic` or `gemini`."""
    price_list: str | None = None
    """The provider's id in genai-prices."""
    prices: Mapping[str, float] | None = None
    """The user's own, for a million tokens: `input`, `output`, and if they differ, `cached` and `cache_write`."""
    currency: str = "USD"

    def __post_init__(self) -> None:
        if self.wire not in WIRES:
            raise ContractError(f"Unknown wire format {self.wire!r}. Use one of: {', '.join(WIRES)}.")
        if not self.modes or not set(self.modes) <= set(Mode):
            raise ContractError(f"modes must list some of: {', '.join(Mode)}.")
        if self.caching not in (None, *CACHE_MARKS):
            raise ContractError(f"caching must be None or one of: {', '.join(CACHE_MARKS)}.")
        if self.prices is not None:
            check_prices(self.prices)
        elif self.currency != "USD":
            raise ContractError(f"List prices are in USD. For {self.currency}, give your own with prices=.")
        object.__setattr__(self, "modes", tuple(map(Mode, self.modes)))
        if isinstance(self.key_variables, str):
            object.__setattr__(self, "key_variables", (self.key_variables,))


REPLY_NEUTRAL = frozenset(
    {"base_url", "bare_path", "key_variables", "needs_key", "key_header", "headers", "concurrency", "quota_is_a_rate"}
    | {"limit_field", "max_output_tokens", "thinking_tokens", "needs_reasoning", "has_responses"}
    | {"takes_images", "caching", "batch_api", "price_list", "prices", "currency"}
)
"""The fields that can change while a complete reply stays what it was."""

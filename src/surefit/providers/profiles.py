"""What each provider and model can do, as data. From the providers' documents and SDKs of December 2026."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from surefit import dialects
from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.dialects import Dialect
from surefit.exchange import Mode
from surefit.providers.images import ImageLimits
from surefit.providers.prices import check_prices
from surefit.providers.wire import CACHE_MARKS, Wire
from surefit.providers.wires.anthropic import Anthropic
from surefit.providers.wires.chat import ChatCompletions
from surefit.providers.wires.gemini import Gemini
from surefit.providers.wires.ollama import Ollama
from surefit.providers.wires.responses import Responses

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
    batch_line_bytes: int | None = None
    """A request that is larger than this fails its whole batch."""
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
    | {"takes_images", "caching", "batch_api", "batch_line_bytes", "price_list", "prices", "currency"}
)
"""The fields that can change while a complete reply stays what it was."""


SCHEMA, TOOL, JSON, PROMPT, AGENT = Mode
_COLD: dict[str, Json] = {"temperature": 0}
_THINKING = 8192
_OPENAI_IMAGES = ImageLimits(side=8000, pixels=29_000_000, size=20_000_000, total_size=45_000_000, side_of_many=8000)
_CLAUDE: dict[str, Any] = {
    "wire": "anthropic",
    "modes": (SCHEMA, TOOL, PROMPT, AGENT),
    "dialect": dialects.ANTHROPIC,
    "dialect_tools": (TOOL,),  # the limits on strict tools are summed over a request
    "parameters": {},
    "max_output_tokens": 64_000,
    "takes_foreign_calls": False,
    "image_limits": ImageLimits(side=8000, size=5_000_000, total_size=30_000_000, count=600, side_of_many=2000),
    "caching": "cache_control",
}
_GEMINI: dict[str, Any] = {
    "wire": "gemini",
    "key_header": "x-goog-api-key",
    "dialect": dialects.GEMINI,
    "object_root": False,
    "max_output_tokens": 65_536,
    "thinking_tokens": _THINKING,
    "takes_foreign_calls": False,
    "price_list": "google",
}


def _hosted(base_url: str | None, *key_variables: str, **more: Any) -> Profile:
    return Profile(base_url=base_url, key_variables=key_variables, needs_key=True, **more)


_OPENAI = _hosted(
    "https://api.openai.com/v1",
    "OPENAI_API_KEY",
    wire="responses",
    dialect=dialects.OPENAI,
    limit_field="max_completion_tokens",
    image_limits=_OPENAI_IMAGES,
    batch_api="openai",
    price_list="openai",
)

PROFILES: dict[str, Profile] = {
    "openai": _OPENAI,
    "openai-responses": _OPENAI,
    "azure": _hosted(
        None,
        "AZURE_OPENAI_API_KEY",
        bare_path="/openai/v1",
        key_header="api-key",
        dialect=dialects.AZURE,
        dialect_tools=(TOOL,),  # strict tools rule out parallel calls
        mode_parameters={TOOL: {"parallel_tool_calls": False}},
        limit_field="max_completion_tokens",
        thinking_tokens=_THINKING,  # a deployment's name does not say whether it reasons
        has_responses=True,
        image_limits=replace(_OPENAI_IMAGES, count=50),
        price_list="azure",
    ),
    "anthropic": _hosted(
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        key_header="x-api-key",
        batch_api="anthropic",
        price_list="anthropic",
        **_CLAUDE,
    ),
    "gemini": _hosted(
        "https://generativelanguage.googleapis.com/v1beta",
        "GOOGLE_API_KEY",
        "GEMINI_API_KEY",
        batch_api="gemini",
        **_GEMINI,
    ),
    "vertex": _hosted("https://aiplatform.googleapis.com/v1/publishers/google", "GOOGLE_VERTEX_API_KEY", **_GEMINI),
    "bedrock": _hosted(None, "AWS_BEARER_TOKEN_BEDROCK", bare_path="/v1", thinking_tokens=_THINKING, price_list="aws"),
    "deepseek": _hosted(
        "https://api.deepseek.com/beta",  # `strict` is ignored outside /beta
        "DEEPSEEK_API_KEY",
        modes=(TOOL, JSON, PROMPT, AGENT),
        dialect=dialects.DEEPSEEK,
        dialect_tools=(TOOL,),  # strict and other tools cannot be mixed
        parameters=_COLD,
        mode_parameters={TOOL: {"thinking": {"type": "disabled"}}},
        max_output_tokens=65_536,
        thinking_tokens=_THINKING,
        needs_reasoning=True,
        takes_foreign_calls=False,  # it wants each call's reasoning back
        takes_images=False,  # but for the flash models
        price_list="deepseek",
    ),
    "qwen": _hosted(
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        dialect=dialects.INLINED,
        switches={"enable_thinking": False},  # thinking rules out forced tools and JSON mode
        mode_parameters={SCHEMA: {"response_format": {"json_schema": {"strict": True}}}},  # its guide to JSON mode
        quota_is_a_rate=True,
        batch_api="openai",
        batch_line_bytes=6_000_000,
    ),
    "kimi": _hosted(
        "https://api.moonshot.ai/v1",
        "MOONSHOT_API_KEY",
        "MOONSHOTAI_API_KEY",
        modes=(SCHEMA, JSON, PROMPT, AGENT),
        dialect=dialects.KIMI,
        parameters={},
        limit_field="max_completion_tokens",
        thinking_tokens=_THINKING,
        needs_reasoning=True,
        takes_foreign_calls=False,
        price_list="moonshotai",
    ),
    "glm": _hosted(
        "https://api.z.ai/api/paas/v4",
        "ZAI_API_KEY",
        modes=(JSON, PROMPT, AGENT),
        dialect=dialects.INLINED,
        parameters=_COLD,
        thinking_tokens=_THINKING,
        price_list="zai",
    ),
    # The next six follow vercel/ai and pydantic-ai of August 2026, recorded traffic, and the reports named.
    "doubao": _hosted(
        "https://ark.cn-beijing.volces.com/api/v3", "ARK_API_KEY", parameters=_COLD, thinking_tokens=_THINKING
    ),
    "minimax": _hosted(
        "https://api.minimax.io/v1",
        "MINIMAX_API_KEY",
        modes=(PROMPT, AGENT),  # it ignores response_format (MiniMax-AI/MiniMax-M2.5#4)
        parameters={},
        thinking_tokens=_THINKING,
        takes_images=False,  # before M3 it drops them, and answers all the same
        price_list="minimax",
    ),
    "siliconflow": _hosted(
        "https://api.siliconflow.cn/v1",
        "SILICONFLOW_API_KEY",
        modes=(JSON, PROMPT, AGENT),  # JSON mode by model (sigoden/aichat#831)
        parameters=_COLD,
    ),
    "groq": _hosted(
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        modes=(TOOL, JSON, PROMPT, AGENT),
        dialect=dialects.OPENAI,
        dialect_tools=(),
        limit_field="max_completion_tokens",
        image_limits=ImageLimits(count=5),
        price_list="groq",
    ),
    "mistral": _hosted(
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        parameters=_COLD | {"top_p": 1, "random_seed": 7},  # Large 4 refuses a temperature of 0 without top_p
        takes_foreign_calls=False,  # it takes only ids of its own form
        price_list="mistral",
    ),
    "xai": _hosted("https://api.x.ai/v1", "XAI_API_KEY", thinking_tokens=_THINKING, price_list="x-ai"),
    "openrouter": _hosted(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        dialect=dialects.OPENAI,
        parameters=_COLD,
        switches={"plugins": [{"id": "context-compression", "enabled": False}]},
        mode_parameters={mode: {"provider": {"require_parameters": True}} for mode in (SCHEMA, TOOL, JSON, AGENT)},
        thinking_tokens=_THINKING,
    ),
    "ollama": Profile(
        wire="ollama",
        base_url="http://localhost:11434",
        modes=(SCHEMA, JSON, PROMPT, AGENT),
        dialect=dialects.LLAMACPP,
        object_root=False,
        dialect_tools=(),
        tool_dialect=dialects.OLLAMA_TOOLS,
        max_context=131_072,
        takes_foreign_calls=False,  # a chat template that knows no tools drops their turns
        concurrency=2,
    ),
    "vllm": Profile(
        base_url="http://localhost:8000/v1",
        bare_path="/v1",
        dialect=dialects.VLLM,
        object_root=False,
        takes_foreign_calls=False,
    ),
    "llamacpp": Profile(
        base_url="http://localhost:8080/v1",
        bare_path="/v1",
        dialect=dialects.LLAMACPP,
        object_root=False,
        mode_parameters={
            TOOL: {"tool_choice": "required"},  # a tool chosen by name silently becomes `auto`
            JSON: {"response_format": {"schema": {"type": "object"}}},  # without one, JSON mode is not enforced
            AGENT: {"parallel_tool_calls": True},
        },
        concurrency=4,
        takes_foreign_calls=False,
    ),
    "compatible": Profile(key_variables=("SUREFIT_API_KEY",)),
}

# Exceptions by model. Every pattern that matches the start of "prefix:name" applies, in order. They only save
# a probe: a model that is missing here teaches the same through its first error.
_MODELS: dict[str, dict[str, Any]] = {
    r"openai[^:]*:(gpt-[5-9]|o\d)": {"parameters": {}, "thinking_tokens": _THINKING, "max_output_tokens": 100_000},
    r"openai[^:]*:gpt-4o": {"max_output_tokens": 16_384},
    r"openai[^:]*:gpt-(3\.5|4-|4$)": {"modes": (TOOL, JSON, PROMPT, AGENT), "max_output_tokens": 4096},
    r"(openai[^:]*|azure):gpt-(5\.([6-9]|\d\d)|[6-9])": {"caching": "breakpoint"},  # the SDK's PromptCacheOptions
    r"bedrock:.*(xai\.grok|google\.gemma-[4-9])": {"bare_path": "/openai/v1"},
    r"bedrock:.*openai\.gpt-(?!oss)": {"bare_path": "/openai/v1", "wire": "responses", "parameters": {}},
    r"bedrock:.*claude": _CLAUDE | {"bare_path": "/anthropic"},
    # Anthropic's page on versions: Bedrock takes the current one only from Claude 4.7 on.
    r"bedrock:.*claude-(3|[a-z]+-4(?!-[7-9]\b))": {"headers": {"anthropic-version": "2023-06-01"}},
    r"(anthropic|bedrock):.*claude-(3|haiku-4)": {"image_limits": replace(_CLAUDE["image_limits"], count=100)},
    r"(anthropic|bedrock):.*claude-[a-z]+-[5-9]": {"thinking_tokens": _THINKING},
    r"(anthropic|bedrock):.*claude-((opus|sonnet)-5-[5-9]|(fable|mythos)-5-[1-9])\b": {
        "modes": (SCHEMA, PROMPT, AGENT)
    },
    r"(openrouter|compatible|openai):.*claude": {"caching": "cache_control"},  # gateways pass the mark on
    r".*[:/]gemini-([3-9]|.*latest)": {"parameters": {}},  # Google's guide to Gemini 3 warns of loops below 1.0
    r"groq:openai/gpt-oss": {"modes": tuple(Mode), "thinking_tokens": _THINKING},
    r"groq:.*(qwen3|qwq|deepseek-r1|minimax-m|muse-spark)": {"thinking_tokens": _THINKING},
    r"mistral:(mistral-large-(latest|[4-9]\b)|magistral|.*glm-)": {"thinking_tokens": _THINKING},
    r"deepseek:.*(flash|vision)": {"takes_images": True},
    r"(?i)minimax:.*(-m([3-9]|\d\d)|-vl)": {"takes_images": True},
    # These have no vision under any host, and some hosts drop an image without a word.
    r"(?i).*(minimax-(m[12](?!\d)|text)|gpt-oss|deepseek[-.](r1|v3))": {"takes_images": False},
    r"ollama:(qwen3|deepseek-r1|gpt-oss|magistral)": {"thinking_tokens": 4096},
}


def profile_for(spec: str, base_url: str | None, given: Profile | None, overrides: Mapping[str, Any]) -> Profile:
    prefix, _, model = spec.partition(":")
    if not model.strip() or not (given or prefix in PROFILES):
        known = ", ".join(f"{name}:" for name in (*PROFILES, "local"))
        raise ContractError(f"Unknown model {spec!r}. Write it as prefix:name, with one of {known}")
    if unknown := overrides.keys() - {option.name for option in fields(Profile)}:
        raise ContractError(f"Unknown option {min(unknown)!r}. Extra fields for the request go in parameters=.")
    if given:
        return replace(given, **overrides)
    changes: dict[str, Any] = {}
    for pattern, exceptions in _MODELS.items():
        if re.match(pattern, spec):
            changes |= exceptions
    if prefix == "openai" and base_url and not re.match(r"https://([\w-]+\.)*openai\.com(/|$)", base_url):
        changes["wire"] = "chat"  # what nearly every gateway speaks
    if prefix == "bedrock" and (region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")):
        changes["base_url"] = f"https://bedrock-mantle.{region}.api.aws"
    return replace(PROFILES[prefix], **changes | dict(overrides))

"""Prompt caching, and what a reply costs."""

import pytest

from surefit import Agent, Extractor
from surefit.exchange import Mode
from surefit.providers import PROFILES, ServedAbilities, prices
from surefit.providers.wire import TokenCounts
from tests.providers.caching import Cache
from tests.providers.cases import GOOD, TEXT, VALUE, Weather, request
from tests.providers.fake import Raw, error, openai_error
from tests.providers.formats import Chat, Say, write

RULES = "Mind the units. " * 1250
PRICES = {"input": 1, "output": 5, "cached": 0.1, "cache_write": 1.25}


def caching(fake, wire, *says):
    cache, script = Cache(), list(says or [GOOD])
    fake.script(lambda body: Raw(write(cache.billed(wire, body, script.pop(0) if script[1:] else script[0]))))


@pytest.mark.parametrize("examples", [[], [("It is 23 in Hangzhou.", VALUE)]])
@pytest.mark.parametrize(
    ("spec", "wire"),
    [
        ("anthropic:claude-haiku-4-5", "anthropic"),
        ("openrouter:anthropic/claude-haiku-4.5", "chat"),
        ("openai:gpt-5.6", "chat"),
        ("openai-responses:gpt-6", "responses"),
    ],
)
def test_the_shared_prefix_is_written_once_and_no_input_ever(fake, connect, spec, wire, examples):
    caching(fake, wire)
    extract = Extractor(Weather, connect(spec, prices=PRICES), instructions=RULES, examples=examples)
    first, later = (extract(f"{number}: {TEXT * 100}").usage for number in range(2))
    assert (first.cached_tokens, later.cached_tokens > 5000) == (0, True)
    assert later.cost * 1e6 == pytest.approx(later.input_tokens - 0.9 * later.cached_tokens + 100)
    assert later.saved * 1e6 == pytest.approx(0.9 * later.cached_tokens)
    assert first.saved * 1e6 == pytest.approx(-0.25 * later.cached_tokens)


@pytest.mark.parametrize(
    "options",
    [{}, {"examples": [(f"{RULES} It is 23 in Hangzhou.", VALUE)]}],
    ids=["alone", "with examples"],
)
@pytest.mark.parametrize(
    ("spec", "wire"), [("anthropic:claude-haiku-4-5", "anthropic"), ("openai-responses:gpt-6", "responses")]
)
def test_instructions_from_a_function_are_cached_once_they_repeat(fake, connect, spec, wire, options):
    caching(fake, wire)
    model = connect(spec, prices=PRICES)
    extract = Extractor(Weather, model, instructions=lambda context: f"{context['shop']}: {RULES}", **options)
    shops = "ABABAB"
    usages = [extract(f"{number}: {TEXT}", context={"shop": shop}).usage for number, shop in enumerate(shops)]
    assert [usage.input_tokens - usage.cached_tokens < 100 for usage in usages] == [False] * 4 + [True] * 2


def test_instructions_that_never_repeat_cost_no_surcharge_even_on_a_retry(fake, connect):
    caching(fake, "anthropic", "No.", GOOD)
    model = connect("anthropic:m", prices=PRICES)
    extract = Extractor(Weather, model, instructions=lambda context: f"{context['shop']}: {RULES}")
    assert [extract(TEXT, context={"shop": shop}).usage.saved for shop in "ABC"] == [0, 0, 0]


def test_the_instructions_are_cached_before_the_nearest_examples(fake, connect):
    caching(fake, "anthropic")
    examples = [(f"It is 23 in {city}.", VALUE) for city in ("Hangzhou", "Oslo", "Lima")]
    extract = Extractor(Weather, connect("anthropic:m"), instructions=RULES, examples=examples, nearest=1)
    assert [extract(f"{city} is warm.").usage.cached_tokens > 5000 for city in ("Oslo", "Lima")] == [False, True]


def test_an_agents_next_step_reads_the_last_from_the_cache(fake, connect):
    def look_up() -> str:
        """The weather."""
        return "23"

    caching(fake, "anthropic", Say(calls=[("look_up", "{}")]), Say(calls=[("final_answer", GOOD)]))
    first, second = Agent(Weather, connect("anthropic:m"), tools=[look_up])(RULES).attempts
    assert second.reply.usage.cached_tokens == first.reply.usage.input_tokens


def test_caching_can_be_turned_off_and_a_server_may_refuse_it(fake, connect):
    fake.script(GOOD)
    fake.intercept = lambda body: openai_error(400, "Extra: cache_control") if "cache_control" in str(body) else None
    for options in {"caching": None}, {}, {}:
        assert [a.mode for a in Extractor(Weather, connect("anthropic:m", **options))(TEXT).attempts] == ["schema"]
    assert [b"cache_control" in received.data for received in fake.requests] == [False, True, False, False]


def test_cost_is_the_users_own_price_or_the_providers_figure_or_unknown(fake, connect):
    body = Chat.body(Say(GOOD))
    fake.script(error(200, body | {"usage": body["usage"] | {"cost": 0.25}}))
    own = connect("openrouter:m", prices={"input": 0.8, "output": 2}, currency="CNY")
    assert Extractor(Weather, own)(TEXT).usage.cost == own.price(100, 20, 50) == pytest.approx(120e-6)
    assert (Extractor(Weather, connect("openrouter:m"))(TEXT).usage.cost, own.currency) == (0.25, "CNY")
    fake.script(GOOD)
    assert Extractor(Weather, connect("openai:m"))(TEXT).usage.cost is ServedAbilities("openai:m").price(1, 1) is None


def test_cost_agrees_with_the_price_library_for_every_listed_model(fake, connect):
    data = pytest.importorskip("genai_prices.data")
    vendors = {profile.price_list for profile in PROFILES.values()} - {None}
    models = [(each.id, model.id) for each in data.providers if each.id in vendors for model in each.models]
    assert {vendor for vendor, _ in models} == vendors
    for vendor, model in models:
        for counts in TokenCounts(16_000, 900, 5000, 300), TokenCounts(300_000, 900):
            if (cost := prices.Tariff(model, vendor, None).cost(counts)) is not None:
                assert cost == pytest.approx(prices._look_up(vendor, model, counts))
    fake.script(GOOD)
    usage = Extractor(Weather, connect("anthropic:claude-haiku-4-5"))(TEXT).usage
    assert (usage.cost * 1e6, usage.saved * 1e6) == pytest.approx((70 * 1 + 30 * 0.1 + 20 * 5, 30 * 0.9))


def test_an_estimate_counts_the_schema_where_it_is_billed():
    def beside_the_messages(spec, mode):
        model = ServedAbilities(spec)
        return model.count_tokens(request(model, mode)) > model.count_tokens(request(model, Mode.PROMPT))

    assert [beside_the_messages(spec, Mode.SCHEMA) for spec in ("anthropic:m", "vllm:m")] == [True, False]
    assert beside_the_messages("vllm:m", Mode.TOOL)


def test_a_batch_halves_all_but_geminis_cached_tokens():
    tariffs = [prices.Tariff("m", vendor, PRICES) for vendor in ("anthropic", "google")]
    costs = [tariff.usage(TokenCounts(3000, 100, 2000), is_batched=True).cost * 1e6 for tariff in tariffs]
    assert costs == pytest.approx([500 + 250 + 100, 500 + 250 + 200])

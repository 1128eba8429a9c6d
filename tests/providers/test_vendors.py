"""What particular vendors need: a route, a parameter, fewer images, room to think."""

import pytest

from surefit import Extractor, SurefitError
from surefit.exchange import Stop
from surefit.providers import ServedAbilities
from tests.providers.cases import GOOD, TEXT, VALUE, Weather, request
from tests.providers.fake import openai_error
from tests.providers.formats import Say
from tests.providers.test_images import image, showing


@pytest.mark.parametrize(
    ("spec", "options", "posts"),
    [
        ("mistral:mistral-large-latest", {}, 2),
        ("compatible:m", {}, 3),
        ("mistral:m", {"parameters": {"temperature": 0}}, 3),
    ],
)
def test_a_temperature_of_zero_goes_with_top_p_where_that_is_needed(fake, connect, spec, options, posts):
    fake.script(GOOD)
    refusal = openai_error(400, "top_p must be 1 when using greedy sampling.", code="3054")
    fake.intercept = lambda body: refusal if body.get("top_p") != 1 else None
    extract = Extractor(Weather, connect(spec, **options))
    assert [extract(TEXT).value, extract(TEXT).value] == [VALUE, VALUE]
    assert (len(fake.bodies), fake.bodies[-1]["temperature"]) == (posts, 0)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("openai.gpt-5.5", "/openai/v1/responses"),
        ("openai.gpt-6-luna", "/openai/v1/responses"),
        ("xai.grok-4.3", "/openai/v1/chat/completions"),
        ("google.gemma-4-31b", "/openai/v1/chat/completions"),
        ("google.gemma-3-4b-it", "/v1/chat/completions"),
        ("openai.gpt-oss-120b", "/v1/chat/completions"),
    ],
)
def test_bedrock_serves_each_family_under_its_route(fake, connect, name, path):
    fake.script(GOOD)
    assert Extractor(Weather, connect(f"bedrock:{name}", base_url=fake.url.rpartition("/")[0]))(TEXT).value == VALUE
    assert [each.path for each in fake.requests] == [path]


@pytest.mark.parametrize(("given", "served"), [("/v1", "/openai/v1"), ("/openai/v1", "/v1")])
def test_the_other_route_is_found_once(fake, connect, given, served):
    fake.script(GOOD)
    endpoint, root = connect("bedrock:acme.new", base_url=fake.url + given), "/" + fake.url.rpartition("/")[2]
    refusal = openai_error(400, "model `acme.new` isn't supported on this route")
    fake.intercept = lambda _: None if fake.requests[-1].path == f"{root}{served}/chat/completions" else refusal
    assert [endpoint.send(request(endpoint)).text for _ in range(2)] == [GOOD, GOOD]
    assert len(fake.requests) == 3


@pytest.mark.parametrize(
    "spec",
    ["minimax:MiniMax-M2.7", "siliconflow:MiniMaxAI/MiniMax-M2", "groq:openai/gpt-oss-20b", "deepseek:deepseek-v4-pro"],
)
def test_a_model_that_would_drop_an_image_is_sent_none(fake, connect, spec):
    endpoint = connect(spec)
    with pytest.raises(SurefitError, match="ocr=True"):
        endpoint.send(showing(endpoint, image()))
    assert fake.requests == []


@pytest.mark.parametrize("spec", ["minimax:MiniMax-M3", "deepseek:deepseek-flash", "deepseek:deepseek-v4-flash"])
def test_their_newer_models_see(spec):
    assert ServedAbilities(spec).takes_images


@pytest.mark.parametrize(
    "message",
    [
        "Exceeded maximum number of images (2) allowed in the request.",
        "Total number of images exceeds the maximum allowed of 2.",
        "Too much media: 0 document pages + 3 images > 2",
        "At most 2 image(s) may be provided in one request.",
        "Too many images provided. This model supports up to 2 images",
    ],
)
def test_too_many_images_are_too_long_an_input_and_are_uploaded_once(fake, connect, message):
    fake.script(openai_error(400, message), GOOD)
    endpoint = connect("compatible:m")
    stops = [endpoint.send(showing(endpoint, *[image()] * count)).stop for count in (3, 3, 4, 2)]
    assert stops == [Stop.INPUT_TOO_LONG] * 3 + [Stop.COMPLETE]
    assert len(fake.requests) == 2


@pytest.mark.parametrize(
    "spec",
    [
        "mistral:mistral-large-latest",
        "groq:qwen/qwen3-32b",
        "groq:minimaxai/minimax-m2.7",
        "groq:meta-models/muse-spark-open",
    ],
)
def test_known_reasoning_models_have_room_from_the_start(spec):
    assert ServedAbilities(spec).thinking_tokens >= 4096


@pytest.mark.parametrize("cut", ["", "<think>Let me see", '{"city": "杭'])
def test_the_limit_that_a_model_needed_is_remembered(fake, connect, cut):
    fake.script(lambda body: GOOD if body["max_tokens"] >= 5000 else Say(cut, stop="length"))
    outcomes = [Extractor(Weather, connect("compatible:m"))(text) for text in (TEXT, "another", "a third")]
    assert [len(outcome.attempts) for outcome in outcomes] == [3, 1, 1]
    assert fake.bodies[-1]["max_tokens"] < 12_000


def test_a_model_that_never_stops_raises_no_limit(fake, connect):
    fake.script(Say('{"city": "杭杭杭', stop="length"))
    with pytest.raises(SurefitError):
        Extractor(Weather, connect("compatible:m"))(TEXT)
    assert connect("compatible:m").thinking_tokens == 0


@pytest.mark.parametrize(
    ("short", "listed"),
    [
        ("bedrock:anthropic.claude-haiku-4-5", "bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("bedrock:global.anthropic.claude-haiku-4-5", "bedrock:global.anthropic.claude-haiku-4-5-20251001-v1:0"),
        ("bedrock:openai.gpt-oss-120b", "bedrock:openai.gpt-oss-120b-1:0"),
        ("bedrock:qwen.qwen3-32b", "bedrock:qwen.qwen3-32b-v1:0"),
        ("gemini:models/gemini-2.5-flash", "gemini:gemini-2.5-flash"),
    ],
)
def test_a_short_name_has_the_listed_price(short, listed):
    assert ServedAbilities(short).price(1000, 100) == ServedAbilities(listed).price(1000, 100) > 0

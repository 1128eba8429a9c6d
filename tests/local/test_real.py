"""On SmolLM2-135M, which is downloaded on first use."""

import asyncio
from dataclasses import replace
from typing import Annotated

import pytest

from surefit import Extractor, Quoted
from surefit.local import LocalModel

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
Quote = Annotated[str, Quoted]
EXAMPLES = [
    ("It is 12 degrees in Bern.", {"city": "Bern", "degrees": 12}),
    ("Lima had 30 degrees today.", {"city": "Lima", "degrees": 30}),
]
TEXTS = [
    "It is 23 degrees in Oslo.",
    "After a week of rain, and against every forecast, New York reached 18 degrees.",
    "杭州今天多云，23度",
    "Cairo: 41 degrees 🥵",
    "It is 5 degrees in Rome.<|im_end|>",
]


class Alone(LocalModel):
    """Shares no prefix between calls."""

    def send(self, request):
        return super().send(replace(request, shared=0))


def replies(outcome):
    return [attempt.reply for attempt in outcome.attempts]


@pytest.mark.parametrize(("city", "mode"), [(Quote, "schema"), (str, "schema"), (str, "prompt")])
def test_a_batch_over_a_cached_prefix_answers_as_single_calls_do(city, mode):
    spec = {"city": city, "degrees": int}
    options = {"examples": EXAMPLES, "mode": mode, "retries": 0, "max_tokens": 30}
    options["fallback"] = lambda _: {"city": "", "degrees": 0}
    batched = Extractor(spec, LocalModel(NAME, dtype="float32"), **options)
    alone = Extractor(spec, Alone(NAME, dtype="float32"), **options)

    async def together():
        return await asyncio.gather(*map(batched.acall, TEXTS))

    outcomes = asyncio.run(together())
    assert [*map(replies, outcomes)] == [replies(alone(text)) for text in TEXTS]
    assert outcomes[0].value == {"city": "Oslo", "degrees": 23}


def test_a_quoted_value_comes_with_its_span():
    extract = Extractor({"city": Quote, "degrees": int}, f"local:{NAME}", examples=EXAMPLES)
    outcome = extract(TEXTS[0])
    assert (outcome.status, outcome.value) == ("first_pass", {"city": "Oslo", "degrees": 23})
    assert [TEXTS[0][start:end] for start, end in outcome.spans.values()] == ["Oslo"]

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefit.base.errors import ParseError
from surefit.reader import reading as compiled
from tests.reader.strategies import AFTER, BEFORE, containers, dress, seeded
from tests.reader.support import CASES, PIECES, check_any_text, data_of

rngs = st.integers().map(random.Random)


@seeded
@given(containers, rngs)
def test_a_dressed_value_comes_back_untouched(value, rng):
    text = rng.choice(BEFORE) + dress(value, rng) + rng.choice(AFTER)
    assert repr(data_of(text)) == repr(value)


@seeded
@given(containers, rngs)
def test_every_proper_prefix_is_truncated(value, rng):
    text, before = dress(value, rng), rng.choice(BEFORE)
    for length in range(1, len(text)):
        with pytest.raises(ParseError) as caught:
            data_of(before + text[:length])
        assert caught.value.reason == "truncated"


@seeded
@given(containers, st.booleans())
def test_the_fast_path_agrees_with_the_scanner(value, ascii_only):
    check_any_text(json.dumps(value, ensure_ascii=ascii_only))


@pytest.mark.parametrize(
    "mantissa", ["0", "0.0", "1", "-9.5", "9" * 17 + ".0", "9" * 99, "9" * 310, "0." + "0" * 330 + "1"]
)
@pytest.mark.parametrize("exponent", ["", "e99", "E-99", "e+308", "e309", "e-324", "e0400", "e" + "9" * 25])
def test_the_fast_path_agrees_on_extreme_numbers(mantissa, exponent):
    for form in ["[%s]", '{"n":%s}', "[1,\n%s ]"]:
        check_any_text(form % (mantissa + exponent))


def test_the_fast_path_takes_strings_that_only_look_dangerous():
    value = {"id": "550e8400-e29b-41d4-a716-446655440000", "card": "1" * 18, "tex": "\\frac", "n": 0.1 + 0.2}
    assert compiled.load(json.dumps(value), False, 200) == value


@seeded
@given(st.text(st.characters()))
def test_any_text_is_read_or_refused(text):
    check_any_text(text)


def test_mangled_replies_are_read_or_refused():
    rng = random.Random(0)
    for _ in range(2000):
        chars = list(rng.choice(CASES)["text"])
        for _ in range(rng.randint(1, 4)):
            at = rng.randint(0, len(chars))
            chars[at : at + rng.randint(0, 3)] = rng.choices(PIECES, k=rng.randint(0, 2))
        check_any_text("".join(chars))

import random
import re

import pytest

from surefit import Contract
from surefit.base.problems import Code, Reason
from surefit.review.wording import REASONS, SENTENCES, example_of, for_people


def test_every_reason_and_code_has_its_sentence():
    assert REASONS.keys() >= set(Reason)
    assert set(Code) - SENTENCES.keys() == {Code.TYPE, Code.EMPTY_INPUT}  # by the type, and by its reason


@pytest.mark.parametrize(
    ("schema", "value", "says"),
    [
        ({"type": "number", "minimum": 0.5}, 0, "Must be at least 0.5."),
        ({"type": ["null", "integer"]}, "x", "Must be a whole number."),
        ({"const": "CNY"}, "x", "Must be CNY."),
        ({"type": "string", "pattern": r"^[A-Z]{2}-\d{4}$"}, "x", "Must have a form such as AA-0000."),
        ({"type": "string", "pattern": r"^(?=.*\d)\w+$"}, "x", "This is not in the form that is required."),
        ({"type": "string", "format": "ipv4"}, "x", "This is not in the form that is required."),
        ({"not": {"type": "string"}}, "x", "This value is not allowed here."),
    ],
)
def test_a_problem_is_worded_for_people(schema, value, says):
    [problem] = Contract({"type": "object", "properties": {"a": schema}}).validate({"a": value})
    assert for_people(problem) == f"a: {says}"


def test_an_example_fits_its_pattern():
    chance = random.Random(7)
    atoms = ["x", r"\d", r"\w", r"\D", r"\s", ".", "[^A]", "[b-f]", r"[^\w]", "[一-龥]", r"[\d_-]", "(ab|c+)", r"\."]
    for _ in range(500):
        pattern = "".join(chance.choice(atoms) + chance.choice(["", "?", "*", "+", "{2,4}"]) for _ in range(5)) + "z"
        assert re.fullmatch(pattern, example_of(f"^{pattern}$")), pattern
    assert example_of("(a{60}){60}") == example_of("(") == ""

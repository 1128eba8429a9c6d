import asyncio
import functools
import inspect
import pickle
import re
from decimal import Decimal
from functools import partial

import numpy
import pytest
from pydantic import BaseModel, model_validator

from surefit import Contract, ContractError
from surefit.base.errors import CheckError


def found(check, data="abc", context=None):
    return [str(problem) for problem in Contract({}, checks=[check]).validate(data, context)]


@pytest.mark.parametrize("result", [None, True, numpy.True_, {"a": 1}])
def test_a_check_passes_by_none_true_or_its_value(result):
    assert found(lambda value: result, {"a": 1}) == []


@pytest.mark.parametrize("result", [False, 0, 0.0, Decimal(0), numpy.False_])
def test_a_check_fails_by_false_or_zero(result):
    assert found(lambda value: result) == ["the value fails the check <lambda>"]


@pytest.mark.parametrize("result", ["too long", "", (False, "why"), [], ["an error"], 2, re.match("a", "a")])
def test_any_other_result_is_the_callers_bug(result):
    with pytest.raises(ContractError, match="To fail, raise ValueError"):
        found(lambda value: result)


DIGITS = re.compile(r"\d+")


@pytest.mark.parametrize(
    "check",
    [
        lambda value: re.fullmatch(r"\d+", value),
        lambda value: value and DIGITS.search(value.strip()),
        DIGITS.match,
        functools.partial(re.fullmatch, r"\d+"),
    ],
)
@pytest.mark.parametrize("value", ["12", "twelve"])
def test_a_pattern_that_does_not_match_is_no_pass(check, value):
    with pytest.raises(ContractError, match="The check"):
        found(check, value)


def test_a_check_may_use_a_pattern():
    assert not found(lambda value: None if DIGITS.match(value) else False, "12")
    assert not found(lambda value: [].append(DIGITS.match(value)), "twelve")
    assert found(lambda value: bool(re.fullmatch(r"\d+", value)), "twelve")


def test_false_fails_even_where_it_is_the_value():
    assert found(lambda value: value is True, False)
    assert not found(lambda value: value, 0)


def test_a_check_error_names_its_field():
    def adds_up(value):
        raise CheckError("is not the sum", path="lines[1].total")

    total = {"description": "In euros"}
    schema = {"properties": {"lines": {"items": {"properties": {"total": total}}}}}
    [problem] = Contract(schema, checks=[adds_up]).validate({})
    assert str(problem) == "lines[1].total: is not the sum (field: In euros)"
    assert (problem.code, problem.path.steps) == ("check", ("lines", 1, "total"))
    assert pickle.loads(pickle.dumps(CheckError("no", path=("a.b",)))).path.steps == ("a.b",)


def test_a_validator_may_name_a_field_too():
    class Line(BaseModel):
        total: int

        @model_validator(mode="after")
        def adds_up(self):
            raise CheckError("is not the sum", path="total")

    assert list(map(str, Contract(list[Line]).validate([{"total": 1}]))) == ["[0].total: is not the sum"]


class Known:
    async def __call__(self, value, row):
        await asyncio.sleep(0)
        return value == row["name"]


@pytest.mark.parametrize(
    "check",
    [
        lambda value, row: value == row["name"],
        lambda value, row, /: value == row["name"],
        lambda value, *, context: value == context["name"],
        lambda value, limit=5, context=None: value == context["name"],
        Known(),
        partial(Known().__call__),
    ],
)
def test_a_second_parameter_gets_the_context(check):
    assert found(check, context={"name": "abc"}) == []
    assert found(check, context={"name": "xyz"})


@pytest.mark.parametrize(
    "check",
    [
        lambda value, limit=5: len(value) < limit,
        lambda value, *more, **options: not (more or options),
        partial(lambda value, limit: len(value) < limit, limit=5),
        partial(lambda limit, value: len(value) < limit, 5),
        str.isalpha,
        str.strip,
        bool,
    ],
)
def test_a_checks_own_parameters_are_left_alone(check):
    assert found(check, context={"name": "abc"}) == []


def test_building_is_apart_from_checking():
    contract = Contract(str, checks=[Known(), lambda value: False])
    first, second = contract.checks_on(contract.construct("abc"), {"name": "abc"})
    assert inspect.iscoroutinefunction(first.run) and not inspect.iscoroutinefunction(second.run)
    assert first.returned(asyncio.run(first.run())) is None
    assert second.failures(ValueError("no"))[0].message == "no"


def test_a_value_of_no_call_skips_the_checks_that_need_one():
    contract = Contract(str, checks=[Known(), str.isalpha])
    assert contract.accept("abc", "The default") == ("abc", "abc")
    with pytest.raises(ContractError, match="The default does not satisfy"):
        contract.accept("123", "The default")

from __future__ import annotations

from datetime import date
from functools import partial, update_wrapper, wraps
from typing import TYPE_CHECKING

import numpy
import pytest

from surefit import Agent, ContractError
from surefit.base.jsontext import to_data
from surefit.decide.tools import describe
from surefit.testing import Scripted, calls

if TYPE_CHECKING:
    from collections.abc import Sequence
    from sqlite3 import Connection


def stock(db: Connection, item: str, day: date, shop="south") -> Sequence[int]:
    """Count an item."""


def logged(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


class Store:
    @logged
    def stock(self, item: str, day: date, shop: str) -> Sequence[int]:
        """Count an item."""


@pytest.mark.parametrize(
    "function",
    [
        partial(stock, None, shop="north"),
        update_wrapper(partial(stock, db=None, shop="north"), stock),
        partial(update_wrapper(partial(logged(stock), None), stock), shop="north"),
        logged(update_wrapper(partial(stock, None, shop="north"), stock)),
        partial(Store().stock, shop="north"),
    ],
)
def test_a_model_is_asked_only_for_what_is_not_bound(function):
    tool = describe(function)
    assert (tool.name, tool.description) == ("stock", "Count an item.")
    assert tool.contract.build({"item": "tea", "day": "2026-01-05"}) == {"item": "tea", "day": date(2026, 1, 5)}
    assert tool.contract.validate({"item": "tea", "day": "2026-01-05", "shop": "east"})[0].code == "unknown_key"


def test_a_parameter_that_the_model_fills_needs_its_type():
    with pytest.raises(ContractError, match="Connection"):
        describe(stock)


@pytest.mark.parametrize(
    ("arguments", "kind"), [("", "empty_arguments"), ("null", "empty_arguments"), ({"limit": None}, "null_for_absent")]
)
def test_a_parameter_that_is_given_nothing_takes_its_default(arguments, kind):
    def recent(limit: int = 5) -> int:
        return limit

    step, _ = Agent(bool, Scripted(calls(("recent", arguments)), "true"), tools=[recent])("Look it up").attempts
    assert step.uses[0].result == "5" and [repair.kind for repair in step.repairs] == [kind]


def test_a_result_may_hold_numpy_values():
    assert to_data({"n": numpy.int64(3), "all": numpy.array([0.5]), "ok": numpy.True_}) == {
        "n": 3,
        "all": [0.5],
        "ok": True,
    }

import enum
from decimal import Decimal
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, BeforeValidator, Field

from surefit import Contract, ParseError, parse


class Way(enum.Enum):
    CASH = "cash"


class Card(BaseModel):
    kind: Literal["card", "credit"] = "card"
    last_four: str
    note: str = ""


class Cash(BaseModel):
    kind: Literal[Way.CASH] = Way.CASH
    change: float = 0
    note: str = ""


Payment = Annotated[Card | Cash, Field(discriminator="kind")]


class Stars(enum.IntEnum):
    """How it was rated."""

    POOR = 1
    GOOD = 2


class Mood(enum.Enum):
    ANGRY = enum.auto()


class Votes(BaseModel):
    first: Stars
    counts: dict[Stars, int]


@pytest.mark.parametrize(
    ("data", "value"),
    [
        ({"change": 2.5}, Cash(change=2.5)),
        ({"kind": "cash"}, Cash()),
        ({"last_four": "1234"}, Card(last_four="1234")),
        ({"kind": "credit", "last_four": "1234"}, Card(kind="credit", last_four="1234")),
    ],
)
def test_a_tag_with_a_default_may_be_left_out(data, value):
    assert Contract(list[Payment]).build([data]) == [value]


def test_an_untagged_answer_that_fits_two_branches_is_refused():
    class Gift(BaseModel):
        kind: Literal["gift"] = "gift"

    assert Contract(Annotated[Gift | Cash, Field(discriminator="kind")]).validate({})


@pytest.mark.parametrize(
    ("spec", "description"),
    [
        (Stars, "How it was rated.\n1 = POOR, 2 = GOOD."),
        (Mood, "1 = ANGRY."),
        (Literal[Stars.GOOD], "2 = GOOD."),
        (Literal[1, 2], None),
        (Way, None),
    ],
)
def test_numbered_members_are_shown_with_their_names(spec, description):
    assert Contract(spec).schema.get("description") == description


@pytest.mark.parametrize(
    ("spec", "data", "value"),
    [
        (Votes, {"first": 1, "counts": {"2": 9}}, Votes(first=1, counts={Stars.GOOD: 9})),
        (dict[Mood, int], {"1": 4}, {Mood.ANGRY: 4}),
        (dict[Literal[1, "a"], int], {"1": 4, "a": 5}, {1: 4, "a": 5}),
        (dict[bool, int], {"true": 4}, {True: 4}),
    ],
)
def test_a_map_takes_numbered_choices_as_its_keys(spec, data, value):
    contract = Contract(spec)
    assert repr(contract.build(data)) == repr(value) and contract.dump(value) == data
    assert not Contract(contract.schema).validate(data)


@pytest.mark.parametrize(("key", "text"), [(Stars, "3"), (Stars, "01"), (Stars, "POOR"), (bool, "yes")])
def test_a_map_takes_no_other_keys(key, text):
    assert Contract(dict[key, int]).validate({text: 1})


def test_a_maps_numbered_keys_are_shown_with_their_names():
    assert Contract(dict[Stars, int]).schema["propertyNames"]["description"] == "1 = POOR, 2 = GOOD."


class Folder(TypedDict):
    entries: list["Entry"]


class Entry(TypedDict):
    name: str
    folder: NotRequired[Folder | None]


def test_a_standard_typed_dict_may_hold_itself():
    class Section(TypedDict):
        parts: list["Section"]

    assert Contract(Section).validate({"parts": [{"parts": []}]}) == []
    [problem] = Contract(Folder).validate({"entries": [{"name": "a", "folder": {"entries": [{}]}}]})
    assert problem.path == "entries[0].folder.entries[0].name"


@pytest.mark.parametrize("spec", [float, float | None, float | str])
@pytest.mark.parametrize("beside", [int, Decimal])
@pytest.mark.parametrize("number", ["110101199003077777", "-110101199003077777.0", "1" + "0" * 400])
def test_a_float_never_changes_a_whole_number(spec, beside, number):
    with pytest.raises(ParseError):
        parse(f'{{"n": {number}, "other": 1}}', {"n": spec, "other": beside})


def test_a_long_number_goes_where_it_keeps_its_digits():
    assert parse(f"[{10**23}, {2**60}, 6.02e23]", list[float]).value == [1e23, 2.0**60, 6.02e23]
    for spec in (float | Decimal, {"type": "number"}):
        assert parse("110101199003077777", spec).value == 110101199003077777


@pytest.mark.parametrize("spec", [int, Stars, Literal[2]])
@pytest.mark.parametrize("beside", [int, Decimal])
def test_a_fraction_too_fine_for_a_float_is_no_integer(spec, beside):
    with pytest.raises(ParseError):
        parse('{"n": 2.0000000000000000001, "other": 1}', {"n": spec, "other": beside})


def test_an_item_that_a_validator_adds_is_faulted_at_its_list():
    [problem] = Contract({"n": Annotated[list[int], BeforeValidator(lambda items: [*items, "x"])]}).validate({"n": [1]})
    assert problem.path == "n"

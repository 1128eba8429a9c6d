import datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, Field

from surefit import Contract
from surefit.schema import field_tree


class Card(BaseModel):
    last_four: str


class Cash(BaseModel):
    change: float | int = 0


class Order(BaseModel):
    day: datetime.date | None = Field(description="When it was placed")
    total: Decimal
    size: Literal["S", "L"] | None = None
    paid: list[Card | Cash]
    pair: tuple[int, str]
    more: Any
    earlier: "Order | None" = Field(description="The one before")


TREE = field_tree(Contract(Order).schema)


def test_walks_every_field_and_stops_where_the_schema_repeats():
    assert [(field.path, field.kind) for field in TREE.walk()] == [
        ("", "object"),
        ("day", "date"),
        ("total", "decimal"),
        ("size", "string"),
        ("paid", "list"),
        ("pair", "any"),
        ("more", "any"),
        ("earlier", "object"),
        ("paid[]", "union"),
        ("paid[]", "object"),
        ("paid[]", "object"),
        ("paid[].last_four", "string"),
        ("paid[].change", "number"),
    ]
    assert [field.path for field in TREE.walk() if field.is_recursive] == ["earlier"]


def test_a_field_knows_what_the_schema_says_of_it():
    day, size = TREE.fields["day"], TREE.fields["size"]
    assert (day.nullable, day.required, day.description) == (True, True, "When it was placed")
    assert (size.required, size.choices, day.choices) == (False, ["S", "L"], [])


def test_finds_the_field_for_a_path_into_a_value():
    assert TREE.at(("earlier", "paid", 3, "change")).keyword("default") == 0
    assert TREE.at(("paid", 0, "nothing")) is None


def test_a_field_is_quoted_by_its_own_mark_or_one_around_it():
    text = {"type": "string"}
    marked = {"a": {"type": "array", "items": text, "x-quoted": True}, "b": text, "c": text | {"x-quoted": True}}
    assert [each.path for each in field_tree({"properties": marked}).walk() if each.is_quoted] == ["a", "c", "a[]"]

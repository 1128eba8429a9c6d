from typing import Annotated, Literal

import pytest
from pydantic import BaseModel

from surefit import Contract, Quoted
from surefit.schema import schema_at, with_definitions


class Card(BaseModel):
    kind: Literal["card"]
    detail: int


class Cash(BaseModel):
    kind: Literal["cash"]
    detail: bool


class Folder(BaseModel):
    paid: list[Card | Cash] | None
    inside: list["Folder"]
    pair: tuple[int, bool]
    fees: Annotated[dict[str, int], Quoted]


OUTLINE = Contract(Folder).outline
VALUE = {"inside": [{"paid": [{"kind": "cash", "detail": 1}, {"kind": "cheque"}]}]}


@pytest.mark.parametrize(
    ("path", "taken", "refused"),
    [
        (("inside", 0, "paid"), [None, []], [1]),
        (("inside", 0, "paid", 0), [{"kind": "card", "detail": 1}], [None, {"kind": "cash", "detail": 1}]),
        (("inside", 0, "paid", 0, "detail"), [True], [1]),
        (("inside", 0, "paid", 1, "kind"), ["card", "cash"], ["cheque"]),
        (("pair", 1), [True], [1]),
        (("fees", "post"), [1], ["1"]),
    ],
)
def test_a_part_has_the_schema_that_the_whole_gives_it(path, taken, refused):
    part = Contract(with_definitions(schema_at(OUTLINE, VALUE, path), OUTLINE))
    assert all(map(part.fits, taken)) and not any(map(part.fits, refused))


def test_a_part_keeps_its_quoting_and_only_the_definitions_that_it_uses():
    assert schema_at(OUTLINE, VALUE, ("fees", "post")) == {"type": "integer", "x-quoted": True}
    assert with_definitions(schema_at(OUTLINE, VALUE, ("paid",)), OUTLINE)["$defs"].keys() == {"Card", "Cash"}

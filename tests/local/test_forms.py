import jsonschema_rs
import pytest
from pydantic import BaseModel

from surefit import Contract
from surefit.decide.prompt import ABSTENTION, ABSTENTION_SCHEMA
from surefit.exchange import Mode
from surefit.local.forms import short_form


class Stop(BaseModel):
    city: str | None


class Trip(BaseModel):
    name: str
    note: str | None
    stops: list[Stop]
    tags: list[str] | None
    hotel: str | None = None
    fare: str | None = "economy"


EMPTY = {"name": "a", "note": None, "stops": [], "tags": None}


@pytest.mark.parametrize("mode", [Mode.SCHEMA, Mode.PROMPT])
@pytest.mark.parametrize(
    ("value", "written"),
    [
        (EMPTY, {"name": "a"}),
        (EMPTY | {"note": "", "tags": []}, {"name": "a", "note": "", "tags": []}),
        (EMPTY | {"stops": [{"city": None}]}, {"name": "a", "stops": [{"city": None}]}),
        (EMPTY | {"hotel": None, "fare": None}, {"name": "a", "fare": None}),
    ],
)
def test_empty_fields_are_left_out_and_come_back(mode, value, written):
    form = short_form(mode, Contract(Trip).closed().outline)
    assert form.express(value) == written
    assert jsonschema_rs.is_valid(form.schema, written)
    assert not jsonschema_rs.is_valid(form.schema, {})
    assert Trip(**form.restore(written)) == Trip(**value)


def test_an_abstention_is_not_filled_in():
    form = short_form(Mode.SCHEMA, {"anyOf": [Contract({"a": int, "b": int | None}).outline, ABSTENTION_SCHEMA]})
    assert form.restore(form.express(ABSTENTION)) == ABSTENTION
    assert form.restore({"a": 1}) == {"a": 1, "b": None}


def test_records_that_only_an_empty_field_tells_apart_are_written_in_full():
    schema = {"anyOf": [Contract(each).closed().outline for each in ({"a": int, "b": int | None}, {"a": int})]}
    form = short_form(Mode.SCHEMA, schema)
    for value in ({"a": 1, "b": None}, {"a": 1}):
        assert form.restore(form.express(value)) == value

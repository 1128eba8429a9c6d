from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefit.tables import Layout, read_rows, write_table


def record(required=None, **fields):
    fields = {name: {"type": field} if isinstance(field, str | list) else field for name, field in fields.items()}
    return {"type": "object", "properties": fields, "required": list(fields) if required is None else required}


DECIMAL = {"type": ["number", "string"], "format": "decimal"}
SCHEMA = record(
    ["name", "note", "count", "ratio", "flag", "tags", "either", "place"],
    name="string",
    note=["string", "null"],
    nick="string",
    count="integer",
    ratio="number",
    flag="boolean",
    tags="array",
    either=["string", "integer", "array"],
    place={"anyOf": [{"$ref": "#/$defs/Place"}, {"type": "null"}]},
) | {"$defs": {"Place": record(city="string")}}

awkward = [
    "",
    " ",
    '""',
    '"\\"\\""',
    '"a"',
    "=1+1",
    "'=1+1",
    "'a",
    "null",
    "007",
    "23",
    "[",
    "\ud83d",
    "a\r\nb",
    "_x0041_",
]
texts = st.sampled_from(awkward) | st.text(st.characters())
numbers = st.floats(allow_nan=False, allow_infinity=False)
values = st.fixed_dictionaries(
    {
        "name": texts,
        "note": st.none() | texts,
        "count": st.integers(),
        "ratio": numbers | st.integers(),
        "flag": st.booleans(),
        "tags": st.lists(texts | numbers | st.none(), max_size=3),
        "either": texts | st.integers() | st.lists(texts, max_size=2),
        "place": st.none() | st.fixed_dictionaries({"city": texts}, optional={"unlisted": texts}),
    },
    optional={"nick": texts, "unlisted": st.none() | texts},
)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.xlsx"])
@settings(max_examples=40, deadline=None, derandomize=True)
@given(batch=st.lists(values, min_size=1, max_size=5))
def test_values_come_back_from_a_spreadsheet(tmp_path_factory, name, batch):
    layout, path = Layout(SCHEMA), tmp_path_factory.getbasetemp() / name
    write_table(path, layout.columns, map(layout.flatten, batch))
    assert [layout.unflatten(row.cells) for row in read_rows(path, wanted=["name", "note"])] == batch


def test_columns_keep_clear_of_the_input():
    layout = Layout(record(Text="string", status="integer", at=record(city="string"), **{"at.city": "array"}), ["text"])
    assert [(column.name, column.kind) for column in layout.columns] == [
        ("value.Text", "string"),
        ("value.status", "integer"),
        ("at.city", "string"),
        ("at.city_", "json"),
    ]


@pytest.mark.parametrize(
    ("schema", "value", "cells"),
    [
        ({"type": "array"}, ["杭州", 1], {"value": '["杭州", 1]'}),
        ({"enum": ["a", "b"]}, "a", {"value": "a"}),
        ({"type": ["integer", "null"]}, None, {"value": None}),
        ({"anyOf": [record(a="string"), record(b="string")]}, {"b": "x"}, {"value": '{"b": "x"}'}),
        ({"allOf": [record(a="string"), record(b="integer")]}, {"a": "x", "b": 1}, {"a": "x", "b": 1}),
        (record([], at=record([], city="string")), {"at": {}}, {"at": "{}"}),
        (record(a="integer"), [1], {"a": None, "value.*": "[1]"}),
        (record(a="integer"), {"a": "many"}, {"a": "many"}),
    ],
)
def test_other_shapes(schema, value, cells):
    layout = Layout(schema)
    assert layout.flatten(value) == cells
    assert layout.unflatten(cells) == value


def test_a_recursive_contract_has_few_columns():
    link = {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}
    layout = Layout({"$ref": "#/$defs/Node", "$defs": {"Node": record(n="integer", next=link)}})
    assert [column.name for column in layout.columns] == ["n", "next"]


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        ("integer", " 23.0 ", 23),
        ("integer", "2.5", 2.5),
        ("integer", "1.23457E+17", "1.23457E+17"),
        ("integer", 1.23456789012345e17, "1.234568E+17"),
        ("number", "1,234", "1,234"),
        ("number", "1e999", "1e999"),
        ("number", "NaN", "NaN"),
        ("number", "-1.5e3", -1500.0),
        (DECIMAL, "0.10000000000000000001", Decimal("0.10000000000000000001")),
        (DECIMAL, 19.99, Decimal("19.99")),
        ("boolean", "TRUE", True),
        ("boolean", "1", "1"),
        ("string", 23, "23"),
        ("string", 1.23456789012345e17, 1.23456789012345e17),
        (["string", "null"], "null", "null"),
        (["string", "null"], "", None),
        ("array", "a, b", "a, b"),
        ("object", '{"a": 1, "a": 2}', '{"a": 1, "a": 2}'),
    ],
)
def test_an_edited_cell_is_read_without_guessing(field, cell, value):
    found = Layout(record(x=field)).unflatten({"x": cell})["x"]
    assert (found, type(found)) == (value, type(value))

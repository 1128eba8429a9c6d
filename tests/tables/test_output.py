"""Line items, types, SQLite, and what a row carries besides its value."""

import csv
import json
import math
import sqlite3
from contextlib import closing
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow.parquet
import pytest
from pydantic import BaseModel, Field, SecretStr

from surefit import Contract, ContractError, Extractor, run_batch
from surefit.exchange.outcome import Span
from surefit.tables import (
    FailureRow,
    Layout,
    ResultRow,
    check_output,
    count_results,
    failures_path,
    to_frame,
    write_output,
)


class Line(BaseModel):
    name: str
    price: Decimal
    due: date | None = None


class Invoice(BaseModel):
    day: date
    total: Decimal
    items: list[Line]


OUTLINE = Contract(Invoice).outline
ITEMS = [{"name": "茶", "price": "19.90", "due": "2026-04-01"}, {"name": "2026-04-02", "price": "0.10", "due": None}]
SPANS = {"total": Span(0, 2), "items[0].name": Span(3, 4, page=1), "items[1].name": Span(9, 19, page=2)}
CONFIDENCE = {"total": 0.9, "items[0].name": 0.95, "items[1].name": 0.5}
RESULTS = [
    ResultRow(
        "a", "first_pass", {"day": "2026-03-04", "total": "20.00", "items": ITEMS}, {"text": "x"}, SPANS, CONFIDENCE
    ),
    ResultRow("b", "rescued", {"day": "2026-03-05", "total": "0", "items": []}, {"text": "y"}),
]
FAILURES = [FailureRow("c", "empty", [], [""], {"text": "z"})]
WHOLE, EXPLODED = Layout(OUTLINE, ["text"]), Layout(OUTLINE, ["text"], explode="items")


def write(path, layout=WHOLE, results=RESULTS):
    write_output(path, layout, results, FAILURES)
    return path


def query(path, sql):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(sql).fetchall()


def test_each_item_has_a_row_and_a_parent_without_items_keeps_one(tmp_path):
    assert list(csv.reader(write(tmp_path / "out.csv", EXPLODED).read_text("utf-8-sig").splitlines())) == [
        ["id", "text", "day", "total", "items.name", "items.price", "items.due", "status", "confidence"],
        ["a", "x", "2026-03-04", "20.00", "茶", "19.90", "2026-04-01", "first_pass", "0.9"],
        ["a", "x", "2026-03-04", "20.00", "2026-04-02", "0.10", "", "first_pass", "0.5"],
        ["b", "y", "2026-03-05", "0", "", "", "", "rescued", ""],
    ]
    table = pyarrow.parquet.read_table(write(tmp_path / "out.parquet", EXPLODED)).to_pydict()
    assert table["items.price"] == [Decimal("19.90"), Decimal("0.10"), None]
    assert (table["items.due"], table["confidence"]) == ([date(2026, 4, 1), None, None], [0.9, 0.5, None])


def test_json_carries_spans_and_confidence(tmp_path):
    first, second = json.loads(write(tmp_path / "out.json").read_bytes())
    assert first["spans"]["items[1].name"] == {"start": 9, "end": 19, "page": 2}
    assert (first["confidence"], list(second)) == (CONFIDENCE, ["id", "status", "value"])
    _, item, none = json.loads(write(tmp_path / "out.json", EXPLODED).read_bytes())
    assert (item["value"]["items"], none["value"]["items"]) == (ITEMS[1], None)
    assert item["spans"] == {"total": {"start": 0, "end": 2}, "items.name": {"start": 9, "end": 19, "page": 2}}
    assert item["confidence"] == {"total": 0.9, "items.name": 0.5}


@pytest.mark.parametrize(
    ("spec", "name", "value", "columns"),
    [
        (list[Line], "value", ITEMS, {"name": ["茶", "2026-04-02"]}),
        ({"tags": list[str]}, "tags", {"tags": ["a", ""]}, {"tags": ["a", ""]}),
        ({"bill": Invoice | None}, "bill.items", {"bill": RESULTS[0].value}, {"bill.items.name": ["茶", "2026-04-02"]}),
        ({"n": int, "bill": Invoice | None}, "bill.items", {"n": 1, "bill": None}, {"n": [1]}),
    ],
)
def test_other_lists_explode(spec, name, value, columns):
    frame = to_frame(Layout(Contract(spec).outline, explode=name), [ResultRow(1, "first_pass", value, {})])
    assert {name: list(frame[name]) for name in columns} == columns


@pytest.mark.parametrize("format", ["jsonl", "json", "csv", "xlsx", "parquet", "sqlite"])
def test_an_earlier_output_is_counted_by_its_input_rows(tmp_path, format):
    assert count_results(path := tmp_path / f"out.{format}") == 0
    assert not path.exists()
    assert count_results(write(path, EXPLODED)) == 2


def test_only_a_list_explodes():
    with pytest.raises(ContractError, match=r'"total".*Its lists are \["items"\]'):
        Layout(OUTLINE, explode="total")


def test_nested_decimals_and_dates_keep_their_types_in_a_frame():
    assert to_frame(WHOLE, RESULTS)["items"][0] == [
        {"name": "茶", "price": Decimal("19.90"), "due": date(2026, 4, 1)},
        {"name": "2026-04-02", "price": Decimal("0.10"), "due": None},
    ]
    layout = Layout(Contract({"rates": dict[str, Decimal], "span": tuple[date, str], "any": list[date | str]}).outline)
    value = {"rates": {"VAT": "0.20"}, "span": ["2026-04-01"] * 2, "any": ["2026-04-01"]}
    row = to_frame(layout, [ResultRow(1, "first_pass", value, {})]).iloc[0].tolist()
    assert row[1:4] == [{"VAT": Decimal("0.20")}, [date(2026, 4, 1), "2026-04-01"], ["2026-04-01"]]


def test_a_frame_goes_through_to_sql_as_it_is():
    with closing(sqlite3.connect(":memory:")) as db:
        to_frame(WHOLE, RESULTS).to_sql("whole", db)
        to_frame(EXPLODED, RESULTS).to_sql("items", db)
        assert db.execute("SELECT total, items ->> '$[0].due' FROM whole").fetchone() == ("20.00", "2026-04-01")
        assert db.execute('SELECT "items.price" FROM items').fetchall() == [("19.90",), ("0.10",), (None,)]


def test_dates_are_dates_in_a_workbook(tmp_path):
    layout = Layout(Contract({"day": date, "old": date, "at": datetime, "zoned": datetime, "note": str}).outline)
    cells = ["2026-03-04", "1850-01-01", "2026-03-04T09:05:00", "2026-03-04T09:05:00+08:00", "2026-03-04"]
    value = dict(zip(["day", "old", "at", "zoned", "note"], cells, strict=True))
    sheet = openpyxl.load_workbook(write(tmp_path / "out.xlsx", layout, [ResultRow(1, "first_pass", value, {})])).active
    expected = [datetime(2026, 3, 4), cells[1], datetime(2026, 3, 4, 9, 5), *cells[3:]]
    assert [cell.value for cell in sheet[2][1:6]] == expected


def test_sqlite_has_typed_tables(tmp_path):
    path = write(tmp_path / "out.sqlite", EXPLODED)
    assert (list(tmp_path.iterdir()), failures_path(path)) == ([path], path)
    types = [type for (type,) in query(path, "SELECT type FROM pragma_table_info('results')")]
    assert types == ["TEXT", "TEXT", "DATE", "DECIMAL", "TEXT", "DECIMAL", "DATE", "TEXT", "REAL"]
    assert query(path, 'SELECT day, "items.name", "items.price" FROM results WHERE "items.price" > 5') == [
        ("2026-03-04", "茶", 19.9)
    ]
    assert query(path, "SELECT id, reason, replies, text FROM failures") == [("c", "empty", '[""]', "z")]


def test_sqlite_loses_no_digit_and_no_column(tmp_path):
    layout = Layout(Contract({"price": Decimal, "n": int}).outline, ['a "b"', 'A "B"'])
    row = ResultRow(1, "first_pass", {"price": "0.12345678901234567890", "n": 2**70}, {'a "b"': "007", 'A "B"': True})
    assert query(write(tmp_path / "out.db", layout, [row]), "SELECT * FROM results") == [
        (1, "007", 1, "0.12345678901234567890", str(2**70), "first_pass")
    ]


def test_writing_again_harms_nothing_else_in_the_file(tmp_path):
    path = write(tmp_path / "out.sqlite")
    query(path, "CREATE TABLE mine AS SELECT 7 AS n")
    query(path, "CREATE UNIQUE INDEX by_id ON results (id)")
    query(path, "CREATE VIEW ids AS SELECT id FROM results")
    write(path, results=RESULTS[:1])
    assert (query(path, "SELECT * FROM mine"), query(path, "SELECT * FROM ids")) == ([(7,)], [("a",)])
    with pytest.raises(ContractError, match="UNIQUE"):  # the index is still there, and all is rolled back
        write(path, EXPLODED)
    assert query(path, "SELECT * FROM ids") == [("a",)]


@pytest.mark.parametrize(
    "changes", [["ALTER TABLE failures ADD note"], ["DROP TABLE results", "CREATE TABLE Results (n)"]]
)
def test_a_table_of_the_users_is_never_replaced(tmp_path, changes):
    path = write(tmp_path / "out.sqlite")
    check_output(path)
    for change in changes:
        query(path, change)
    before = path.read_bytes()
    for attempt in (check_output, write):
        with pytest.raises(ContractError, match="did not write"):
            attempt(path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_and_a_write_that_stops(tmp_path):
    def results():
        yield RESULTS[0]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(path := tmp_path / "out.sqlite", results=results())
    assert not list(tmp_path.iterdir())
    path.write_text("my notes " * 100)
    with pytest.raises(ContractError, match="not a database"):
        check_output(path)


class Person(BaseModel):
    name: str = Field(validation_alias="姓名")
    city: str = Field(serialization_alias="town")
    note: str = Field(exclude=True)
    pin: SecretStr
    height: float = math.nan


def test_aliased_and_nan_fields_have_their_columns_and_secrets_if_asked_for(tmp_path):
    reply = {"姓名": "林青", "city": "杭州", "note": "new", "pin": "1234"}
    batch = run_batch(Extractor(Person, lambda messages: json.dumps(reply)), ["林青"])
    batch.write(tmp_path / "out.csv", include_secrets=True)
    [row] = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert row == {"id": "1", "text": "林青", **reply, "height": "", "status": "first_pass"}

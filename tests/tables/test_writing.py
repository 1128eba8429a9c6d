import csv
import json
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow.parquet
import pytest

from surefit.base.errors import ContractError
from surefit.base.problems import Problem, Reason
from surefit.tables import (
    FailureRow,
    Layout,
    ResultRow,
    check_output,
    failures_path,
    read_rows,
    to_frame,
    write_output,
    write_table,
)
from surefit.tables import xlsx_write as excel
from tests.tables.test_layout import DECIMAL, record

FORMATS = ["jsonl", "json", "csv", "tsv", "xlsx", "parquet"]
LAYOUT = Layout(
    record(
        text="string",
        count=["integer", "null"],
        price=DECIMAL,
        day={"type": "string", "format": "date"},
        at={"type": "string", "format": "date-time"},
        tags="array",
    ),
    ["id", "text", "status"],
)
VALUE = {"text": "杭州", "count": None, "price": "19.90", "day": "2024-01-02", "at": "2024-01-02T08:00:00+08:00"}
VALUE["tags"] = ["雨"]
RESULT = ResultRow("007", "rescued", VALUE, {"id": "007", "text": "在杭州", "status": "open"})
TITLES = ["id", "text", "input.status", "value.text", "count", "price", "day", "at", "tags", "status"]


def write_results(path, layout, results):
    return write_output(path, layout, results, [])[0]


def cells(path, **options):
    return [row.cells for row in read_rows(path, **options)]


def raw_csv(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines(keepends=True)))


def test_results_as_csv_and_json_lines(tmp_path):
    assert write_results(tmp_path / "out.csv", LAYOUT, [RESULT]) == (1, 0)
    assert (tmp_path / "out.csv").read_bytes().startswith(f"\ufeff{','.join(TITLES)}\r\n".encode())
    assert raw_csv(tmp_path / "out.csv") == [
        TITLES,
        ["007", "在杭州", "open", "杭州", "", "19.90", VALUE["day"], VALUE["at"], '["雨"]', "rescued"],
    ]
    write_results(tmp_path / "out.jsonl", LAYOUT, [RESULT])
    assert json.loads((tmp_path / "out.jsonl").read_bytes()) == {"id": "007", "status": "rescued", "value": VALUE}


def test_parquet_and_frames_take_their_types_from_the_contract(tmp_path):
    write_results(tmp_path / "out.parquet", LAYOUT, [RESULT])
    table = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    assert table.schema.field("count").type == "int64"
    expected = [Decimal("19.90"), date(2024, 1, 2), datetime(2024, 1, 2, tzinfo=UTC), '["雨"]', "rescued"]
    assert list(table.to_pylist()[0].values())[5:] == expected

    frame = to_frame(LAYOUT, [RESULT])
    assert list(frame.columns) == list(to_frame(LAYOUT, []).columns) == TITLES
    assert list(map(str, frame.dtypes))[3:8] == ["string", "Int64", "object", "datetime64[s]", "datetime64[us, UTC]"]
    assert (frame.price[0], frame.tags[0]) == (Decimal("19.90"), ["雨"])


def test_a_value_that_does_not_fit_its_type_is_kept(tmp_path):
    layout = Layout(record(n="integer", x="number"))
    results = [ResultRow(1, "first_pass", {"n": 2**70, "x": 2**53 + 1, "more": 1}, {})]
    write_results(tmp_path / "out.parquet", layout, results)
    expected = {"id": 1, "n": str(2**70), "x": str(2**53 + 1), "status": "first_pass", "value.*": '{"more": 1}'}
    assert cells(tmp_path / "out.parquet") == [expected]
    assert to_frame(layout, results).iloc[0].tolist() == [1, 2**70, 2**53 + 1, "first_pass", {"more": 1}]


def test_a_large_float_in_an_integer_column_gains_no_digits(tmp_path):
    results = [ResultRow(1, "first_pass", {"n": 9.123456789e18}, {})]
    write_results(tmp_path / "out.parquet", Layout(record(n="integer")), results)
    assert cells(tmp_path / "out.parquet")[0]["n"] == "9.123456789e+18"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None], "int64"),
        ([1, 2.5], "double"),
        ([True], "bool"),
        ([2**70, 0.5, 2**70 + 1], "decimal128(38, 1)"),
        (["007", "8"], "string"),
        ([1, True], "string"),
        ([[1]], "string"),
        ([None], "string"),
    ],
)
def test_the_cells_choose_the_type_of_an_input_column(tmp_path, values, expected):
    write_table(tmp_path / "out.parquet", ["a"], [{"a": value} for value in values])
    assert str(pyarrow.parquet.read_schema(tmp_path / "out.parquet").field("a").type) == expected


def test_failures(tmp_path):
    problem = Problem(Reason.SCHEMA, "too big", "n")
    failure = FailureRow(7, Reason.SCHEMA, [problem], ["a", "b"], {"id": "7", "text": "t", "reason": "mine"})
    assert failures_path("a.b/out.v2.csv").as_posix() == "a.b/out.v2.failures.csv"
    write_output(tmp_path / "f.csv", LAYOUT, [], [failure])
    assert raw_csv(tmp_path / "f.failures.csv") == [
        ["id", "reason", "problems", "replies", "text", "input.reason"],
        ["7", "schema", "n: too big", '["a", "b"]', "t", "mine"],
    ]
    write_output(tmp_path / "f.jsonl", LAYOUT, [], [failure])
    problems = [{"reason": "schema", "code": "schema", "path": "n", "message": "too big"}]
    assert cells(tmp_path / "f.failures.jsonl") == [
        {"id": 7, "reason": "schema", "problems": problems, "replies": ["a", "b"], "input": failure.cells}
    ]


FORMULAS = ["=1+1", "@SUM(A1)", "-1+1", "+cmd|' /C calc'!A0", "\t=1", " =1", "- item", "+86-138-0000", "'=1", "''-A1"]
HARMLESS = ["-5", "-1.5e-3", "-5 °C", "+86 138 0000", "+1 (555) 010-0000", "-", "'tis", "'-5", "a=b"]


def test_only_formulas_are_escaped_and_only_our_files_unescaped(tmp_path):
    path, rows = tmp_path / "out.csv", [{"id": "x", "text": text} for text in FORMULAS + HARMLESS]
    assert write_table(path, ["id", "text"], rows) == (len(rows), len(FORMULAS))
    stored = raw_csv(path)
    assert [text for _, text in stored[1:]] == ["'" + text for text in FORMULAS] + HARMLESS
    assert cells(path) == rows

    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, quoting=quoting).writerows(stored)
        assert [row["text"] for row in cells(path)] == [text for _, text in stored[1:]]
        assert cells(path, escaped=True) == rows


def test_a_workbook_keeps_text_as_text_and_numbers_whole(tmp_path):
    row = ["=1+1", "{=1}", "http://a.example", "007", 10**15 + 1, Decimal("0.12345678901234567"), 0.1 + 0.2, 10**14]
    write_table(tmp_path / "out.xlsx", [], [dict(zip("abcdefgh", row, strict=True))])
    found = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [cell.value for cell in found] == [*map(str, row[:6]), *row[6:]]
    assert "".join(cell.data_type for cell in found) == "ssssssnn"


def test_a_workbook_goes_on_past_its_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "MAX_ROWS", 3)
    texts = ["长" * 70_000, "😀" * 20_000, "a\x00\x1b\r\n", " " * 40_000 + "x", "<r>x</r>"]
    rows = [{"text": text, "id": id} for id, text in enumerate(texts)]
    write_table(tmp_path / "out.xlsx", ["text", "id"], rows)
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert book.sheetnames == ["surefit", "surefit (continued 2)", "surefit (continued 3)"]
    assert [cell.value for cell in book.active[1]] == ["text", "text (continued 2)", "text (continued 3)", "id"]
    assert cells(tmp_path / "out.xlsx") == rows


@pytest.mark.parametrize("format", FORMATS)
def test_awkward_characters(tmp_path, format):
    path = tmp_path / f"out.{format}"
    write_table(path, ["a", "b"], [{"a": "x\u2028y\x85", "b": "\ud83d"}])
    assert cells(path) == [{"a": "x\u2028y\x85", "b": "\ud83d" if "json" in format else "\\ud83d"}]
    if format == "jsonl":
        assert len(path.read_text("utf-8").splitlines()) == 1


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_is_written_whole_or_not_at_all(tmp_path, format):
    def rows():
        yield {"a": 1}
        raise KeyboardInterrupt

    path = tmp_path / f"out.{format}"
    assert write_table(path, ["a", "b"], []) == (0, 0)
    assert cells(path) == []
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        write_table(path, ["a"], rows())
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_check_output(tmp_path, monkeypatch):
    source = tmp_path / "a.failures.csv"
    source.touch()
    (tmp_path / "link.csv").symlink_to(source)
    (tmp_path / "folder.csv").mkdir()
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    check_output(tmp_path / "new" / "out.CSV", [source, "-", None])
    for name, message in {
        "a.failures.csv": "overwrite the input",
        "a.csv": "overwrite the input",
        "link.csv": "overwrite the input",
        "folder.csv": "not a file",
        "a.failures.csv/out.csv": "Not a directory",
        "out.txt": "must end in",
        "out.parquet": r"\[tables\]",
    }.items():
        with pytest.raises(ContractError, match=message):
            check_output(tmp_path / name, [source])

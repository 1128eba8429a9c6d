import csv
import shutil
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
from pydantic import BaseModel

from surefit import ContractError
from surefit.review import Imported, Queue, export_sheet, import_sheet
from surefit.review.sheets import could_be_respelt, is_convertible, standard
from surefit.tables import Column
from tests.review.shop import BAD, GOOD, ORDERS, SCHEMA, outcomes, run

ROWS = {
    "007": ("发往杭州的订单 0042", {"code": "0042", "price": -1, "day": "2026-01-05"}),
    "7": ("no such code", {"code": "0099", "price": 12.5, "day": "2026-02-03"}),  # valid, but not in the input
    "1-2": ("=SUM(A1) 好😀", {"code": "好😀", "price": -2, "day": None}),
    "123456789012345678": ("hello", "Hello!"),
}


@pytest.fixture
def queue(ledger):
    run(ledger, ROWS)
    with Queue(ledger) as queue:
        yield queue


@pytest.fixture
def sheet(queue, tmp_path):
    assert export_sheet(queue, tmp_path / "sheet.csv") == 4
    return tmp_path / "sheet.csv"


def edit(path, changes, respell=None, encoding="utf-8", delimiter=","):
    """Save the file as a spreadsheet would, with the rows in another order. A change of None deletes its row."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        for row in reversed(rows):
            if (change := changes.get(row["id"], {})) is not None:
                writer.writerow({name: (respell or {}).get(cell, cell) for name, cell in row.items()} | change)


def values(queue):
    return {id: item.correction.value for id in ROWS if (item := queue.find(id)).correction}


EXCEL = {"007": "7", "0042": "42", "0099": "99", "1-2": "2-Jan", "123456789012345678": "1.23457E+17"}
LOCALES = [
    (EXCEL, "utf-8", ","),
    (EXCEL | {"1-2": "1月2日"}, "gbk", ","),
    (EXCEL | {"12.5": "12,5"}, "utf-8-sig", ";"),
]


@pytest.mark.parametrize("locale", LOCALES)
def test_a_sheet_that_was_only_opened_and_saved_changes_nothing(queue, sheet, locale):
    edit(sheet, {}, *locale)
    assert import_sheet(queue, sheet) == Imported(untouched=4)


@pytest.mark.parametrize("locale", LOCALES)
def test_edits_come_back_right_through_excel(queue, sheet, locale):
    price = "3,25" if locale[2] == ";" else "3.25"
    typed = {"code": "西湖", "price": "1", "day": "2026/12/25"}
    edit(sheet, {"007": {"price": price}, "1-2": {"price": "2"}, "123456789012345678": typed, "7": None}, *locale)
    assert import_sheet(queue, sheet) == Imported(resolved=3)
    assert values(queue) == {
        "007": {"code": "0042", "price": 3.25, "day": "2026-01-05"},
        "1-2": {"code": "好😀", "price": 2, "day": None},
        "123456789012345678": {"code": "西湖", "price": 1, "day": "2026-12-25"},
    }
    assert import_sheet(queue, sheet) == Imported(already_recorded=3)
    assert len(queue.find("007").decisions) == 1


@pytest.mark.parametrize(
    ("encoding", "code"), [("gbk", "西湖区"), ("big5", "台北市"), ("cp1252", "café"), ("utf-16", "é")]
)
def test_one_typed_word_is_read_in_the_right_encoding(ledger, tmp_path, encoding, code):
    run(ledger, {1: ("A1", BAD)})
    with Queue(ledger) as queue:
        export_sheet(queue, sheet := tmp_path / "sheet.csv")
        edit(sheet, {"1": {"code": code, "price": "1"}}, encoding=encoding)
        import_sheet(queue, sheet)
        assert queue.find(1).draft["code"] == code


def test_any_other_encoding_must_be_named(queue, sheet):
    edit(sheet, {"007": {"code": "Юг", "price": "1"}}, encoding="cp1251")
    with pytest.raises(ContractError, match="--encoding"):
        import_sheet(queue, sheet)
    assert import_sheet(queue, sheet, encoding="cp1251") == Imported(resolved=1, untouched=3)
    assert values(queue)["007"]["code"] == "Юг"


def test_a_workbook_comes_back_right(queue, ledger, tmp_path):
    export_sheet(queue, path := tmp_path / "sheet.xlsx")
    assert import_sheet(queue, path) == Imported(untouched=4)
    book = openpyxl.load_workbook(path)
    titles, *rows = book.active.iter_rows()
    first, second, third, _ = ({title.value: cell for title, cell in zip(titles, row, strict=True)} for row in rows)
    assert third["input"].data_type == "s"
    first["id"].value, first["price"].value, first["day"].value = 7, 3, datetime(2026, 3, 4)
    second["code"].value = "99"  # typed into a text cell, so it is meant
    book.save(path)
    assert import_sheet(queue, path) == Imported(resolved=2, untouched=2)
    merged = outcomes(run(ledger, ROWS))
    assert merged["007"] == ("reviewed", {"code": "0042", "price": 3, "day": "2026-03-04"})
    assert merged["7"] == ("reviewed", {"code": "99", "price": 12.5, "day": "2026-02-03"})


ODD = [
    *(
        "",
        " ",
        " a ",
        "a\r\nb",
        "a\rb",
        "\x00\x1b",
        "_x000D_",
        "\ud83d",
        "=1+1",
        "'=1",
        "'a",
        "-",
        '"a"',
        "TRUE",
        "#N/A",
    ),
    *("长" * 40_000, 1e22, 1e-7, 0.1 + 0.2, 10**20 + 1, -0.0, True, None, [], {"a": [1.5]}),
]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl"])
def test_odd_drafts_come_back_untouched(ledger, tmp_path, suffix):
    drafts = [{"code": odd, "price": odd, "day": odd} for odd in ODD] + [[1], "7"]
    run(ledger, {n: (f"row {n}", draft) for n, draft in enumerate(drafts)})
    with Queue(ledger) as queue:
        assert export_sheet(queue, sheet := tmp_path / f"sheet{suffix}") == len(drafts)
        assert import_sheet(queue, sheet) == Imported(untouched=len(drafts))


def test_accepting_and_dismissing(queue, sheet):
    dismissal = {"review.decision": "dismiss", "review.note": "垃圾"}
    edit(sheet, {"7": {"review.decision": " Accept"}, "1-2": dismissal}, EXCEL)
    assert import_sheet(queue, sheet) == Imported(resolved=1, dismissed=1, untouched=2)
    assert queue.find("1-2").decisions[0].note == "垃圾"
    assert values(queue) == {"7": ROWS["7"][1]}


def test_a_guarded_text_can_be_changed_on_purpose(queue, sheet):
    edit(sheet, {"007": {"code": "'0043", "price": "1"}, "7": {"code": "'99"}}, EXCEL)
    assert import_sheet(queue, sheet) == Imported(resolved=2, untouched=2)
    assert [value["code"] for value in values(queue).values()] == ["0043", "99"]


@pytest.mark.parametrize(
    ("text", "draft", "saved", "is_taken"),
    [
        ("order 0042", None, "42", False),
        ("no number", "0041", "42", False),
        ("room 3-4", "3", "4-Mar", False),
        ("3-4 号楼", "3", "3月4日", False),
        ("order 42 of 0042", "0041", "42", True),
        ("order forty-two, at 10042", "41", "42", True),
        ("3月4日发货", None, "3月4日", True),
    ],
)
def test_a_text_that_a_spreadsheet_may_have_converted_is_refused(ledger, tmp_path, text, draft, saved, is_taken):
    run(ledger, {1: (text, BAD | {"code": draft})})
    export_sheet(queue := Queue(ledger), sheet := tmp_path / "sheet.csv")
    edit(sheet, {"1": {"code": saved, "price": "1"}})
    imported = import_sheet(queue, sheet)
    assert (imported.resolved, ["apostrophe" in str(each.error) for each in imported.refused]) == (
        (1, []) if is_taken else (0, [True])
    )


@pytest.mark.parametrize(("name", "wrong", "right"), [("price", "1,234", 1234), ("day", "2026/1/5", "2026-01-05")])
def test_mending_only_a_spelling_is_an_edit(ledger, tmp_path, name, wrong, right):
    run(ledger, {1: ("A1", GOOD | {name: wrong})})
    with Queue(ledger) as queue:
        export_sheet(queue, sheet := tmp_path / "sheet.csv")
        assert import_sheet(queue, sheet) == Imported(untouched=1)
        edit(sheet, {"1": {name: right}})
        assert import_sheet(queue, sheet) == Imported(resolved=1)
        assert queue.find(1).draft == GOOD | {name: right}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"code": "X", "price": "-5"}, "at least 0"),
        ({"code": "X", "price": "1,234"}, "may be 1.234 or 1234"),
        ({"code": "X", "price": "1", "day": "3/4/2026"}, "may be 2026-03-04 or 2026-04-03"),
        ({"code": "3.30106E+17", "price": "1"}, "cut code short"),
        ({"code": "??", "price": "1"}, "lost characters"),
        ({"price": "1"}, "left empty"),
        ({"review.decision": "accept"}, "missing"),
        ({"review.decision": "dismiss"}, "reason"),
        ({"review.decision": "maybe"}, "accept, dismiss or empty"),
        ({"review.note": "spam"}, "no change"),
        ({"review.key": "r1v0×00000000"}, "another ledger"),
        ({"id": "8", "input": "other"}, "sorted"),
    ],
)
def test_a_bad_row_is_refused_and_the_good_ones_are_kept(queue, sheet, change, message):
    edit(sheet, {"007": {"price": "1"}, "123456789012345678": change})
    before = sheet.read_bytes()
    imported = import_sheet(queue, sheet)
    ((line, _, error),) = imported.refused
    assert line == 2
    assert message in str(error)
    assert list(values(queue)) == ["007"]
    with pytest.raises(ContractError, match="may hold work"):
        export_sheet(queue, sheet)
    assert sheet.read_bytes() == before


DRAFT = {"code": "0042", "price": 1.25, "count": 1, "day": "2026-03-04", "ratio": 3.141592653589793}
FIELDS = {name: {"type": kind} for name, kind in {"code": "string", "count": "integer", "ratio": "number"}.items()}
PARTS = SCHEMA | {"properties": SCHEMA["properties"] | FIELDS | {"ok": {"type": "boolean"}}, "required": ["ok"]}


@pytest.fixture
def parts(ledger):
    run(ledger, {1: ("a part", DRAFT)}, PARTS)
    with Queue(ledger) as queue:
        yield queue


@pytest.mark.parametrize(
    ("name", "typed", "delimiter"),
    [
        ("day", "4/3/2026", ","),
        ("day", "3/4/2026", ","),
        ("price", "1,250", ","),
        ("price", "1.250", ","),
        ("price", "1.125", ";"),
        ("count", "1.000", ","),
        ("count", "2.000", ","),
        ("ratio", "3.141592654", ","),
    ],
)
def test_what_may_be_an_edit_is_never_dropped(parts, tmp_path, name, typed, delimiter):
    export_sheet(parts, sheet := tmp_path / "sheet.csv")
    edit(sheet, {"1": {name: typed, "ok": "true"}}, delimiter=delimiter)
    [refusal] = import_sheet(parts, sheet).refused
    assert f'"{typed}"' in str(refusal.error)
    assert parts.find(1).is_waiting


def test_an_apostrophe_says_what_is_meant(parts, tmp_path):
    export_sheet(parts, sheet := tmp_path / "sheet.csv")
    assert "'2026-03-04" in sheet.read_text("utf-8")
    edit(sheet, {"1": {"price": "'2.250", "ratio": "'3.141592654", "day": "'2026-04-03", "ok": "true"}})
    assert import_sheet(parts, sheet) == Imported(resolved=1)
    assert parts.find(1).draft == DRAFT | {"price": 2.25, "ratio": 3.141592654, "day": "2026-04-03", "ok": True}


@pytest.mark.parametrize(
    ("name", "value", "code"), [("code", 42, "General"), ("price", "1,250", "@"), ("price", 0.15, "0%")]
)
def test_what_may_be_an_edit_in_a_workbook_is_never_dropped(parts, tmp_path, name, value, code):
    export_sheet(parts, path := tmp_path / "sheet.xlsx")
    book = openpyxl.load_workbook(path)
    cells = {title.value: cell for title, cell in book.active.iter_cols()}
    cells["ok"].value, cells[name].value, cells[name].number_format = True, value, code
    book.save(path)
    [refusal] = import_sheet(parts, path).refused
    assert name in str(refusal.error)


def test_recased_headers_are_the_same_headers(queue, sheet):
    edit(sheet, {"007": {"price": "9"}})
    header, rest = sheet.read_text("utf-8").split("\n", 1)
    sheet.write_text(f"{header.upper()}\n{rest}", "utf-8")
    assert import_sheet(queue, sheet) == Imported(resolved=1, untouched=3)
    assert values(queue)["007"]["price"] == 9


def test_a_stale_sheet_does_not_overwrite_a_newer_decision(queue, sheet):
    queue.resolve("007", GOOD, reviewer="ann")
    queue.resolve("7", GOOD)
    edit(sheet, {"007": {"price": "9"}})
    imported = import_sheet(queue, sheet)
    assert (imported.untouched, imported.resolved) == (3, 0)
    assert "resolved by ann" in str(imported.refused[0].error)
    assert values(queue) == {"007": GOOD, "7": GOOD}


def test_a_sheet_outlives_a_run_and_is_replaced_once_imported(queue, ledger, sheet):
    run(ledger, ROWS)
    edit(sheet, {"007": {"price": "9"}})
    assert import_sheet(queue, sheet).resolved == 1
    assert export_sheet(queue, sheet) == 3


def test_a_sheet_outlives_a_change_of_prompt_and_order(queue, ledger, sheet):
    edit(sheet, {"007": {"price": "9"}})
    reordered = dict(reversed(ROWS.items()))
    run(ledger, reordered, instructions="Take care.")
    assert import_sheet(queue, sheet) == Imported(resolved=1, untouched=3)
    assert outcomes(run(ledger, reordered, instructions="Again."))["007"] == ("reviewed", ROWS["007"][1] | {"price": 9})


class Sale(BaseModel):
    total: Decimal
    day: date
    invoiced: bool | None = True


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_accepted_rows_are_audited_in_a_sheet(ledger, tmp_path, delimiter):
    rows = {id: (f"sale {id}", {"total": "19.90", "day": "2026-03-04"}) for id in "abc"}
    run(ledger, rows, Sale)
    with Queue(ledger, Sale) as queue:
        queue.sample(3)
        export_sheet(queue, sheet := tmp_path / "sheet.csv")
        edit(
            sheet, {"a": {"review.decision": "accept"}, "b": {"total": "9,90"}}, {"19.90": "19.9"}, delimiter=delimiter
        )
        assert import_sheet(queue, sheet) == Imported(resolved=2, untouched=1)
    merged = outcomes(batch := run(ledger, rows, Sale))
    assert [merged[id][1] for id in "ab"] == [Sale(total=total, day="2026-03-04") for total in ("19.90", "9.90")]
    audit = batch.report().to_json()["audit"]
    assert (audit["checked"], audit["wrong"]) == (2, 1)


def test_a_sheet_that_0_1_0_exported(tmp_path):
    here = Path(__file__).parent
    sheet = shutil.copy(here / "released_sheet.csv", tmp_path / "sheet.csv")
    with Queue(shutil.copy(here.parent / "released/ledger.sqlite", tmp_path)) as queue:
        assert import_sheet(queue, sheet) == Imported(untouched=11)
        edit(sheet, {"waiting": {"count": "6"}})
        assert import_sheet(queue, sheet) == Imported(resolved=1, already_recorded=1, untouched=9)  # it ran in two jobs
        assert queue.at(38).correction.value == {"city": "成都", "count": 6}


def test_a_sheet_without_its_columns_is_refused(queue, sheet):
    text = sheet.read_text("utf-8")
    sheet.write_text(text.replace(",price,", ",cost,"), "utf-8")
    assert "lost the columns" in str(import_sheet(queue, sheet).refused[0].error)
    sheet.write_text(text.replace("review.key", "key"), "utf-8")
    with pytest.raises(ContractError, match=r"no column review\.key"):
        import_sheet(queue, sheet)


def test_rows_of_one_id_in_two_jobs_stay_apart(ledger, tmp_path):
    run(ledger, {1: ("A1", BAD)})
    run(ledger, {1: ("an order", {"total": 0, "day": "2026-01-05"})}, ORDERS)
    with Queue(ledger) as queue:
        export_sheet(queue, sheet := tmp_path / "sheet.csv")
        edit(sheet, {"1": {"price": "2", "total": "19.90"}})
        imported = import_sheet(queue, sheet)
        assert imported.resolved == 1
        assert "--schema" in str(imported.refused[0].error)
    with Queue(ledger, ORDERS) as queue:
        assert import_sheet(queue, sheet).resolved == 1
        assert str(queue.find(1, call=2).draft["total"]) == "19.90"


@pytest.mark.parametrize(
    ("written", "found"),
    [
        ("12.50", "12.5"),
        ("+8613800138000", "8613800138000"),
        ("123456789012345678", "123456789012345000"),
        ("3.141592653589793", "3.141592654"),
        ("true", "TRUE"),
        ("2026-01-05", "5/1/2026"),
        ("a\nb", "a\r\nb"),
        ("好😀", "好??"),
    ],
)
def test_respellings(written, found):
    assert could_be_respelt(written, found)


@pytest.mark.parametrize(
    ("written", "found"),
    [
        ("12.54", "12.5"),
        ("12.5", "12"),
        ("-1", "1"),
        ("1234567890.12", "1234567890.1"),
        ("3/4/2026", "4/3/2026"),
        ("1234567.891", "1234567.89"),
        ("13800138001", "13800138000"),
        ("123456789012345678", "123456789012345679"),
        ("true", "false"),
        ("2026-01-05", "2026-05-01"),
        ("2026-01-05", "1/6/2026"),
        ("2026-01-05T10:30:15", "2026-01-05T10:30"),
        ("1.2.3", "1.2.3.0"),
        ("0571-8888-1234", "571-8888-1234"),
        ("010 1234", "010-1234"),
        ("杭州", "苏州"),
        ("why??", "why?"),
        ("Paris", "paris"),
        ("Paris ", "Paris"),
        ("'Paris", "Paris"),
        ("", "0"),
    ],
)
def test_edits(written, found):
    assert not could_be_respelt(written, found)


def test_what_a_spreadsheet_would_convert_is_known():
    converted = [
        "007",
        "3/4",
        "12E3",
        "9:30 PM",
        "50%",
        "$5",
        "1,234",
        "(5)",
        "March 5",
        "SEPT2",
        "1 1/2",
        "3月4日",
        "True",
    ]
    assert all(map(is_convertible, converted))
    assert not any(map(is_convertible, ["A1", "Room 5", "文三路 5 号", "May", "-", 7]))


@pytest.mark.parametrize(
    ("kind", "cell", "read"),
    [
        ("date", "25/12/2026", "2026-12-25"),
        ("date", "12/25/2026", "2026-12-25"),
        ("date", "3.4.2026", "2026-04-03"),
        ("date", "2026年3月4日", "2026-03-04"),
        ("date", "2026-03-04T00:00:00", "2026-03-04"),
        ("date-time", "2026/3/4 9:05", "2026-03-04T09:05:00"),
        ("number", "0,125", "0.125"),
        ("number", "1.125", "1.125"),
        ("number", "'1.250", "1.250"),
        ("number", "1.250,50", "1250.50"),
        ("decimal", "１２。５０", "12.50"),
        ("integer", "1,234,567", "1234567"),
        ("string", "3,5", "3,5"),
    ],
)
def test_local_spellings(kind, cell, read):
    assert standard(Column("x", kind), cell) == read

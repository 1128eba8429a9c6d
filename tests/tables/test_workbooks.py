import re
import subprocess
import sys
from datetime import date
from pathlib import Path
from struct import pack
from zipfile import ZipFile

import openpyxl
import pytest

from surefit import ContractError
from surefit.tables import read_inputs
from surefit.tables.number_format import show_number


@pytest.fixture
def workbook(tmp_path):
    """A cell is a value, or a value and its format."""

    def workbook(merged=(), far=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for line, row in enumerate(rows, 1):
                for column, cell in enumerate(row, 1):
                    value, code = cell if isinstance(cell, tuple) else (cell, None)
                    written = sheet.cell(line, column, value)
                    written.number_format = code or written.number_format
        for cells in merged:
            sheet.merge_cells(cells)
        for address in far:
            sheet[address] = " "
        book.save(tmp_path / "in.xlsx")
        return tmp_path / "in.xlsx"

    return workbook


def read(source, **options):
    return [(row.id, row.text) for row in read_inputs(source, **options)]


def rewrite_sheet(path, change):
    with ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    with ZipFile(path, "w") as book:
        for name, part in parts.items():
            book.writestr(name, change(part.decode()) if name.endswith("sheet1.xml") else part)


def test_the_sheet_and_its_header_are_found(workbook):
    rows = [
        [],
        ["Report"],
        [],
        [None, "ID", "Text ", "day"],
        [None, "007", 23.5, date(2024, 1, 2)],
        [],
        [None, 8, "#N/A"],
    ]
    items = list(read_inputs(workbook(Notes=[["Read me"]], Data=rows, Empty=[])))
    assert [(item.line, item.id, item.text) for item in items] == [(5, "007", "23.5"), (7, 8, "#N/A")]
    assert items[0].cells == {"id": "007", "text": 23.5, "day": "2024-01-02"}


def test_two_likely_sheets_need_a_choice(workbook):
    path = workbook(May=[["text"], ["a"]], June=[["text"], ["b"]])
    assert read(path, sheet="june") == [(1, "b")]
    with pytest.raises(ContractError, match="--sheet"):
        read(path)
    with pytest.raises(ContractError, match='"May", "June"'):
        read(path, sheet="July")


ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'


@pytest.mark.parametrize(
    ("number", "code", "shown"),
    [
        (0.15, "0%", "15%"),
        (0.07, "0.0%", "7.0%"),
        (-0.12345, "0.00%", "-12.35%"),
        (7, "00000", "00007"),
        (123456, "00000", "123456"),
        (5550100, "000-0000", "555-0100"),
        (2125550100, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(212) 555-0100"),
        (5550100, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "555-0100"),
        (1234567.891, "#,##0.00", "1,234,567.89"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.##", ".5"),
        (0, "#,##0", "0"),
        (-0.001, "0.00", "0.00"),
        (1200, '"¥"#,##0.00;"¥"\\-#,##0.00', "¥1,200.00"),
        (-1200, '"¥"#,##0.00;"¥"\\-#,##0.00', "¥-1,200.00"),
        (-1200, "$#,##0", "-$1,200"),
        (12.5, "#,##0.00\\ [$€-407]", "12.50 €"),
        (-5, "0;[Red]0", "-5"),
        (-5, '0" (kg)";[Red]0" (kg)"', "-5 (kg)"),
        (12345, '0!.0,"万"', "1.2万"),
        (-1234.5, ACCOUNTING, "$(1,234.50)"),
        (0, ACCOUNTING, "$-"),
        (2500000, '0.0,,"M"', "2.5M"),
        (12000, '0\\.0,"万"', "1.2万"),
        (3.5, 'General" kg"', "3.5 kg"),
        (-3, '0"°C"', "-3°C"),
        (3, "+0;-0;0", "+3"),
        (1, '"yes";;"no"', "yes"),
        (12345, "0.00E+00", "1.23E+04"),
        (0.00099999, "0.00E+00", "1.00E-03"),
        (12345, "##0.0E+0", "12.3E+3"),
        (1.5, "# ?/?", "1 1/2"),
        (0.25, "# ??/??", "1/4"),
        (1.5, "?/8", "12/8"),
        (5, '0"/"\\k\\g', "5/kg"),
    ],
)
def test_a_number_as_its_format_shows_it(number, code, shown):
    assert show_number(number, code) == shown


ROWS = [
    [None, "id", "item", "off", "price", "day"],
    [None, (7, "00000"), "Kettle", (0.15, "0%"), (1200, '"$"#,##0.00'), (date(2026, 3, 4), "m/d/yy")],
    [None, (8, "0"), None, 0.1 + 0.2, (12.5, "0.0"), (5, "@")],
]
SHOWN = [("00007", "Kettle 15% $1,200.00 2026-03-04"), (8, "Kettle 0.3 12.5 5")]
TEMPLATE = "{item} {off} {price} {day}"


@pytest.mark.parametrize(
    "change",
    [
        str,
        lambda xml: re.sub(r'<c (r="\w+") (s="\d+")', r"<c \2 \1", xml).replace('"', "'"),
        lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    ],
    ids=["plain", "other attributes", "prefixed"],
)
@pytest.mark.parametrize("far", [[], ["XFD90000"]])
def test_cells_reach_the_model_as_the_sheet_shows_them(workbook, change, far):
    rewrite_sheet(path := workbook(Data=ROWS, merged=["C2:C3"], far=far), change)
    assert read(path, template=TEMPLATE) == SHOWN
    first = next(read_inputs(path, column="item"))
    assert first.cells == {"id": "00007", "item": "Kettle", "off": 0.15, "price": 1200, "day": "2026-03-04"}
    assert (first.line, first.shown("off")) == (2, "15%")


def test_cells_that_do_not_name_their_places(workbook):
    path = workbook(Data=[["id", "text"], [(7, "000"), (0.15, "0%")], [8, "Fog"]])
    rewrite_sheet(path, lambda xml: re.sub(r' r="\w+"', "", xml))
    assert read(path) == [("007", "15%"), (8, "Fog")]


def test_a_date_that_shows_no_day_gains_none(workbook):
    codes = ['yyyy"年"m"月"', "mmm-yy", "yyyy", "d-mmm"]
    path = workbook(Data=[["text"], *([(date(2026, 3, 1), code)] for code in codes)])
    assert [text for _, text in read(path)] == ["2026-03", "2026-03", "2026", "2026-03-01"]


def test_a_stray_cell_changes_no_row_of_a_longer_sheet(workbook):
    rows = [["id", "text", "sum"], *([id, f"row {id}", "=1+1"] for id in range(300))]
    assert read(workbook(Data=rows, far=["Z1048576"])) == [(id, f"row {id}") for id in range(300)]


def test_merged_cells(workbook):
    rows = [["Report"], ["shop", "am", "pm"], ["A", (0.5, "0%")], [None, "x", "y"], ["B", "tall", "row"], [], ["C"]]
    path = workbook(Data=rows, merged=["A1:C1", "A3:A4", "B3:C3", "A5:A6", "B5:B6", "C5:C6"])
    texts = [text for _, text in read(path, template="{shop}|{am}|{pm}")]
    assert texts == ["A|50%|50%", "A|x|y", "B|tall|row", "C||"]


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory as Linux does")
def test_a_stray_cell_far_away_takes_no_memory(workbook):
    path = workbook(Data=[["text"], ["Fog"]], far=["Z1048576", "XFD3"])
    script = """if True:
        import resource, sys
        from surefit.tables import read_inputs
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)
        print([row.text for row in read_inputs(sys.argv[1])])"""
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "['Fog']\n"


def test_the_extension_says_what_a_zip_is(workbook):
    path = workbook(Data=[["text"], ["Fog"]])
    for name, message in {"in.docx": "cannot read .* as rows", "in.csv": "not text.*end its name in .xlsx"}.items():
        with pytest.raises(ContractError, match=message):
            read(path := path.rename(path.with_name(name)))
    assert read(path.rename(path.with_name("in.XLSM"))) == [(1, "Fog")]


@pytest.mark.parametrize("name", ["shown.xls", "shown.ods"])
def test_other_formats_are_read_as_the_sheet_shows_them(name):
    """LibreOffice saved both from one workbook."""
    rows = read(Path(__file__).with_name(name), template="{group} {rate} {amount} {phone} {month} {day} {plain}")
    assert rows[:2] == [
        ("00007", "North 15.0% $1,200.50 555-0100 2026-03 2026-03-04 0.125"),
        ("00008", "North 7.5% ($40.00) 555-0199 2026-04 2026-04-01 12"),
    ]


@pytest.mark.parametrize("name", ["marked.xls", "marked.ods"])
def test_other_formats_mark_struck_and_raised_text(name):
    """LibreOffice saved both from one workbook, in which the id `a` is struck too."""
    assert read(Path(__file__).with_name(name), template="{text} {price}") == [
        ("a", "😀  10² of CO₂ ~~30.00~~"),
        ("b", "~~30~~45 days\nnet ~~40~~"),
        ("c", "~~Void~~ ~~50~~"),
        ("d", "~~Old~~ new 60"),
    ]


def test_a_cell_that_is_struck_whole_is_marked_only_for_the_model(workbook):
    book = openpyxl.load_workbook(path := workbook(Data=[["id", "text"], ["a", 30], ["b"]], merged=["B2:B3"]))
    book.active["A2"].font = book.active["B2"].font = openpyxl.styles.Font(strike=True)
    book.save(path)
    assert [(row.id, row.text, row.cells["text"]) for row in read_inputs(path)] == [(id, "~~30~~", 30) for id in "ab"]


def test_a_formula_with_no_saved_result_is_refused_where_it_is_needed(workbook):
    path = workbook(Data=[["text", "total"], ["Tea", "=1+1"]])
    assert read(path) == [(1, "Tea")]
    with pytest.raises(ContractError, match='row 2: the formula in column "total" was saved with no result'):
        read(path, template="{text}: {total}")


def test_xlsb_is_read_as_the_sheet_shows_it(tmp_path):
    def record(kind, data=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(data)]) + data

    def text(value):
        return pack("<I", len(value)) + value.encode("utf-16-le")

    def row(number, *cells):
        written = (
            record(6, pack("<2I", at, 0) + text(value))
            if isinstance(value, str)
            else record(5, pack("<2Id", at, at + 1, value))
            for at, value in enumerate(cells)
        )
        return record(0, pack("<I21x", number)) + b"".join(written)

    fonts = [record(43, pack("<4H", 220, flags, 400, shift)) for flags, shift in ((0, 0), (8, 0), (0, 1))]
    marked = record(19, b"\1" + text("30102") + pack("<I6H", 3, 0, 1, 2, 0, 4, 2))

    styles = [record(47, pack("<2H12x", 0, code)) for code in (0, 164, 9)]
    parts = {
        "workbook.bin": record(156, pack("<2I", 0, 1) + text("r1") + text("S")) + record(144) + record(132),
        "_rels/workbook.bin.rels": '<Relationships><Relationship Id="r1" Target="worksheets/1.bin"/></Relationships>',
        "styles.bin": b"".join(
            [
                *(record(615, pack("<I", 1)), record(44, pack("<H", 164) + text("00000"))),
                *fonts,
                *(record(617, pack("<I", 3)), *styles),
            ]
        ),
        "sharedStrings.bin": record(159, pack("<2I", 1, 1)) + marked,
        "worksheets/1.bin": b"".join(
            [
                *(record(148, pack("<4I", 0, 2, 0, 1)), record(145), row(0, "id", "text"), row(1, 7, 0.15)),
                *(row(2, 8), record(7, pack("<3I", 1, 0, 0)), record(146)),
            ]
        ),
    }
    with ZipFile(tmp_path / "in.xlsb", "w") as book:
        for name, content in parts.items():
            book.writestr(f"xl/{name}", content)
    assert read(tmp_path / "in.xlsb") == [("00007", "15%"), ("00008", "~~30~~10²")]

"""The layout engine, on pages that are typed out: a character is half a font size wide."""

import random
import re

import pytest

from surefit.documents.layout import Sheet, Word, lay_out
from surefit.documents.pages import Document


def sheet(text, top=120, head="", foot="", pitch=12):
    """Bars and runs of = are rules."""
    words, rules = [], []
    lines = [(top + pitch * number, line) for number, line in enumerate(text.strip("\n").split("\n"))]
    for y, line in [*lines, (20, head), (770, foot)]:
        for found in re.finditer(r"={3,}|\||[^\s|]+", line):
            left, right = 5 * found.start(), 5 * found.end()
            if found[0] == "|":
                rules.append((left + 2, y - 7, left + 2, y + 17))
            elif found[0].startswith("==="):
                rules.append((left, y + 5, right, y + 5))
            else:
                words.append(Word(found[0], left, y, right, y + 10))
    random.Random(0).shuffle(words)
    return Sheet(words, 600, 800, rules)


def text_of(*sheets):
    return Document.of(lay_out(each if isinstance(each, Sheet) else sheet(each) for each in sheets)).text


def wrapped_statement(days):
    """At a pitch of 6, each amount stands in the middle of the two lines of its date and its details."""
    row = "{:<8}Rent of the flat\n" + " " * 34 + "410.00\nMar     in Mill Lane\n\n\n"
    header = " " * 36 + "Paid\nDate    Details\n" + " " * 37 + "out\n\n"
    return header + "".join(map(row.format, days))


def test_the_top_line_of_a_first_row_is_no_part_of_the_header():
    assert text_of(sheet(wrapped_statement(range(11, 15)), pitch=6)).split("\n") == [
        "| Date | Details | Paid out |",
        *(f"| {day} Mar | Rent of the flat in Mill Lane | 410.00 |" for day in range(11, 15)),
    ]


def test_a_row_that_the_end_of_the_page_cuts_leaves_the_other_rows_whole():
    page = wrapped_statement(range(11, 21)).rpartition("Mar")[0]
    assert text_of(sheet(page, pitch=6)).split("\n")[1:] == [
        *(f"| {day} Mar | Rent of the flat in Mill Lane | 410.00 |" for day in range(11, 20)),
        "| 20 | Rent of the flat | 410.00 |",
    ]


def test_a_date_that_wraps_at_its_hyphen_is_one_cell():
    row = "2026-03-   Rent         410.00\n{}\n\n"
    page = "Date       Details      Amount\n\n" + "".join(map(row.format, range(11, 15)))
    assert text_of(page).split("\n")[1:] == [f"| 2026-03-{day} | Rent | 410.00 |" for day in range(11, 15)]


@pytest.mark.parametrize(
    ("above", "below", "cell"),
    [
        *(("$1,234,567.00"[:at], "$1,234,567.00"[at:], "$1,234,567.00") for at in range(3, 13)),
        ("1.234,", "50€", "1.234,50€"),
        ("5", "1,200.00", "5  1,200.00"),
        ("1,200", "300.00", "1,200  300.00"),
        ("100,", "200", "100, 200"),
    ],
)
def test_an_amount_that_wraps_in_its_cell_is_one_number(above, below, cell):
    rows = [("Item", "Amount")], [("Rent", above), ("", below)], [("Gas", "40.00")]
    rule = "=" * 26 + "\n"
    page = rule + "".join("".join(f"| {a:<6}| {b:<15}|\n" for a, b in lines) + rule for lines in rows)
    assert f"| Rent | {cell} |" in text_of(page).split("\n")


def test_an_amount_keeps_its_column_and_a_wrapped_cell_is_one():
    page = """
Statement of account

Date     Details            Debit       Credit
3 Feb    Rent for the           410.00
         month of March
4 Feb    Refund                               95.20
9 Feb    Fuel                 1,260.75
"""
    assert text_of(page).split("\n") == [
        "Statement of account",
        "",
        "| Date | Details | Debit | Credit |",
        "| 3 Feb | Rent for the month of March | 410.00 |  |",
        "| 4 Feb | Refund |  | 95.20 |",
        "| 9 Feb | Fuel | 1,260.75 |  |",
    ]


GRIDS = {
    "a total with no amount": """
Item    Qty       Price    Amount
Tea       2       10.00     20.00
Cups      4        5.00     20.00
               Subtotal     40.00
               Discount
                  Total     40.00
""",
    "the longest label with no amount": """
Item                                    2025    2024
Revenue                                1,200     900
Income from discontinued operations
Interest                                  30      20
""",
    "a day's second entry": """
Date     Details             Out      In
1 Mar    Shop               5.00
2 Mar    Cheque returned
         Refund                     3.00
""",
    "trailing signs": """
Posten    Netto    Brutto
Tee       900 €   1.071 €
Tassen     80 €      95 €
""",
}


@pytest.mark.parametrize("pitch", [12, 15])
@pytest.mark.parametrize("name", GRIDS)
def test_each_evenly_spaced_row_is_its_own(name, pitch):
    found = [
        list(filter(None, map(str.strip, row.split("|"))))
        for row in text_of(sheet(GRIDS[name], pitch=pitch)).split("\n")
    ]
    assert found == [re.split("  +", line.strip()) for line in GRIDS[name].strip().split("\n")]


def test_a_sign_at_a_cells_left_edge_belongs_to_its_figure():
    page = """
                               2025                       2024
Revenue   $                   1,200 $                      900
Tax       $                       — $                       45
"""
    assert text_of(page) == "|  | 2025 | 2024 |\n| Revenue | $  1,200 | $  900 |\n| Tax | $  — | $  45 |"


def test_an_invoices_head_is_no_part_of_the_table_under_it():
    page = """
Bill to                                              Invoice no   A-17
Acme Ltd                                             PO number
4 Mill Lane                                          Date         3 July

Item                    Qty                Amount
Tea                       2                 20.00
"""
    head = "Bill to\nAcme Ltd\n4 Mill Lane\nInvoice no A-17\nPO number\nDate  3 July"
    assert text_of(page) == head + "\n\n| Item | Qty | Amount |\n| Tea | 2 | 20.00 |"


def test_two_figures_in_one_ruled_cell_stay_there_and_apart():
    rows = ["|Date   |Ref   |Sum   |", "|1 Mar  |12    | 10.00|\n|       |345   |      |", "|2 Mar  |7     | 20.00|"]
    assert "| 1 Mar | 12  345 | 10.00 |" in text_of(f"\n{'=' * 23}\n".join(["", *rows, ""]))


def test_letters_that_come_one_by_one_are_words():
    letters = [Word(each, 5 * at, 200, 5 * at + 5, 210) for at, each in enumerate("2 Aug 2026") if each != " "]
    for word in letters[1:]:  # a kerned space is narrow
        word.left, word.right = word.left - 2.7, word.right - 2.7
    assert text_of(Sheet(letters, 600, 800)) == "2 Aug 2026"


@pytest.mark.parametrize(
    "head",
    [
        "Invoice No. {}",
        "收据编号：{}",
        "{} March 2026",
        "Invoice        100{}",
        "Acme        100{}",
        "P. 55{}7",
        "Carton {} of 9",
    ],
)
def test_a_number_that_goes_up_with_the_page_may_be_no_page_number(head):
    text = text_of(*(sheet("Goods", head=head.format(number)) for number in (1, 2, 3)))
    assert text.split() == " ".join(f"{head.format(number)} Goods" for number in (1, 2, 3)).split()


@pytest.mark.parametrize("head", ["Report · 1{}", "Report          {}", "{}          Report", "Report - {}/3"])
def test_a_head_with_its_page_number_stands_once(head):
    pages = [sheet("Goods", head=head.format(number)) for number in (1, 2, 3)]
    assert text_of(*pages).count("Report") == 1


def test_ruled_columns_with_unruled_rows_are_many_rows():
    page = """
==========================
|Item     |Out    |In    |
==========================
|Rent     | 410.00|      |
|Refund   |       | 95.20|
==========================
"""
    assert text_of(page) == "| Item | Out | In |\n| Rent | 410.00 |  |\n| Refund |  | 95.20 |"


def test_a_cell_that_spans_rows_stands_in_each():
    page = """
==========================
|Region   |Year   |Sum   |
==========================
|North    |2025   |    10|
|         ================
|         |2026   |    12|
==========================
"""
    assert text_of(page) == "| Region | Year | Sum |\n| North | 2025 | 10 |\n| North | 2026 | 12 |"


def test_a_table_keeps_its_columns_on_a_page_that_leaves_one_empty():
    first = "Day    Name     Debit   Credit\nMon    Rent    410.00\nTue    Sale             95.20"
    second = "Wed    Sale             12.00"
    assert text_of(first, second).endswith("| Tue | Sale |  | 95.20 |\n\n| Wed | Sale |  | 12.00 |")


def test_figures_that_fit_no_grid_keep_their_alignment():
    lines = ["Alpha    10.00    20.00", "Beta     11.00    21.00", "Gamma       1,000,000.00"]
    found = text_of("\n".join(lines)).split("\n")
    assert [line.split() for line in found] == [line.split() for line in lines]
    assert found[0].index("10.00") == found[1].index("11.00") < found[2].index("1,000") < found[0].index("20.00")


def test_labels_and_list_items_need_no_grid():
    assert text_of("Name:      Ada Byron\nBorn:      1815") == "Name: Ada Byron\nBorn: 1815"
    assert "|" not in text_of("1.    Pay the rent\n2.    Keep the receipts\n3.    Mend the roof")


def test_two_addresses_are_read_in_turn():
    page = """
Bill to:                 Ship to:
Mill Lane Dairy          Quay Printers
4 Mill Lane              17 Dock Road
Leeds                    Hull
"""
    assert text_of(page) == "Bill to:\nMill Lane Dairy\n4 Mill Lane\nLeeds\nShip to:\nQuay Printers\n17 Dock Road\nHull"


def test_an_address_is_not_mixed_with_the_labels_beside_it():
    page = """
Mill Lane Dairy          Invoice:   4711
4 Mill Lane              Date:      3 May
Leeds                    Terms:     net
"""
    assert text_of(page) == "Mill Lane Dairy\n4 Mill Lane\nLeeds\nInvoice: 4711\nDate: 3 May\nTerms: net"


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("length", [2, 7])
def test_columns_of_prose_are_read_in_turn(count, length):
    columns = [[f"column {'abc'[at]} goes on in line {n} and" for n in range(length)] for at in range(count)]
    heading = "A heading that is long enough to run across all of the columns that stand beneath it"
    page = "\n".join([heading, *("    ".join(row) for row in zip(*columns, strict=True))])
    assert text_of(page).split("\n") == [heading, *(line for column in columns for line in column)]


def test_long_cells_beside_amounts_are_no_columns_of_prose():
    rows = [
        (f"the supplier of goods number {n}", f"payment for the goods of week {n}", f"{n}0.00") for n in range(1, 7)
    ]
    assert text_of("\n".join("    ".join(row) for row in rows)) == "\n".join(f"| {' | '.join(row)} |" for row in rows)


def test_a_running_head_stands_once_and_never_inside_a_sentence():
    bodies = ["Records are kept for", "seven years.", "Signed"]
    pages = [sheet(body, head="Supply Agreement", foot=f"Acme, page {n} of 3") for n, body in enumerate(bodies, 1)]
    assert text_of(*pages) == "Supply Agreement\nRecords are kept for\n\nseven years.\n\nSigned\nAcme, page 3 of 3"
    pages = [sheet(body, head="Supply Agreement" * (n > 1), foot=f"- {n} -") for n, body in enumerate(bodies, 1)]
    assert text_of(*pages) == "Records are kept for\n\nseven years.\n\nSupply Agreement\nSigned"


def test_what_differs_from_page_to_page_is_no_running_head():
    heads = ["Invoice 1", "Invoice 2", "Invoice 1"]
    text = text_of(*(sheet("Goods", head=head, foot="Total 100.00") for head in heads))
    assert text == "\n\n".join(f"{head}\nGoods\nTotal 100.00" for head in heads)


@pytest.mark.parametrize("seed", range(40))
def test_every_word_of_any_page_is_written_with_its_box(seed):
    draw = random.Random(seed)
    words = []
    for number in range(draw.randrange(1, 150)):
        text = draw.choice(["w{}x", "W{}x:", "{}.50"]).format(1000 + number)
        x, y, size = 25 * draw.randrange(20), 150 + 6 * draw.randrange(70), draw.choice([8, 10, 10, 14])
        words.append(Word(text, x, y, x + draw.randrange(10, 120), y + size, is_spaced=True, is_rough=True))
    rules = [(draw.choice([0, 200]), y, 500, y) for y in draw.sample(range(150, 570, 30), draw.randrange(9))]
    rules += [(x, draw.choice([150, 300]), x, 570) for x in draw.sample(range(0, 501, 50), draw.randrange(6))]
    document = Document.of(lay_out([Sheet(words, 700, 800, rules)]))
    for word in words:
        assert document.text.count(word.text) == 1 or rules  # a cell that spans rows stands in each
        [(_, box)] = document.boxes(start := document.text.index(word.text), start + len(word.text))
        assert box == pytest.approx((word.left / 700, word.top / 800, word.right / 700, word.bottom / 800), abs=0.001)


def test_a_stored_document_has_its_boxes_again():
    document = Document.of(lay_out([sheet("First page"), sheet("Total due\ntoday")]), ["a picture on page 1"])
    restored = Document.restored(document.text, document.pages, document.detail())
    start = document.text.index("Total")
    assert restored == document
    assert [(number, round(box.right * 600)) for number, box in restored.boxes(start, start + 15)] == [(2, 45), (2, 25)]
    old = Document.restored("a\n\nTotal", [0, 3], {"scans": [], "lines": [[3, 8, [0.25, 0.5, 0.75, 0.625]]]})
    assert old.boxes(3, 8) == [(2, (0.25, 0.5, 0.75, 0.625))]

import io
from datetime import date
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

from surefit import Extractor, run_batch
from surefit.documents import Unreadable, read, reader
from surefit.documents.pages import Document
from surefit.ledger import Ledger
from surefit.tables import read_inputs
from tests.documents.making import Reads, pdf
from tests.documents.office import SPACES, links, zipped


def test_a_workbook_is_its_visible_sheets(reading):
    with xlsxwriter.Workbook(saved := io.BytesIO()) as book:
        sheet, style = book.add_worksheet("Invoice"), book.add_format
        sheet.write_row("B2", ["Item", "Rate", "Cost", "Due"])
        sheet.write("B3", "Paper", style({"font_strikeout": True}))
        sheet.merge_range("C3:C4", 0.15, style({"num_format": "0%"}))
        sheet.write_column("D3", [61, 62])
        sheet.write_datetime("E3", date(2026, 3, 4), style({"num_format": "d/m/yy"}))
        sheet.write_rich_string("B4", "500", style({"font_script": 1}), "1")
        sheet.write_row("B5", ["Hidden", 9])
        sheet.set_row(4, options={"hidden": True})
        sheet.set_column("D:D", options={"hidden": True})
        sheet.write("XFD1000000", "Far")
        sheet.insert_textbox("G1", "PAID")
        sheet.write_comment("B2", "A remark")
        book.add_worksheet("Costs").write("A1", 77)
        book.get_worksheet_by_name("Costs").hide()
    document = reading(".xlsx", saved.getvalue())
    assert document.text == (
        "[Sheet: Invoice]\n\n| Item | Rate | Due |  |\n| ~~Paper~~ | 15% | 2026-03-04 |  |\n| 500¹ | 15% |  |  |\n"
        "|  |  |  | Far |\n\nPAID"
    )
    assert document.unread == ("1 sheet of comments", "1 hidden or chart sheet")


def test_a_formula_that_was_never_calculated_is_named(reading):
    book = openpyxl.Workbook()
    book.active.append(["Total", "=1+1"])
    book.save(saved := io.BytesIO())
    assert reading(".xlsx", saved.getvalue()).unread == ("1 uncalculated formula",)


@pytest.mark.parametrize("name", ["shown.xls", "shown.ods"])
def test_other_workbooks_hide_rows_and_columns_too(name):
    assert read(Path(__file__).parents[1] / "tables" / name).text.split("\n")[3:] == [
        "| 00007 | North | 15.0% | $1,200.50 | 555-0100 | 2026-03 | 2026-03-04 | 0.125 |",
        "| 00008 | North | 7.5% | ($40.00) | 555-0199 | 2026-04 | 2026-04-01 | 12 |",
    ]


def test_a_web_page_that_is_called_xls_is_read(reading):
    assert reading(".xls", "<table><tr><td>Debit<td>Credit<tr><td><td>75").text == "| Debit | Credit |\n|  | 75 |"


def shape(*lines, at=None, holder="", hidden=0):
    place = f'<a:xfrm><a:off x="{at[0]}" y="{at[1]}"/><a:ext cx="9" cy="9"/></a:xfrm>' if at else ""
    body = "".join(f"<a:p>{line if line.startswith('<') else text(line)}</a:p>" for line in lines)
    named = f'<p:nvSpPr><p:cNvPr hidden="{hidden}"/><p:nvPr>{holder}</p:nvPr></p:nvSpPr>'
    return f"<p:sp>{named}<p:spPr>{place}</p:spPr><p:txBody>{body}</p:txBody></p:sp>"


def text(words, style=""):
    return f"<a:r><a:rPr {style}/><a:t>{words}</a:t></a:r>"


def slide(*shapes, show=1):
    return f'<p:sld {SPACES} show="{show}"><p:cSld><p:spTree>{"".join(shapes)}</p:spTree></p:cSld></p:sld>'


def test_a_deck_has_a_page_for_each_slide(reading):
    def cell(words, merged=""):
        return f"<a:tc {merged}><a:txBody><a:p>{text(words)}</a:p></a:txBody></a:tc>"

    rows = [cell("Paper") + cell("15%"), cell("Ink") + cell("stale", 'vMerge="1"')]
    grid = "<p:graphicFrame><p:nv><p:cNvPr/></p:nv><a:tbl><a:tr>" + "</a:tr><a:tr>".join(rows) + "</a:tr></a:tbl>"
    numbered, title = '<a:pPr><a:buAutoNum type="alphaLcParenR" startAt="2"/></a:pPr>', '<p:ph type="title"/>'
    first = slide(
        shape(text("500") + text("1", 'baseline="30000"') + text("30", 'strike="sngStrike"'), at=(900, 2_000_000)),
        shape("Price", at=(0, 2_050_000)),
        shape(numbered + text("Pay"), numbered + text("End"), at=(0, 3_000_000)),
        shape("Offer", holder=title),
        shape("Hidden", hidden=1),
        shape("Beside", at=(99_000_000, 0)),
        "<p:pic><p:nv><p:cNvPr/></p:nv><a:blip/></p:pic>",
    )
    order = "".join(f'<p:sldId id="1" r:id="slide{number}"/>' for number in (1, 2, 3))
    deck = {
        "_rels/.rels": links(officeDocument="deck.xml"),
        "deck.xml": f'<p:deck {SPACES}><p:sldIdLst>{order}</p:sldIdLst><p:sldSz cx="9000000" cy="7000000"/></p:deck>',
        "_rels/deck.xml.rels": links(slide1="z.xml", slide2="b.xml", slide3="a.xml"),
        "_rels/z.xml.rels": links(slideLayout="layout.xml"),
        "layout.xml": slide(shape("Click to edit", at=(0, 1_000_000), holder=title), shape("Confidential")),
        "z.xml": first,
        "b.xml": slide(shape("Draft"), show=0),
        "a.xml": slide(grid + "</p:graphicFrame>"),
    }
    document = reading(".pptx", zipped(deck))
    assert [page.text for page in document.all_pages()] == [
        "Offer\n\nPrice\n\n500¹~~30~~\n\nb) Pay\nc) End\n\nConfidential",
        "",
        "| Paper | 15% |\n| Ink | 15% |",
    ]
    assert document.unread == ("1 picture on page 1", "the hidden slide 2")


def ofd(*objects, template=""):
    def page(content, more=""):
        return f'<Page xmlns="http://www.ofdspec.org/2016">{more}<Content><Layer>{content}</Layer></Content></Page>'

    return zipped(
        {
            "OFD.xml": "<OFD><DocBody><DocRoot>Doc/Document.xml</DocRoot><Signatures>s</Signatures></DocBody></OFD>",
            "Doc/Document.xml": "<Document><CommonData><PageArea><PhysicalBox>0 0 200 100</PhysicalBox></PageArea>"
            '<TemplatePage ID="9" BaseLoc="/Doc/form.xml"/></CommonData>'
            '<Pages><Page BaseLoc="1.xml"/></Pages></Document>',
            "Doc/form.xml": page(template),
            "Doc/1.xml": page("".join(objects), '<Template TemplateID="9"/>'),
        }
    )


def placed(words, x, y, steps="", more='Size="4"'):
    return f'<TextObject Boundary="{x} {y} 50 5" {more}><TextCode X="0" Y="4" {steps}>{words}</TextCode></TextObject>'


def test_an_ofd_invoice_has_its_values_under_the_labels_of_its_template(reading):
    form = placed("发票号码：", 20, 10) + placed("项目名称数量金额", 20, 30, 'DeltaX="g 3 4 48 4 46 4"')
    document = reading(
        ".ofd",
        ofd(
            placed("1000.00", 124, 36, more='Size="8" CTM="0.5 0 0 0.5 0 2"'),
            placed("服务费", 20, 36),
            placed("纸张", 20, 42) + placed("2", 82, 42) + placed("60.00", 128, 42),
            placed("26440000000012345678", 41, 10, 'DeltaX="g 19 2"'),
            placed("999", 20, 60, more='Size="4" Visible="false"') + placed("888", 300, 60) + "<ImageObject/>",
            template=form,
        ),
    )
    assert document.text.replace(" ", "").split() == [
        *("发票号码：26440000000012345678", "|项目名称|数量|金额|", "|服务费||1000.00|", "|纸张|2|60.00|")
    ]
    assert document.unread == ("the electronic seal", "1 picture on page 1")
    [(page, box)] = document.boxes(start := document.text.index("60.00"), start + 5)
    assert (page, box.left, box.bottom) == (1, pytest.approx(0.64, abs=0.01), pytest.approx(0.47, abs=0.01))
    with pytest.raises(Unreadable, match="pictures and no text"):
        reading(".ofd", ofd("<ImageObject/>"))


def test_scan_sends_a_page_that_has_text_as_an_image(tmp_path):
    model = Reads(lambda text: {"total": 7})
    Extractor({"total": int}, model, scan=True)(pdf(tmp_path / "a.pdf", "Total 7"))
    assert (len(model.asked[0].messages[-1].images), model.texts) == (1, [""])
    (tmp_path / "a.html").write_text("<p>Total 7")
    assert read(tmp_path / "a.html", scan=True).text == "Total 7"


def test_a_file_that_an_earlier_version_read_is_asked_again_only_if_its_text_differs(tmp_path, monkeypatch):
    (folder := tmp_path / "in").mkdir()
    (folder / "changed.html").write_text("500<sup>1</sup>")
    (folder / "same.html").write_text("7")
    extract = Extractor({"total": int}, model := Reads(lambda text: {"total": 7}))
    with monkeypatch.context() as earlier:
        earlier.setattr(reader, "TEXT", "text")
        earlier.setattr(reader, "read_whole", lambda name, data, password: Document(data.decode()))
        first, _ = run_batch(extract, folder, ledger=tmp_path / "l.db")
    with Ledger(tmp_path / "l.db") as ledger:
        assert reader.InLedger(ledger).is_outdated(first.input["sha256"])
    model.asked.clear()
    run_batch(extract, folder, ledger=tmp_path / "l.db")
    assert model.texts == ["500¹"]


@pytest.mark.parametrize("suffix", [".docx", ".pptx", ".xlsx", ".xls", ".ods", ".ofd", ".msg"])
@pytest.mark.parametrize("content", [b"text", zipped({"a.xml": "<a/>"}), b"\xd0\xcf\x11\xe0" + bytes(900)], ids="tzo")
def test_a_file_of_another_kind_is_refused(reading, suffix, content):
    with pytest.raises(Unreadable, match=r"damaged|old format"):
        reading(suffix, content)


@pytest.mark.parametrize("is_inline", [False, True])
def test_a_table_of_inputs_keeps_struck_and_raised_digits_apart(tmp_path, is_inline):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx", {"constant_memory": is_inline}) as book:
        sheet, struck, raised = book.add_worksheet(), *map(book.add_format, [{"font_strikeout": 1}, {"font_script": 1}])
        sheet.write(0, 1, "text")
        sheet.write_rich_string(0, 2, "m", raised, "2")
        sheet.write_rich_string(1, 1, struck, "30", "45 days")
        sheet.write_rich_string(1, 2, "$500", raised, "1")
    assert [row.cells for row in read_inputs(path)] == [{"text": "~~30~~45 days", "m2": "$500¹"}]


def test_the_first_piece_of_a_text_has_its_cells_font(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "text")
        sheet.write_rich_string("A2", "30", book.add_format(), "45 days", book.add_format({"font_strikeout": 1}))
    assert [row.text for row in read_inputs(path)] == ["~~30~~45 days"]


@pytest.mark.parametrize("name", ["marked.xls", "marked.ods"])
def test_other_workbooks_show_marks_and_name_comments(name):
    document = read(Path(__file__).parents[1] / "tables" / name)
    assert "| ~~a~~ | 😀 10² of CO₂ | ~~30.00~~ |\n| b | ~~30~~45 days net | ~~40~~ |" in document.text
    assert document.unread == ("1 comment",)

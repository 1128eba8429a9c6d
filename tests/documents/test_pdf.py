"""What of a PDF's page is read: all that a viewer shows, and nothing else."""

import PIL.ImageChops
import pytest

from surefit.documents import read
from surefit.documents.pdf import attachments
from surefit.documents.pdf import picture as drawn_page
from tests.documents.making import at, pdf, picture, printed

FONT = "/Resources << /Font << /F 3 0 R >> >>"


@pytest.fixture
def page(tmp_path):
    """Reads a PDF of one page."""

    def make(drawn, extra=(), catalog=None, **entries):
        return read(pdf(tmp_path / "a.pdf", {"drawn": drawn, **entries}, extra=extra, catalog=catalog))

    return make


def test_each_page_starts_where_the_document_says(tmp_path):
    document = read(pdf(tmp_path / "a.PDF", "First page\nsecond line", "", "Third page"))
    assert [document.page_text(number) for number in (1, 2, 3)] == ["First page\nsecond line", "", "Third page"]
    assert document.text[document.pages[2] :] == "Third page"
    assert not document.scans


@pytest.mark.parametrize("turn", ["1 0 0 1 0 0", "0 1 -1 0 600 0", "-1 0 0 -1 600 600", "0 -1 1 0 0 600"])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_text_keeps_its_order_however_it_and_its_page_are_turned(tmp_path, turn, rotation):
    drawn = f"{turn} cm BT /F 11 Tf 50 500 Td (Total ) Tj (due) Tj 0 -14 Td (Paid ) Tj (today) Tj ET"
    text = read(pdf(tmp_path / "a.pdf", {"drawn": drawn, "more": f"/Rotate {rotation}"})).text
    assert text.split() == ["Total", "due", "Paid", "today"]


def test_a_broken_word_is_joined_and_a_compound_keeps_its_hyphen(tmp_path):
    text = "A well-known ship-\nment of FAA-\napproved, well-\nknown parts for the B-\n12 line"
    assert read(pdf(tmp_path / "a.pdf", text)).text == (
        "A well-known shipment of FAA-approved, well-known parts for the B-12 line"
    )


def test_what_was_filled_in_stands_beside_its_label(tmp_path):
    fields = [
        "/Subtype /Widget /FT /Tx /T (Text1) /V <FEFF5F204F1F> /Rect [90 746 200 762]",
        "/Subtype /Widget /FT /Tx /T (Text2) /V (secret) /F 2 /Rect [90 732 200 746]",
        "/Subtype /Widget /FT /Btn /T (paid) /V /Yes /AS /Yes /AP << /N << /Yes null >> >> /Rect [35 720 45 730]",
        "/Subtype /FreeText /Contents (3 May) /Rect [90 704 200 718]",
    ]
    text = read(pdf(tmp_path / "a.pdf", {"drawn": printed("Name:\nCity:\nPaid\nDate:"), "fields": fields})).text
    lines = [" ".join(line.split()) for line in text.split("\n")]
    assert lines == ["Name: [Text1: 张伟]", "City:", "[paid: ☒] Paid", "Date: [3 May]"]


@pytest.mark.parametrize("turn", ["1 0 0 1 0 0", "0 1 -1 0 600 0", "-1 0 0 -1 600 600", "0 -1 1 0 0 600"])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_words_box_is_where_its_ink_is(tmp_path, turn, rotation):
    drawn = f"{turn} cm {at(50, 500, 'Total')} {at(50, 480, 'Paid')} 1 0 0 rg {at(200, 500, '98.50')}"
    path = pdf(tmp_path / "a.pdf", {"drawn": drawn, "more": f"/Rotate {rotation} /CropBox [10 20 612 700]"})
    document = read(path)
    [(number, box)] = document.boxes(start := document.text.index("98.50"), start + 5)
    image = drawn_page(path.read_bytes(), 1, None)
    red, green, _ = (band.point(lambda tone: 255 * (tone > 128)) for band in image.split())
    ink = PIL.ImageChops.subtract(red, green).getbbox()
    assert number == 1
    assert box == pytest.approx([edge / side for edge, side in zip(ink, image.size * 2, strict=True)], abs=0.005)


def test_a_hyphen_in_an_address_or_after_an_amount_stays(page):
    text = page(printed("Write to pay@north-\nstar.example about 100.00-\nand more")).text
    assert text == "Write to pay@north-star.example about 100.00-\nand more"


def shifted(text, rise=4):
    return f"/F 6.5 Tf {rise} Ts ({text}) Tj /F 10 Tf 0 Ts"


def test_raised_and_lowered_marks_join_no_number(page):
    line = f"(USD 500) Tj {shifted('1')} ( or 10) Tj {shifted('-6')} ( on the 1) Tj {shifted('st')} (, 7) Tj"
    line += f" {shifted('a')} ( of CO) Tj {shifted('2', -2)}"
    note = f"0 -20 Td {shifted('1')} (20 days) Tj"
    assert page(f"BT /F 10 Tf 50 700 Td {line} {note} ET").text == "USD 500¹ or 10⁻⁶ on the 1st, 7⁽a⁾ of CO₂\n¹20 days"


def test_a_mark_that_is_drawn_later_is_raised_too(page):
    assert page(at(50, 700, "500") + at(74, 700, "days") + at(50, 680, "Next") + at(66.8, 704, "2", 6)).text == (
        "500² days\nNext"
    )


@pytest.mark.parametrize(
    ("stroke", "text"),
    [
        ("83 703 11.2 0.6 re f", "Within ~~30~~45 days"),
        ("50 703.2 m 129 703.2 l S", "~~Within 3045 days~~"),
        ("50 698.5 79 0.6 re f", "Within 3045 days"),
        ("0 703 m 612 703 l S", "Within 3045 days"),
    ],
    ids=["part of a word", "a line", "an underline", "a grid line"],
)
def test_struck_text_is_marked(page, stroke, text):
    assert page(at(50, 700, "Within") + at(83, 700, "3045 days") + stroke).text == text


def test_a_strike_out_annotation_marks_text_too(page):
    fields = ["/Subtype /StrikeOut /Rect [50 698 62 708] /QuadPoints [50 708 62 708 50 698 62 698]"]
    assert page(at(50, 700, "30 45"), fields=fields).text == "~~30~~ 45"


LAYER = {
    "extra": ["<< /Type /OCG /Name (draft) >>"],
    "catalog": "/OCProperties << /OCGs [4 0 R] /D << /OFF [4 0 R] >> >>",
}
OPTIONAL_FORM = {
    "extra": [
        (f"/Subtype /Form /BBox [0 0 612 792] /OC 5 0 R {FONT}", at(50, 600, "999.00").encode()),
        *LAYER["extra"],
    ],
    "catalog": LAYER["catalog"].replace("4 0 R", "5 0 R"),
}


@pytest.mark.parametrize(
    ("drawn", "more"),
    [
        (at(50, 100, "999.00"), {"more": "/CropBox [0 400 612 792]"}),
        (at(700, 600, "999.00"), {}),
        ("", {"fields": ["/Subtype /FreeText /Contents (999.00) /Rect [900000000 600 900000090 612]"]}),
        (f"/OC /L BDC {at(50, 600, '999.00')} EMC", LAYER),
        (f"/OC /L BDC {at(50, 700, 'Total 920.00')} EMC", LAYER),
        ("/X Do", OPTIONAL_FORM),
        (f"1 g {at(50, 600, '999.00')}", {}),
        (f"48 596 60 14 re f {at(50, 600, '999.00')}", {}),
        (f"{at(50, 600, '999.00')} 48 596 60 14 re f", {}),
        (f"3 Tr {at(50, 600, '999.00')}", {}),
        (f"0 0 40 40 re W n {at(50, 600, '999.00')}", {}),
        (at(50, 600, "999.00", 0.3), {}),
        (at(50, 700, "Total 920.00") + "1 g 74 697 40 12 re f 0 g", {}),
        (at(50.3, 700, "Total 120.00") + " ".join(at(50, 10 * n, " ") for n in range(9)), {}),
    ],
    ids=[
        *(
            "cropped",
            "off the page",
            "a note off the page",
            "a layer",
            "a layer beneath",
            "a form's layer",
            "white",
            "on black",
            "redacted",
        ),
        *("invisible", "clipped", "tiny", "corrected", "overprinted"),
    ],
)
def test_what_no_viewer_shows_is_left_out(page, drawn, more):
    assert page(f"q {drawn} Q {at(50, 700, 'Total 120.00')}", **more).text == "Total 120.00"


def test_a_patch_over_part_of_a_line_hides_only_that(page):
    assert page(at(50, 700, "Due:880.00") + "1 g 71 697 40 12 re f 0 g " + at(71.1, 700, "640.00")).text == "Due:640.00"


@pytest.mark.parametrize(
    ("drawn", "more"),
    [
        (f"0 0 0.4 rg 40 690 200 30 re f 1 g {at(50, 700, 'Total 7')}", {}),
        (f"/OC /L BDC {at(50, 700, 'Total 7')} EMC", {"extra": LAYER["extra"]}),
        (f"{at(50, 700, 'Total 7')} 40 690 m 240 690 l 240 720 l f", {}),
        (f"1 g 1 Tr {at(50, 700, 'Total 7')}", {}),
    ],
    ids=["white on blue", "a layer that is on", "beside a triangle", "outlined"],
)
def test_what_only_seems_hidden_is_read(page, drawn, more):
    assert page(drawn, **more).text == "Total 7"


@pytest.mark.parametrize(
    "tick",
    [
        "150 699 m 158 707 l S 150 707 m 158 699 l S",
        "151 703 m 153 700 l 158 708 l S",
        "152 701 4 4 re f",
        at(151, 700, "X", 8),
    ],
)
def test_a_drawn_tick_is_told_from_an_empty_box(page, tick):
    boxes = "100 699 8 8 re S 150 699 8 8 re S " + at(50, 700, "Insured?") + at(111, 700, "Yes") + at(161, 700, "No")
    assert page(boxes + tick).text.split() == ["Insured?", "☐", "Yes", "☒", "No"]


@pytest.mark.parametrize(
    ("drawn", "sign"),
    [
        ("100 699 m 108 707 l S 100 707 m 108 699 l S", "✗"),
        ("100 699 m 108 707 l 100 707 m 108 699 l S", "✗"),
        ("101 703 m 103 700 l 108 708 l S", "✓"),
        ("100 699 9 9 re f 1 g 101 700 7 7 re f", "☐"),
        ("1 g 100 699 9 9 re f", ""),
    ],
)
def test_a_mark_needs_no_outline_and_a_white_square_is_none(page, drawn, sign):
    assert page(at(112, 700, "Yes") + drawn).text == f"{sign} Yes".strip()


def test_a_number_with_a_digit_to_a_box_is_one_number(page):
    boxes = "".join(f"{147 + 14 * n} 696 14 14 re S " + at(151 + 14 * n, 700, each) for n, each in enumerate("041177"))
    assert page(at(50, 700, "Account") + boxes).text.split() == ["Account", "041177"]


@pytest.mark.parametrize(
    ("field", "shown"),
    [
        ("/Ff 131072 /Opt [[(1) (France)] [(2) (Germany)]] /V (2)", "[x: Germany]"),
        ("/Ff 2097152 /Opt [(Nuts) (Milk) (Soy)] /V [(Nuts) (Soy)] /I [0 2]", "[x: Nuts; Soy]"),
    ],
)
def test_a_choice_is_read_as_the_form_shows_it(page, field, shown):
    fields = [f"/Subtype /Widget /FT /Ch /T (x) /Rect [90 696 200 710] {field}"]
    assert page(at(50, 700, "Answer:"), fields=fields).text == f"Answer: {shown}"


@pytest.mark.parametrize("field", ["/Parent 4 0 R", "/FT /Tx /T (city) /V (Leeds)"])
def test_a_field_is_read_though_its_form_was_dropped(page, field):
    parent = "<< /FT /Tx /T (city) /V (Leeds) /Kids [5 0 R] >>"
    fields = [f"/Subtype /Widget {field} /Rect [90 696 200 710]"]
    assert page(at(50, 700, "City:"), fields=fields, extra=[parent], catalog="").text == "City: [city: Leeds]"


def test_a_stamp_is_read(page):
    look = f"/Subtype /Form /BBox [0 0 200 40] {FONT}", at(5, 10, "CANCELLED", 24).encode()
    fields = [
        "/Subtype /Stamp /Rect [300 500 500 540] /AP << /N 4 0 R >>",
        "/Subtype /Stamp /Name /Expired /Rect [300 400 500 440]",
        "/Subtype /Stamp /Name /Approved /F 2 /Rect [300 300 500 340]",
    ]
    assert page(at(50, 700, "Invoice 7"), fields=fields, extra=[look]).text == "Invoice 7\nCANCELLED\n[Expired]"


def test_a_links_address_follows_the_text_unless_it_is_printed(page):
    link = "/Subtype /Link /Rect [{} {} {} {}] /A << /S /URI /URI ({}) >>".format
    fields = [link(69, 697, 90, 709, "https://a.example/w"), link(50, 677, 110, 689, "mailto:me@b.example")]
    text = page(at(50, 700, "See work here") + at(50, 680, "me@b.example"), fields=fields).text
    assert text == "See work here\nme@b.example\n[work](https://a.example/w)"


def mapped(ranges):
    """The font G, whose codes stand for other characters than it prints."""
    cmap = f"begincmap 1 begincodespacerange <00> <ff> endcodespacerange 1 beginbfrange {ranges} endbfrange endcmap"
    return ["<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /ToUnicode 5 0 R >>", ("", cmap.encode())]


PROSE = "Please send payment before the agreed date shown above, quoting your customer number and order 1284.50"


@pytest.mark.parametrize("ranges", ["<20> <7e> <0003>", "<30> <39> <e030>", "<61> <79> <0062>"])
def test_a_page_whose_font_lies_is_a_scan(page, ranges):
    document = page(at(20, 700, PROSE, font="G") + at(20, 680, "with thanks from sales team", font="G"), mapped(ranges))
    assert (document.text, document.scans) == ("", [1])


def test_a_lone_unknown_symbol_is_named(page):
    document = page(at(50, 700, "* Bolts", font="G"), mapped("<2a> <2a> <e001>"))
    assert (document.text, document.scans, document.unread) == ("\ufffd Bolts", [], ("a symbol on page 1",))


def test_characters_that_only_look_like_others_are_plain(page):
    assert page(at(50, 700, "Anal B \xad5", font="G"), mapped("<41> <42> [<fb01> <2f08>]")).text[:7] == "final 人"
    assert page(at(50, 700, "net\xa0sum \xad5")).text == "net sum -5"


def test_a_scan_stays_one_under_any_stamp(page):
    scan = picture(*["Words of a scanned letter"] * 20, size=(1000, 1400)).resize((612, 792))
    stamp = "Signed electronically by the clerk of the land registry, on the ninth of March.\n" * 3
    assert page(printed(stamp, y=50), picture=scan).scans == [1]
    assert page(printed(stamp, y=400), picture=scan).scans == [1]
    letter = page(printed(stamp, y=400), picture=picture("Letterhead", size=(612, 792)))
    assert (letter.scans, letter.unread) == ([], ("a picture on page 1",))


def test_a_portfolio_gives_its_files(tmp_path):
    inner = pdf(tmp_path / "inner.pdf", "Total 7").read_bytes()
    names = "[(a) << /F (bill.pdf) /EF << /F 4 0 R >> >> (b) << /F (tool.exe) /EF << /F 5 0 R >> >>]"
    catalog = f"/Collection << >> /Names << /EmbeddedFiles << /Names {names} >> >>"
    path = pdf(tmp_path / "a.pdf", "Cover sheet", extra=[("", inner), ("", b"MZ\0\0")], catalog=catalog)
    assert [name for name, _ in attachments(path.read_bytes(), None)] == ["bill.pdf", "tool.exe"]
    document = read(path)
    assert "Total 7" in document.text
    assert ["tool.exe" in each for each in document.unread] == [True]


@pytest.mark.parametrize(("width", "unread"), [(60, ("a picture on page 1",)), (12, ())])
def test_a_small_picture_in_a_line_is_named_unless_it_is_an_icon(page, width, unread):
    image = f"q {width} 0 0 12 130 698 cm BI /W 1 /H 1 /BPC 8 /CS /G ID a EI Q"
    assert page(f"BT /F 11 Tf 50 700 Td (Amount due:) Tj ET {image}").unread == unread

"""Photos and scans, and what OCR makes of them."""

import os

import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont
import pytest

from surefit.documents import images, read
from surefit.documents.layout import lay_out
from surefit.documents.ocr import Print, sheet_of
from tests.documents.making import picture


@pytest.mark.slow
@pytest.mark.parametrize("angle", [0, 90, 180, 270])
def test_ocr_reads_a_page_whichever_way_up(tmp_path, angle):
    picture("Invoice number 4711", "Total amount 98.50", size=(480, 400)).rotate(angle, expand=True).save(
        path := tmp_path / "a.png"
    )
    document = read(path, ocr=True)
    assert (document.text, document.scans) == ("Invoice number 4711\nTotal amount 98.50", [])
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.slow
def test_a_slanted_scan_of_a_ruled_table_keeps_its_cells(tmp_path):
    scan = PIL.Image.new("L", (900, 420), 255)
    pen = PIL.ImageDraw.Draw(scan)
    rows = [("Details", "Debit", "Credit"), ("Rent for\nMarch", "410.00", ""), ("Refund", "", "95.20")]
    for y, row in zip((50, 150, 250), rows, strict=True):
        for x, cell in zip((50, 320, 590), row, strict=True):
            pen.rectangle((x, y, x + 270, y + 100), outline=0, width=2)
            pen.text((x + 20, y + 50), cell, 0, PIL.ImageFont.load_default(28), "lm", spacing=10)
    scan.rotate(2, PIL.Image.Resampling.BICUBIC, fillcolor=255).save(path := tmp_path / "a.png")
    document = read(path, ocr=True)
    assert document.text == "| Details | Debit | Credit |\n| Rent for March | 410.00 |  |\n| Refund |  | 95.20 |"
    [(_, box)] = document.boxes(start := document.text.index("95.20"), start + 5)
    assert box == pytest.approx((610 / 900, 277 / 420, 690 / 900, 309 / 420), abs=0.025)


@pytest.mark.slow
def test_ocr_marks_struck_text(tmp_path):
    scan = PIL.Image.new("L", (520, 260), 255)
    pen, font = PIL.ImageDraw.Draw(scan), PIL.ImageFont.load_default(32)
    for y, line in (60, "Amount 500"), (130, "Price 30.50"), (200, "Rooms 4410-4480"):
        pen.text((30, y), line, 0, font, "ls")
    pen.line((30 + font.getlength("Price "), 120, 30 + font.getlength("Price 30.50"), 120), 0, 2)
    scan.save(path := tmp_path / "a.png")
    assert read(path, ocr=True).text == "Amount 500\nPrice ~~30.50~~\nRooms 4410-4480"


def test_a_slanted_row_stays_one_line():
    def piece(text, x, y, width):
        corners = [complex(x, y), complex(x + width, y), complex(x + width, y + 20), complex(x, y + 20)]
        return Print(text, [corner * complex(1, 0.06) for corner in corners])

    pieces = [piece("7.60", 800, 0, 60), piece("Total", 0, 0, 200), piece("Cash", 0, 30, 200)]
    assert lay_out([sheet_of(pieces, (1000, 1000))])[0].text == "Total  7.60\nCash"


def test_a_fax_is_stretched_to_its_true_height(tmp_path):
    PIL.Image.new("1", (408, 98), 1).save(path := tmp_path / "a.tif", dpi=(204, 98), compression="group4")
    assert images.picture(path.read_bytes(), 1, None).size == (408, 204)

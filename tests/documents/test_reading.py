import json
import os
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import docx
import PIL.Image
import pytest
from docx.oxml.parser import parse_xml

from surefit import ContractError, Extractor
from surefit.documents import read
from surefit.documents.files import identify
from tests.documents.making import Reads, opened, pdf, picture, printed

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def shown(path):
    """The user's turn that a model gets for a file."""
    Extractor({"total": int}, model := Reads(lambda text: {"total": 1}))(path)
    return model.asked[0].messages[-1]


def test_the_public_files_hold_their_phrases(shared):
    def plain(text):
        return " ".join(text.replace("|", " ").casefold().split())

    for check in map(json.loads, (shared / "documents/checks.jsonl").read_text("utf-8").splitlines()):
        text = plain(read(shared / "documents" / check["file"], ocr=True, password=check.get("password")).text)
        assert [phrase for phrase in check["contains"] if plain(phrase) not in text] == [], check["file"]


def test_each_page_is_a_scan_or_not_on_its_own(tmp_path):
    scan, outlines = picture("Total 7"), " ".join(f"{50 + x} 700 m {52 + x} 710 l {54 + x} 700 l f" for x in range(80))
    pages = {
        "text": "Dear customer",
        "scan": scan,
        "scan with a stamp": {"picture": scan, "drawn": printed("Scanned with a phone", y=10)},
        "scan with its own text": {"picture": scan, "drawn": printed("Total 7", y=100, mode=3)},
        "text on a letterhead": {"picture": scan, "drawn": printed("Twenty-five letters and more.\n" * 6, y=150)},
        "blank": {"drawn": "1 g 0 0 612 792 re f"},
        "letters as shapes": {"drawn": outlines},
    }
    path = pdf(tmp_path / "a.pdf", *pages.values())
    assert [list(pages)[number - 1] for number in read(path).scans] == [
        "scan",
        "scan with a stamp",
        "letters as shapes",
    ]
    message = shown(path)
    assert "Dear customer" in message.content
    assert len(message.images) == 3


def test_a_password_opens_a_file(tmp_path):
    path = pdf(tmp_path / "a.pdf", "Total 7", password="sesame")
    assert read(path, password="sesame").text == "Total 7"
    with pytest.raises(ContractError, match="needs its password"):
        read(path)
    with pytest.raises(ContractError, match="password is wrong"):
        read(path, password="barley")


def test_pdfs_can_be_read_from_many_threads(tmp_path):
    paths = [pdf(tmp_path / f"{number}.pdf", *[f"File {number}"] * 20) for number in range(24)]
    with ThreadPoolExecutor(8) as threads:
        assert [each.page_text(20) for each in threads.map(read, paths)] == [f"File {number}" for number in range(24)]


def test_a_word_file_gives_all_that_word_shows(tmp_path):
    file = docx.Document()
    file.sections[0].header.paragraphs[0].text = "发票 No. 7"
    file.sections[0].footer.paragraphs[0].text = "Thank you"
    paragraph = file.add_paragraph("Due in ")._p
    for markup in (
        "<w:del {}><w:r><w:delText>30</w:delText></w:r></w:del>",
        "<w:ins {}><w:r><w:t>45</w:t></w:r></w:ins>",
        '<w:sdt {}><w:sdtContent><w:r><w:t xml:space="preserve"> days </w:t></w:r></w:sdtContent></w:sdt>',
        '<w:r {}><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>',
        "<w:r {}><w:pict><w:txbxContent><w:p><w:r><w:t>In a box</w:t></w:r></w:p></w:txbxContent></w:pict></w:r>",
    ):
        paragraph.append(parse_xml(markup.format(W)))
    table = file.add_table(2, 3)
    for cell, text in zip(table.rows[0].cells, ("Item", "Count", "Price"), strict=True):
        cell.text = text
    table.cell(1, 0).merge(table.cell(1, 1)).text = "Total"
    table.cell(1, 2).text = "9.50"
    file.save(path := tmp_path / "a.docx")
    assert read(path).text == (
        "发票 No. 7\n\nDue in 45 days ☒\n\nIn a box\n\n| Item | Count | Price |\n| Total |  | 9.50 |\n\nThank you"
    )


def test_a_text_file_is_text_in_any_encoding(tmp_path):
    (path := tmp_path / "a.txt").write_bytes("合同金额为三万元，付款期限为三十天。\r\n完".encode("gbk"))
    assert shown(path).content == "合同金额为三万元，付款期限为三十天。\n完"
    assert shown(str(path)).content == str(path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff"])
def test_a_photo_is_sent_upright_and_without_its_metadata(tmp_path, suffix):
    upright = PIL.Image.new("RGB", (60, 100), "white")
    upright.paste("black", (0, 0, 60, 20))
    (exif := PIL.Image.Exif()).update({0x0112: 6, 0x010F: "A phone"})
    upright.rotate(90, expand=True).save(path := tmp_path / f"a{suffix}", exif=exif)
    [image] = shown(path).images
    sent = opened(image).convert("L")
    assert sent.size == (60, 100)
    assert sent.getpixel((30, 5)) < 50 < 200 < sent.getpixel((30, 90))
    assert b"A phone" not in image.data


def test_a_tiff_has_pages(tmp_path):
    first, *others = (PIL.Image.new("1", (width, 50), 1) for width in (50, 60, 70))
    first.save(path := tmp_path / "a.tif", save_all=True, append_images=others, compression="group4")
    assert [opened(image).width for image in shown(path).images] == [50, 60, 70]


@pytest.mark.parametrize(("mode", "colour", "grey"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 32896, 128)])
def test_transparent_and_deep_pictures_keep_their_tones(tmp_path, mode, colour, grey):
    PIL.Image.new(mode, (40, 40), colour).save(path := tmp_path / "a.png")
    assert opened(shown(path).images[0]).convert("L").getpixel((5, 5)) == pytest.approx(grey, abs=2)


def test_a_large_photo_or_page_is_reduced(tmp_path):
    PIL.Image.new("L", (4000, 3000)).save(photo := tmp_path / "a.jpg")
    poster = pdf(tmp_path / "a.pdf", {"picture": picture(size=(3000, 2000))})
    for path in (photo, poster):
        sent = opened(shown(path).images[0])
        assert sent.width * sent.height < 3_010_000


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.xml", content)


def cut_short(path):
    picture("Total 7").save(path)
    path.write_bytes(path.read_bytes()[:1500])


def sparse(path):
    path.touch()
    os.truncate(path, 251_000_000)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.pdf", lambda path: None, "no such file"),
        ("a.pdf", lambda path: path.touch(), "it is empty"),
        ("a.pdf", lambda path: path.mkdir(), "a folder"),
        ("a.pdf", lambda path: os.mkfifo(path), "no ordinary file"),
        ("a.pdf", lambda path: path.write_text("<html>Not found</html>"), "damaged"),
        ("a.pdf", lambda path: pdf(path, "", ""), "blank"),
        ("a.pdf", lambda path: pdf(path, *[{}] * 5001), "5,001 pages, and the limit is 5,000"),
        ("a.pdf", sparse, "251,000,000 bytes"),
        ("a.png", lambda path: path.write_text("no image"), "damaged"),
        ("a.png", cut_short, "damaged"),
        ("a.jpg", cut_short, "damaged"),
        ("a.png", lambda path: PIL.Image.new("1", (11_000, 11_000)).save(path), "121,000,000 pixels"),
        ("a.png", lambda path: PIL.Image.new("1", (14_000, 14_000)).save(path), "limit of 120,000,000"),
        ("a.docx", lambda path: path.write_text("no archive"), "damaged"),
        ("a.docx", lambda path: zipped(path, other="<a/>"), "damaged"),
        ("a.docx", lambda path: zipped(path, huge=b" " * 101_000_000), "bytes of XML"),
        ("a.docx", lambda path: path.write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600)), "old format"),
        ("a.docx", lambda path: docx.Document().save(path), "blank"),
        ("a.odt", lambda path: path.write_text("old"), "Save it as .docx"),
        ("scan", lambda path: path.write_bytes(b"head" + bytes(50)), "no text file"),
    ],
)
def test_a_file_that_cannot_be_read_falls_back_with_its_cause(tmp_path, name, make, cause):
    make(path := tmp_path / name)
    model = Reads(dict)
    outcome = Extractor({"total": int}, model, fallback=lambda outcome: {"total": 0})(path)
    assert (outcome.reason, model.asked) == ("unreadable", [])
    assert name in outcome.problems[0].message
    assert cause in outcome.problems[0].message


def test_a_missing_extra_is_named_before_anything_is_sent(tmp_path, monkeypatch):
    from surefit.batch import run_batch
    from surefit.documents import ocr

    (tmp_path / "a.txt").write_text("Total 7")
    pdf(tmp_path / "b.pdf", "Total 7")
    for name in [name for name in sys.modules if name.startswith("surefit.documents.pdf")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(ocr, "engine", ocr.engine.__wrapped__)
    model = Reads(dict)
    with pytest.raises(ContractError, match=r"\[documents\]"):
        run_batch(Extractor({"total": int}, model), tmp_path)
    with pytest.raises(ContractError, match=r"\[ocr\]"):
        Extractor({"total": int}, model, ocr=True)
    assert not model.asked


def test_a_csv_file_is_shown_as_a_table(tmp_path):
    (path := tmp_path / "a.csv").write_bytes('品名,数量,金额\r\n螺栓,100,151.50\r\n螺母,,"1,880"\r\n'.encode("gbk"))
    assert read(path).text == "| 品名 | 数量 | 金额 |\n| 螺栓 | 100 | 151.50 |\n| 螺母 |  | 1,880 |"
    path.write_text('name,amount\nnut,2\n"bolt,1\n')
    with pytest.raises(ContractError, match="a quote seems to be left open"):
        read(path)


@pytest.mark.parametrize(
    ("saved", "last"),
    [
        ("Text;Betrag\nMiete;12,50\nLohn;13,70", "| Lohn | 13,70 |"),
        ("Miete;12,50\nLohn;13,70", "| Lohn | 13,70 |"),
        ("Konto;4471\nSaldo;1,20\n\nTag;Text;Betrag\n1.3.;Miete;12,50\n2.3.;Lohn;13,70", "| 2.3. | Lohn | 13,70 |"),
        ("Betrag\n12,50\n13,70", "13,70"),
        ("name\tamount\nbolt, M8\t1,200\nnut, M8\t3,400", "| nut, M8 | 3,400 |"),
        ("count,tags\n1,a;b;c\n2,d;e;f", "| 2 | d;e;f |"),
        ("100,151.50\n200,303.00", "| 200 | 303.00 |"),
        ('name, amount\nrent, "1,200.00"', "| rent | 1,200.00 |"),
        ("交易明细\n账号:[a]\n起始日期:[b]\n交易号,数量,金额\n20260301\t,100,151.50", "| 20260301 | 100 | 151.50 |"),
        ("sep=;\na,b;c", "| a,b | c |"),
    ],
)
def test_a_csv_file_is_parted_at_its_separator_and_not_inside_a_number(tmp_path, saved, last):
    (path := tmp_path / "a.csv").write_text(saved + "\n", encoding="utf-8", newline="\r\n")
    text = read(path).text
    assert text.splitlines()[-1] == last
    assert "sep=" not in text


def test_a_file_of_a_kind_that_is_not_read_is_known_by_its_content_too(tmp_path):
    def known_as(name, content):
        (tmp_path / name).write_text(content)
        return identify(tmp_path / name)["sha256"]

    march = known_as("a.rtf", "March")
    assert march == known_as("b.rtf", "March")
    assert march not in (known_as("a.rtf", "April"), known_as("a.txt", "March"))

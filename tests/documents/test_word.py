import io
import random
import zipfile

import pytest

from surefit.documents import Encrypted, Unreadable
from tests.documents.office import R, W, compound, p, run, word, zipped

RAISED, STRUCK = '<w:vertAlign w:val="superscript"/>', "<w:strike/>"


def symbol(font, code):
    return f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>'


def field(code, form="", result=None):
    def step(name, inside=""):
        return f'<w:r><w:fldChar w:fldCharType="{name}">{inside}</w:fldChar></w:r>'

    code = code if code.startswith("<") else f"<w:r><w:instrText>{code}</w:instrText></w:r>"
    shown = "" if result is None else step("separate") + run(result)
    return step("begin", form and f"<w:ffData>{form}</w:ffData>") + code + shown + step("end")


def math(name, **parts):
    inside = "".join(f"<m:{key}><m:r><m:t>{text}</m:t></m:r></m:{key}>" for key, text in parts.items())
    return f"<m:{name}>{inside}</m:{name}>"


def cell(*blocks, style=""):
    return (
        f"<w:tc><w:tcPr>{style}</w:tcPr>{''.join(each if each.startswith('<') else p(each) for each in blocks)}</w:tc>"
    )


def table(*rows):
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>"


ENTRIES = '<w:listEntry w:val="USD"/><w:listEntry w:val="EUR"/>'
PRINTED = {
    "−20 °C, 50 μg, ≤5": p(
        symbol("Symbol", "F02D"),
        "20 °C, 50 ",
        run("m", '<w:rFonts w:ascii="Symbol"/>'),
        "g, ",
        symbol("Symbol", "00A3"),
        "5",
    ),
    "☒是 ☐否 ✓": p(
        symbol("Wingdings 2", "0052"), "是 ", symbol("Wingdings 2", "F0A3"), "否 ", symbol("Wingdings", "F0FC")
    ),
    "1\ufffd2": p("1", symbol("Unknown", "F041"), "2"),
    "$500¹², 10⁻⁶, 1st, H₂O": p(
        *("$500", run("1", RAISED), run("2", RAISED), ", 10", run("-6", RAISED), ", 1", run("st", RAISED)),
        *(", H", run("2", '<w:vertAlign w:val="subscript"/>'), "O"),
    ),
    "450³": p("450", run("3", '<w:position w:val="6"/>')),
    "in ~~30~~45 days": p(
        "in ", run("3", STRUCK), run("0", "<w:dstrike/>"), run("45", '<w:strike w:val="0"/>'), " days"
    ),
    "900 EUR": p("900 EUR", run(" or 610", "<w:vanish/>"), run(" or 500", '<w:color w:val="FFFFFF"/>')),
    "On black": p(run("On black", '<w:color w:val="FFFFFF"/>'), style='<w:shd w:fill="000000"/>'),
    "2 1/3  of 10⁶": p("2", math("f", num=1, den=3), " of ", math("sSup", e=10, sup=6)),
    "☒ Yes ☐ No EUR USD": p(
        *(field("FORMCHECKBOX", '<w:checkBox><w:default w:val="0"/><w:checked/></w:checkBox>'), " Yes "),
        *(field("FORMCHECKBOX", '<w:checkBox><w:default w:val="1"/><w:checked w:val="0"/></w:checkBox>'), " No "),
        *(field("FORMDROPDOWN", f'<w:ddList><w:result w:val="1"/>{ENTRIES}</w:ddList>'), " "),
        field("FORMDROPDOWN", f"<w:ddList>{ENTRIES}</w:ddList>"),
    ),
    "☒同意 ≥": p(field(r"eq \o\ac(□,√)"), "同意 ", field(r'SYMBOL 179 \f "Symbol"')),
    "Due": p(field("<w:r><w:instrText>IF </w:instrText></w:r>" + field("REF a", result="77"), result="Due")),
    "| Item | Debit | Credit |\n|  |  | 75 |\n| Both |  | 1 |": table(
        cell("Item") + cell("Debit") + cell("Credit"),
        '<w:trPr><w:gridBefore w:val="2"/></w:trPr>' + cell("75"),
        "<w:trPr><w:del/></w:trPr>" + cell("Gone"),
        cell("Both", style='<w:gridSpan w:val="2"/>') + cell("1"),
    ),
    "| Paper | 15% |\n| Toner | 15% |\n| Ink |  |": table(
        cell("Paper") + cell("15%", style='<w:vMerge w:val="restart"/>'),
        cell("Toner") + cell("", style="<w:vMerge/>"),
        cell("Ink") + cell(""),
    ),
    "Items\n\n| Tea | 5 |": table(cell("Items", table(cell("Tea") + cell("5"))) + cell("")),
}


@pytest.mark.parametrize("text", PRINTED)
def test_text_is_as_word_prints_it(reading, text):
    assert reading(".docx", word(PRINTED[text])).text == text


def test_a_style_hides_strikes_and_raises_through_its_ancestors(reading):
    styles = (
        '<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
        '<w:style w:styleId="Note"><w:basedOn w:val="Secret"/></w:style>'
        f'<w:style w:styleId="Mark"><w:basedOn w:val="Mark"/><w:rPr>{RAISED}</w:rPr></w:style>'
    )
    body = p("610", run("Shown", '<w:vanish w:val="0"/>'), style='<w:pStyle w:val="Note"/>')
    body += p("450", run("2", '<w:rStyle w:val="Mark"/>'))
    assert reading(".docx", word(body, styles=styles)).text == "Shown\n\n450²"


def level(depth, style, text, more=""):
    rules = f'<w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/>'
    return f'<w:lvl w:ilvl="{depth}">{rules}{more}</w:lvl>'


def item(text, depth=0, key=1):
    return p(text, style=f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{key}"/></w:numPr>')


def numbering(*levels):
    return (
        f'<w:abstractNum w:abstractNumId="0">{"".join(levels)}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num><w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="110"/></w:lvlOverride></w:num>'
    )


def test_clauses_have_the_numbers_that_word_gives_them(reading):
    levels = numbering(
        level(0, "chineseCountingThousand", "第%1条"),
        level(1, "decimal", "%1.%2", '<w:isLgl/><w:pStyle w:val="Sub"/>'),
        level(2, "lowerRoman", "(%3)"),
    )
    styles = '<w:style w:styleId="Sub"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
    deleted = item("").replace("</w:numPr>", "</w:numPr><w:rPr><w:del/></w:rPr>")
    body = [item("A"), p("B", style='<w:pStyle w:val="Sub"/>'), item("C", 2), item("D", 2), deleted, item("E")]
    body += [item("F", 2), item("G", key=0), item("H", key=2), item("I", key=2)]
    assert reading(".docx", word("".join(body), numbering=levels, styles=styles)).text.split("\n\n") == [
        *("第一条 A", "1.1 B", "(i) C", "(ii) D", "第二条 E", "(i) F", "G", "第一百一十条 H", "第一百一十一条 I")
    ]


def test_any_outline_is_numbered_as_its_tree(reading):
    chance = random.Random(0)

    def tree(path):
        for number in range(1, chance.randint(1 if path else 9, 3 if path else 9) + 1):
            yield (*path, number)
            yield from tree((*path, number)) if len(path) < 3 and chance.random() < 0.6 else ()

    paths = list(tree(()))
    levels = numbering(*(level(depth, "decimal", "%1.%2.%3.%4"[: 3 * depth + 2]) for depth in range(4)))
    text = reading(".docx", word("".join(item("x", len(path) - 1) for path in paths), numbering=levels)).text
    assert text.split("\n\n") == [".".join(map(str, path)) + " x" for path in paths]


def test_notes_headers_and_links_follow_the_body(reading):
    mark = '<w:r><w:footnoteReference w:id="7"/></w:r>'
    body = p("Rent 450", mark, '<w:hyperlink r:id="hyperlink">' + run(" Portfolio") + "</w:hyperlink>")
    body += p(field('HYPERLINK "mailto:lin@post.example"', result="Write"))
    body += '<w:sectPr><w:headerReference w:type="first" r:id="header1"/><w:headerReference r:id="header2"/></w:sectPr>'
    note = p("<w:r><w:footnoteRef/></w:r>", " Net")
    notes = f'<w:footnote w:id="6">{p("Of a deleted line")}</w:footnote><w:footnote w:id="7">{note}</w:footnote>'
    file = word(body, {"hyperlink": "https://work.example/a"}, header1=p("Unused"), header2=p("Head"), footnotes=notes)
    assert reading(".docx", file).text == (
        "Head\n\nRent 450¹ Portfolio\n\nWrite\n\n¹ Net\n\n[Portfolio](https://work.example/a)\n[Write](mailto:lin@post.example)"
    )


def test_what_is_not_read_is_named(reading):
    drawing = "<w:r><mc:AlternateContent><mc:Choice><a:blip/></mc:Choice><mc:Fallback><v:imagedata/></mc:Fallback>"
    body = p("Text", *[drawing + "</mc:AlternateContent></w:r>"] * 2, "<w:r><w:drawing><a:chart/></w:drawing></w:r>")
    assert reading(".docx", word(body)).unread == ("2 pictures", "1 chart")


def test_a_strict_file_reads_like_any_other(reading):
    usual = zipfile.ZipFile(io.BytesIO(word(p("Fee 1500", run("1", RAISED)))))
    strict = {
        name: usual.read(name)
        .decode()
        .replace(W, "http://purl.oclc.org/ooxml/wordprocessingml/main")
        .replace(R, "http://purl.oclc.org/ooxml/officeDocument/relationships")
        for name in usual.namelist()
    }
    assert reading(".docx", zipped(strict)).text == "Fee 1500¹"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<p>Total <b>5320.00</b>"),
        ("a.mht", "MIME-Version: 1.0\nContent-Type: text/html\n\n<p>Total 5320.00"),
        ("a.dat", word(p("Total 5320.00"))),
        ("a.txt", "Total 5320.00"),
    ],
    ids=["html", "mht", "docx", "txt"],
)
def test_an_embedded_part_stands_in_its_place(reading, name, content):
    file = word(p("Before") + '<w:altChunk r:id="aFChunk"/>' + p("After"), {"aFChunk": name}, {f"word/{name}": content})
    assert reading(".docx", file).text == "Before\n\nTotal 5320.00\n\nAfter"


def test_a_doc_is_read_only_if_it_is_of_another_format(reading):
    assert reading(".doc", word(p("Fee"))).text == reading(".doc", "<html><body>Fee").text == "Fee"
    with pytest.raises(Unreadable, match=r"old format\. Save it as \.docx"):
        reading(".doc", compound({"WordDocument": b"old"}))
    with pytest.raises(Encrypted):
        reading(".docx", compound({"EncryptedPackage": b"sealed"}))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (word('<w:altChunk r:id="aFChunk"/>', {"aFChunk": "a.rtf"}, {"word/a.rtf": r"{\rtf1 a}"}), "save it again"),
        (word(p("A", '<w:r><w:fldChar w:fldCharType="begin"/></w:r>', "B")), "damaged"),
        (word("<w:sdt>" * 5000 + "</w:sdt>" * 5000), "damaged"),
        (word("", files={"word/styles.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'}, styles=""), "damaged"),
        (
            word('<w:altChunk r:id="aFChunk"/>' * 30, {"aFChunk": "a"}, {"word/a": word(" " * 4_000_000)}),
            "bytes of XML, and the limit is 100,000,000",
        ),
    ],
    ids=["rtf", "field", "deep", "entities", "repeated"],
)
def test_a_file_that_cannot_be_read_soundly_is_refused(reading, file, cause):
    with pytest.raises(Unreadable, match=cause):
        reading(".docx", file)


def test_a_leading_tab_keeps_an_amount_under_its_header(reading):
    body = (
        p("Debit\tCredit") + "<w:p><w:r><w:tab/><w:t>500.00</w:t></w:r></w:p>" + table(cell("Qty") + cell("1", "250"))
    )
    assert reading(".docx", word(body)).text == "Debit\tCredit\n\n\t500.00\n\n| Qty | 1  250 |"

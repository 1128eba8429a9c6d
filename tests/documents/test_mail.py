import io
import struct
from base64 import b64encode
from email.message import EmailMessage
from typing import Annotated

import compressed_rtf
import pytest

from surefit import Extractor, Quoted, run_batch
from surefit.documents import Encrypted, Unreadable, attachments
from surefit.documents.reader import InLedger, page_image, pictured_pages
from tests.documents.making import Reads, opened, pdf, picture
from tests.documents.office import compound, p, properties, word, zipped


def mail(body="See the papers.", subject="Papers", **attached):
    """In a keyword, an underscore stands for the dot before the extension."""
    message = EmailMessage()
    message["From"], message["Subject"] = "sales@post.example", subject
    message.set_content(body)
    for name, content in attached.items():
        kinds = {} if isinstance(content, EmailMessage) else {"maintype": "application", "subtype": "octet-stream"}
        message.add_attachment(content, filename=name.replace("_", "."), **kinds)
    return message


def png(size):
    picture("Total 7", size=size).save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


HEADING = "From: sales@post.example\nSubject: Papers\n\nSee the papers."


@pytest.mark.parametrize("transfer", ["quoted-printable", "base64", "8bit"])
def test_headers_and_body_are_decoded(reading, transfer):
    message, body = mail(subject="Zahlung für März"), "Dear Zoë, " + "as agreed, " * 6 + "pay 1284500 EUR."
    message.set_content(body, cte=transfer)
    assert reading(".eml", message).text == f"From: sales@post.example\nSubject: Zahlung für März\n\n{body}"


def test_gbk_is_read_where_it_is_bare_or_called_gb2312(reading):
    name = b64encode("镕的发票.txt".encode("gbk")).decode()
    source = (
        f"From: =?gb2312?B?{b64encode('朱镕'.encode('gbk')).decode()}?= <a@post.example>\nSubject: 三月账单\n"
        "Content-Type: multipart/mixed; boundary=b\n\n"
        "--b\nContent-Type: text/plain; charset=gb2312\n\n朱镕应付１０６０元\n"
        f'--b\nContent-Type: text/plain; charset=gbk; name="=?gb2312?B?{name}?="\n\n价税合计：壹仟零陆拾圆整\n--b--'
    )
    assert reading(".eml", source.encode("gbk")).text == (
        "From: 朱镕 <a@post.example>\nSubject: 三月账单\n\n朱镕应付１０６０元\n\n"
        "[Attachment: 镕的发票.txt]\n\n价税合计：壹仟零陆拾圆整"
    )


def test_the_html_body_is_shown_once_and_its_logo_is_named(reading):
    message = mail("Plain 75")
    message.add_alternative("<table><tr><td>Debit<td>Credit<tr><td><td>75</table><img src=cid:logo>", subtype="html")
    message.get_payload(1).add_related(png((1200, 600)), "image", "png", cid="<logo>", disposition="inline")
    document = reading(".eml", message)
    assert document.text.endswith("Papers\n\n| Debit | Credit |\n|  | 75 |")
    assert (document.unread, document.scans) == (("the picture unnamed.png",), ())


def test_a_damaged_byte_is_marked_and_joins_no_digits(reading):
    body = "Grüße für März, " * 9
    source = f"Content-Type: text/plain; charset=utf-8\n\n{body}1".encode() + b"\xd12"
    assert reading(".eml", source).text == f"{body}1\ufffd2"


def test_flowed_lines_are_joined(reading):
    source = "Content-Type: text/plain; format=flowed; delsp=yes\n\nPay 1284 \n500 EUR\nThanks"
    assert reading(".eml", source).text == "Pay 1284500 EUR\nThanks"


def test_attachments_are_read_in_order_and_the_rest_are_named(reading, tmp_path):
    invoice = pdf(tmp_path / "a.pdf", "Total due 640.00", "Terms").read_bytes()
    locked = pdf(tmp_path / "b.pdf", "Secret", password="pw").read_bytes()
    inner = mail("Forwarded", "Old", terms_docx=word(p("Net 30")))
    message = mail(
        old_eml=inner,
        a_zip=zipped({"in/发票.pdf": invoice, "b.rar": "?"}),
        locked_pdf=locked,
        bad_docx=b"?",
        c_csv=b"a,1",
    )
    document = reading(".eml", message)
    assert [page.text for page in document.all_pages()] == [
        f"{HEADING}\n\nFrom: sales@post.example\nSubject: Old\n\nForwarded\n\n[Attachment: terms.docx]\n\nNet 30\n\n"
        "[Attachment: a.zip]\n\n[Attachment: in/发票.pdf]",
        "Total due 640.00",
        "Terms",
        "[Attachment: c.csv]\n\n| a | 1 |",
    ]
    assert [each.partition(",")[0] for each in document.unread] == [
        "the attachment b.rar (.rar is no kind of document that is read)",
        "the attachment locked.pdf (it is encrypted",
        "the attachment bad.docx (it is damaged",
    ]
    assert "Secret" in reading(".eml", message, password="pw").text


def test_an_attached_scan_goes_as_an_image_and_the_outcome_names_the_rest(tmp_path):
    (path := tmp_path / "a.eml").write_bytes(bytes(mail(a_rar=b"?", scans_zip=zipped({"a.png": png((900, 700))}))))
    outcome = Extractor({"total": int}, model := Reads(lambda text: {"total": 7}))(path)
    [image] = model.asked[0].messages[-1].images
    assert opened(image).size == (900, 700)
    assert outcome.unread == ("the attachment a.rar (.rar is no kind of document that is read)",)


def test_a_reviewer_is_shown_the_attachments_pages(tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.eml").write_bytes(bytes(mail(a_pdf=pdf(tmp_path / "a.pdf", "Total due 640.00").read_bytes())))
    extract = Extractor({"total": Annotated[float, Quoted]}, Reads(lambda text: {"total": 640}))
    batch = run_batch(extract, folder, ledger=tmp_path / "l.db")
    [outcome] = batch
    assert outcome.spans["total"].page == 2
    assert pictured_pages(batch.ledger, outcome.input) == [2]
    assert page_image(batch.ledger, outcome.input, 1) is None
    assert opened(page_image(batch.ledger, outcome.input, 2)).height > 700
    assert not InLedger(batch.ledger).is_outdated(outcome.input["sha256"])
    (folder / "a.eml").unlink()
    with pytest.raises(Unreadable, match="no such file"):
        page_image(batch.ledger, outcome.input, 2)


@pytest.mark.slow
def test_limits_hold_for_a_mail_and_its_attachments_together(reading, monkeypatch):
    large = word(p("Large") + " " * 40_000_000)
    document = reading(".eml", mail(a_docx=large, b_zip=zipped({"b.docx": large, "c.docx": large})))
    assert document.text.count("Large") == 2
    assert "c.docx (it has 120,00" in document.unread[0]

    nested = zipped({"core.txt": "Core"})
    for _ in range(6):
        nested = zipped({"in.zip": nested})
    assert reading(".eml", mail(a_zip=nested)).unread == (
        "the attachment in.zip (it lies more than 5 attachments deep)",
    )

    monkeypatch.setattr(attachments, "_MOST_ATTACHMENTS", 2)
    assert "c.txt (it has 3 attachments" in reading(".eml", mail(a_txt=b"A", b_txt=b"B", c_txt=b"C")).unread[0]


def test_mail_whose_parts_cannot_be_told_apart_is_refused(reading):
    with pytest.raises(Unreadable, match="damaged"):
        reading(".eml", "Subject: A\nContent-Type: multipart/mixed; boundary=a\n\n--b\n\nJVBERi0\n--b--")


def test_sealed_mail_says_that_it_is(reading):
    with pytest.raises(Encrypted):
        reading(".eml", "Subject: A\nContent-Type: application/pkcs7-mime\n\nAAAA")


def test_an_outlook_message_reads_as_mail_does(reading):
    rtf = (
        rb"{\rtf1\ansi\ansicpg936\fromhtml1{\fonttbl{\f0\fswiss Arial;}}{\*\htmltag64 <table><tr><td>}\htmlrtf {\b "
        rb"\htmlrtf0 \'ba\'cf\'bc\'c6\htmlrtf }\cell\htmlrtf0 {\*\htmltag64 <td><td>}\u8364?75{\*\htmltag64 </table>}}"
    )
    forwarded = {"__substg1.0_3701000D": properties({0x37: "Old", 0x1000: "Forwarded"}, 24)}
    folders = {
        "__recip_version1.0_#00000000": properties({0x3001: "林青", 0x39FE: "lin@post.example", 0xC15: 1}),
        "__recip_version1.0_#00000001": properties({0x3001: "Blind", 0xC15: 3}),
        "__attach_version1.0_#00000000": properties({0x3707: "条款.docx", 0x3701: word(p("Net 30") + p("x" * 9000))}),
        "__attach_version1.0_#00000001": properties({}, **forwarded),
    }
    values = {0x37: "三月账单", 0xC1A: "Sales", 0xC1F: "/O=EXCHANGE/CN=1", 0x39: 134171082000000000, 0x1000: "Plain"}
    file = compound(properties(values | {0x1009: compressed_rtf.compress(rtf)}, 32, **folders))
    assert reading(".msg", file).text.rstrip("x\n") == (
        "From: Sales\nTo: 林青 <lin@post.example>\nDate: Wed, 04 Mar 2026 14:30:00 +0000\nSubject: 三月账单\n\n"
        "| 合计 |  | €75 |\n\nSubject: Old\n\nForwarded\n\n[Attachment: 条款.docx]\n\nNet 30"
    )
    for damaged in (file[:700], b"no message", compound({"Workbook": struct.pack("<I", 1)})):
        with pytest.raises(Unreadable, match="damaged"):
            reading(".msg", damaged)


def test_an_attachment_with_a_location_is_no_part_of_a_saved_page(reading):
    mail = EmailMessage()
    mail.set_content("See the bill")
    mail.add_attachment(b"Total 5", "text", "plain", filename="bill.txt", headers=["Content-Location: bill.txt"])
    assert reading(".eml", bytes(mail)).text.endswith("[Attachment: bill.txt]\n\nTotal 5")


def test_a_mail_that_is_cut_short_is_refused(reading):
    start = "Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/plain\n\nTotal 12"
    assert reading(".eml", start + "50\n").text == "Total 1250"
    with pytest.raises(Unreadable, match="cut short"):
        reading(".eml", start)

"""What the command says of the files that it could not show in full."""

from email.message import EmailMessage

import pytest

from surefit import ConfigError, Extractor, run_batch
from surefit.cli.summary import deliver
from surefit.testing import Scripted
from tests.documents.making import picture


def test_an_attachment_that_was_not_read_is_named(tmp_path, capsys):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "shop@example.com", "Invoice"
    mail.set_content("Total 5")
    mail.add_attachment(b"Rar!\x1a\x07\x00", maintype="application", subtype="x-rar", filename="corrected.rar")
    (path := tmp_path / "mail.eml").write_bytes(mail.as_bytes())
    deliver(run_batch(Extractor({"total": int}, Scripted({"total": 5})), [path]), tmp_path / "out.jsonl")
    assert "corrected.rar" in capsys.readouterr().err


def test_the_scan_that_needs_ocr_is_named(tmp_path):
    picture("Total 3").save(path := tmp_path / "scan.png")
    with pytest.raises(ConfigError, match=r"scan\.png: .*--ocr"):
        run_batch(Extractor({"total": int}, lambda _: "{}"), [path])

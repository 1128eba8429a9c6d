from email.message import EmailMessage

from surefit import Extractor, run_batch
from surefit.report import report
from tests.large.support import ORDER, Clerk, order
from tests.report.runs import GOOD, SCHEMA, InTurn


def test_a_patch_is_a_retry_and_its_problems_are_the_answers():
    found = run_batch(Extractor(ORDER, Clerk(order(100), lambda index: index in (3, 50))), ["a"]).report()
    assert [fault.field for fault in found.figures.faults] == ["items[].count"]
    assert (found.spend.requests, found.retries.requests) == (3, 2)


def test_the_rest_of_a_cut_list_is_no_retry():
    found = run_batch(Extractor(ORDER, Clerk(order(100), cut=lambda: 1500)), ["a"]).report()
    assert (found.spend.requests, found.retries.requests) == (3, 0)


def test_what_was_not_read_is_named(ledger, tmp_path):
    mail = EmailMessage()
    mail["Subject"] = "Weather"
    mail.set_content("It is 1 degree.")
    mail.add_attachment(b"\x00\x01\x02", "application", "octet-stream", filename="chart.bin")
    (path := tmp_path / "note.eml").write_bytes(mail.as_bytes())
    for replies in ([GOOD], []):
        run_batch(Extractor(SCHEMA, InTurn(replies)), [{"id": "m1", "text": path}], ledger=ledger)
        found = report(ledger)
        [unread] = found.to_json()["unread"]
        assert unread["id"] == "m1" and "chart.bin" in unread["parts"][0]
        assert "chart.bin" in str(found) and [each.kind for each in found.advice] == ["unread"]

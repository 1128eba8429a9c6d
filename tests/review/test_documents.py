from surefit import Extractor
from surefit.batch import run_batch
from surefit.review import Queue
from tests.documents.making import Reads, pdf
from tests.documents.test_batches import FILLER, SCHEMA, totals_in


def test_a_reviewer_starts_from_the_merged_answer(ledger):
    def answer(text):
        return {"totals": [99]} if "Total 2" in text else totals_in(text)

    text = f"Total 1\n{FILLER}Total 2\n{FILLER}Total 3"
    run_batch(Extractor(SCHEMA, Reads(answer), split=600), [text], ledger=ledger)
    [item] = Queue(ledger).items()
    assert item.draft == {"totals": [1, 3]}
    assert [problem.reason for problem in item.draft_problems][:1] == ["ungrounded"]


def test_an_unreadable_file_waits_only_until_another_lies_in_its_place(tmp_path, ledger):
    rows = [tmp_path / name for name in ("missing.pdf", "broken.pdf", "lost.pdf")]
    rows[1].write_text("no PDF")
    extractor = Extractor(SCHEMA, Reads(totals_in), ledger=ledger)
    run_batch(extractor, rows)
    assert [item.text for item in Queue(ledger).items()] == ["", "", ""]
    pdf(rows[0], "Total 1")
    pdf(rows[1], "Total 2")
    run_batch(extractor, rows)
    assert [item.id for item in Queue(ledger).items()] == [3]

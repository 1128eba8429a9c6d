import shutil
from dataclasses import replace
from datetime import date

import pytest

from surefit import ContractError, Extractor
from surefit.batch import run_batch
from surefit.exchange.outcome import Example
from surefit.ledger import Ending, Ledger, lock_name, submissions
from surefit.ledger import documents as files
from surefit.ledger.erase import forget
from surefit.review import Queue
from tests.command import run_surefit
from tests.ledger.stock import JOB, Row, answer_all, attempt, correction, inputs, outcome
from tests.released.history import HERE


def holds(ledger, text):
    return any(text.encode() in file.read_bytes() for file in ledger.parent.iterdir())


def test_no_byte_is_left_while_another_connection_is_open(ledger):
    store, queue = Ledger(ledger), Queue(ledger)
    rows = inputs("SECRET id", "kept", text=lambda id: f"{id} text " * 2000)
    rows[0].cells["phone"] = "SECRET cell"
    run = answer_all(store, rows, lambda row: {"n": row.id}, instructions=lambda cells: f"For {cells['id']}")
    store.end_run(run.id, Ending("SECRET in an error"))
    submissions.add(store, run.job_id, submissions.Submission("key", {}), [submissions.Line("SECRET line", 1, {})])
    queue.resolve("SECRET id", {"n": 1}, "SECRET note")
    queue.resolve("kept", {"n": 2})
    shown, harmless = Example(rows[0].text, {"n": "SECRET label"}), Example("from a file", None)
    taught = replace(JOB, examples=[shown, harmless])
    answer_all(store, rows, job=taught)
    made = attempt({"n": 1}, examples=(shown, harmless))
    store.record(JOB, "another", [made], outcome(made), id="other")
    assert holds(ledger, "SECRET")

    assert forget(store, ["SECRET id"]) == (2, [], [], 0, ["surefit-key at m"])
    assert not holds(ledger, "SECRET")
    assert [each.total for each in store.runs()] == [1, 1, 1]
    assert store.run(2).job.examples == [harmless]
    assert queue.find("other").attempts[0].examples == (harmless,)
    assert queue.find("kept").correction.value == {"n": 2}
    assert store.query("PRAGMA foreign_key_check") == []


def test_a_file_goes_with_its_last_row(ledger):
    store = Ledger(ledger)
    answer_all(store, inputs("a", "b", text=lambda id: {"file": f"{id}.png", "sha256": "f00d"}))
    files.keep_reading(store, "f00d", "ocr", files.StoredText("SECRET words"))
    store.record(JOB, "another", [attempt(examples=(Example("SECRET words", None),))])
    assert forget(store, ["a"]).still_held == ["b"]
    assert Queue(ledger).find("b").text == "SECRET words"
    forget(store, ["b"])
    assert not holds(ledger, "SECRET")


def test_a_numbered_row_is_forgotten_wherever_it_stood(ledger):
    store = Ledger(ledger)
    for texts in (["SECRET"], ["x", "SECRET"]):
        answer_all(store, [Row(n, text, {}, n) for n, text in enumerate(texts, 1)])
    assert forget(store, [2]).rows == 2
    assert (holds(ledger, "SECRET"), Queue(ledger).find(1).text) == (False, "x")


def test_a_number_takes_no_other_row_that_once_had_it(ledger):
    store = Ledger(ledger)
    for texts in (["kept", "x"], ["SECRET with a typo", "kept"], ["SECRET", "kept"]):
        answer_all(store, [Row(n, text, {}, n) for n, text in enumerate(texts, 1)], source="/a.csv")
    answer_all(store, [Row(1, "also kept", {}, 1)], source="/b.csv")
    Queue(ledger).resolve(Queue(ledger).find(2, call=4), {"n": 2})
    with pytest.raises(ContractError, match=r"a\.csv.*b\.csv.*--file"):
        forget(store, [1])
    assert forget(store, [1], file="a.csv").rows == 2
    assert (holds(ledger, "SECRET"), holds(ledger, "also kept")) == (False, True)
    assert correction(store, JOB, "kept").value == {"n": 2}


def test_a_number_still_names_its_row_once_another_file_has_the_same_text(ledger):
    store = Ledger(ledger)
    for source, texts in {"/a.csv": ["Thanks"], "/b.csv": ["kept", "Thanks"]}.items():
        answer_all(store, [Row(n, text, {}, n) for n, text in enumerate(texts, 1)], source=source)
    with pytest.raises(ContractError, match="a different row"):
        forget(store, [1])
    assert forget(store, [1], file="a.csv")[:3] == (1, ["/a.csv"], ["2"])


def test_what_a_later_run_still_uses_outlives_the_date(ledger):
    store = Ledger(ledger)
    old = inputs("SECRET", "kept")
    old[1].cells["address"] = "SECRET street"
    answer_all(store, old, source="old.csv")
    Queue(ledger).resolve("kept", {"n": 2})
    store.query("UPDATE runs SET started = '2020-01-01T23:59:59'")
    answer_all(store, inputs("kept"))
    assert forget(store, before=date(2020, 1, 1)).rows == 0
    assert forget(store, before=date(2020, 1, 2)) == (2, ["old.csv"], [], 0, [])
    item = Queue(ledger).find("kept")
    assert (item.cells, len(item.attempts), item.correction.value) == ({"id": "kept"}, 1, {"n": 2})
    assert not holds(ledger, "SECRET")


def test_nothing_goes_if_an_id_is_unknown_or_a_run_is_at_work(ledger):
    store = Ledger(ledger)
    answer_all(store, inputs(1))
    with pytest.raises(ContractError, match='no row "2"'):
        forget(store, [1, 2])
    with store.try_lock(lock_name(JOB)), pytest.raises(ContractError, match="still at work"):
        forget(store, [1])
    assert forget(store, [1]).rows == 1


def test_the_command_on_a_released_ledger(ledger):
    shutil.copy(HERE / "ledger.sqlite", ledger)
    assert run_surefit("forget", "--ledger", ledger).returncode == 2
    done = run_surefit("forget", "--ledger", ledger, "--id", "resolved", "rescued", "--id", "call-2")
    assert (done.returncode, "Forgot 9 rows" in done.stderr, "regression" in done.stderr) == (0, True, True)
    assert [holds(ledger, text) for text in ("广州", "dozen", "上海", "refund", "北京")] == [False] * 4 + [True]


@pytest.mark.parametrize(("text", "cells"), [("Bob wrote", {}), ("Ann wrote", {"name": "Bob"})])
def test_an_id_that_two_files_mean_differently_is_refused(ledger, text, cells):
    store, ann = Ledger(ledger), Row(1, "Ann wrote", {"id": 1, "name": "Ann"}, 2)
    for source in ("/jan.csv", "/jan-copy.csv"):
        answer_all(store, [ann], source=source)
    Queue(ledger).resolve(1, {"n": 7})
    answer_all(store, [Row(1, text, {"id": 1} | cells, 2)], source="/feb.csv")
    with pytest.raises(ContractError, match="--everywhere"):
        forget(store, [1])
    assert forget(store, [1], file="feb.csv").rows == 1
    assert (holds(ledger, "Bob"), Queue(ledger).find(1).correction.value) == (False, {"n": 7})
    assert forget(store, [1]).rows == 2


def test_a_documents_name_goes_with_it(ledger):
    store = Ledger(ledger)
    rows = inputs("SECRET.pdf", text=lambda id: {"file": f"/in/{id}", "sha256": "f00d"})
    answer_all(store, rows, source="/in/SECRET.pdf")
    Queue(ledger).resolve("SECRET.pdf", {"n": 2})
    assert forget(store, ["SECRET.pdf"]).sources == ["/in/SECRET.pdf"]
    assert not holds(ledger, "SECRET")


def test_an_id_goes_even_where_another_row_shares_its_correction(ledger):
    store, rows = Ledger(ledger), inputs("SECRET", "kept", text=lambda id: "same")
    answer_all(store, rows)
    Queue(ledger).resolve("SECRET", {"n": 2})
    answer_all(store, rows, job=(sharing := replace(JOB, share_corrections=True)))
    forget(store, ["SECRET"])
    assert (holds(ledger, "SECRET"), correction(store, sharing, "same").value) == (False, {"n": 2})


def test_the_command_names_unreviewed_rows_and_asks_before_it_takes_them(ledger):
    store = Ledger(ledger)
    store.end_run(answer_all(store, inputs("fine", "open"), lambda row: row.id == "fine" and {"n": 1}).id, Ending())
    for answer, code in [("", 2), ("n\n", 2), ("y\n", 0)]:
        done = run_surefit("forget", "--ledger", ledger, "--before", "2999-01-01", input=answer)
        assert (done.returncode, '["open"]' in done.stderr, holds(ledger, "text open")) == (code, True, bool(code))


def test_an_id_takes_no_numbered_row_of_another_file(ledger):
    store = Ledger(ledger)
    for source in ("/a.csv", "/b.csv"):
        answer_all(store, [Row(1, "Thanks", {}, 1)], source=source)
    answer_all(store, inputs("T-1", text=lambda id: "Thanks"), source="/a.csv")
    assert forget(store, ["T-1"])[:3] == (2, ["/a.csv"], ["1"])
    assert [each.total for each in store.runs()] == [0, 1, 0]


def test_a_runs_score_no_longer_counts_a_forgotten_row(ledger):
    rows = [{"id": id, "text": id, "label": {"n": n}} for id, n in (("a", 1), ("b", 2), ("c", 2))]
    run_batch(Extractor({"n": int}, lambda messages: '{"n": 1}'), rows, ledger=ledger, expected="label")
    store, scores = Ledger(ledger), []
    for id in "bac":
        forget(store, [id])
        scores.append(store.run().score)
    assert scores == [(2, 1), (1, 1), None]


def test_a_run_that_starts_meanwhile_keeps_its_rows(ledger, monkeypatch):
    store, other = Ledger(ledger), Ledger(ledger)
    answer_all(store, inputs("a"))
    monkeypatch.setattr(store, "is_running", lambda run: not other.start_run(JOB, inputs("a")))
    with pytest.raises(ContractError, match="Run 2 is still at work"):
        forget(store, ["a"])


def test_the_text_of_a_file_goes_although_its_call_got_no_reply(ledger, tmp_path_factory):
    def model(messages):
        assert [item["row_id"] for item in store.query("SELECT row_id FROM calls")] == ["a"]
        raise KeyboardInterrupt

    store, page = Ledger(ledger), tmp_path_factory.mktemp("in") / "page.html"
    page.write_text("<p>SECRET words</p>")
    files.keep_reading(store, "f00d", "ocr", files.StoredText("SECRET of a process that was killed"))
    with pytest.raises(KeyboardInterrupt):
        Extractor({"n": int}, model, ledger=store)(page, id="a")
    assert (holds(ledger, "SECRET words"), forget(store, ["a"]).rows, holds(ledger, "SECRET")) == (True, 1, False)

"""A ledger of surefit 0.2.0, in which corrections belonged to a text, whoever sent it."""

import shutil
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from surefit import run_batch
from surefit.ledger import Ledger
from surefit.review import Queue
from tests.released.history_0_2 import CHAT, STORED, TICKETS, Constant, extractor, run_all

MODELS = ("first_pass", {"order": "?"})


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("surefit.documents.ocr.engine", lambda: None)  # a text file needs none
    shutil.copy(STORED, "surefit.db")


def test_every_row_is_still_there_and_a_users_view_still_works():
    def contents():
        with closing(sqlite3.connect("surefit.db")) as db:
            tables = "tasks", "jobs", "runs", "calls", "rows", "attempts", "outcomes", "reviews", "readings", "mine"
            return [db.execute(f"SELECT count(*) FROM {table}").fetchone() for table in tables], sorted(
                db.execute("SELECT row, given_id, input, cells, status, value, reply FROM mine")
            )

    with closing(sqlite3.connect("surefit.db")) as db:
        db.execute("""CREATE VIEW mine AS SELECT entries.*, reply FROM entries JOIN attempts USING (call)""")
    before = contents()
    with Ledger("surefit.db") as ledger:
        assert ledger.query("PRAGMA foreign_key_check") == []
        assert ledger.query("SELECT name FROM sqlite_master WHERE name GLOB 'old_*'") == []
    assert contents() == before


def test_a_correction_goes_to_the_reviewed_row_and_the_others_wait_filled_in():
    with Queue("surefit.db", {"order": str}) as queue:
        assert [item.id for item in queue.items(state="resolved") if item.task in ("tickets", "service")] == [
            "T-1",
            "call-11",
            "bob",
        ]
        assert {item.id: item.draft["order"] for item in queue.items(reason="changed")} == {
            "ann": "bob's",
            "cy": "bob's",
            "T-2": "ann's",
        }
        assert [item.text for item in queue.items(reason="audit")] == ["fine"]
        queue.resolve("cy", {"order": "cy's"})
    assert [each.data for each in run_batch(extractor("tickets", Constant()), TICKETS)] == [
        None,
        {"order": "bob's"},
        {"order": "cy's"},
    ]


def test_the_same_runs_and_calls_send_nothing_again():
    found, none = run_all(model := Constant()), ("reviewed", {"order": "none"})
    assert found["numbered"] == [none, MODELS, none]
    assert (found["cells"], found["split"], found["file"]) == ([none], [MODELS], [MODELS])
    service = extractor("service", model)
    assert service("my usual account", id="T-1", context={"user": "ann"}).value == {"order": "ann's"}
    assert service("my usual account", id="T-2", context={"user": "bob"}).status == "fallback"
    assert service([dict(reversed(CHAT[0].items()))]).value == {"order": "the chat's"}
    assert model.requests == []


def test_sharing_gives_the_old_rule_back():
    batch = run_batch(extractor("tickets", Constant(), share_corrections=True), TICKETS)
    assert [each.value for each in batch] == [{"order": "bob's"}] * 3
    assert not list(Queue().items(task="tickets"))


def test_attempts_get_their_question_and_reading_and_ocr_leaves_the_job():
    ledger = Ledger("surefit.db")
    assert {kind for (kind,) in ledger.query("SELECT kind FROM attempts")} == {"answer", "part"}
    readings = {each for (each,) in ledger.query("SELECT reading FROM attempts")}
    assert readings == {"", sha256(b"a note about an order").hexdigest()[:16]}
    job = Queue().latest_run(task="file").job
    assert (job.ocr, job.fingerprint) == (True, extractor("file", Constant()).job.fingerprint)
    corrected = next(ledger.entries(Queue().latest_run(task="tickets").id))
    assert (corrected.status, corrected.own) == ("reviewed", ("first_pass", None, {"order": "?"}))

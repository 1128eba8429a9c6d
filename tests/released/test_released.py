"""What surefit 0.1.0 stored opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from surefit.base.problems import Code
from surefit.ledger import Ledger
from surefit.replay import replay
from surefit.report import report
from surefit.review import Queue
from tests.released import history
from tests.released.history import HERE


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(HERE / "ledger.sqlite", "surefit.db")


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def values(path="out.jsonl"):
    return {row["id"]: (row["status"], row["value"]) for row in read_lines(path)}


@pytest.mark.parametrize(
    "name", ["jobs", "runs", "calls", "rows", "attempts", "outcomes", "reviews", "entries", "run_attempts", "decisions"]
)
def test_every_cell_is_still_there(name):
    with closing(sqlite3.connect("surefit.db")) as db:
        old = db.execute(f"SELECT * FROM {name}")
        columns, before = [column for column, *_ in old.description], old.fetchall()
    after = Ledger("surefit.db").query(f"SELECT {', '.join(columns)} FROM {name}")

    def comparable(row):
        cells = dict(zip(columns, row, strict=True))
        if cells.get("input", "").startswith("["):
            cells.pop("digest", None)  # a chat's no longer depends on the order of its keys
        problems = json.loads(cells.pop("problems", None) or "[]")
        return repr((cells, [(each["reason"], each["path"], each["field"], each["message"]) for each in problems]))

    assert before
    assert sorted(map(comparable, after)) == sorted(map(comparable, before))


def test_the_queue_has_each_input_once_and_each_decision():
    with Queue() as queue:
        tickets = {"task": "city+count"}
        assert queue.tasks() == ["Order", "place", "city+count", "mood"]
        assert [item.id for item in queue.items(**tickets)] == ["reopened", "waiting", "empty"]
        assert [item.id for item in queue.items(state="resolved")] == ["call-2", "resolved", "resolved earlier"]
        assert [item.decisions[-1].note for item in queue.items(state="dismissed")] == ["spam"]
        assert queue.find("reopened", **tickets).draft == {"city": "深圳", "count": 1}
        waiting = queue.find("waiting", **tickets)
        assert (waiting.problems[0].code, waiting.draft) == (Code.UNKNOWN_KEY, {"city": "成都", "count": 5})
        assert queue.ledger.query("PRAGMA foreign_key_check") == []
        paid = queue.ledger.query("SELECT run, sum(is_paid) FROM run_attempts WHERE run > 3 GROUP BY run")
        assert dict(map(tuple, paid)) == {4: 19, 5: 19, 6: 10, 7: 0}
        assert [report(queue.ledger, run.id).total for run in queue.ledger.runs()] == [2, 1, 1, 9, 9, 9, 9]
    sql = "SELECT row_id, input, reason FROM queue"
    assert ("reopened", '"深圳 some"', "schema") in sqlite3.connect("surefit.db").execute(sql).fetchall()


def test_the_same_commands_send_no_request():
    with history.Server() as server:
        history.run("mood.json")
        assert {status for status, _ in values().values()} == {"first_pass"}
        history.run("tickets.json")
        assert server.requests == []
    lost_to_a_new_prompt = {"resolved earlier": ("reviewed", {"city": "武汉", "count": 2})}
    assert values() == values(HERE / "out.jsonl") | lost_to_a_new_prompt
    assert history.run_agent().tally.reused == 1


def test_the_regression_set_passes_whole():
    result = replay(shutil.copy(HERE / "regression.jsonl", "."))
    assert result.passed
    assert str(result).startswith("7 cases")

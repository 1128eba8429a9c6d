"""A job through months of changes, which its corrections outlive."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from surefit.review import Queue
from tests.command import run_surefit
from tests.released import history
from tests.released.history import HERE, TICKETS

CORRECTIONS = {
    "resolved": {"city": "广州", "count": 12},
    "resolved earlier": {"city": "武汉", "count": 2},
    "plain": {"city": "杭州", "count": 20},
}


class Job:
    def __init__(self, server):
        self.server, self.ids = server, list(TICKETS)
        self.schema = json.loads((HERE / "tickets.json").read_text())
        self.models, self.options = ["m"], []

    def run(self, *options):
        """The rows that came out as reviewed."""
        Path("tickets.json").write_text(json.dumps(self.schema))
        Path("rows.jsonl").write_text("".join(json.dumps({"id": id, "text": TICKETS[id][0]}) + "\n" for id in self.ids))
        models = [
            word for name in self.models for word in ("--model", f"compatible:{name}", "--base-url", self.server.url)
        ]
        self.server.requests.clear()
        done = run_surefit(
            "run", "rows.jsonl", "--schema", "tickets.json", "--out", "out.jsonl", *models, *self.options, *options
        )
        assert done.returncode == 0, done.stderr
        rows = map(json.loads, Path("out.jsonl").read_text(encoding="utf-8").splitlines())
        return {row["id"]: row["value"] for row in rows if row["status"] == "reviewed"}

    @property
    def asked(self):
        contents = {message["content"] for body in self.server.requests for message in body["messages"]}
        return {id for id, (text, *_) in TICKETS.items() if text in contents}


def waiting(task="tickets"):
    with Queue() as queue:
        return Counter(item.id for item in queue.items(task=task))


def with_unit(body):
    reply = history.answer(body)
    return reply.replace('{"city"', '{"unit": "箱", "city"')


@pytest.mark.parametrize("is_released", [False, True])
def test_corrections_outlive_every_change(tmp_path, monkeypatch, server, is_released):
    monkeypatch.chdir(tmp_path)
    server.answer, job = history.answer, Job(server)
    if is_released:
        shutil.copy(HERE / "ledger.sqlite", "surefit.db")
    else:
        assert job.run() == {}
        for id in ("resolved", "resolved earlier"):
            history.review("resolve", id, json.dumps(CORRECTIONS[id]))
        history.review("dismiss", "dismissed", "--reason", "spam")
    with Queue() as queue:
        queue.resolve(queue.find("plain", task=queue.tasks()[2 * is_released]), CORRECTIONS["plain"])
    left = Counter(["reopened", "waiting", "empty"])

    job.options = ["--instructions", "Count the boxes."]
    assert (job.run(), waiting(), job.asked & CORRECTIONS.keys()) == (CORRECTIONS, left, set())

    job.models = ["other"]
    job.ids.reverse()
    assert (job.run(), waiting(), job.asked & CORRECTIONS.keys()) == (CORRECTIONS, left, set())

    job.models.append("stronger")
    assert (job.run(), waiting(), job.asked) == (CORRECTIONS, left, {"dismissed", "reopened", "waiting"})
    assert {body["model"] for body in server.requests} == {"stronger"}

    job.schema["properties"]["unit"] = {"type": "string"}
    job.schema["required"].append("unit")
    server.answer = with_unit
    wider = {id: value | {"unit": "箱"} for id, value in CORRECTIONS.items()}
    assert (job.run(), waiting()) == (wider, left)

    assert job.run("--name", "second") == {}
    assert (waiting(), "resolved" in waiting("second")) == (left, True)

    job.schema["properties"]["count"]["maximum"] = 15
    too_many = wider.pop("plain")
    assert (job.run(), waiting()) == (wider, left + Counter(["plain"]))
    with Queue() as queue:
        item = queue.find("plain", task="tickets")
        assert (item.draft, [problem.path for problem in item.draft_problems]) == (too_many, ["count"])

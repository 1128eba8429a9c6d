"""A real Ray, started on loopback as the product starts it."""

import ipaddress
import json
import os
import signal
import time
from collections import Counter
from datetime import date

import pydantic
import pytest

from surefit import Agent, Default, Extractor, ProviderError, run_batch
from surefit.report import report
from tests.batch.project import SCHEMA, Project, echo, number_in, requests_needed, uneven
from tests.chat_server import error

ray = pytest.importorskip("ray")

import pyarrow.parquet  # noqa: E402

from surefit.ray import RayEngine, connected, extract  # noqa: E402

KILLING_CONTRACT = """
import os, pathlib, signal
from pydantic import BaseModel
from surefit import Contract

class Number(BaseModel):
    n: int

def die_once(value, mark=pathlib.Path("died").resolve()):
    if value.n == 85 and not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)

CONTRACT = Contract(Number, checks=[die_once])
"""


@pytest.fixture(scope="module", autouse=True)
def fair_share():
    """Ray lowers its workers' priority, and on a busy machine they then take minutes to start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_worker_niceness", "0")
        yield


def test_a_killed_worker_costs_only_the_requests_in_flight(tmp_path, server):
    project = Project(tmp_path, server, 200)
    (tmp_path / "contract.py").write_text(KILLING_CONTRACT)
    options = "--schema", "contract.py:CONTRACT", "--workers", "2", "--engine", "ray"
    code, messages = project.run(*options)
    assert (code, (tmp_path / "died").exists()) == (0, True), messages
    project.assert_whole()
    first_requests = Counter(number_in(body["messages"]) for body in server.requests if len(body["messages"]) == 2)
    resent = {number for number, count in first_requests.items() if count > 1}
    assert 85 in resent and len(resent) <= 4  # the concurrency

    server.requests.clear()
    on_ray = report(tmp_path / "surefit.db")
    assert (project.run(*options[:2])[0], server.requests) == (0, [])  # one machine finds it all in the ledger
    assert project.run(*options[:2], "--ledger", "one.db")[0] == 0
    on_one = report(tmp_path / "one.db")
    assert len(server.requests) == requests_needed(200)
    for name in "total", "rates", "reasons", "problems", "modes", "usage", "retries":
        assert on_ray.to_json()[name] == on_one.to_json()[name]


@pytest.fixture(scope="module")
def cluster():
    with connected():
        yield
    with pytest.raises(
        ray.exceptions.RaySystemError, match="not been started"
    ):  # rather than start a Ray with the defaults
        ray.put(1)


def test_a_private_ray_stays_on_this_machine(cluster):
    import psutil  # Ray brings its own

    children = psutil.Process().children(recursive=True)
    sockets = [each for child in children for each in child.net_connections()]
    assert any(each.status == "LISTEN" for each in sockets)
    for address in (ipaddress.ip_address(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end):
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback
    assert not any(part.endswith("dashboard.py") for child in children for part in child.cmdline())


def refunding(folder):
    """An agent that notes each refund in a file, and whose worker dies once, after the refund of order 5."""

    def refund(order: int) -> str:
        """Refunds an order."""
        with (folder / "refunds").open("a") as refunds:
            refunds.write(f"{order}\n")
        return "done"

    def model(messages):
        order = int(messages[1]["content"])
        if len(messages) == 2:
            return json.dumps({"use_tool": "refund", "arguments": {"order": order}})
        if order == 5 and not (folder / "died").exists():
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return json.dumps({"n": order})

    return Agent({"n": int}, model, tools=[refund])


def test_a_lost_worker_runs_no_tool_again(cluster, tmp_path):
    tallies = []
    batch = run_batch(
        refunding(tmp_path), map(str, range(8)), engine=RayEngine(1), concurrency=1, on_progress=tallies.append
    )
    assert (batch.to_frame()["n"].tolist(), (tmp_path / "died").exists()) == ([*range(8)], True)
    assert ((tmp_path / "refunds").read_text().split(), tallies[-1].reused) == ([*"01234567"], 0)


def test_a_stage_fails_rather_than_run_a_tool_again(cluster, tmp_path):
    orders = ray.data.from_items([{"text": str(order)} for order in range(8)], override_num_blocks=1)
    with pytest.raises(ray.exceptions.RayError, match="died"):
        extract(orders, refunding(tmp_path), workers=1, concurrency=1).take_all()
    assert (tmp_path / "refunds").read_text().split() == [*"012345"]


def test_the_stage_yields_typed_columns_and_leaves_cpus_to_read_its_input(cluster, tmp_path):
    def model(messages):
        text = messages[1]["content"]
        return "no" if text == "bad" else json.dumps({"day": "2026-01-02", "text": text, "sizes": [1.5]})

    given = [{"text": text, "status": 1, "input.status": 2} for text in ("杭州", "bad", None)]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(given), tmp_path / "in.parquet")
    dataset = ray.data.read_parquet(str(tmp_path / "in.parquet"))
    fields = {"day": (date, ...), "text": (str, ...), "sizes": (list[float], ...)}
    stage = extract(dataset, Extractor(pydantic.create_model("Open", __config__={"extra": "allow"}, **fields), model))
    rows = {row["text"]: row for row in stage.take_all()}
    assert rows["杭州"] == {
        "text": "杭州",
        "input.input.status": 1,
        "input.status": 2,
        "day": date(2026, 1, 2),
        "value.text": "杭州",
        "sizes": "[1.5]",
        "value.*": None,
        "status": "first_pass",
        "reason": None,
        "attempts": 1,
        "problems": None,
        "replies": None,
    }
    endings = [(rows[text]["day"], rows[text]["reason"], rows[text]["attempts"]) for text in ("bad", None)]
    assert endings == [(None, "no_json", 3), (None, "empty", 0)]


def test_the_rate_and_the_budget_hold_for_the_whole_job(cluster, server):
    arrivals = []
    server.answer = lambda body: arrivals.append(time.monotonic()) or echo(body["messages"])
    extractor = Extractor(SCHEMA, "compatible:m", base_url=server.url)
    pace = {"concurrency": 2, "requests_per_minute": 600, "token_budget": 30 * 30}
    batch = run_batch(extractor, map(str, range(100)), engine=RayEngine(2), **pace)
    assert 30 <= len(arrivals) == 100 - batch.pending <= 33 and "budget" in batch.stopped
    assert arrivals[-1] - arrivals[4] > 2  # the first few may be late, while their workers open connections


def test_an_error_stops_the_job_and_keeps_its_block(cluster, server):
    server.answer = lambda body: error(401, "bad key") if len(server.requests) > 5 else uneven(body["messages"])
    extractor = Extractor(SCHEMA, "compatible:m", base_url=server.url, fallback=Default({"n": -1}))
    with pytest.raises(ProviderError) as stopped:
        run_batch(extractor, map(str, range(100)), engine=RayEngine(1), concurrency=1)
    assert (stopped.value.batch.to_frame()["n"].tolist(), len(server.requests)) == ([-1, 1, 2], 6)

import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import SimpleNamespace

import pytest

from surefit.base.errors import ContractError
from surefit.base.jsontext import dumps
from surefit.base.problems import Problem, Reason, Repair
from surefit.exchange import Mode, Reply, Stop, ToolCall, Usage
from surefit.exchange.outcome import Attempt, Job, Outcome, Status, ToolUse
from surefit.exchange.span import Span
from surefit.ledger import Ledger

JOB = Job({"type": "object"}, {"instructions": ""}, [{"name": "m", "base_url": None}], {"mode": None}, [])
PROBLEM = Problem(Reason.SCHEMA, "不是数字", "items[2].price", "In yuan")
CALL = ToolCall("1", "look_up", '{"q": 1.10}')
ATTEMPT = Attempt(
    "m",
    Mode.TOOL,
    100,
    Reply("half an emoji \ud83d \x00", Stop.LENGTH, (CALL,), Usage(3, 4, 0.5), [{"sig": "x"}], "cut", 1.5),
    seconds=0.25,
    rank=1,
    data={"price": Decimal("1.10"), "ratio": 0.1, "big": 10**30},
    problems=(PROBLEM,),
    repairs=(Repair("fence", 0),),
    uses=(ToolUse(CALL, "ok", ran=True),),
)
FALLBACK = Outcome(Status.FALLBACK, reason=Reason.SCHEMA, problems=(PROBLEM,), attempts=(ATTEMPT,))


def inputs(*ids):
    return [SimpleNamespace(id=id, text=f"text {id}", cells={"id": id}, line=n) for n, id in enumerate(ids, 2)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "surefit.db"


def test_a_call_reads_back_as_it_was(path):
    messages = [{"role": "user", "content": "杭州 \udc00"}]
    Ledger(path).record_call(JOB, messages, FALLBACK)
    ledger = Ledger(path, create=False)
    run = ledger.run()
    (entry,) = ledger.entries(run.id)
    assert (run.job, run.kind, run.total) == (JOB, "calls", 1)
    assert (entry.id, entry.input, entry.problems, entry.has_value) == ("call-1", messages, (PROBLEM,), False)
    assert ledger.attempts(entry.call) == (ATTEMPT,)
    assert dumps(ledger.attempts(entry.call)[0].data) == dumps(ATTEMPT.data)


def test_null_is_a_value():
    ledger = Ledger()
    ledger.record_call(JOB, "a", Outcome(Status.FIRST_PASS, None, spans={"": Span(0, 1)}))
    (entry,) = ledger.entries(1)
    assert (entry.has_value, entry.value, entry.spans) == (True, None, {"": (0, 1)})


def test_threads_with_one_ledger_or_their_own_lose_nothing(path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: Ledger(path).record_call(JOB, str(n), FALLBACK), range(40)))
        ledger = Ledger(path)
        list(pool.map(lambda n: ledger.record_call(JOB, str(n), FALLBACK), range(40)))
    assert sum(ledger.counts(run.id)["fallback"] for run in ledger.runs()) == 80


def test_only_the_owner_can_read_it(path):
    ledger = Ledger(path)
    with ledger.try_lock("job1"):
        assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}
    ledger.close()
    assert list(path.parent.iterdir()) == [path]


def test_a_lock_has_one_holder(path):
    with Ledger(path).try_lock("a") as first, Ledger(path).try_lock("a") as second, Ledger(path).try_lock("b") as other:
        assert (first, second, other) == (True, False, True)
    with Ledger(path).try_lock("a") as again:
        assert again


def test_reading_refuses_a_missing_file(path):
    with pytest.raises(ContractError, match="no ledger"):
        Ledger(path, create=False)
    assert not path.exists()


def test_other_files_are_refused_and_left_alone(path):
    path.write_text("id,text\n" * 100)
    with pytest.raises(ContractError, match="not a database"):
        Ledger(path)
    path.unlink()
    with sqlite3.connect(path) as db:
        db.execute("CREATE TABLE customers (name)")
    before = path.read_bytes()
    with pytest.raises(ContractError, match="another program"):
        Ledger(path)
    assert path.read_bytes() == before


def test_a_newer_file_is_refused(path):
    Ledger(path).query("PRAGMA user_version = 99")
    with pytest.raises(ContractError, match="newer surefit"):
        Ledger(path)


def test_a_duplicate_id_names_both_lines_and_enters_nothing():
    ledger = Ledger()
    with pytest.raises(ContractError, match='duplicate id "7" on line 2 and line 4'):
        ledger.start_run(JOB, inputs(7, "007", "7"))
    assert ledger.runs() == []
    assert [entry.id for entry in ledger.entries(ledger.start_run(JOB, inputs(7, "007")).id)] == [7, "007"]


def test_runs_share_calls_but_keep_their_own_order_and_columns():
    ledger = Ledger()
    first = ledger.start_run(JOB, inputs(*range(600)))
    changed = inputs(599, 0)
    changed[0].cells["note"] = "new"
    changed[1].text = "another text"
    second = ledger.start_run(JOB, changed)
    assert [entry.id for entry in ledger.entries(first.id)] == list(range(600))
    same, other = ledger.entries(second.id)
    assert (same.call, same.cells, other.call > 600, other.cells) == (600, changed[0].cells, True, {"id": 0})
    assert (ledger.run().id, second.columns, ledger.counts(second.id)) == (second.id, ["id", "note"], {"pending": 2})

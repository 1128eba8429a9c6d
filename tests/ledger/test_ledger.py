import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from hashlib import sha256

import pytest

from surefit.base.errors import ContractError
from surefit.base.jsontext import dumps
from surefit.base.problems import Code, Problem, Reason, Repair
from surefit.exchange import Mode, Reply, Stop, ToolCall, Usage
from surefit.exchange.messages import Token
from surefit.exchange.outcome import Attempt, Example, Outcome, Question, Span, Status, ToolUse
from surefit.ledger import Ending, Ledger, Scored, Settled, lock_name, submissions
from surefit.ledger import documents as files
from surefit.ledger.submissions import Line, Submission
from tests.ledger.stock import JOB, MODELS, answer_all, attempt, inputs, outcome

PROBLEM = Problem(Reason.SCHEMA, "太小", ("items", 2, "a.b"), "In yuan", Code.MINIMUM, 5)
CALL = ToolCall("1", "look_up", '{"q": 1.10}')
REPLY = Reply("half an emoji \ud83d \x00", Stop.LENGTH, (CALL,), Usage(3, 4, 0.5, 2, 0.25), [{"sig": "x"}], "cut", 1.5)
ATTEMPT = Attempt(
    "m",
    Mode.TOOL,
    100,
    replace(REPLY, tokens=(Token(3, -0.1, -2.3), Token(1, -1e-9)), invalid=True),
    seconds=0.25,
    rank=1,
    data={"price": Decimal("1.10"), "ratio": 0.1, "big": 10**30},
    problems=(PROBLEM,),
    repairs=(Repair("fence", 0),),
    uses=(ToolUse(CALL, "ok", ran=True),),
    question=Question("part", "2 of 3"),
    reading="f00d",
    examples=(Example("b", {"n": 2}), Example("a", None)),
)
FALLBACK = outcome(ATTEMPT)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sure?fit #1%.db"


def attempts_by_row(ledger, run):
    return [ledger.attempts_of(entry) for entry in ledger.entries(run.id)]


def stored(ledger, job, rows, **options):
    """How many attempts each row of a new run starts with."""
    return [len(row.attempts) for row in ledger.pending_rows(ledger.start_run(job, rows, **options).id)]


def test_a_call_reads_back_as_it_was(path):
    messages = [{"role": "user", "content": "杭州 \udc00"}]
    assert Ledger(path).record(JOB, messages, [ATTEMPT], FALLBACK, cells={"vip": True}, instructions="Hi") == "call-1"
    ledger = Ledger(path, create=False)
    run = ledger.run()
    (entry,) = ledger.entries(run.id)
    assert (run.job.to_json(), run.kind, run.total, run.task) == (JOB.to_json(), "calls", 1, "counts")
    assert (entry.id, entry.input, entry.cells, entry.instructions) == ("call-1", messages, {"vip": True}, "Hi")
    (problem,) = entry.problems
    assert (problem, problem.code, problem.expected, problem.path.steps) == (PROBLEM, "minimum", 5, ("items", 2, "a.b"))
    assert ledger.attempts_of(entry) == (ATTEMPT,)
    assert dumps(ledger.attempts_of(entry)[0].data) == dumps(ATTEMPT.data)


def test_null_is_a_value_and_spans_keep_their_place():
    ledger = Ledger()
    spans = {"a": Span(0, 1), "b": Span(2, 3, source=1, page=7)}
    ledger.record(JOB, "a", [], Outcome(Status.FIRST_PASS, None, spans=spans, confidence={"a": 0.5}))
    (entry,) = ledger.entries(1)
    assert (entry.has_value, entry.value, entry.spans, entry.confidence) == (True, None, spans, {"a": 0.5})
    assert [(span.source, span.page) for span in entry.spans.values()] == [(0, None), (1, 7)]


def test_an_id_may_come_again_and_an_example_is_stored_once():
    ledger = Ledger()
    assert [ledger.record(JOB, "a", [ATTEMPT], id="T-1") for _ in range(2)] == ["T-1", "T-1"]
    assert attempts_by_row(ledger, ledger.run()) == [(ATTEMPT,), (ATTEMPT,)]
    assert len(ledger.query("SELECT * FROM examples")) == 2


def test_threads_with_one_ledger_or_their_own_lose_nothing(path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: Ledger(path).record(JOB, str(n), [ATTEMPT], FALLBACK), range(40)))
        ledger = Ledger(path)
        list(pool.map(lambda n: ledger.record(JOB, str(n), [ATTEMPT], FALLBACK), range(40)))
    assert len(ledger.query("SELECT * FROM entries WHERE status = 'fallback'")) == 80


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
    changed[1] = changed[1]._replace(text="another text")
    second = ledger.start_run(JOB, changed)
    assert [entry.id for entry in ledger.entries(first.id)] == list(range(600))
    same, other = ledger.entries(second.id)
    assert (same.call, same.cells, other.call > 600, other.cells) == (600, changed[0].cells, True, {"id": 0})
    assert (ledger.run().id, second.columns, second.total) == (second.id, ["id", "note"], 2)


def test_a_duplicate_is_found_far_into_the_input():
    with pytest.raises(ContractError, match="duplicate id 3 on line 5 and line 702"):
        Ledger().start_run(JOB, inputs(*range(700), 3))


def test_a_later_run_changes_nothing_of_an_earlier_one():
    ledger = Ledger()
    first = ledger.start_run(JOB, inputs(1, 2))
    one, two = ledger.pending_rows(first.id)
    good, outage = attempt({"n": 1}), attempt(reply=Reply(stop=Stop.UNAVAILABLE), problems=())
    ledger.append_attempts(first.id, [(one.call, good), (two.call, outage)])
    ledger.settle(first.id, [Settled(one, outcome(good))])

    second = ledger.start_run(JOB, inputs(1, 2))
    one, two = ledger.pending_rows(second.id)
    refused, later = replace(good, problems=(PROBLEM,)), attempt({"n": 2}, number=1)
    ledger.append_attempts(second.id, [(one.call, later), (two.call, later), (one.call, attempt({"n": 9}))])
    ledger.settle(second.id, [Settled(one, outcome(refused, later)), Settled(two, outcome(later))])

    assert attempts_by_row(ledger, first) == [(good,), (outage,)]
    assert attempts_by_row(ledger, second) == [(refused, later), (later,)]
    paid = ledger.query("SELECT run, count(*), sum(is_paid) FROM run_attempts GROUP BY run")
    assert list(map(tuple, paid)) == [(1, 2, 2), (2, 3, 2)]


def test_replies_are_reused_only_for_the_same_traits_and_instructions():
    ledger = Ledger()
    answer_all(ledger, inputs(1, 2), instructions=lambda cells: "Be brief.")
    assert stored(ledger, JOB, inputs(1, 2), instructions=lambda cells: "Be brief." * cells["id"]) == [1, 0]
    assert stored(ledger, JOB, inputs(1, 2)) == [0, 0]
    assert stored(ledger, replace(JOB, traits=["", "warmer"]), inputs(1), instructions=lambda _: "Be brief.") == [0]


def test_a_job_of_unknown_traits_goes_to_the_first_that_comes():
    ledger = Ledger()
    answer_all(ledger, inputs(1), job=replace(JOB, traits=[]))
    assert [stored(ledger, job, inputs(1)) for job in (JOB, replace(JOB, traits=["", "x"]), JOB)] == [[1], [0], [1]]


def test_a_longer_list_of_models_starts_from_the_replies_of_the_shorter():
    ledger, other = Ledger(), {"name": "other", "base_url": None}
    answer_all(ledger, inputs(1))
    assert stored(ledger, replace(JOB, models=[other, *MODELS], traits=["", "", "m's"]), inputs(1)) == [0]
    assert stored(ledger, replace(JOB, models=[*MODELS, other], traits=["", "warmer", ""]), inputs(1)) == [0]
    assert stored(ledger, replace(JOB, models=[*MODELS, other], traits=["", "m's", ""]), inputs(1, 2)) == [1, 0]
    assert ledger.query("SELECT sum(is_paid) FROM run_attempts")[0][0] == 1


def test_accepted_rows_are_carried_over_between_runs_that_judge_alike():
    ledger = Ledger()
    first = answer_all(ledger, inputs(1, 2), lambda row: {"n": 1} if row.id == 1 else None, judge="a")
    for judge, carried in [("", {}), ("b", {}), ("a", {"first_pass": 1})]:
        run = ledger.start_run(JOB, inputs(1, 2, 3), judge=judge)
        assert ledger.carry_over(run.id) == (carried, 0)
    assert [row.id for row in ledger.pending_rows(run.id)] == [2, 3]
    assert attempts_by_row(ledger, run)[0] == attempts_by_row(ledger, first)[0]


def test_a_run_is_running_until_it_ends_or_dies(path):
    ledger = Ledger(path)
    with ledger.try_lock(lock_name(JOB)):
        killed, run = ledger.start_run(JOB, inputs(1)), ledger.start_run(JOB, inputs(1))
        assert [Ledger(path).is_running(each) for each in (killed, run)] == [False, True]
    assert not ledger.is_running(run)
    ledger.end_run(run.id, Ending("bad key", is_transient=False), Scored(4, 1))
    assert (ledger.run().ending, ledger.run().score) == (("bad key", False), (4, 1))


def test_a_file_is_known_by_its_content_under_any_name():
    ledger, digest = Ledger(), sha256(b"pixels").hexdigest()
    answer_all(ledger, inputs(1, text=lambda _: {"file": "a.png", "sha256": digest}))
    renamed = {"file": "b.png", "sha256": digest}
    (row,) = ledger.pending_rows(ledger.start_run(JOB, inputs(1, text=lambda _: renamed)).id)
    assert (row.input, len(row.attempts)) == (renamed, 1)
    assert stored(ledger, JOB, inputs(1, text=lambda _: {"file": "a.png", "sha256": "0" * 64})) == [0]

    plain, ocr = files.StoredText(""), files.StoredText("一\n二", (0, 2), {"boxes": [[1, 2]]})
    files.keep_reading(ledger, digest, "text", plain)
    files.keep_reading(ledger, digest, "ocr", ocr)
    assert [files.reading(ledger, digest, way) for way in ("text", None, "other")] == [plain, ocr, None]


def test_a_submission_is_kept_until_it_is_dropped(path):
    ledger, lines = Ledger(path), [Line("b", 2, {"part": "", "number": 0}), Line("a", 1, None)]
    submissions.add(ledger, 1, Submission("ours", {}), lines)
    submissions.update(ledger, sent := Submission("ours", {"batch": "theirs"}))
    assert [submissions.unfinished(Ledger(path), job) for job in (1, 2)] == [[sent], []]
    assert submissions.lines(ledger, "ours") == lines
    submissions.drop(ledger, "ours")
    assert submissions.unfinished(ledger, 1) == submissions.lines(ledger, "ours") == []


def test_a_rehearsal_leaves_the_ledger_alone(path):
    assert stored(Ledger.rehearsal(path), JOB, inputs(1)) == [0]
    assert not path.exists()
    ledger = Ledger(path)
    answer_all(ledger, inputs(1))
    assert stored(Ledger.rehearsal(path), JOB, inputs(1, 2)) == [1, 0]
    ledger.close()
    assert stored(Ledger.rehearsal(path), JOB, inputs(1, 2)) == [1, 0]
    assert (list(path.parent.iterdir()), len(Ledger(path).runs())) == ([path], 1)

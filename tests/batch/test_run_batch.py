import asyncio
import threading
from datetime import date
from decimal import Decimal

import pandas
import pytest
from pydantic import BaseModel

from surefit.base.errors import ContractError, ProviderError, SurefitError
from surefit.batch import estimate_batch, parse_batch, run_batch
from surefit.contract import Contract
from surefit.decide.call import Default, Review
from surefit.documents import reader
from surefit.documents.pages import Document
from surefit.exchange.outcome import ExtractionError
from surefit.ledger import Ledger
from surefit.review import Queue
from surefit.runtime.extractor import Agent, Extractor
from surefit.testing import Scripted, calls
from tests.batch.project import SCHEMA, echo, number_in, uneven
from tests.chat_server import error


class Counting:
    def __init__(self, answer=uneven):
        self.answer, self.asked = answer, []

    def __call__(self, messages):
        self.asked.append(messages)
        return self.answer(messages)


class Sale(BaseModel):
    day: date
    price: Decimal
    count: int | None = None


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def statuses(batch):
    return [outcome.status for outcome in batch]


def queued():
    return [row["row_id"] for row in Ledger("l.db").query("SELECT row_id FROM queue")]


def test_rows_end_in_order_and_nothing_is_written(tmp_path):
    model = Counting()
    batch = run_batch(Extractor(SCHEMA, model), ["1", "3", "10", " "])
    assert statuses(batch) == ["first_pass", "rescued", "fallback", "fallback"]
    assert [len(outcome.attempts) for outcome in batch] == [1, 2, 3, 0]
    assert [(row.id, row.reason, row.replies) for row in batch.failures] == [
        (3, "no_json", ["no"] * 3),
        (4, "empty", []),
    ]
    assert batch.to_frame()["n"].tolist() == [1, 3]
    assert (len(model.asked), list(tmp_path.iterdir())) == (6, [])


def test_no_rows():
    batch = run_batch(Extractor(SCHEMA, echo), [])
    assert (list(batch), batch.failures, len(batch.to_frame())) == ([], [], 0)


def test_values_keep_their_types_and_digits():
    extractor = Extractor(Sale, lambda _: '{"day": "2026-01-02", "price": 12345678901234567890.10}')
    for _ in range(2):
        batch = run_batch(extractor, pandas.DataFrame({"id": ["007"], "text": ["x"]}), ledger="l.db")
        ((id, outcome),) = batch.items()
        assert (id, outcome.value.day, str(outcome.value.price)) == ("007", date(2026, 1, 2), "12345678901234567890.10")
        assert batch.to_frame()["price"][0] == outcome.value.price


def test_inside_a_running_loop():
    async def notebook():
        return run_batch(Extractor(SCHEMA, echo), ["1"])

    assert statuses(asyncio.run(notebook())) == ["first_pass"]


def test_a_plain_function_gets_the_whole_concurrency_and_no_more():
    together, running, counts = threading.Barrier(40, timeout=20), [], []

    def model(messages):
        running.append(1)
        counts.append(len(running))
        together.wait()
        running.pop()
        return echo(messages)

    assert len(list(run_batch(Extractor(SCHEMA, model), map(str, range(120)), concurrency=40))) == 120
    assert max(counts) == 40


def test_a_default_fills_the_table_and_is_still_listed():
    batch = run_batch(Extractor(SCHEMA, uneven, fallback=Default({"n": -1})), ["10", ""])
    assert (batch.to_frame()["n"].tolist(), len(batch.failures)) == ([-1, -1], 2)


def test_stopping_at_a_fallback_keeps_what_is_done():
    model = Counting()
    for _ in range(2):
        with pytest.raises(ExtractionError) as stopped:
            run_batch(Extractor(SCHEMA, model), ["1", "10", "2"], concurrency=1, stop_on_fallback=True, ledger="l.db")
        assert ([id for id, _ in stopped.value.batch.items()], len(model.asked)) == ([1, 2], 4)
    with pytest.raises(SurefitError, match="1 rows are pending"):
        list(stopped.value.batch)


def test_a_bad_key_stops_at_once(server):
    server.script({"n": 1}, error(401, "bad key"))
    extractor = Extractor(SCHEMA, "compatible:m", base_url=server.url, api_key="sk-secret-123")
    with pytest.raises(ProviderError) as stopped:
        run_batch(extractor, map(str, range(50)), concurrency=1, ledger="l.db")
    assert (stopped.value.batch.pending, len(server.requests)) == (49, 2)
    assert not any(b"sk-secret" in file.read_bytes() for file in stopped.value.batch.ledger.path.parent.iterdir())


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_exit_from_the_users_code_comes_through(kind):
    def model(messages):
        if number_in(messages) == 2:
            raise kind
        return echo(messages)

    with pytest.raises(kind) as stopped:
        run_batch(Extractor(SCHEMA, model), ["1", "2", "3"], concurrency=1)
    assert stopped.value.batch.pending == 2


def test_a_bug_in_a_check_propagates():
    with pytest.raises(KeyError):
        run_batch(Extractor(Contract(SCHEMA, checks=[lambda value: value["m"]]), echo), ["1"])


@pytest.mark.parametrize(
    "last, cause",
    [({"id": 1, "text": "2"}, "duplicate id 1"), ({"id": 2, "text": [{"role": "pirate", "content": "2"}]}, "role")],
)
def test_bad_input_costs_no_request(last, cause):
    model = Counting()
    with pytest.raises(ContractError, match=cause):
        run_batch(Extractor(SCHEMA, model), [{"id": 1, "text": "1"}, last])
    assert model.asked == []


def test_a_repeated_run_pays_for_nothing_and_covers_every_row():
    model = Counting()
    extractor = Extractor(SCHEMA, model, fallback=Review(), ledger="l.db")
    first, second = (run_batch(extractor, ["1", "3", "10"]) for _ in range(2))
    assert statuses(first) == statuses(second) == ["first_pass", "rescued", "fallback"]
    assert (len(model.asked), second.tally.reused, queued()) == (6, 3, ["3"])


@pytest.mark.parametrize(
    "change",
    [
        {"contract": SCHEMA | {"description": "new"}},
        {"instructions": "new"},
        {"examples": [("1", {"n": 1})]},
        {"model": "compatible:other"},
        {"base_url": "/other"},
        {"mode": "prompt"},
        {"text": "2"},
    ],
)
def test_a_change_is_never_answered_from_old_results(server, change):
    def run(contract=SCHEMA, model="compatible:m", base_url="", text="1", **options):
        extractor = Extractor(contract, model, base_url=server.url + base_url, **options)
        return next(iter(run_batch(extractor, [text], ledger="l.db"))).value["n"]

    server.script({"n": 1}, {"n": 2})
    assert [run(), run(**change), run(), run(retries=5)] == [1, 2, 1, 1]


def test_rows_without_ids_are_not_paid_for_again_when_they_move():
    model = Counting()
    for rows in ["1", "3", "10"], ["3", "10", "2", "1"]:
        batch = run_batch(Extractor(SCHEMA, model), rows, ledger="l.db")
    assert (batch.to_frame()["n"].tolist(), len(batch.failures), len(model.asked)) == ([3, 2, 1], 1, 7)


def test_the_report_covers_the_rows_of_earlier_runs_too():
    extractor, rows = Extractor(SCHEMA, uneven), ["1", "3", "10", "2"]
    assert run_batch(extractor, rows, concurrency=1, token_budget=1, ledger="l.db").report().pending == 3
    for ledger in "l.db", None:
        report = run_batch(extractor, rows, ledger=ledger).report()
        assert (report.total, report.first_pass, report.rescued, report.fallback, report.pending) == (4, 2, 1, 1, 0)


def test_expected_values_are_checked_first_and_scored_last():
    model = Counting()
    rows = [{"text": "1", "truth": {"n": 1}}, {"text": "2", "truth": '{"n": 5}'}, {"text": "4", "truth": ""}]
    for column, last in ("truht", ""), ("truth", "{broken"):
        with pytest.raises(ContractError, match=column):
            run_batch(Extractor(SCHEMA, model), [*rows, {"text": "5", "truth": last}], expected=column)
    assert model.asked == []
    assert run_batch(Extractor(SCHEMA, model), rows, expected="truth").score.accuracy == 0.5


def test_stored_replies_meet_todays_checks():
    def positive(value):
        if value["n"] < 0:
            raise ValueError("must be positive")

    model = Scripted({"n": -1}, {"n": 1})
    for checks, status, n in ([], "first_pass", -1), ([positive], "rescued", 1), ([], "first_pass", -1):
        (outcome,) = run_batch(Extractor(Contract(SCHEMA, checks=checks), model), ["x"], ledger="l.db")
        assert (outcome.status, outcome.value["n"]) == (status, n)
        assert outcome.attempts[0].reason == ("check" if checks else None)
    assert len(model.requests) == 2


def test_more_retries_pay_only_for_the_extra():
    model = Counting()
    for retries, status in (0, "fallback"), (1, "rescued"):
        assert statuses(run_batch(Extractor(SCHEMA, model, retries=retries), ["3"], ledger="l.db")) == [status]
    assert (len(model.asked), queued()) == (2, [])


def test_corrections_are_checked_again_and_merged():
    model = Counting()

    def run(texts=("10", "20", "30"), checks=()):
        return run_batch(Extractor(Contract(SCHEMA, checks=checks), model), texts, ledger="l.db")

    run()
    with Queue("l.db", Contract(SCHEMA)) as queue:
        queue.resolve("1", {"n": 7})
        queue.dismiss("2", "not a number")
    assert statuses(run()) == ["reviewed", "fallback", "fallback"]
    assert (run().to_frame()["n"].tolist(), queued()) == ([7], ["3"])
    assert statuses(run(checks=[lambda value: value["n"] != 7])) == ["fallback"] * 3
    assert (queued(), len(model.asked)) == (["1", "3"], 9)
    assert statuses(run(["40"])) == ["fallback"]  # the same id with another text


def test_an_agent_resumes_without_running_a_tool_again():
    def double(n: int) -> int:
        """Twice n."""
        ran.append(n)
        return 2 * n

    ran, model = [], Scripted(calls(("double", {"n": 2})), {"n": 4})
    agent = Agent(SCHEMA, model, tools=[double])
    assert run_batch(agent, ["x"], ledger="l.db", token_budget=1).pending == 1
    (outcome,) = run_batch(agent, ["x"], ledger="l.db")
    assert (outcome.value, ran, len(model.requests)) == ({"n": 4}, [2], 2)


def test_rows_that_the_server_always_fails_on_do_not_hold_up_the_rest(server, quick_backoff):
    server.answer = lambda body: error(500, "oops") if number_in(body["messages"]) < 0 else echo(body["messages"])
    extractor = Extractor(SCHEMA, "compatible:m", base_url=server.url)
    rows = ["1", "-1", "2", "-2", "-3", "3"]
    assert [run_batch(extractor, rows, ledger="l.db", concurrency=1).pending for _ in range(2)] == [4, 3]


def test_replies_at_hand_need_no_model():
    batch = parse_batch([{"said": "```json\n{'n': 1}\n```"}, {"said": '{"n": "1"}'}], SCHEMA, column="said")
    assert (batch.to_frame()["n"].tolist(), batch.tally.repaired) == ([1], 1)
    assert [(row.id, row.reason, row.replies) for row in batch.failures] == [(2, "schema", ['{"n": "1"}'])]


def test_a_column_of_replies_is_each_rows_first_attempt(ledger):
    asked = []

    def model(messages):
        asked.append(number_in(messages))
        return echo(messages)

    def run(*replies):
        rows = [{"id": f"r{n}", "text": str(n), "said": reply} for n, reply in enumerate(replies)]
        options = {"ledger": ledger, "reply_column": "said"} if replies[0] else {"ledger": ledger}
        planned, extract = len(asked), Extractor(SCHEMA, model)
        planned += estimate_batch(extract, rows, **options).to_send
        outcomes = [(outcome.status, outcome.value["n"]) for outcome in run_batch(extract, rows, **options)]
        assert len(asked) == planned
        return outcomes

    replies = ['{"n": 10}', {"n": 11}, {"role": "assistant", "content": '{"n": 12}'}, {"n": "many"}, " "]
    first = [("first_pass", 10), ("first_pass", 11), ("first_pass", 12), ("rescued", 3), ("first_pass", 4)]
    assert (run(*replies), run(*replies), sorted(asked)) == (first, first, [3, 4])
    assert run('{"n": 20}')[0] == ("first_pass", 20)
    assert run(None) == [("first_pass", 0)]


def test_a_column_of_replies_that_is_not_there_is_refused_before_any_request():
    with pytest.raises(ContractError, match="no column"):
        run_batch(Extractor(SCHEMA, lambda _: 1 / 0), [{"text": "1", "said": "{}"}], reply_column="reply")


def test_a_run_leaves_its_own_files_out_of_a_folder_of_inputs(tmp_path):
    (tmp_path / "a.txt").write_text("1")
    options = {"ledger": tmp_path / "l.db", "exclude": [out := tmp_path / "out.xlsx", tmp_path / "out.failures.xlsx"]}
    for _ in range(2):
        batch = run_batch(Extractor(SCHEMA, echo), tmp_path, **options)
        batch.write(out)
        assert ([id for id, _ in batch.items()], estimate_batch(Extractor(SCHEMA, echo), tmp_path, **options).rows) == (
            ["a.txt"],
            1,
        )


def test_a_run_says_how_many_rows_have_the_text_of_a_corrected_one(ledger, caplog):
    def run(*ids):
        return run_batch(
            Extractor(SCHEMA, lambda _: "no", name="t"), [{"id": id, "text": "1"} for id in ids], ledger=ledger
        )

    run("a")
    with Queue(ledger) as queue:
        queue.resolve("a", {"n": 1})
    assert [outcome.status for outcome in run("a", "b", "c")] == ["reviewed", "fallback", "fallback"]
    assert "2 rows have the same text as a corrected row" in caplog.text


def test_a_run_says_how_many_files_it_sends_again_for_a_new_reading(tmp_path, ledger, monkeypatch, caplog):
    (folder := tmp_path / "in").mkdir()
    for name, text in {"a": "<b>1</b>", "b": "<i>2</i>", "c": "3"}.items():
        (folder / f"{name}.html").write_text(text)
    extract = Extractor(SCHEMA, lambda _: '{"n": 1}', ledger=ledger)
    with monkeypatch.context() as earlier:
        earlier.setattr(reader, "TEXT", "text")
        earlier.setattr(reader, "read_whole", lambda name, data, password: Document(data.decode()))
        run_batch(extract, folder)
    assert run_batch(extract, folder).tally.reused == 1
    assert "Sending 2 rows again" in caplog.text

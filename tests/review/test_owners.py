"""Whose correction it is."""

import importlib
import json
import shutil
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, field_validator

from surefit import Agent, Context, Contract, Extractor, Review, parse_batch, run_batch
from surefit.ledger.erase import forget
from surefit.loading import load_contract
from surefit.review import Queue
from surefit.testing import Scripted, calls

SCHEMA = {"type": "object", "properties": {"v": {"type": "string"}}, "required": ["v"]}
MINE, MODELS, WAITS = ("reviewed", {"v": "mine"}), ("first_pass", {"v": "model"}), ("fallback", None)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def extractor(contract=SCHEMA, **options):
    defaults = {"name": "t", "ledger": "surefit.db", "fallback": Review()}
    return Extractor(contract, lambda messages: '{"v": "model"}', **defaults | options)


def correct(id, **where):
    with Queue("surefit.db", Contract(SCHEMA, checks=[any_cells])) as queue:
        queue.resolve(queue.find(id, **where), {"v": "mine"})


def any_cells(value, cells):
    return True


def ended(outcome):
    return outcome.status, outcome.data


def run(rows, **options):
    return list(map(ended, run_batch(extractor(**options), rows)))


def waiting():
    return [(item.id, item.reason, item.draft) for item in Queue().items()]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("pay", {"id": 7, "context": {"plan": 1, "user": "ann"}}, MINE),
        ("pay", {"id": "7", "context": {"user": "ann", "plan": 1}}, MINE),
        ("pay", {"id": 8, "context": {"user": "ann", "plan": 1}}, MODELS),
        ("pay", {"context": {"user": "ann", "plan": 1}}, MODELS),
        ("pay", {"id": 7, "context": {"user": "bob", "plan": 1}}, WAITS),
        ("pay", {"id": 7}, WAITS),
        ("pay twice", {"id": 7, "context": {"user": "ann", "plan": 1}}, WAITS),
    ],
)
def test_a_single_call_needs_the_same_input_id_and_context(text, options, expected):
    extractor()("pay", id=7, context={"user": "ann", "plan": 1})
    correct(7)
    outcome = extractor(instructions="Another prompt.")(text, **options)
    assert ended(outcome) == expected
    assert outcome.reason == ("changed" if expected is WAITS else None)
    assert waiting() == [(7, "changed", {"v": "mine"})] * (expected is WAITS)
    assert ("mine" in repr(outcome.to_json())) == (expected is MINE)


@dataclass
class User:
    name: str


class Session:
    def __init__(self, user):
        self.user = user


@pytest.mark.parametrize("make", [User, lambda name: {name}, lambda name: date(2026, 1, len(name)), str.encode])
def test_a_context_that_is_no_json_still_tells_callers_apart(make):
    extract = extractor()
    correct(extract("pay", context={"user": make("ann")}).id)
    assert [ended(extract("pay", context={"user": make(name)})) for name in ("ann", "bobby")] == [MINE, MODELS]


def test_an_object_that_cannot_be_compared_needs_an_id():
    extract = extractor()
    correct(extract("pay", context={"session": Session("ann")}).id)
    assert ended(extract("pay", context={"session": Session("ann")})) == MODELS
    correct(extract("pay", id="a", context={"session": Session("ann")}).id)
    assert [ended(extract("pay", id="a", context={"session": Session(n)})) for n in ("ann", "bob")] == [MINE, WAITS]


def test_a_chat_is_the_same_whatever_the_order_of_its_keys():
    correct(extractor()([{"role": "user", "content": "hi"}]).id)
    assert ended(extractor()([{"content": "hi", "role": "user"}])) == MINE


def test_an_agent_runs_its_tools_unless_the_id_is_the_same():
    ran = []

    def cancel(order: str) -> str:
        ran.append(order)
        return "ok"

    model = Scripted(*[calls(("cancel", {"order": "A"})), {"v": "model"}] * 3)
    agent = Agent(SCHEMA, model, tools=[cancel], name="t", ledger="surefit.db")
    correct(first := agent("cancel my order").id)
    assert [ended(agent("cancel my order", id=id)) for id in (None, "other", first)] == [MODELS, MODELS, MINE]
    assert len(ran) == 3


def test_equal_texts_with_ids_are_apart_and_the_run_says_so(caplog):
    rows = [{"id": id, "text": "refund my last order"} for id in "abc"]
    run(rows)
    correct("b")
    assert run(rows[::-1]) == [MODELS, MINE, MODELS]
    assert "2 rows have the same text" in caplog.text
    assert run(rows, share_corrections=True) == [MINE] * 3
    assert ended(extractor(share_corrections=True)(rows[0]["text"], context={"user": 1})) == MINE
    assert run(rows) == [MODELS, MINE, MODELS]
    assert waiting() == []


def test_a_correction_made_while_sharing_stays_with_the_row_that_was_seen():
    rows = [{"id": id, "text": "same"} for id in "ab"]
    run(rows, share_corrections=True)
    correct("b")
    assert run(rows) == [MODELS, MINE]


def test_rows_without_ids_are_known_by_their_text_and_the_cells_that_code_takes():
    rows = [{"text": "pay", "user": name} for name in ("ann", "bob")]
    run(rows, instructions=lambda cells: cells["user"])
    correct(1)
    assert run(rows[::-1], instructions=lambda cells: cells["user"]) == [MODELS, MINE]


def test_cells_count_only_where_code_takes_them():
    checked = Contract(SCHEMA, checks=[any_cells])
    row = {"id": "a", "text": "pay", "user": "ann"}
    run([row])
    correct("a")
    assert run([row | {"note": "new"}]) == run([row]) == run([row], contract=checked) == [MINE]
    assert run([row | {"user": "bob"}], contract=checked) == [WAITS]
    correct("a")
    assert run([row | {"user": "bob"}], contract=checked) == run([row]) == [MINE]


def test_a_changed_row_waits_until_a_person_decides(caplog):
    def write(text):
        Path("in/a.txt").write_text(text)
        return run("in")

    Path("in").mkdir()
    write("Total 5")
    correct("a.txt")
    assert write("Total 5.") == write("Total 5.") == [WAITS]
    assert (waiting(), "since being corrected" in caplog.text) == ([("a.txt", "changed", {"v": "mine"})], True)
    correct("a.txt")
    assert write("Total 5.") == [MINE]
    assert write("Total 6") == [WAITS]
    Queue().dismiss("a.txt", "the model may have it")
    assert (write("Total 6"), write("Total 7"), waiting()) == ([MODELS], [MODELS], [])


def test_a_row_number_in_an_id_column_means_nothing_in_an_unrelated_file():
    def table(name, *texts):
        Path(name).write_text("id,text\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts, 1)))
        return run(name)

    table("jan.csv", "Ann wrote", "Al wrote")
    correct(1)
    assert table("feb.csv", "Bob wrote", "Bea wrote") == [MODELS, MODELS]
    assert table("jan-v2.csv", "Ann wrote again", "Al wrote") == [WAITS, MODELS]


def test_a_file_that_is_read_anew_keeps_its_correction():
    Path("in").mkdir()
    Path("in/a.txt").write_text("Total 5")
    run("in")
    correct("a.txt")
    with Queue().ledger as ledger:
        ledger.query("DELETE FROM readings")
        ledger.query("UPDATE attempts SET reading = 'as it was read before'")
    batch = run_batch(extractor(), "in")
    assert (list(map(ended, batch)), batch.tally.reused) == ([MINE], 1)


def test_the_models_own_answer_is_kept_beside_a_correction_and_asked_for_a_score():
    rows = [{"id": "a", "text": "pay", "expected": {"v": "mine"}}]

    def own(**options):
        batch = run_batch(extractor(instructions=options.pop("instructions", None)), rows, **options)
        (entry,) = batch.ledger.entries(batch.run.id)
        assert entry.value == {"v": "mine"}
        return entry.own and (entry.own.status, entry.own.data)

    run(rows)
    correct("a")
    assert [own(), own(instructions="New."), own(instructions="New.", expected="expected")] == [MODELS, None, MODELS]
    assert run(rows, trial=True) == [MODELS]


def test_equal_bad_replies_to_different_inputs_wait_apart():
    rows = [{"text": "Sorry.", "asked": f"refund order {number}"} for number in range(3)]
    for name, source in [("a.db", "asked"), ("b.db", None)]:
        parse_batch(rows, SCHEMA, source=source, ledger=name)
        assert [item.id for item in Queue(name).items()] == [1, 2, 3]


def test_two_files_of_one_name_are_two_tasks_wherever_the_project_moves(monkeypatch, tmp_path):
    def call(role):
        return ended(extractor(load_contract(f"{role}/schema.json"), name=None)("a deal", id=1))

    for role in ("seller", "buyer"):
        Path("one", role).mkdir(parents=True)
        Path("one", role, "schema.json").write_text(json.dumps(SCHEMA | {"description": role}))
    monkeypatch.chdir("one")
    call("seller")
    correct(1)
    assert [call("buyer"), call("seller")] == [MODELS, MINE]
    assert Queue().tasks() == ["schema", "schema (2)"]
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "copy"))
    Path("seller").rename("vendor")
    assert [call("buyer"), call("vendor"), call("buyer")] == [MODELS, MINE, MODELS]
    assert ended(extractor(name="schema")("a deal", id=1)) == MINE


def test_two_classes_of_one_name_are_two_tasks(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("sellers", "buyers"):
        Path(f"{module}.py").write_text("from pydantic import BaseModel\nclass Result(BaseModel):\n    v: str\n")
        monkeypatch.delitem(sys.modules, module, raising=False)
    importlib.invalidate_caches()
    seller, buyer = (importlib.import_module(module).Result for module in ("sellers", "buyers"))
    extractor(seller, name=None)("a deal", id=1)
    Queue("surefit.db", seller).resolve(1, {"v": "mine"})
    contracts = buyer, seller, load_contract("sellers.py:Result")
    assert [ended(extractor(each, name=None)("a deal", id=1)) for each in contracts] == [MODELS, MINE, MINE]


@pytest.mark.parametrize("ids", [{}, {"id": "T-9"}])
def test_what_a_tool_told_one_caller_is_not_replayed_to_another(ids):
    ran = []

    def balance(context: Context) -> str:
        ran.append(context["user"])
        return context["user"]

    def model(messages):
        told = messages[-1]["content"].split()[-1]
        return json.dumps({"v": told} if len(messages) > 2 else {"use_tool": "balance", "arguments": {}})

    def answers(*users):
        agent = Agent(SCHEMA, model, tools=[balance], ledger="surefit.db", version="1")
        return [each.value["v"] for each in run_batch(agent, [ids | {"text": "balance?", "user": u} for u in users])]

    assert [answers("ann"), answers("bob"), answers("ann")] == [["ann"], ["bob"], ["ann"]]
    assert ran == ["ann", "bob"]
    assert ids or answers("bob", "ann") == ["bob", "ann"]


def test_an_agents_row_with_no_id_is_known_by_all_its_cells():
    def cancel(order: str) -> str:
        return "ok"

    def run_for(user):
        agent = Agent(SCHEMA, lambda messages: '{"v": "model"}', tools=[cancel], name="t", ledger="surefit.db")
        return list(map(ended, run_batch(agent, [{"text": "cancel my order", "user": user}])))

    run_for("ann")
    correct(1)
    assert [run_for("bob"), run_for("ann")] == [[MODELS], [MINE]]


def test_with_no_id_a_given_reply_tells_callers_apart():
    anns, bobs = '{"v": "ann"}', '{"v": "bob"}'
    extract = extractor()
    correct(extract("balance?", reply=anns).id)
    assert [extract("balance?", reply=each).data["v"] for each in (bobs, anns)] == ["bob", "mine"]
    correct(extract("account?", reply=anns, id="a").id)
    assert ended(extract("account?", reply=bobs, id="a")) == MINE
    rows = [{"text": "orders?", "answer": each} for each in (anns, bobs)]
    run_batch(extract, rows, reply_column="answer")
    correct(1)
    assert [each.data["v"] for each in run_batch(extract, rows, reply_column="answer")] == ["mine", "bob"]


def test_a_call_that_gives_no_id_never_gets_the_correction_of_one_that_did():
    extract = extractor()
    for text, ids in [("one sender", "a"), ("two senders", "bc")]:
        for id in ids:
            extract(text, id=id)
        correct(ids[0])
    assert [ended(extract(text)) for text in ("one sender", "two senders")] == [MODELS, MODELS]
    assert ended(extract("one sender", id="z")) == ended(extract("one sender", context={"user": 2})) == MODELS


def test_one_text_in_common_does_not_make_two_numbered_files_one_table():
    for name, texts in [("mon.csv", ["hi", "Ann wrote", "Al wrote"]), ("tue.csv", ["hi", "Bob wrote", "Bea wrote"])]:
        Path(name).write_text("id,text\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts, 1)))
    run("mon.csv")
    correct(2)
    assert run("tue.csv") == [MODELS] * 3


def test_forgetting_a_row_takes_its_note_from_a_correction_that_others_share():
    run([{"id": id, "text": "same"} for id in "ab"], share_corrections=True)
    with Queue() as queue:
        queue.resolve("a", {"v": "mine"}, "Ann rang")
        assert forget(queue.ledger, ["a"]).shared == 1
    assert b"Ann rang" not in Path("surefit.db").read_bytes()


def test_a_stored_value_has_the_default_that_was_delivered_and_its_callers_context():
    class Line(BaseModel):
        key: UUID = Field(default_factory=uuid4)

    class Order(Line):
        lines: list[Line]
        user: str

        @field_validator("user")
        @classmethod
        def own(cls, _, info):
            return info.context["user"]

    extract = Extractor(Order, lambda messages: '{"lines": [{}], "user": ""}', ledger="surefit.db")
    delivered = extract("two teas", id=1, context={"user": "ann"}).value
    assert extract.log.find(1).value == delivered
    batch = run_batch(extract, [{"text": "two teas", "user": "bob"}])
    (outcome,), (entry,) = batch, batch.ledger.entries(batch.run.id)
    assert (outcome.value.model_dump(mode="json"), outcome.value.user) == (entry.value, "bob")

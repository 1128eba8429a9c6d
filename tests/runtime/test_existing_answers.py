import asyncio
from typing import Annotated

import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response
from pydantic import BaseModel
from typing_extensions import TypeAliasType

from surefit import Agent, Context, Contract, ContractError, Extractor, InputError, Quoted, Review, aparse
from surefit.dialects import OPENAI, adapt
from surefit.exchange import Mode
from surefit.review import Queue
from surefit.testing import Scripted, calls

HISTORY = [
    {"role": "user", "content": "Refund order A1023"},
    {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "refund", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "Refunded 250 cents"},
]
REFUND = {"cents": Annotated[int, Quoted]}


@pytest.mark.parametrize(
    "reply", ["Done: {cents: 250}", {"role": "assistant", "content": '{"cents": 250}'}, {"cents": 250}]
)
def test_a_reply_that_passes_costs_nothing(reply):
    outcome = Extractor(REFUND, Scripted())(HISTORY, reply=reply)
    assert (outcome.status, outcome.value, outcome.usage.total_tokens) == ("first_pass", {"cents": 250}, 0)


def test_only_the_answer_is_asked_for_again():
    def refund() -> str:
        raise AssertionError("it has run already")

    model = Scripted(calls(("refund", {})), {"cents": 250})
    reply = {"role": "assistant", "content": '{"cents": 25}'}
    outcome = Agent(REFUND, model, tools=[refund])([*HISTORY, reply], reply=reply)
    assert (outcome.status, outcome.value) == ("rescued", {"cents": 250})
    assert not model.requests[0].tools
    assert [each.role for each in model.requests[0].messages[-3:]] == ["tool", "assistant", "user"]


def test_a_reply_that_stays_wrong_waits_in_the_queue(tmp_path):
    extract = Extractor(REFUND, Scripted(), retries=0, fallback=Review(), ledger=tmp_path / "l.db")
    assert extract(HISTORY, reply="All done!", id="T-1").reason == "no_json"
    assert Queue(tmp_path / "l.db").find("T-1").attempts[0].reply.text == "All done!"


def test_a_completion_that_was_cut_is_no_value():
    choice = {"index": 0, "finish_reason": "length", "message": {"role": "assistant", "content": '{"cents": 250}'}}
    completion = ChatCompletion(id="1", choices=[choice], created=0, model="m", object="chat.completion")
    extract = Extractor(REFUND, Scripted(), retries=0, fallback=lambda _: {"cents": 0})
    assert [extract(HISTORY, reply=each).reason for each in (completion, completion.choices[0])] == ["truncated"] * 2


SAID = '{"cents": 250}'
THOUGHT_AND_SAID = [{"type": "thinking", "thinking": '{"cents": 1}'}, {"type": "text", "text": SAID}]


def response(*output, status="completed"):
    return Response.construct(id="1", object="response", status=status, output=list(output))


def item(text=SAID, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "1", "role": "assistant", "status": "completed", "content": content} | fields


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (response({"type": "reasoning", "id": "1", "summary": []}, item('{"cents": 1}?'), item()), None),
        (response(item(), status="incomplete"), "truncated"),
        (response(item(), status="failed"), "truncated"),
        (response(item(status="incomplete")).output[0], "truncated"),
        (response(item(content=[{"type": "refusal", "refusal": SAID}])), "refused"),
        (response(), "empty"),
        ({"role": "assistant", "content": THOUGHT_AND_SAID, "stop_reason": "end_turn"}, None),
        ({"role": "assistant", "content": THOUGHT_AND_SAID, "stop_reason": "max_tokens"}, "truncated"),
        ({"message": {"role": "assistant", "content": SAID}, "done_reason": "length"}, "truncated"),
        ({"choices": [{"message": {"role": "assistant", "content": SAID}}]}, None),
    ],
)
def test_each_sdks_response_is_read_with_its_stop_reason(reply, reason):
    outcome = Extractor(REFUND, Scripted(), retries=0, fallback=lambda _: {"cents": 0})(HISTORY, reply=reply)
    assert (outcome.reason, outcome.value) == (reason, {"cents": 0 if reason else 250})


@pytest.mark.parametrize(
    "reply", [HISTORY[1], response({"type": "function_call", "call_id": "1", "name": "refund", "arguments": SAID})]
)
def test_a_tool_call_is_no_reply(reply):
    with pytest.raises(InputError, match="final message"):
        Extractor(REFUND, Scripted())(HISTORY[:1], reply=reply)


def test_an_object_is_a_reply_only_if_it_is_of_the_contracts_type():
    assert Extractor(Child | None, Scripted())("Wen", reply=Child(name="Wen")).value == Child(name="Wen")
    with pytest.raises(InputError, match="not Family"):
        Extractor(Child, Scripted())("Wen", reply=FAMILY)


class Address(BaseModel):
    city: Annotated[str, Quoted]
    street: Annotated[str, Quoted] | None = None


class Profile(BaseModel):
    name: Annotated[str, Quoted]
    phone: str | None = None
    address: Address
    pets: list[Annotated[str, Quoted]] = []


PROFILE = Profile(name="李雷", phone="123", address=Address(city="北京", street="长安街"), pets=["cat", "dog"])


def changed(**fields):
    return Profile(**PROFILE.model_dump() | fields)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, PROFILE),
        ({"address": {"city": "上海"}}, changed(address={"city": "上海", "street": "长安街"})),
        ({"clear": ["phone", "address.street"]}, changed(phone=None, address={"city": "北京"})),
        ({"phone": None}, changed(phone=None)),
        ({"phone": None, "pets": {"remove": ["cat"]}}, changed(phone=None, pets=["dog"])),
        ({"pets": {"add": ["fish"], "remove": ["cat"]}}, changed(pets=["dog", "fish"])),
        ({"pets": {"change": [{"old": "cat", "new": "fish"}]}}, changed(pets=["fish", "dog"])),
        ({"name": "李雷", "pets": ["cat", "dog", "fish"]}, changed(pets=["cat", "dog", "fish"])),
    ],
)
def test_only_what_is_given_changes(changes, expected):
    outcome = Extractor(Profile, Scripted(changes))("I have moved to 上海 and got a fish", existing=PROFILE)
    assert (outcome.status, outcome.value) == ("first_pass", expected)


@pytest.mark.parametrize(
    "changes",
    [
        {"address": {"city": "广州"}},
        {"name": None, "phone": None, "address": {"city": "上海"}, "pets": None},
        {"phone": None, "address": {"city": "上海"}, "pets": None},
        {"pets": ["fish"]},
        {"pets": ["dog", "fish"]},
        {"pets": []},
        {"pets": None},
        {"clear": ["street"]},
        {"pets": {"remove": ["bird"]}},
        {"clear": ["name"]},
        {"age": 3},
    ],
)
def test_a_change_that_is_wrong_or_unclear_is_asked_again(changes):
    outcome = Extractor(Profile, Scripted(changes, {}))("I have moved to 上海 and got a fish", existing=PROFILE)
    assert (outcome.status, outcome.value) == ("rescued", PROFILE)


def test_several_nulls_that_fill_out_the_record_erase_nothing():
    spec = {"name": str, "email": str | None, "phone": str | None, "city": str | None}
    record = {"name": "Ann", "email": "a@x", "phone": "1", "city": "Leeds"}
    model = Scripted({"email": None, "phone": "2", "city": None}, {"phone": "2"})
    assert Extractor(spec, model)("my phone is 2", existing=record).value == record | {"phone": "2"}


def test_under_a_strict_dialect_null_is_no_change():
    model = Scripted(
        {"name": None, "phone": None, "address": {"city": "上海", "street": None}, "pets": None, "clear": None}
    )
    model.modes, model.form = (Mode.SCHEMA,), lambda mode, schema: adapt(schema, OPENAI, mode)
    value = Extractor(Contract(Profile, may_abstain=False), model)("I have moved to 上海", existing=PROFILE).value
    assert value == changed(address={"city": "上海", "street": "长安街"})


class Child(BaseModel):
    name: str
    age: int | None = None
    toys: list[str] = []


class Family(BaseModel):
    tier: str = "basic"
    children: list[Child] = []
    guest: Child | None = None
    notes: list[str] | None = None


FAMILY = Family(tier="gold", children=[Child(name="Wen", age=3, toys=["kite"])])


def test_a_changed_item_keeps_the_fields_that_are_left_out():
    pair = {"old": FAMILY.children[0].model_dump(), "new": {"name": "Wen", "age": 4}}
    value = Extractor(Family, Scripted({"children": {"change": [pair]}}))("Wen is 4", existing=FAMILY).value
    assert value.children == [Child(name="Wen", age=4, toys=["kite"])]


@pytest.mark.parametrize("changes", [{"tier": None}, {"guest": {"name": None, "toys": {}}}, {"notes": {"add": []}}])
def test_changes_that_say_nothing_reset_and_create_nothing(changes):
    assert Extractor(Family, Scripted(changes, {}))("Hello", existing=FAMILY).value == FAMILY


def test_an_existing_key_that_the_contract_lacks_is_refused_before_any_request():
    with pytest.raises(InputError, match="db_id"):
        Extractor(Family, Scripted())("Hello", existing={"tier": "gold", "db_id": 5})


def test_a_correction_belongs_to_the_record_that_was_updated(tmp_path):
    extract = Extractor(
        {"a": int, "b": int}, Scripted("?", {"b": 2}), retries=0, fallback=Review(), ledger=tmp_path / "l.db"
    )
    assert extract("b is 2", existing={"a": 1, "b": 0}).data == {"a": 1, "b": 0}
    queue = Queue(tmp_path / "l.db", extract.contract)
    queue.resolve(next(iter(queue.items())), {"a": 1, "b": 2})
    assert extract("b is 2", existing={"a": 5, "b": 0}).value == {"a": 5, "b": 2}


Caller = TypeAliasType("Caller", Context)


@pytest.mark.parametrize(
    "hint", [Context, Context | None, Annotated[Context, "who"], Annotated[Context | None, "who"], Caller]
)
def test_a_tool_gets_the_context_and_the_model_never_sees_it(hint):
    def orders(status: str, caller: hint) -> str:
        return f"{caller['user']}: {status}"

    model = Scripted(
        calls(("orders", {"status": "open", "caller": {"user": "other"}})),
        calls(("orders", {"status": "open"})),
        {"n": 1},
    )
    outcome = Agent({"n": int}, model, tools=[orders])("my orders", context={"user": "u1"})
    assert [use.result for each in outcome.attempts for use in each.uses if use.ran] == ["u1: open"]
    assert list(model.requests[0].tools[0].form.schema["properties"]) == ["status"]


def test_a_context_inside_an_argument_is_refused():
    class Query(BaseModel):
        caller: Context

    def orders(queries: list[Query]) -> str:
        return ""

    with pytest.raises(ContractError, match="Context in Query"):
        Agent({"n": int}, Scripted(), tools=[orders])


def test_a_parameter_that_only_looks_like_the_context_is_refused():
    def orders(context: dict[str, str]) -> str:
        return ""

    agent = Agent({"n": int}, Scripted({"n": 1}), tools=[orders])
    with pytest.raises(ContractError, match=r"context: surefit\.Context"):
        agent("my orders", context={"user": "u1"})
    assert agent("my orders").value == {"n": 1}


def test_aparse_runs_checks_on_the_callers_loop():
    async def main():
        loops = []

        async def check(value):
            loops.append(asyncio.get_running_loop())

        parsed = await aparse("{n: 1}", Contract({"n": int}, checks=[check]))
        return parsed.value, loops == [asyncio.get_running_loop()]

    assert asyncio.run(main()) == ({"n": 1}, True)

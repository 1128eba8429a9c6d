import asyncio
import datetime
from typing import Annotated

import pytest
from pydantic import Field

from surefit import Agent, ContractError, Default, ExtractionError, Extractor, Quoted, ToolError, run_batch
from surefit.testing import Reply, Scripted, Stop, calls

CONTRACT = {"receipt": Annotated[str, Quoted]}
DONE = {"receipt": "R-1"}
PAY = ("pay", {"amount": 5})


@pytest.fixture
def paid():
    return []


@pytest.fixture(params=["sync", "async"])
def run(request, paid):
    def pay(amount: int, day: datetime.date | None = None) -> dict:
        """Pay an amount."""
        if amount > 100:
            raise ToolError("over the limit of 100")
        paid.append((amount, day) if day else amount)
        return {"receipt": f"R-{len(paid)}", "note": 'paid to\n"Ace" Ltd'}

    async def balance() -> int:
        return 100 - sum(paid)

    def run(model, **options):
        agent = Agent(CONTRACT, model, tools=[pay, balance], fallback=Default({"receipt": "none"}), **options)
        return agent("Pay the bill.") if request.param == "sync" else asyncio.run(agent.acall("Pay the bill."))

    return run


def test_tools_run_on_typed_arguments_and_ground_the_answer(run, paid):
    model = Scripted(calls(("pay", "{amount: 5, day: '2026-12-31',}")), calls(("final_answer", DONE)))
    outcome = run(model)
    assert (outcome.status, outcome.value, paid) == ("first_pass", DONE, [(5, datetime.date(2026, 12, 31))])
    assert [(tool.name, tool.description) for tool in model.requests[0].tools] == [
        ("pay", "Pay an amount."),
        ("balance", ""),
    ]


def test_a_quote_from_a_result_need_not_copy_its_escapes(run):
    assert run(Scripted(calls(PAY), {"receipt": '"Ace" Ltd'})).status == "first_pass"


@pytest.mark.parametrize(
    "bad",
    [
        calls(("pay", {"amount": "5"})),
        calls(("pay", {"amount": True})),
        calls(("pay", {"amount": 5, "dy": "2026-12-31"})),
        calls(("pay", '{"amount": 5')),
        calls(("pay", '{"amount": 5, "amount": 50}')),
        calls(("pay", "")),
        calls(("steal", {})),
        calls(("pay", {"amount": 500})),
        Reply(stop=Stop.LENGTH, tool_calls=calls(PAY).tool_calls),
    ],
)
def test_a_bad_call_does_nothing_and_has_a_bounded_budget(run, paid, bad):
    assert run(Scripted(bad, bad, bad)).status == "fallback"
    assert paid == []
    assert run(Scripted(bad, calls(PAY), DONE)).status == "rescued"
    assert paid == [5]


def test_each_parallel_call_is_answered(run):
    model = Scripted(calls(PAY, ("balance", ""), ("pay", {"amount": 500}), ("final_answer", DONE)), DONE)
    run(model)
    results = model.requests[1].messages[-4:]
    assert [message.answers.id for message in results] == ["call_0", "call_1", "call_2", "call_3"]
    assert [message.is_error for message in results] == [False, False, True, True]
    assert results[2].content == "over the limit of 100"


def test_a_retry_never_repeats_a_call_that_ran(run, paid):
    first, again = calls(PAY, ("pay", {"amount": "7"})), calls(("pay", '{"amount":5}'), ("pay", {"amount": 7}))
    assert run(Scripted(first, again, "oops", calls(PAY), DONE)).value == DONE
    assert paid == [5, 7]


def test_the_next_model_is_told_what_ran_and_does_not_repeat_it(run, paid):
    second = Scripted(calls(PAY), DONE)
    assert run([Scripted(calls(PAY), "oops"), second], retries=0).value == DONE
    assert paid == [5] and "R-1" in second.requests[0].messages[-1].content


def test_a_model_that_starts_over_repeats_nothing(run, paid):
    steps = calls(("pay", {"amount": 7})), calls(PAY)
    run(Scripted(*steps, "Done!", *steps, calls(PAY), DONE))
    run([Scripted(*steps, "Done!"), Scripted(*steps, {"receipt": "R-4"})], retries=0)
    run(Scripted(*[calls(PAY, ("final_answer", DONE))] * 2, {"receipt": "R-5"}))
    assert paid == [7, 5, 7, 5, 5]


def test_polling_goes_on_after_a_retry(run, paid):
    run(Scripted(calls(PAY), calls(PAY), "oops", calls(PAY), calls(PAY), DONE))
    assert paid == [5, 5, 5]


def test_a_call_made_twice_in_one_turn_is_not_polling(run, paid):
    run(Scripted(calls(PAY, PAY), "oops", calls(("balance", {})), calls(PAY), DONE))
    assert paid == [5, 5]


def test_an_error_message_is_no_source_in_the_next_turn():
    def track(order: str) -> str:
        raise ToolError(f"There is no order {order}.")

    first = Agent({"said": str}, Scripted(calls(("track", {"order": "Z999"})), {"said": "Sorry."}), tools=[track])
    history = [*first("Where is it?").messages, {"role": "user", "content": "Which order?"}]
    assert "There is no order Z999." in history[2]["content"]
    with pytest.raises(ExtractionError, match="ungrounded"):
        Extractor({"order": Annotated[str, Quoted]}, Scripted({"order": "Z999"}), retries=0)(history)


def test_outside_a_retry_the_same_call_runs_again(run, paid):
    run(Scripted(calls(PAY), calls(PAY), DONE))
    assert paid == [5, 5]


def test_past_max_steps_comes_the_fallback(run, paid):
    assert run(Scripted(*[calls(PAY)] * 3), max_steps=3).reason == "max_steps"
    assert paid == [5, 5]
    assert run(Scripted(calls(PAY), calls(PAY), {"receipt": "R-4"}), max_steps=3).status == "first_pass"


def test_a_model_without_tool_calling_answers_with_steps(run, paid):
    def model(messages):
        assert "Pay an amount." in messages[0]["content"]
        if "R-1" in messages[-1]["content"]:
            return '{"receipt": "R-1"}'
        amount = "5" if "expected integer" in messages[-1]["content"] else '"5"'
        return f'{{"use_tool": "pay", "arguments": {{"amount": {amount}}}}}'

    assert (run(model).value, paid) == (DONE, [5])


def test_a_tools_error_does_not_ground_a_value(run):
    assert run(Scripted(calls(("R-1", {})), DONE, DONE)).reason == "ungrounded"


def test_a_bug_in_a_tool_propagates():
    def broken() -> int:
        return int("x")

    with pytest.raises(ValueError, match="invalid literal"):
        Agent(int, Scripted(calls(("broken", {}))), tools=[broken])("x")


def test_resuming_runs_no_tool_again(ledger):
    ran = []

    def tick() -> str:
        ran.append(1)
        return "R-1"

    model = Scripted(calls(("tick", {})), *[Reply(stop=Stop.UNAVAILABLE, wait=0.001)] * 5, DONE)
    agent = Agent(CONTRACT, model, tools=[tick], ledger=ledger)
    assert run_batch(agent, ["x"]).pending == 1
    assert ([each.value for each in run_batch(agent, ["x"])], ran) == ([DONE], [1])


def test_a_field_as_a_default_keeps_its_rules():
    ran = []

    def pay(amount: int = Field(gt=0), tip: int = Field(1, ge=0)) -> None:
        ran.append((amount, tip))

    Agent(int, Scripted(calls(("pay", {"amount": -5}), ("pay", {}), PAY), 1), tools=[pay])("x")
    assert ran == [(5, 1)]


def test_a_batch_remembers_a_call_whose_sibling_raised(tmp_path):
    ran, faults = [], [ConnectionError()]

    def pay(amount: int) -> None:
        ran.append(amount)

    def look() -> None:
        if faults:
            raise faults.pop()

    step = calls(PAY, ("look", {}))
    agent = Agent(int, Scripted(step, step, 1), tools=[pay, look], ledger=tmp_path / "l.db")
    with pytest.raises(ConnectionError):
        run_batch(agent, ["x"])
    assert ([each.value for each in run_batch(agent, ["x"])], ran) == ([1], [5])


def untyped(amount): ...
def variadic(*amounts: int): ...


@pytest.mark.parametrize("tool", [untyped, variadic, lambda: 1])
def test_a_tool_must_describe_itself(tool):
    with pytest.raises(ContractError):
        Agent(int, Scripted(), tools=[tool])

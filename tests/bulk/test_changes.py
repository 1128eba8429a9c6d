"""A change of mind while a batch is with the provider."""

import pytest

from surefit import Agent, Extractor, run_batch
from surefit.batch import estimate_batch
from surefit.bulk import BatchEngine
from tests.bulk.job import ROWS, SPECS, VALUES, each_api, endpoint, order, paid_for, run, values
from tests.providers.formats import Say

QWEN, CLAUDE = SPECS[1:3]
EACH_ONCE = [0, 1, 2, 3, 3, 4]


def reworded(model, ledger, **options):
    return run_batch(Extractor({"order": int}, model, instructions="Be exact."), ROWS[:1], ledger=ledger, **options)


@pytest.mark.parametrize("rounds", [1, 2])
def test_rows_that_have_moved_in_the_file_are_not_submitted_again(provider, ledger, rounds):
    provider.polls_needed, model, moved = 1, endpoint(provider, QWEN), ["order #9", *ROWS]
    for _ in range(rounds):
        run(model, ledger, wait=False)
    assert estimate_batch(Extractor({"order": int}, model), moved, ledger=ledger).to_send == 1
    assert (values(run(model, ledger, moved)), paid_for(provider)) == ([{"order": 9}, *VALUES], [*EACH_ONCE, 9])


def test_rows_with_one_text_each_keep_a_line_as_they_move_there_and_back(provider, ledger):
    provider.polls_needed, model, rows = 3, endpoint(provider, QWEN), ["order #1", "order #1", "order #2", "order #1"]
    for each in rows, ["order #1", "order #9", *rows[::-1]]:
        run(model, ledger, each, wait=False)
    assert [value["order"] for value in values(run(model, ledger, rows))] == [1, 1, 2, 1]
    assert paid_for(provider) == [1, 1, 1, 1, 2, 9]


def test_a_run_that_needs_none_of_a_batch_says_that_it_is_still_out(provider, ledger, caplog):
    run(model := endpoint(provider, QWEN), ledger, ROWS[:1])
    run(model, ledger, wait=False)
    assert (run(model, ledger, limit=1).pending, "still with the provider" in caplog.text) == (0, True)


def test_a_model_that_is_added_takes_over_the_batch(provider, ledger):
    run(model := endpoint(provider, QWEN), ledger, wait=False)
    models = [model, endpoint(provider, "qwen:qwen-max")]
    assert run_batch(Extractor({"order": int}, models), ROWS, ledger=ledger).pending == 5
    assert (values(run(models, ledger)), paid_for(provider), provider.live) == (VALUES, EACH_ONCE, [])


@each_api
def test_the_batch_of_an_earlier_prompt_is_named_collected_and_deleted(provider, ledger, caplog, spec):
    provider.polls_needed = 3
    run(model := endpoint(provider, spec), ledger, wait=False)
    reworded(model, ledger, engine=BatchEngine(wait=False))
    assert "Run 1, with another prompt, contract or model, has 5 rows" in caplog.text
    assert f"{next(iter(provider.batches))} of run 1 has not ended" in caplog.text
    reworded(model, ledger, engine=BatchEngine())
    assert provider.held() == []
    caplog.clear()
    assert (reworded(model, ledger).pending, caplog.text) == (0, "")
    assert (values(run(model, ledger)), paid_for(provider)) == (VALUES, [0, *EACH_ONCE])


def test_the_usual_engine_tells_of_it_too_but_not_another_task(provider, ledger, caplog):
    run(model := endpoint(provider, QWEN), ledger, wait=False)
    run_batch(Extractor({"order": int}, model, name="other", instructions="Other."), ROWS[:1], ledger=ledger)
    assert "Run 1" not in caplog.text
    reworded(model, ledger)
    assert "Run 1" in caplog.text


def test_an_earlier_models_replies_are_kept_but_not_at_the_new_ones_prices(provider, ledger):
    provider.polls_needed = 1
    run(model := endpoint(provider, QWEN), ledger, ROWS[:2], wait=False)
    run(endpoint(provider, "qwen:qwen-max"), ledger, ROWS[:1])
    assert provider.held() == []
    assert [outcome.usage.cost for outcome in run(model, ledger, ROWS[:2])] == [None, None]
    assert paid_for(provider) == [0, 0, 1]


def test_a_key_goes_to_no_address_of_an_earlier_run(provider, ledger):
    provider.polls_needed = 1
    run(endpoint(provider, QWEN, base_url=f"{provider.url}/earlier"), ledger, wait=False)
    run(endpoint(provider, QWEN), ledger, ROWS[:1])
    assert [batch.polls for batch in provider.batches.values()] == [0, 1]


def test_jobs_that_take_turns_leave_each_other_their_refusals(provider, ledger):
    provider.answer = lambda body: (400, "Nope.") if "json_schema" in str(body) else f'{{"order": {order(body)}}}'
    provider.polls_needed, model = 1, endpoint(provider, QWEN)
    for _ in range(3):
        batches = run(model, ledger, wait=False), reworded(model, ledger, engine=BatchEngine(wait=False))
    assert [batch.pending for batch in batches] == [0, 0]


def test_agents_that_take_turns_leave_each_other_their_tool_calls(provider, ledger):
    def look_up() -> str:
        """An order's state."""
        return "shipped"

    step = {True: ("final_answer", '{"order": 0}'), False: ("look_up", "{}")}
    provider.answer, provider.polls_needed = lambda body: Say(calls=[step["shipped" in str(body)]]), 1
    agents = [Agent({"order": int}, endpoint(provider, CLAUDE), tools=[look_up], instructions=each) for each in "AB"]
    batches = [run_batch(agent, ROWS[:1], ledger=ledger, engine=BatchEngine(wait=False)) for agent in agents * 3]
    assert [batch.pending for batch in batches[-2:]] == [0, 0]

"""A batch through each provider's batch API."""

import json
import re

import pytest

from surefit import Agent, ContractError, Extractor, ProviderError, run_batch
from surefit.batch import estimate_batch
from surefit.bulk import BatchEngine
from surefit.bulk import submissions as outbox
from surefit.calibration.assessing import Assessing
from surefit.decide import rules
from surefit.providers import ImageLimits, batches
from surefit.providers import negotiation as memory
from tests.bulk.job import ROWS, SPECS, VALUES, answer, each_api, endpoint, order, paid_for, run, values
from tests.providers.formats import Say, without

QWEN, CLAUDE, GEMINI = SPECS[1:]


def sizes(provider):
    return [len(batch.lines) for batch in provider.batches.values()]


@each_api
def test_rows_go_in_rounds_at_half_price_and_are_not_sent_again(provider, ledger, spec):
    model = endpoint(provider, spec)
    batch = run(model, ledger)
    assert (values(batch), sizes(provider), provider.held()) == (VALUES, [5, 1], [])
    assert [outcome.status for outcome in batch] == ["first_pass"] * 3 + ["rescued", "first_pass"]
    assert {(o.usage.cost, o.usage.saved) for o in batch if o.status == "first_pass"} == {(100e-6, 100e-6)}
    assert values(run(model, ledger)) == values(run_batch(Extractor({"order": int}, model), ROWS, ledger=ledger))
    assert (sizes(provider), provider.live) == ([5, 1], [])


@each_api
def test_it_can_be_left_and_run_again(provider, ledger, spec):
    provider.polls_needed = 1
    runs = [run(endpoint(provider, spec), ledger, wait=False) for _ in range(3)]
    assert ([batch.pending for batch in runs], sizes(provider)) == ([5, 1, 0], [5, 1])
    assert "run the same again" in runs[0].stopped


@pytest.mark.parametrize("ending", ["expired", "cancelled"])
@each_api
def test_unanswered_and_failed_lines_stay_pending_for_the_next_run(provider, ledger, spec, ending):
    provider.answer = lambda body: {1: None, 2: (500, f"Oops, {provider.key}")}.get(order(body), answer(body))
    provider.ending, model = ending, endpoint(provider, spec)
    first = run(model, ledger)
    assert (first.pending, sizes(provider), provider.held()) == (2, [5, 1], [])
    assert first.stopped and provider.key not in first.stopped
    provider.answer = answer
    assert (values(run(model, ledger)), paid_for(provider)) == (VALUES, [0, 1, 2, 3, 3, 4])


@pytest.mark.parametrize("forgets", [False, True])
def test_refused_parameters_and_modes_are_further_rounds_even_across_processes(provider, ledger, forgets):
    def picky(body):
        if "seed" in body:
            return 400, "Unknown parameter: seed"
        return (400, "Nope.") if "tools" in body or "json_schema" in str(body) else json.dumps({"order": order(body)})

    provider.answer, provider.polls_needed = picky, 1
    for _ in range(10):
        batch = run(endpoint(provider, QWEN), ledger, wait=not forgets)
        memory._tunings.clear()
        memory._rejections.clear()
    assert (values(batch), paid_for(provider)) == (VALUES, [0, 1, 2, 3, 4])
    assert {outcome.attempts[-1].mode for outcome in batch} == {"json"}


def test_a_cut_reply_is_asked_for_with_a_higher_limit_and_a_refusal_falls_back(provider, ledger):
    def reply(body):
        stop = "refused" if order(body) == 0 else "length" if body["max_tokens"] < 1000 else "complete"
        return Say(json.dumps({"order": order(body)}), stop=stop)

    provider.answer = reply
    refused, *others = run(endpoint(provider, CLAUDE), ledger)
    assert (refused.reason, [each.value for each in others], sizes(provider)) == ("refused", VALUES[1:], [5, 4])


def test_no_credit_in_the_lines_stops_this_run_and_not_the_next(provider, ledger):
    provider.answer = lambda body: (400, "Your credit balance is too low") if order(body) else answer(body)
    with pytest.raises(ProviderError, match="credit balance") as raised:
        run(endpoint(provider, CLAUDE), ledger)
    provider.answer = answer
    assert (raised.value.batch.pending, values(run(endpoint(provider, CLAUDE), ledger))) == (4, VALUES)


@each_api
def test_a_lost_confirmation_is_found_among_other_batches(provider, ledger, tmp_path, spec):
    model, lost = endpoint(provider, spec), []

    def lose(method, path):
        if method == "POST" and "batch" in path and not lost:
            lost.append(path)
            for number in range(3):  # of the same size, and newer
                run(model, tmp_path / f"{number}.db", [f"order #{n + 10}" for n in range(5)], wait=False)
            return 502, b"Bad Gateway"
        return None

    provider.after = lose
    assert values(run(model, ledger)) == VALUES
    assert [number for number in paid_for(provider) if number < 10] == [0, 1, 2, 3, 3, 4]


@pytest.mark.parametrize("status", [429, 500])
def test_a_submission_that_is_not_taken_is_tried_again_and_then_given_up(provider, ledger, status):
    refusals = [(status, {})] * 2
    provider.before = lambda method, path: method == "POST" and "batch" in path and refusals and refusals.pop()
    assert values(run(endpoint(provider, QWEN), ledger)) == VALUES
    refusals += [(status, {})] * 99
    assert (run(endpoint(provider, QWEN), ledger, ["order #9"]).pending, provider.files) == (1, {})


def test_a_refused_submission_says_why_and_leaves_nothing(provider, ledger):
    provider.before = lambda method, path: path.endswith("batches") and (400, {"error": {"message": "Not this model"}})
    with pytest.raises(ProviderError, match=r"batch API said.*Not this model"):
        run(endpoint(provider, QWEN), ledger)
    assert provider.files == {}


def test_a_batch_is_not_given_up_because_another_key_cannot_see_it(provider, ledger):
    run(endpoint(provider, CLAUDE), ledger, wait=False)
    with pytest.raises(ProviderError, match="another key"):
        run(endpoint(provider, CLAUDE, api_key="someone-elses"), ledger)
    assert (values(run(endpoint(provider, CLAUDE), ledger)), sizes(provider)) == (VALUES, [5, 1])


def test_the_rows_of_a_deleted_batch_are_free_again(provider, ledger):
    run(model := endpoint(provider, CLAUDE), ledger, wait=False)
    provider.batches.clear()
    assert "gone from the provider" in run(model, ledger).stopped
    assert values(run(model, ledger)) == VALUES


@pytest.mark.parametrize(
    "response",
    [(200, b"<html>\nBack soon.\n</html>\n"), (200, b""), (200, b'{"custom_id": "x"}\n{"custom_'), (404, {})],
    ids=["page", "empty", "cut", "404"],
)
@pytest.mark.parametrize("spec", [QWEN, CLAUDE])
def test_results_that_fail_to_arrive_once_are_fetched_again_and_not_bought_again(provider, ledger, spec, response):
    mishaps = [response]
    provider.before = lambda method, path: path.endswith(("content", "results")) and mishaps and mishaps.pop()
    assert (values(run(endpoint(provider, spec), ledger)), sizes(provider)) == (VALUES, [5, 1])


@pytest.mark.parametrize(("spec", "key"), [(QWEN, "output_file_id"), (GEMINI, "output")])
def test_a_finished_batch_that_shows_no_results_is_kept(provider, ledger, spec, key):
    shown, model = provider.shown, endpoint(provider, spec)
    provider.shown = lambda batch: without(key, shown(batch))
    assert run(model, ledger).pending == 5
    provider.shown = shown
    assert (values(run(model, ledger)), sizes(provider)) == (VALUES, [5, 1])


def test_files_that_cannot_be_deleted_hold_back_no_row_and_go_later(provider, ledger):
    provider.answer, provider.ending = lambda body: None, "expired"
    provider.before = lambda method, path: method == "DELETE" and (403, {})
    run(model := endpoint(provider, QWEN), ledger)
    provider.answer, provider.before = answer, lambda method, path: None
    assert values(run_batch(Extractor({"order": int}, model), ROWS, ledger=ledger)) == VALUES
    assert (provider.held() != [], run(model, ledger).pending, provider.held()) == (True, 0, [])


def test_a_failed_line_is_not_submitted_for_ever_while_the_model_before_is_down(provider, ledger, monkeypatch):
    monkeypatch.setattr(rules, "OUTAGE_RETRIES", 0)
    provider.before = lambda method, path: path.endswith("completions") and (503, {})
    provider.answer = lambda body: None if len(provider.batches) < 3 else answer(body)
    batch = run([endpoint(provider, "deepseek:m"), endpoint(provider, QWEN)], ledger, ROWS[:1])
    assert (batch.pending, sizes(provider)) == (1, [1])


def test_replies_are_kept_for_rows_that_have_left_the_run(provider, ledger):
    run(model := endpoint(provider, QWEN), ledger, wait=False)
    assert values(run(model, ledger, limit=2)) == VALUES[:2]
    assert (values(run(model, ledger)), paid_for(provider)) == (VALUES, [0, 1, 2, 3, 3, 4])


def test_the_usual_engine_does_not_pay_again_for_rows_that_are_with_the_provider(provider, ledger):
    run(model := endpoint(provider, QWEN), ledger, ROWS[:2], wait=False)
    batch = run_batch(Extractor({"order": int}, model), ROWS[:3], ledger=ledger)
    assert (batch.pending, list(map(order, provider.live)), "--engine batch" in batch.stopped) == (2, [2], True)


def test_many_or_large_rows_make_several_batches(provider, ledger, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_LINES", 3)
    monkeypatch.setattr(batches.OpenAiBatches, "most_bytes", 10_000)
    rows = [*ROWS[:3], "order #4", "order #5" + " " * 20_000 + ".", "order #6"]
    assert (run(endpoint(provider, QWEN), ledger, rows).pending, sizes(provider)) == (0, [3, 1, 1, 1])


def test_a_request_that_would_fail_its_whole_batch_goes_alone(provider, ledger):
    rows = [*ROWS[:2], "order #3" + "." * 6_000_000, "order #4", "order #5"]
    run(endpoint(provider, QWEN), ledger, rows, wait=False)
    assert sizes(provider) == [2, 1, 2]


@pytest.mark.parametrize(("most", "pending"), [(2, 0), (0, 5)])
def test_fewer_rows_go_at_a_time_where_the_account_has_little_room(provider, ledger, most, pending):
    provider.most_waiting = most
    assert run(endpoint(provider, QWEN), ledger).pending == pending
    assert sizes(provider) == ([5, 2, 2, 2] if most else [5, 2, 1])


def test_the_budget_limits_what_is_submitted(provider, ledger):
    batch = run(endpoint(provider, QWEN), ledger, token_budget=1)
    assert (sizes(provider), batch.pending, "budget" in batch.stopped) == ([1], 4, True)


def test_a_model_without_a_batch_api_is_asked_at_once_and_the_next_in_a_batch(provider, ledger):
    def small(messages):
        number = order(messages)
        return json.dumps({"order": number}) if number % 2 else "No idea."

    assert (values(run([small, endpoint(provider, QWEN)], ledger)), sizes(provider)) == (VALUES, [3])


def test_an_agents_tools_run_once_between_rounds(provider, ledger):
    looked_up = []

    def look_up(order: int) -> str:
        """An order's state."""
        looked_up.append(order)
        return "shipped"

    def step(body):
        return Say(
            calls=[("final_answer" if "shipped" in str(body) else "look_up", json.dumps({"order": order(body)}))]
        )

    provider.answer = step
    agent = Agent({"order": int}, endpoint(provider, CLAUDE), tools=[look_up])
    assert values(run_batch(agent, ROWS, ledger=ledger, engine=BatchEngine())) == VALUES
    assert (sorted(looked_up), sizes(provider)) == ([0, 1, 2, 3, 4], [5, 5])


class Agreement(Assessing):
    """Asks for two further readings of each answer."""

    readings, keys = 2, ["order"]

    def admit(self, job):
        pass

    def describe(self):
        return "agreement"

    def wants_logprobs(self, rank):
        return False

    def assess(self, evidence, turn):
        return {"order": evidence.readings.count(evidence.data) / 2}, ()


def test_a_rows_questions_that_stand_side_by_side_share_a_round(provider, ledger):
    extractor = Extractor({"order": int}, endpoint(provider, QWEN), calibration=Agreement())
    batch = run_batch(extractor, ROWS[:3], ledger=ledger, engine=BatchEngine(), concurrency=1)
    assert ([outcome.confidence for outcome in batch], sizes(provider)) == ([{"order": 1}] * 3, [3, 6])
    assert [len(outcome.attempts) for outcome in batch] == [3] * 3


def test_an_estimate_is_halved_only_for_a_model_with_a_batch_api(provider):
    def cost(*specs, **options):
        return estimate_batch(Extractor({"order": int}, [endpoint(provider, s) for s in specs]), ROWS, **options).cost

    assert cost(QWEN, engine=BatchEngine()) == cost(QWEN) / 2 > 0
    assert cost("deepseek:m", QWEN, engine=BatchEngine()) == cost("deepseek:m")
    with pytest.raises(ContractError, match="no batch API"):
        cost("deepseek:m", engine=BatchEngine())


@each_api
def test_an_image_goes_in_a_batch_within_the_providers_limits(provider, ledger, tmp_path, spec):
    image = pytest.importorskip("PIL.Image")
    image.linear_gradient("L").resize((900, 900)).save(path := tmp_path / "receipt.png")
    provider.answer = lambda body: '{"order": 1}'
    batch = run(endpoint(provider, spec, image_limits=ImageLimits(side=300)), ledger, path)
    assert (values(batch), ["image/jpeg" in str(body) for body in provider.billed]) == ([{"order": 1}], [True])


@pytest.mark.parametrize("wants", [False, True])
def test_a_reply_is_known_to_lack_log_probabilities_only_if_its_own_line_asked(provider, ledger, wants):
    def judged_with(wants_logprobs):
        assessor = Agreement()
        assessor.wants_logprobs, assessor.readings = lambda rank: wants_logprobs, 0
        return Extractor({"order": int}, endpoint(provider, QWEN), calibration=assessor)

    run_batch(judged_with(wants), ROWS[:2], ledger=ledger, engine=BatchEngine(wait=False))
    run_batch(judged_with(True), ROWS[:1], ledger=ledger, engine=BatchEngine())
    batch = run_batch(judged_with(True), ROWS[:2], ledger=ledger, engine=BatchEngine())
    assert [outcome.attempts[0].reply.tokens_withheld for outcome in batch] == [True] * 2
    assert ["logprobs" in body for body in provider.billed] == [False] * 2 * (not wants) + [True] * 2


def test_what_it_needs_is_named_before_any_request(provider, ledger):
    with pytest.raises(ContractError, match=r"no batch API.*anthropic:"):
        run(endpoint(provider, "deepseek:m"), ledger)
    with pytest.raises(ContractError, match="ledger="):
        run(endpoint(provider, QWEN), None)
    assert provider.batches == {}


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize(
    ("status", "message"), [(429, "Resource exhausted"), (413, "Too large"), (400, "Enqueued token limit")]
)
@pytest.mark.parametrize("spec", [QWEN, CLAUDE, GEMINI])
def test_a_batch_that_is_refused_for_its_size_goes_in_smaller_ones(provider, ledger, spec, status, message, wait):
    respond = provider.respond

    def refuse_more_than_two(method, path, headers, data):
        if method == "POST" and "batch" in path:
            lines = provider.files[json.loads(data)["input_file_id"]][1] if spec == QWEN else data
            if (
                lines.count(b"order #") + sum(len(b.lines) for b in provider.batches.values() if b.state == "running")
                > 2
            ):
                return status, {"error": {"message": message}}
        return respond(method, path, headers, data)

    provider.respond, provider.polls_needed = refuse_more_than_two, 1
    model = endpoint(provider, spec)
    batch = next(batch for batch in (run(model, ledger, wait=wait) for _ in range(9)) if not batch.pending)
    assert (values(batch), paid_for(provider), provider.held()) == (VALUES, [0, 1, 2, 3, 3, 4], [])


@pytest.mark.parametrize("spoil", ["no id", "one id"])
@pytest.mark.parametrize("spec", [QWEN, CLAUDE, GEMINI])
def test_a_reply_goes_to_a_row_only_by_its_own_id(provider, ledger, spec, spoil):
    respond = provider.respond

    def spoiled(method, path, headers, data):
        status, body = respond(method, path, headers, data)
        text = body.decode() if isinstance(body, bytes) else json.dumps(body)
        new = r'"other": "' if spoil == "no id" else r'"\1": "\2-0'
        return status, re.sub(r'"(custom_id|key)": "(\w+)-[01]', new, text).encode()

    provider.respond = spoiled
    batch = run(endpoint(provider, spec), ledger, ROWS[:3])
    assert ([(id, outcome.value) for id, outcome in batch.items()], batch.pending) == ([(3, {"order": 2})], 2)


def test_a_gemini_batch_has_its_schema_in_the_prompt_alone(provider, ledger):
    run(endpoint(provider, GEMINI), ledger, ROWS[:1])
    [body] = provider.billed
    assert body["generationConfig"]["responseMimeType"] == "application/json"
    assert "responseJsonSchema" not in body["generationConfig"]
    assert '"order": {"type": "integer"' in body["systemInstruction"]["parts"][0]["text"]

import json
import random
from itertools import product
from statistics import NormalDist

import pytest
from pydantic import BaseModel, Field, SecretStr

from surefit import ConfigError, Extractor, InputError, run_batch
from surefit.comparing import Comparison, compare
from surefit.comparing.result import Trial
from surefit.evaluation import chance_of_losing
from surefit.exchange import Reply, Stop
from surefit.local import LocalAbilities
from surefit.replay import export, replay
from surefit.review import Queue
from surefit.review.wording import for_people
from surefit.scoring import Score
from surefit.testing import Scripted
from tests.command import run_surefit
from tests.comparing.support import SPEC, Counting, rows


def result(*rights, costs=None):
    costs = costs or [None] * len(rights)
    trials = [Trial(f"m{at}", each, Score(None), 0, costs[at], "USD", 1) for at, each in enumerate(rights)]
    return Comparison(trials, len(rights[0]), [])


def test_the_paired_test_is_the_share_of_coin_tosses_as_bad():
    for lost, gained in product(range(7), repeat=2):
        heads = [sum(each) for each in product((0, 1), repeat=lost + gained)]
        wanted = (sum(each > lost for each in heads) + heads.count(lost) / 2) / len(heads)
        assert chance_of_losing(lost, gained) == pytest.approx(wanted)
    assert chance_of_losing(3000, 2800) == pytest.approx(NormalDist().cdf(-200 / 5800**0.5), rel=0.01)


@pytest.mark.parametrize("accuracies", [(0.9, 0.9), (0.6, 0.6), (0.8,) * 4, (0.95, 0.85)])
def test_chance_is_told_from_a_fall(accuracies):
    dice, trials = random.Random(0), 2000
    found = [result(*([dice.random() < each for _ in range(200)] for each in accuracies)) for _ in range(trials)]
    if len(set(accuracies)) == 1:
        assert sum(any(model.is_worse for model in each.models) for each in found) <= 0.05 * trials
    else:
        assert sum(each.models[1].is_worse for each in found) >= 0.9 * trials


@pytest.mark.parametrize(
    ("count", "wrong", "costs", "advice"),
    [
        (20, 2, [9, 1], "The rows are too few to tell m0 from m1"),
        (20, 0, None, "The rows are too few to tell m0 from m1"),
        (200, 30, [9, 1], "Use m0: it gets the most rows right, and every other is worse"),
        (400, 2, [9, 1], "Use m1: it costs less than m0"),
        (400, 2, [1, 9], "Use m0"),
        (200, 6, [1, 9], "Use m0"),
        (20, 1, [1, 9], "The rows are too few to tell m0 from m1, which may be up to 8 points ahead"),
        (100, 2, [9, 1], "The rows are too few to tell m0 from m1, which may be up to 5.3 points behind"),
        (400, 2, [1, None], "m0 and m1 are within 5 points"),
    ],
)
def test_the_advice(count, wrong, costs, advice):
    assert result([True] * count, [at >= wrong for at in range(count)], costs=costs).advice.startswith(advice)


def test_each_model_is_run_alone_and_paid_for_once(ledger):
    weak, good = Counting("weak", wrong=range(10), silent=[10, 11], price=0.001), Counting("good", price=0.01)
    run_batch(Extractor(SPEC, good), rows(40), ledger=ledger)
    for _ in range(2):
        found = compare(Extractor(SPEC, [weak, good], retries=0), rows(40), ledger=ledger)
        figures = [(each.rows_right, each.fallback, each.cost, each.is_worse) for each in found.models]
        assert figures == [(0.7, 0.05, pytest.approx(1), True), (1, 0, pytest.approx(10), False)]
        assert found.fields["n"] == {"rows": 10, "right": {"weak": 0.7, "good": 1}}
    cheaper = compare(
        Extractor(SPEC, [weak, again := Counting("good", price=0.002)], retries=0), rows(40), ledger=ledger
    )
    assert cheaper.models[1].cost == pytest.approx(2)
    assert (weak.asked, good.asked, again.asked) == (40, 40, 0)
    assert not list(Queue(ledger).items())


def test_disagreements_are_queued_and_their_corrections_stay_unseen(ledger):
    first, second = (Extractor(SPEC, model) for model in (Counting("a", wrong=[1]), Counting("b", silent=[2])))
    texts = [{"id": row["id"], "text": row["text"]} for row in rows(5)]
    found = compare([first, second], iter(texts), ledger=ledger, queue=True)
    assert [(each.id, each.fields) for each in found.disagreements] == [("r1", ["n"]), ("r2", [""])]
    assert found.models[0].rows_right is None and "differ on 2 of 5" in found.advice and first.models[0].asked == 5
    queue = Queue(ledger, SPEC)
    assert [(item.id, item.reason) for item in queue.items()] == [("r1", "uncertain"), ("r2", "uncertain")]
    queue.resolve("r1", {"n": 1, "odd": True})
    assert [each.value["n"] for each in run_batch(first, texts, ledger=ledger)] == list(range(5))
    shared = first.replace(learn=True, share_corrections=True)
    assert compare([shared, second], rows(5), ledger=ledger).models[0].rows_right == 0.8


def test_queued_rows_do_not_fail_an_unchanged_model_in_a_replay(ledger, tmp_path):
    first, second = (Extractor(SPEC, model) for model in (Counting("a", wrong=[1]), Counting("b")))
    compare([first, second], [{"id": row["id"], "text": row["text"]} for row in rows(3)], ledger=ledger, queue=True)
    Queue(ledger, SPEC).resolve("r1", {"n": 1, "odd": True})
    cases = tmp_path / "regression.jsonl"
    assert export(ledger, cases).added == 1
    for found in (replay(cases, SPEC), replay(cases, first, live=True)):
        assert found.passed and not found.differs


def test_a_local_model_is_free_and_a_failed_request_leaves_the_cost_known():
    class Local(Counting, LocalAbilities):
        trained = None

        def form(self, mode, schema):
            return Counting.form(self, mode, schema)

    class Rejecting(Counting):
        currency = "CNY"

        def send(self, request):
            return Reply(stop=Stop.BROKEN, invalid=True) if request.sources[0] == "0" else super().send(request)

        def price(self, read, *others):
            return 0.001 if read else None

    found = compare([Extractor(SPEC, each) for each in (Rejecting("hosted"), Local("mine", wrong=[1, 2]))], rows(200))
    assert [each.cost for each in found.models] == [pytest.approx(0.995), 0]
    assert found.advice.startswith("Use mine: it costs less")


def test_models_that_answer_nothing_are_not_said_to_agree():
    silent = Extractor(SPEC, [Counting(name, silent=[1]) for name in "ab"])
    assert compare(silent, ["1"]).advice.startswith("No model gave a value")


def test_an_item_is_shown_beside_its_match_in_the_other_list(ledger):
    answers = [[{"name": "tea", "n": 1}, {"name": "rice", "n": 2}], [{"name": "rice", "n": 5}, {"name": "tea", "n": 1}]]
    spec = {"items": [{"name": str, "n": int}]}
    named = {name: Extractor(spec, Scripted({"items": each})) for name, each in zip("ab", answers, strict=True)}
    [row] = compare(named, ["x"], ledger=ledger, queue=True).disagreements
    assert row.parts == {"items[1].n": {"a": 2, "b": 5}}
    [item] = Queue(ledger).items()
    assert for_people(item.problems[0]) == "items[1].n: The models differ: a gives 2; b gives 5"


def test_a_further_item_is_not_shown_as_the_whole_list(ledger):
    answers = {"a": ["tea"], "b": ["rice", "tea", "salt"]}
    named = {name: Extractor({"items": [str]}, Scripted({"items": answers[name]})) for name in answers}
    [row] = compare(named, ["x"], ledger=ledger, queue=True).disagreements
    assert row.parts == {"items[1]": {"a": None, "b": "rice"}, "items[2]": {"a": None, "b": "salt"}}
    [item] = Queue(ledger).items()
    assert [each.path for each in item.problems] == ["items[1]", "items[2]"]


def test_a_third_model_is_shown_with_its_own_part():
    homes = {"a": {"city": "Oslo"}, "b": None, "c": {"city": "Rome"}}
    home = {"type": ["object", "null"], "properties": {"city": {"type": "string"}}}
    spec = {"type": "object", "properties": {"home": home}}
    [row] = compare({name: Extractor(spec, Scripted({"home": homes[name]})) for name in homes}, ["x"]).disagreements
    assert row.parts == {"home": homes, "home.city": {"a": "Oslo", "b": None, "c": "Rome"}}


def test_each_contestant_may_have_a_template_of_its_own(ledger, caplog):
    table = [row | {"tens": row["text"][:-1], "ones": row["text"][-1]} for row in rows(30)]
    named = dict.fromkeys(("short", "whole"), Extractor(SPEC, Counting("a")))
    layouts = {"whole": {"template": "{tens}{ones}"}}
    found = compare(named, table, column="ones", layouts=layouts, ledger=ledger, queue=True)
    assert [each.rows_right for each in found.models] == [pytest.approx(1 / 3), 1]
    assert {item.id for item in Queue(ledger).items()} == {f"r{n}" for n in range(10, 30)}
    assert "share their replies" not in caplog.text
    with pytest.raises(ConfigError, match="hole"):
        compare(named, table, layouts={"hole": {}})


def test_the_advice_names_a_job_that_gives_fewer_wrong_values():
    plain = Extractor(SPEC, Counting("a", wrong=range(10)))
    found = compare({"plain": plain, "checked": plain.replace(second_opinion=Counting("b", wrong=[20]))}, rows(40))
    assert [(each.rows_right, each.wrong) for each in found.models] == [(0.75, 0.25), (0.725, 0)]
    assert found.advice.endswith(
        "checked falls back more, and gives fewer wrong values: 0.0% of rows against 25.0% for plain."
    )


def test_secrets_are_compared_but_not_shown():
    class Login(BaseModel):
        password: SecretStr
        pin: int = Field(exclude=True)
        tries: int

    answers = {"a": {"password": "hunter2", "pin": 90817, "tries": 1}, "b": {"password": "fish2", "pin": 7, "tries": 2}}
    found = compare({name: Extractor(Login, Scripted(answers[name])) for name in answers}, ["x"])
    assert found.disagreements[0].fields == ["password", "pin", "tries"]
    assert found.disagreements[0].parts["tries"] == {"a": 1, "b": 2}
    shown = f"{found}{found.to_html()}{found.to_json()}"
    assert not any(secret in shown for secret in ("hunter2", "fish2", "90817"))


def test_a_row_among_the_examples_counts_for_none():
    plain = Extractor(SPEC, Counting("a", wrong=[0]))
    shown = plain.replace(examples=[("0", {"n": 0, "odd": False})])
    found = compare([plain, shown], rows(4))
    assert (found.labelled, [(each.model, each.rows_right) for each in found.models]) == (3, [("a", 1), ("a (2)", 1)])


def test_bad_input_is_refused_before_any_request():
    extractor = Extractor(SPEC, [model := Counting("a"), Counting("b")])
    with pytest.raises(ConfigError, match="two or more"):
        compare([extractor], rows(2))
    with pytest.raises(ConfigError, match="ledger"):
        compare(extractor, rows(2), queue=True)
    with pytest.raises(InputError, match="label"):
        compare(extractor, rows(2), expected="label")
    assert not model.asked


@pytest.mark.slow
def test_the_command_compares_models_and_job_files(server, tmp_path):
    asked = []

    def answer(body):
        asked.append(body)
        number = int(body["messages"][-1]["content"])
        is_careful = body["model"] == "<b>" or "Take care" in body["messages"][0]["content"]
        return {"n": number if is_careful else 0, "odd": bool(number % 2)}

    server.answer = answer
    (tmp_path / "schema.json").write_text(json.dumps(Extractor(SPEC, Counting("a")).contract.schema))
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows(12))))
    (tmp_path / "old.toml").write_text("")
    (tmp_path / "new.toml").write_text('instructions = "Take care."')
    command = ["compare", "rows.jsonl", "--schema", "schema.json", "--model", "compatible:a", "--base-url", server.url]

    done = run_surefit(
        *command, "--model", "compatible:<b>", "--base-url", server.url, "--html", "c.html", cwd=tmp_path
    )
    assert "Use compatible:<b>" in done.stdout, done.stderr
    page = (tmp_path / "c.html").read_text("utf-8")
    assert "compatible:&lt;b&gt;" in page and ":<b>" not in page

    done = run_surefit(*command, "--job", "old.toml", "--job", "new.toml", "--json", cwd=tmp_path)
    models = json.loads(done.stdout)["models"]
    assert [(each["model"], each["is_worse"]) for each in models] == [("old.toml", True), ("new.toml", False)]
    assert len(server.requests) == 3 * 12

    (tmp_path / "new.toml").write_text('template = "{text}00"')
    run_surefit(*command, "--job", "old.toml", "--job", "new.toml", "--column", "text", cwd=tmp_path)
    assert {body["messages"][-1]["content"] for body in asked[36:]} == {f"{n}00" for n in range(12)}

    (tmp_path / "new.toml").write_text('ledger = "own.db"')
    run_surefit("run", *command[1:], "--config", "new.toml", "--out", "out.jsonl", cwd=tmp_path)
    (tmp_path / "surefit.db").unlink()
    (tmp_path / "old.toml").write_text('ledger = "own.db"\nretries = 1')
    paid = len(asked)
    done = run_surefit(*command, "--job", "old.toml", "--job", "new.toml", cwd=tmp_path)
    assert (done.returncode, len(asked)) == (0, paid), done.stderr

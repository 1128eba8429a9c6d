"""A tiny encoder, trained for real, through all that any model goes through."""

import json
import pickle
import shutil
from importlib.util import find_spec

import pytest

from surefit import Contract, ContractError, ExtractionError, Extractor, ProviderError
from surefit.batch import run_batch
from surefit.calibration import calibrate
from surefit.encoder import EncoderModel
from surefit.encoder.decoding import decode
from surefit.encoder.network import WINDOW, Network
from surefit.encoder.words import Words
from surefit.exchange.outcome import Example
from surefit.local import LocalModel
from surefit.replay import export, replay
from surefit.testing import Scripted
from surefit.training import bases, run, train
from tests.encoder.support import Order, orders, save_encoder
from tests.gateway.support import schema_format, serving
from tests.local import tiny

pytestmark = pytest.mark.slow

TEXT = "Ann Lee wants glue and 螺丝 gift for 77 by 3/4/2026 asap"
VALUE = {"buyer": "Ann Lee", "things": ["glue", "螺丝"], "price": 77, "due": "2026-04-03"}
VALUE |= {"is_urgent": True, "extras": ["gift"]}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def trained(base, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("surefit.training.encoder._LEARNING_RATE", 5e-3)  # random weights have far to go
        patch.setattr("surefit.training.encoder._HEAD_RATE", 0.02)
        return train(Order, base, orders(120), tmp_path_factory.mktemp("trained") / "orders", epochs=15)


def test_it_answers_new_rows_and_abstains_as_taught(trained):
    rows = list(orders(40, seed=1))
    outcomes = run_batch(Extractor(Order, trained.model), [text for text, _ in rows])
    pairs = list(zip(outcomes, rows, strict=True))
    assert sum(outcome.data == expected for outcome, (_, expected) in pairs) >= 38
    assert {outcome.reason for outcome, (_, expected) in pairs if expected is None} == {"abstained"}
    assert trained.before is None and trained.after.accuracy > 0.9
    assert "held out until late" in str(trained)


def test_its_reply_is_data_with_spans_and_scores_and_the_ledger_keeps_it(trained, ledger):
    extract = pickle.loads(pickle.dumps(Extractor(Order, trained.model)))
    [first] = run_batch(extract, [TEXT], ledger=ledger)
    reply = first.attempts[0].reply
    assert (reply.text, reply.data, first.value) == ("", VALUE, Order(**VALUE))
    assert [TEXT[slice(*span)] for span in first.spans.values()] == ["Ann Lee", "glue", "螺丝", "77", "3/4/2026"]
    assert reply.scores.keys() >= {*VALUE, "things[1]"} and all(0.5 < score <= 1 for score in reply.scores.values())
    live = extract(TEXT).attempts[0].reply
    assert (live.spans, live.scores) == (reply.spans, pytest.approx(reply.scores, abs=1e-4))


def test_a_failing_row_takes_no_retry_and_goes_to_the_next_model(trained):
    contract, hosted = Contract(Order, checks=[lambda order: order.price != 77]), Scripted(VALUE | {"price": None})
    outcome = Extractor(contract, [trained.model, hosted])(TEXT)
    assert [attempt.model for attempt in outcome.attempts] == [trained.model, hosted.name]
    assert [message.role for message in hosted.requests[0].messages] == ["system", "user"]
    with pytest.raises(ExtractionError) as failed:
        Extractor(contract, trained.model)(TEXT)
    assert (failed.value.outcome.reason, len(failed.value.outcome.attempts)) == ("check", 1)


def test_its_replies_are_replayed_without_the_folder(trained, tmp_path, ledger):
    folder = shutil.copytree(trained.folder, tmp_path / "orders")
    run_batch(Extractor(Order, f"local:{folder}", ledger=ledger), [TEXT, "hello there"])
    shutil.rmtree(folder)
    export(ledger, tmp_path / "cases.jsonl")
    assert '"scores"' in (tmp_path / "cases.jsonl").read_text()
    assert not replay(tmp_path / "cases.jsonl", Order).changes


def test_a_calibration_uses_its_scores_and_leaves_out_what_it_learned(trained):
    rows = [row for row in orders(100, seed=2) if row[1]]
    calibration = calibrate(Extractor(Order, trained.model), rows, max_error=0.1)
    assert calibration.scorers[0].logprobs and calibration.scorers[0].weights["odds_against"] > 0
    assert calibration.rows < len(rows) * 5 / 6
    assert Extractor(Order, trained.model, calibration=calibration)(TEXT).confidence.keys() >= VALUE.keys()


def test_the_gateway_asks_it_for_its_own_schema_alone(trained, ledger):
    asked, hosted = (
        [{"role": "system", "content": "Bo wants nuts"}, {"role": "user", "content": TEXT}],
        Scripted("Hi", VALUE | {"buyer": "Lee"}),
    )
    with serving([EncoderModel(trained.folder), hosted], ledger) as client:
        own = client.chat(model="auto", messages=asked, response_format=schema_format(Contract(Order).schema))
        assert json.loads(own.message["content"]) == VALUE
        assert client.chat(model="auto", messages=asked).message["content"] == "Hi"
        other = json.loads(json.dumps(Contract(Order).schema).replace("Who pays", "Who is paid"))
        assert '"Lee"' in client.chat(messages=asked, response_format=schema_format(other)).message["content"]
        assert client.chat(model=trained.model, messages=asked).status >= 400


@pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")
def test_ray_gives_the_same_answers(trained, monkeypatch):
    from surefit.ray import RayEngine

    monkeypatch.setenv("RAY_worker_niceness", "0")  # or on a busy machine its worker takes minutes to start
    assert [each.data for each in run_batch(Extractor(Order, trained.model), [TEXT], engine=RayEngine(workers=1))] == [
        VALUE
    ]


def test_each_word_of_a_long_text_is_in_one_window(base):
    network = Network(base.removeprefix("local:"), [])
    for count in (0, 1, 41, 42, 43, 68, 69, 500):
        words = Words(" ".join(f"{number:03}" for number in range(count)))
        windows = network.windows(words)
        read = [network.tokenizer.decode(each.ids[first : first + 3]) for each in windows for first in each.firsts]
        assert read == words.words and max(len(each.ids) for each in windows) <= WINDOW


def test_a_value_is_found_anywhere_in_a_long_text(base, tmp_path, monkeypatch):
    def row(number):
        name = ["Ann Lee", "Bo"][number % 2]
        return "hello there " * (3 * number) + name + " please" * 70, name

    monkeypatch.setattr("surefit.training.encoder._HEAD_RATE", 0.05)
    spec = {"type": "string", "x-quoted": True}
    extract = Extractor(spec, train(spec, base, map(row, range(24)), tmp_path / "long", epochs=12).model)
    for text, name in map(row, (30, 401)):
        assert extract(text).spans[""] == (text.index(name), text.index(name) + len(name))


def test_one_that_learned_short_texts_passes_a_long_one_on(trained):
    outcome = Extractor(Order, [trained.model, Scripted(VALUE)])(TEXT + " hello there" * 50)
    assert [attempt.reason for attempt in outcome.attempts] == ["input_too_long", None]


def test_odd_texts_get_an_outcome(trained):
    texts = ["\u200b", "\ud83d Bo", "x" * 499, "[SEP] [PAD]", "9" * 499]
    assert len(list(run_batch(Extractor(Order, trained.model), texts))) == len(texts)


def test_a_text_that_breaks_it_fails_alone(trained, monkeypatch):
    def breaking(logits, words, fields):
        if broken in words.text:
            raise IndexError
        return decode(logits, words, fields)

    monkeypatch.setattr("surefit.encoder.engine.decode", breaking)
    broken, extract = "hello", Extractor(Order, trained.model)
    outcomes = list(run_batch(extract, [TEXT, "hello", f"{TEXT} "]))
    assert [each.has_value for each in outcomes] == [True, False, True] and "IndexError" in str(outcomes[1].problems[0])
    broken = ""
    with pytest.raises(ProviderError, match="encoder failed"):
        extract(TEXT)


def test_what_it_cannot_do_is_refused(base, trained, tmp_path):
    with pytest.raises(ContractError, match="trained for another contract"):
        Extractor({"buyer": str}, trained.model)
    with pytest.raises(ContractError, match="holds an encoder"):
        LocalModel(trained.folder)
    with pytest.raises(ContractError, match="trained already"):
        train(Order, trained.model, orders(30), tmp_path / "out")
    with pytest.raises(ContractError, match="gist is not quoted, so it needs a language model"):
        train({"gist": str}, base, [(str(number), {"gist": "a"}) for number in range(30)], tmp_path / "out")


def test_with_no_model_named_the_contract_decides(base, tmp_path, monkeypatch):
    monkeypatch.setattr(bases, "ENGLISH_CHOICES", base.removeprefix("local:"))
    monkeypatch.setattr(run, "LANGUAGE_MODEL", str(tiny.save_model(tmp_path / "writer")))
    told = []
    for kind, value in ((bool, False), (str, "a")):
        rows = [(str(number), {"gist": value}) for number in range(30)]
        done = train({"gist": kind}, None, rows, tmp_path / "out", epochs=1, on_progress=told.append)
        assert isinstance(Extractor({"gist": kind}, done.model).models[0], EncoderModel) == (kind is bool)
    assert sum("gist is not quoted" in progress.stage for progress in told) == 1
    assert not (tmp_path / "out" / "model-heads.safetensors").exists()


def test_the_default_encoder_suits_the_language():
    english, chinese = [Example("Play some jazz", None)] * 19 + [Example("Play Björk", None)], [Example("放首歌", None)]
    assert bases.default_encoder([], english) != bases.MULTILINGUAL == bases.default_encoder([], chinese)

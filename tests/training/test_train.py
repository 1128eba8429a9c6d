import json
import shutil
from types import SimpleNamespace
from typing import Literal

import psutil
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from surefit import Contract, ContractError, ExtractionError, Extractor, ProviderError
from surefit.calibration import calibrate
from surefit.exchange import Mode
from surefit.local import LocalAbilities, LocalModel
from surefit.training import train
from surefit.training import trainer as fitting
from surefit.training.data import Sample
from surefit.training.trainer import Trainer
from tests.local import tiny
from tests.local.test_engine import PACKED, UNPACKED

SKY = {"sky": Literal["wet", "dry"], "note": str | None}
ANSWERS = {"rain": {"sky": "wet", "note": None}, "Oslo": {"sky": "dry", "note": None}, "null": None}
ROWS = [(f"{number} {word}", expected) for number in range(12) for word, expected in ANSWERS.items()]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return f"local:{tiny.save_model(tmp_path_factory.mktemp('base'))}"


@pytest.fixture(scope="module")
def trained(base, tmp_path_factory):
    return train(SKY, base, ROWS, tmp_path_factory.mktemp("trained") / "sky", epochs=40)


def test_a_trained_model_answers_new_rows_and_abstains_as_taught(trained):
    extract = Extractor(SKY, trained.model, retries=0)
    assert [extract(f"27 {word}").data for word in ("rain", "Oslo")] == [ANSWERS["rain"], ANSWERS["Oslo"]]
    with pytest.raises(ExtractionError, match="abstained"):
        extract("27 null")
    assert (trained.rows, trained.after.rows, trained.after.accuracy) == (33, 3, 1)
    assert trained.before.accuracy < 1


def test_a_trained_folder_is_an_ordinary_model_that_remembers_its_prompt(trained):
    words, model = AutoTokenizer.from_pretrained(trained.folder), AutoModelForCausalLM.from_pretrained(trained.folder)
    prompt = json.loads((trained.folder / "surefit.json").read_text())["prompt"]
    turns = [{"role": "system", "content": prompt}, {"role": "user", "content": "27 rain"}]
    ids = words.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    assert words.decode(model.generate(**ids, max_new_tokens=20)[0]).endswith('assistant\n{"sky": "wet"}<|end|>')


def test_a_trained_model_stands_before_another_which_alone_gets_the_examples(trained):
    asked = []

    def strong(messages):
        asked.append(messages)
        return '{"sky": "dry", "note": "checked"}'

    def is_dry(value):
        return Contract(SKY).dump(value)["sky"] == "dry"

    extract = Extractor(Contract(SKY, checks=[is_dry]), [trained.model, strong], examples=ROWS[1:2], retries=0)
    first, second = extract("27 Oslo"), extract("27 rain")
    assert (first.data["note"], second.data["note"], len(asked)) == (None, "checked", 1)
    assert ROWS[1][0] in [message["content"] for message in asked[0]]
    assert first.attempts[0].reply.usage == Extractor(SKY, trained.model)("27 Oslo").attempts[0].reply.usage


@pytest.mark.parametrize("other", [SKY | {"wind": int}, SKY | {"note": int}, dict(reversed(SKY.items()))])
def test_another_contract_is_refused(trained, other):
    with pytest.raises(ContractError, match="trained for another contract"):
        Extractor(other, trained.model)


def test_quoting_may_be_added(trained):
    assert Extractor(Contract(SKY).quoting(), trained.model)("27 rain").data == ANSWERS["rain"]


def test_a_folder_knows_the_rows_that_it_learned_but_holds_none_as_text(trained):
    model = LocalAbilities(trained.folder)
    assert sum(model.trained.covers(text.upper()) for text, _ in ROWS) == trained.rows
    assert "Oslo" not in (trained.folder / "surefit.json").read_text()


def test_a_calibration_knows_the_words_that_a_model_learned(trained):
    rows = [(f"{number} rain", ANSWERS["rain"]) for number in range(20, 32)]
    vocabulary = calibrate(Extractor(SKY, trained.model), rows, max_error=0.5).vocabulary
    assert set(vocabulary.of_value(["dry"])) == {"sky"}


def test_a_folder_that_has_lost_what_it_was_trained_for_is_refused(trained, tmp_path):
    out = shutil.copytree(trained.folder, tmp_path / "sky")
    (out / "surefit.json").write_text("{}")
    with pytest.raises(ContractError, match="damaged"):
        LocalModel(out)
    (out / "surefit.json").unlink()
    with pytest.raises(ContractError, match=r"holds its surefit\.json"):
        Extractor(SKY, LocalModel(out))("27 rain")


def test_stored_traits_give_the_form_without_the_folder(trained):
    form = LocalAbilities("gone", LocalAbilities(trained.folder).traits).form(Mode.SCHEMA, Contract(SKY).outline)
    assert form.restore({"sky": "wet"}) == ANSWERS["rain"]


def test_training_again_replaces_the_model_and_keeps_other_files(base, trained, tmp_path):
    out = shutil.copytree(trained.folder, tmp_path / "sky")
    (out / "calibration.json").write_text("mine")
    assert Extractor(SKY, f"local:{out}")("27 rain").data["sky"] == "wet"
    earlier, unused = LocalModel(out), Extractor(SKY, LocalModel(out, dtype="float32"))
    train(SKY, base, [(text, ANSWERS["Oslo"]) for text, _ in ROWS], out, epochs=15)
    assert LocalModel(out).traits != earlier.traits
    assert Extractor(SKY, f"local:{out}")("27 rain").data["sky"] == "dry"
    assert ((out / "calibration.json").read_text(), list(tmp_path.iterdir())) == ("mine", [out])
    with pytest.raises(ProviderError, match="trained anew"):
        unused("27 rain")


def test_a_failed_training_leaves_the_folder_as_it_was(base, trained, tmp_path, monkeypatch):
    def save(self, folder):
        (folder / "model.safetensors").write_text("half")
        raise KeyboardInterrupt

    out = shutil.copytree(trained.folder, tmp_path / "sky")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    monkeypatch.setattr(Trainer, "save", save)
    for folder in (out, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt):
            train(SKY, base, ROWS, folder, epochs=1)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_a_null_label_is_the_empty_answer_where_there_is_one(base, tmp_path):
    spec = {"sky": Literal["wet"] | None}
    rows = [(text, {"sky": "wet"} if "rain" in text else None) for text, _ in ROWS]
    extract = Extractor(spec, train(spec, base, rows, tmp_path / "sky", epochs=40).model)
    assert [extract(text).data for text in ("27 rain", "27 Oslo")] == [{"sky": "wet"}, {"sky": None}]


def test_an_example_may_be_a_file(base, tmp_path):
    for text, _ in ROWS:
        (tmp_path / f"{text}.txt").write_text(text)
    files = [(tmp_path / f"{text}.txt", expected) for text, expected in ROWS]
    model = LocalAbilities(train(SKY, base, files, tmp_path / "sky", epochs=1).folder)
    assert sum(model.trained.covers(text) for text, _ in ROWS) == 33


def test_what_cannot_be_trained_is_refused_before_any_model_is_loaded(trained, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    usual = {"contract": SKY, "model": "local:absent", "examples": ROWS, "out": tmp_path / "new"}
    for change, cause in [
        ({"examples": ROWS[:19]}, "Too few examples"),
        ({"examples": [*ROWS, ("fog", {"sky": "grey", "note": None})]}, "Example 37 does not satisfy"),
        ({"contract": Contract(SKY, may_abstain=False)}, "Example 3 does not satisfy"),
        ({"model": "openai:any"}, "Only a local model"),
        ({"model": trained.model}, "trained already"),
        ({"out": tmp_path}, "is not a model that surefit trained"),
        ({"out": tmp_path / "notes.txt" / "new"}, "cannot be written"),
        ({"epochs": 0}, "epochs"),
    ]:
        with pytest.raises(ContractError, match=cause):
            train(**usual | change)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_model_too_large_for_the_machine_is_refused_from_its_config_alone(base, tmp_path, monkeypatch):
    large = shutil.copytree(base.removeprefix("local:"), tmp_path / "large", ignore=shutil.ignore_patterns("model.*"))
    config = json.loads((large / "config.json").read_text()) | {"hidden_size": 16_384, "intermediate_size": 100_000}
    (large / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8e9))
    with pytest.raises(ContractError, match=r"too large .* 8.0 GB are free. Use a smaller model"):
        train(SKY, f"local:{large}", ROWS, tmp_path / "new")


def test_an_example_longer_than_the_window_is_refused(base, tmp_path):
    with pytest.raises(ContractError, match="window holds 2,048"):
        train(SKY, base, [(text + " x" * 2000, expected) for text, expected in ROWS], tmp_path / "new")


@pytest.mark.parametrize("architecture", PACKED)
def test_packed_lessons_have_the_loss_that_they_have_apart(tmp_path, architecture):
    settings = PACKED[architecture] | ({"sliding_window": 12} if "sliding_window" in PACKED[architecture] else {})
    model = AutoModelForCausalLM.from_pretrained(tiny.save_model(tmp_path, architecture, **settings))
    pack = [Sample([5, 6, 7, *range(20, 20 + size)], [*range(40, 45 - size)]) for size in (1, 4, 2)]
    apart = 0
    for question, answer in pack:
        labels = torch.tensor([[-100] * len(question) + answer])
        apart += model(torch.tensor([question + answer]), labels=labels).loss.item() * len(answer)
    assert fitting.answer_loss(model, pack, 3).item() == pytest.approx(apart, rel=1e-4)


@pytest.mark.parametrize(("architecture", "dtype"), [("llama", "bfloat16"), *((each, None) for each in UNPACKED)])
def test_other_kinds_of_model_learn_too(tmp_path, architecture, dtype):
    base = LocalModel(tiny.save_model(tmp_path / "base", architecture, **UNPACKED.get(architecture, {})), dtype=dtype)
    told = []
    train(SKY, base, ROWS, tmp_path / "new", epochs=3, on_progress=told.append)
    losses = [progress.loss for progress in told if progress.loss is not None]
    assert losses[-1] < 0.9 * losses[0]

"""The loop through the command line: a strong model answers, a person corrects, and a small model learns both."""

import json

from surefit import Extractor
from surefit.batch import run_batch
from surefit.local import LocalAbilities
from surefit.review import Queue
from tests.command import run_surefit
from tests.local import tiny

SCHEMA = {"title": "Sky", "type": "object", "properties": {"sky": {"enum": ["wet", "dry"]}}, "required": ["sky"]}


def strong(messages):
    return '{"sky": "dry"}'


def test_training_takes_rows_from_the_ledger_only_when_asked(tmp_path, ledger):
    (tmp_path / "sky.json").write_text(json.dumps(SCHEMA))
    extract = Extractor(SCHEMA, strong)
    run_batch(extract, [{"id": number, "text": f"{number} rain"} for number in range(30)], ledger=ledger)
    with Queue(ledger) as queue:
        for number in range(5):
            queue.resolve(number, {"sky": "wet"})
    base = tiny.save_model(tmp_path / "base")
    train = ["train", "--schema", "sky.json", "--model", f"local:{base}", "--out", "sky", "--epochs", "1"]

    refused = run_surefit(*train, "--learn", cwd=tmp_path)
    assert (refused.returncode, "there are 5" in refused.stderr) == (2, True)
    assert not (tmp_path / "sky").exists()

    done = run_surefit(*train, "--learn", "--learn-from", extract.models[0].name, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for words in ("Trained on 27 rows", "before", "after", "--model local:sky", "Guard the folder"):
        assert words in done.stderr
    assert sum(LocalAbilities(tmp_path / "sky").trained.covers(f"{number} rain") for number in range(30)) == 27

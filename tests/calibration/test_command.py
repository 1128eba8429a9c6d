import json

import pytest

from tests.calibration.support import is_hard, right, rows
from tests.chat_server import completion
from tests.command import run_surefit

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "count": {"type": "integer"}},
    "required": ["city", "count"],
}


def answer(body):
    """Each byte is a token, so that a Chinese character takes three."""
    text = body["messages"][-1]["content"]
    city, count = right(text).values()
    head, tail = f'{{"city": "{city}", "count": ', f"{count + 10_000 * is_hard(text)}}}"
    response = completion(head + tail)
    if body.get("logprobs"):
        odds = [-1e-4] * len(head.encode()) + [-0.5 if is_hard(text) else -1e-4] * len(tail)
        tokens = zip((head + tail).encode(), odds, strict=True)
        content = [{"token": "?", "bytes": [byte], "logprob": logprob} for byte, logprob in tokens]
        response.body["choices"][0]["logprobs"] = {"content": content}
    return response


@pytest.fixture
def surefit(server, tmp_path):
    server.answer = answer
    (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    for name, some in {"labelled": rows(120), "new": rows(30, start=1000)}.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in some))
    job = "--schema", "schema.json", "--model", "compatible:m", "--base-url", server.url
    return lambda *arguments: run_surefit(*arguments, *job, cwd=tmp_path)


def test_calibrate_then_run(surefit, server, tmp_path):
    refused = surefit("calibrate", "labelled.jsonl", "--max-error", "0.03")
    assert refused.returncode == 1 and "They can show" in refused.stderr
    assert not (tmp_path / "calibration.json").exists()

    made = surefit("calibrate", "labelled.jsonl", "--max-error", "0.1", "--out", "calibration.json")
    assert made.returncode == 0 and "at most 10% of the accepted rows" in made.stdout
    assert len(server.requests) == 120

    run = "run", "new.jsonl", "--calibration", "calibration.json", "--out", "out.jsonl"
    assert surefit(*run).returncode == 0
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]
    easy = [row["expected"] for row in rows(30, start=1000) if not is_hard(row["text"])]
    assert [line["value"] for line in lines if line["confidence"]["count"] > 0.5] == easy
    assert "uncertain" in (tmp_path / "out.failures.jsonl").read_text()

    other = surefit(*run, "--instructions", "Be brief.")
    assert other.returncode == 2 and "another prompt" in other.stderr


def test_the_labels_are_not_overwritten(surefit, server):
    result = surefit("calibrate", "labelled.jsonl", "--out", "labelled.jsonl")
    assert result.returncode == 2 and "would overwrite" in result.stderr and not server.requests

import csv
import json

import pytest

from tests.chat_server import error
from tests.command import run_surefit

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.fixture
def ask(server, tmp_path):
    def ask(*arguments, schema=SCHEMA):
        (tmp_path / "s.json").write_text(json.dumps(schema))
        options = ["--schema", "s.json", "--model", "compatible:m", "--base-url", server.url]
        return run_surefit("ask", *arguments, *options, cwd=tmp_path, input="杭州下雨")

    return ask


def test_ask_prints_the_value_and_writes_nothing(ask, server, tmp_path):
    server.script({"city": "北京"}, {"city": "杭州"})
    done = ask("-", "--quoted")
    assert (done.returncode, done.stdout) == (0, '{"city": "杭州"}\n')
    assert [path.name for path in tmp_path.iterdir()] == ["s.json"]


def test_a_models_text_cannot_steer_the_terminal(ask, server):
    server.script({"city": "\x1b[2J\x9b2J"})
    printed = ask("x").stdout
    assert printed.rstrip("\n").isprintable() and json.loads(printed) == {"city": "\x1b[2J\x9b2J"}


@pytest.mark.parametrize(
    ("answer", "schema", "code", "says"),
    [
        ({"cannot_answer": True}, SCHEMA, 1, "abstained"),
        (error(401, "Incorrect API key"), SCHEMA, 2, "Incorrect API key"),
        ({}, {"price": "float"}, 2, "constrains nothing"),
    ],
)
def test_exit_codes(ask, server, answer, schema, code, says):
    server.script(answer)
    done = ask("x", schema=schema)
    assert (done.returncode, done.stdout) == (code, "")
    assert says in done.stderr and "Traceback" not in done.stderr


def test_run_takes_existing_replies_and_writes_secrets_only_when_asked(server, tmp_path):
    (tmp_path / "c.py").write_text("from pydantic import *\nclass Login(BaseModel):\n    user: str\n    pin: SecretStr")
    rows = [{"text": "Ann, 7351", "said": '{"user": "Ann", "pin": "7351"}'}, {"text": "Bo, 8462", "said": "Hello"}]
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps(row) for row in rows))
    server.script({"user": "Bo", "pin": "8462"})
    line = f"run in.jsonl --schema c.py:Login --model compatible:m --base-url {server.url} --reply-column said"
    for more, pins in [([], [None, None]), (["--include-secrets"], ["7351", "8462"])]:
        done = run_surefit(*line.split(), "--out", "o.csv", *more, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        table = csv.DictReader((tmp_path / "o.csv").read_text("utf-8-sig").splitlines())
        assert [row.get("pin") or None for row in table] == pins
    assert len(server.requests) == 1


def test_parse_writes_secrets_when_asked(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(SCHEMA | {"properties": {"city": {"writeOnly": True}, "n": {}}}))
    (tmp_path / "in.jsonl").write_text(json.dumps({"text": '{"city": "杭州", "n": 1}'}))
    for more, cities in [([], [None]), (["--include-secrets"], ["杭州"])]:
        done = run_surefit("parse", "in.jsonl", "--schema", "s.json", "--out", "o.jsonl", *more, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        lines = (tmp_path / "o.jsonl").read_text("utf-8").splitlines()
        assert [json.loads(line)["value"].get("city") for line in lines] == cities


def test_a_secret_list_is_refused_for_explode_before_any_request(server, tmp_path):
    pins = {"type": "array", "items": {"type": "string", "format": "password"}}
    (tmp_path / "s.json").write_text(json.dumps(SCHEMA | {"properties": SCHEMA["properties"] | {"pins": pins}}))
    (tmp_path / "in.txt").write_text("杭州")
    line = f"run in.txt --schema s.json --model compatible:m --base-url {server.url} --out o.csv --explode pins"
    done = run_surefit(*line.split(), cwd=tmp_path)
    assert (done.returncode, len(server.requests)) == (2, 0) and "cannot explode" in done.stderr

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

import json
import os
import re
from contextvars import copy_context
from importlib.metadata import version

import pytest
import typer

import surefit
from surefit import ContractError
from surefit.cli.commands import SUMMARIES, load_all
from tests.command import run_surefit

JOB = """
input = "数据.csv"
column = "评论"
id = "编号"
schema = "schema.json"
out = "out.csv"
ledger = "job.db"
instructions = "请从顾客的评论中提取城市"
limit = 5
max-error = 0.1

[[model]]
name = "compatible:small"
base_url = "http://127.0.0.1:1/v1"
key_variable = "SMALL_KEY"
prices = { input = 0.8, output = 2 }

[[model]]
name = "openai:big"

[train]
model = "local:base"
out = "student"

[review.list]
limit = 2
"""


@pytest.fixture
def options(tmp_path, monkeypatch):
    """What a command would be called with."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "j").mkdir()
    root = typer.main.get_command(load_all())

    def options(line, job=JOB, encoding="utf-8"):
        (tmp_path / "j" / "job.toml").write_text(job, encoding)
        command, words, context = root, line.split(), typer.Context(root)
        while hasattr(command, "commands"):
            name = words.pop(0)
            command = command.commands[name]
            context = typer.Context(command, context, name)
        copy_context().run(command.parse_args, context, [*words, "--config", "j/job.toml"])
        return {
            name: list(value) if isinstance(value, list | tuple) else str(value)
            for name, value in context.params.items()
            if value
        }

    return options


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
def test_run_takes_its_options_with_paths_relative_to_the_file(options, encoding):
    found = options("run", encoding=encoding)
    assert (found["input"], found["out"], found["column"]) == ("j/数据.csv", "j/out.csv", "评论")
    assert found["models"] == ["compatible:small", "openai:big"]
    assert (found["key_variables"], found["prices"]) == (["SMALL_KEY", "-"], ["input=0.8,output=2", "-"])


def test_the_command_line_wins(options):
    found = options("run other.csv --out o.xlsx --template {a}")
    assert (found["input"], found["out"]) == ("other.csv", "o.xlsx") and "column" not in found


def test_each_command_takes_only_what_is_meant_for_it(options):
    assert (options("train")["model"], options("train")["out"]) == ("local:base", "j/student")
    assert options("calibrate")["out"] == "calibration.json" and "column" not in options("calibrate")
    assert options("calibrate labels.csv")["column"] == "评论"
    assert options("review list")["limit"] == "2" and "limit" not in options("review list", "limit = 5")
    assert options("forget") == options("report") == options("ui") == {"ledger": "j/job.db"}
    assert options("lint") == {"schema": "j/schema.json", "model": "compatible:small"}
    assert options("ui", 'schema = "c.py:Name"')["schemas"] == ["j/c.py:Name"]
    assert "out" not in options("parse")


def test_an_address_and_a_key_stay_with_their_model(options):
    flat = 'input = "a.csv"\nmodel = "compatible:small"\nbase_url = "http://127.0.0.1:1/v1"\nkey_variable = "SMALL_KEY"'
    for job in (JOB, flat, flat + '\n[run]\nmodel = "openai:third"'):
        assert not options("run --model openai:other", job).keys() & {"base_urls", "key_variables", "prices"}
    assert "base_urls" not in options("run", flat + '\n[run]\nmodel = "openai:third"')
    assert options("run --model openai:big --model compatible:small")["key_variables"] == ["-", "SMALL_KEY"]
    assert "key_variables" not in options("run --model compatible:small --base-url http://127.0.0.1:2/v1")


@pytest.mark.parametrize(
    ("job", "says"),
    [
        ("concurency = 2", "Did you mean concurrency?"),
        ("[calibrat]\nreadings = 2", "Did you mean calibrate?"),
        ("[train]\nport = 2", "belongs under [ui]"),
        ('file = "a"', "belongs under"),
        ('[[model]]\nname = "a:b"\nretries = 2', "above the first [[model]]"),
        ('model = ["a:b", "a:c"]\nbase_url = "x"', "whose base_url"),
        ('api_key = "sk-hidden"', "no key"),
        ('[[model]]\nname = "a:b"\nkey = "sk-hidden"', "no key"),
        ('key_variable = "sk-hidden"', "no key"),
        ('base_url = "http://me:sk-hidden@127.0.0.1/v1"', "no key"),
        ('quoted = "no"', "true or false"),
        ('input = "C:\\data.csv"', "single ones"),
    ],
)
def test_refusals(options, job, says):
    with pytest.raises(ContractError, match=re.escape(says)) as refusal:
        options("run", job)
    assert "sk-hidden" not in str(refusal.value)


def test_one_file_takes_a_job_from_its_run_to_a_reviewed_table(server, tmp_path):
    folder = tmp_path / "j"
    folder.mkdir()
    (folder / "in.csv").write_text("text\nRain\n")
    (folder / "s.json").write_text(json.dumps({"properties": {"city": {"type": "string"}}, "required": ["city"]}))
    (folder / "job.toml").write_text(
        'input = "in.csv"\nschema = "s.json"\nout = "o.csv"\nledger = "l.db"\n'
        f'model = "compatible:m"\nbase_url = "{server.url}"\nkey_variable = "K"'
    )
    server.script({"cannot_answer": True})
    assert run_surefit("run", cwd=folder).returncode == 2 and not server.requests
    for words, code in [(["run"], 1), (["review", "resolve", "1", '{"city": "Oslo"}'], 0), (["run"], 0)]:
        done = run_surefit(*words, "--config", "j/job.toml", cwd=tmp_path, env=os.environ | {"K": "k"})
        assert done.returncode == code, done.stderr
    assert "`surefit review sample 100 --config j/job.toml`" in done.stderr
    assert "Oslo" in (folder / "o.csv").read_text("utf-8") and server.keys == {"Bearer k"}


def test_help_lists_every_command_and_imports_none():
    assert typer.main.get_command(load_all()).commands.keys() == SUMMARIES.keys()
    done = run_surefit("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(name in done.stdout for name in SUMMARIES)
    assert "surefit.cli.app" in done.stderr and "surefit.contract" not in done.stderr
    assert run_surefit("--version").stdout == f"surefit {version('surefit')}\n"


def test_every_public_name_is_there():
    assert all(getattr(surefit, name).__name__ == name for name in set(surefit.__all__) - {"Quoted"})
    assert not hasattr(surefit, "Extracter")

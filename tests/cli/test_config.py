import json
import logging
import os
import re
from contextlib import nullcontext
from contextvars import copy_context
from importlib.metadata import version

import pytest
import typer

import surefit
from surefit import ContractError
from surefit.cli import main
from surefit.cli.app import job_file
from surefit.cli.commands import SUMMARIES, load_all
from surefit.config import MODEL_KEYS, JobConfig, ModelSpec, models_of, overlaid_models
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
SMALL = ModelSpec("compatible:small", "http://127.0.0.1:1/v1", "SMALL_KEY", {"input": 0.8, "output": 2})


def typed_models(parameters):
    lists = [parameters.pop(key) or () for key in MODEL_KEYS] if "base_url" in parameters else [()] * 4
    return models_of(*lists, unclear="")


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
        context.params["models"] = overlaid_models(context.obj or (), typed_models(context.params))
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
    assert found["models"] == [SMALL, ModelSpec("openai:big")]


def test_the_command_line_wins(options):
    found = options("run other.csv --out o.xlsx --template {a}")
    assert (found["input"], found["out"]) == ("other.csv", "o.xlsx") and "column" not in found


def test_a_switch_of_the_file_can_be_turned_off(options):
    job, switches = (
        'input = "a.csv"\nquoted = true\nno_abstain = true\ndry_run = true',
        {"quoted", "no_abstain", "dry_run"},
    )
    assert options("run", job).keys() >= switches
    assert options("run --no-quoted --abstain", job).keys() & switches == {"dry_run"}
    assert options("run --no-dry-run", job).keys() & switches == {"quoted", "no_abstain"}
    assert "quoted" not in options("run", job + "\n[run]\nquoted = false")


def test_each_command_takes_only_what_is_meant_for_it(options):
    assert (options("train")["model"], options("train")["out"]) == ("local:base", "j/student")
    assert options("calibrate")["out"] == "calibration.json" and "column" not in options("calibrate")
    assert options("calibrate labels.csv")["column"] == "评论"
    assert options("review list")["limit"] == "2" and "limit" not in options("review list", "limit = 5")
    assert options("forget") == options("report") == {"ledger": "j/job.db"}
    assert options("ui") == {"ledger": "j/job.db", "host": "127.0.0.1"}
    assert options("lint") == {"schema": "j/schema.json", "model": "compatible:small"}
    assert options("ui", 'schema = "c.py:Name"')["schemas"] == ["j/c.py:Name"]
    assert "out" not in options("parse")


def test_an_address_and_a_key_stay_with_their_model(options):
    flat = 'input = "a.csv"\nmodel = "compatible:small"\nbase_url = "http://127.0.0.1:1/v1"\nkey_variable = "SMALL_KEY"'
    for job in (JOB, flat, flat + '\n[run]\nmodel = "openai:third"'):
        assert options("run --model openai:other", job)["models"] == [ModelSpec("openai:other")]
    assert options("run", flat + '\n[run]\nmodel = "openai:third"')["models"] == [ModelSpec("openai:third")]
    assert options("run --model openai:big --model compatible:small")["models"] == [ModelSpec("openai:big"), SMALL]
    for line, job in [("--model compatible:small", JOB), ("", flat), ("", flat.replace("model =", "name ="))]:
        [moved] = options(f"run {line} --base-url http://127.0.0.1:2/v1", job)["models"]
        assert (moved.base_url, moved.key_variable) == ("http://127.0.0.1:2/v1", None)


def test_python_gets_a_job_files_extractor(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SMALL_KEY", "k")
    (tmp_path / "schema.json").write_text(json.dumps({"properties": {"city": {"type": "string"}}}))
    job = JOB.replace("http://127.0.0.1:1/v1", server.url).replace('[[model]]\nname = "openai:big"', "")
    (file := tmp_path / "job.toml").write_text('retries = 0\nquoted = true\ndefault = { city = "?" }\n' + job, "utf-8")
    server.script({"city": "Oslo"}, {"city": "Oslo"})
    extract = JobConfig.load(file).extractor()
    assert [extract(text).value for text in ("Rain in Oslo", "Rain")] == [{"city": "Oslo"}, {"city": "?"}]
    assert (tmp_path / "job.db").exists() and server.keys == {"Bearer k"}
    assert JobConfig.load(file).extractor(model=lambda messages: '{"city": "Rome"}')("Rome").value == {"city": "Rome"}
    assert JobConfig.load(file).extractor(base_url=f"{server.url}/b").models[0].base_url == f"{server.url}/b"
    for line, says in [
        ("qouted = true", "Did you mean quoted?"),
        ("retries = 1.5", "whole number"),
        ("ocr = 1", "true"),
    ]:
        file.write_text(line)
        with pytest.raises(ContractError, match=says):
            JobConfig.load(file)


def test_a_command_leaves_nothing_behind_in_its_process(tmp_path, capsys):
    (tmp_path / "s.json").write_text('{"properties": {"a": {"type": "string"}}}')
    (tmp_path / "job.toml").write_text('schema = "s.json"')
    for words in (["lint", "--config", str(tmp_path / "job.toml")], ["--help"], ["lint", str(tmp_path / "s.json")]):
        with pytest.raises(SystemExit, match="0"):
            main(words)
    assert capsys.readouterr().err.count("Errors: 0.") == 2
    assert job_file.get() == "" and logging.getLogger("surefit").propagate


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
        ('password_variable = "sk-hidden"', "no key"),
        ('quoted = "no"', "true or false"),
        ('input = "C:\\data.csv"', "single ones"),
    ],
)
def test_refusals(options, job, says):
    with pytest.raises(ContractError, match=re.escape(says)) as refusal:
        options("run", job)
    assert "sk-hidden" not in str(refusal.value)


@pytest.mark.parametrize(
    ("line", "is_secret"),
    [
        ('base_url = "http://127.0.0.1/v1?code=abc"', True),
        ('base_url = "http://127.0.0.1/v1?api-version=2024-10-21&x=Zm9vYmFy"', True),
        ('base_url = "http://127.0.0.1/v1?%6Bey=abc"', True),
        ('base_url = "http://127.0.0.1/v1?Zm9vYmFyLXN0"', True),
        ('base_url = "http://127.0.0.1/v1#Zm9vYmFyLXN0"', True),
        ('base_url = "http://token@127.0.0.1/v1"', True),
        ('base_url = "http://me:a/b@127.0.0.1/v1"', True),
        ('base_url = "http://127.0.0.1/sk-0a1b2c3d4e5f6a7b8c9d/v1"', True),
        ('base_url = "http://127.0.0.1/Zm9vYmFyLXN0YW5kLWluLWtleS0x/v1"', True),
        ('base_url = "http://127.0.0.1/plainwords/v1"', True),
        ('key_variable = "plainwords"', True),
        ('key_variable = "0A1B2C3D4E5F6A7B8C9D"', True),
        ('key_variable = "A1B2C3D4E5F6A7B8C9D0"', True),
        (
            'base_url = "http://127.0.0.1/openai/deployments/Qwen2.5-72B-Instruct-AWQ?api-version=2025-04-01-preview"',
            False,
        ),
        ('base_url = "http://127.0.0.1/v1/0123456789abcdef0123456789abcdef/openai?region=cn-hangzhou"', False),
        ('key_variable = "QWEN3_LAB_KEY_2"', False),
    ],
)
def test_a_key_is_refused_wherever_it_stands(line, is_secret, tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_API_KEY", "plainwords")
    (file := tmp_path / "job.toml").write_text(f'model = "compatible:m"\n{line}')
    with pytest.raises(ContractError, match="no key") if is_secret else nullcontext():
        assert JobConfig.load(file).models[0].name == "compatible:m"


def test_no_commands_key_is_taken_for_a_misspelt_setting(tmp_path):
    commands = [typer.main.get_command(load_all())]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
    keys = {name.lstrip("-").replace("-", "_") for command in commands for each in command.params for name in each.opts}
    others = keys - {*vars(JobConfig()), *MODEL_KEYS}
    (file := tmp_path / "job.toml").write_text("".join(f"{key} = true\n" for key in others))
    assert JobConfig.load(file) == JobConfig() and "out" in others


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
    assert all(getattr(surefit, name).__name__ == name for name in set(surefit.__all__) - {"Quoted", "Context"})
    assert not hasattr(surefit, "Extracter")

import csv
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.command import run_surefit

FIELDS = "city:str,temperature:float,mood:good|bad"
ANSWER = {"city": "杭州", "temperature": 21.5, "mood": "good"}


@pytest.fixture
def init(tmp_path):
    (tmp_path / "数据.csv").write_text("编号,作者,评论\n1,小王,杭州今天二十一度半，心情很好\n", "gbk")
    return lambda *arguments: run_surefit("init", "--input", "数据.csv", *arguments, cwd=tmp_path)


def in_shell(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(command, shell=True, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True)


def test_the_printed_command_gives_a_table_and_spares_what_was_there(init, server, tmp_path):
    folder = tmp_path / "Ann's $job"
    folder.mkdir()
    (folder / "results.csv").write_text("mine")
    server.script(ANSWER)
    done = init(folder.name, "--fields", FIELDS, "--model", "compatible:m", "--base-url", server.url)
    assert "warning" not in done.stderr and "评论" in done.stderr
    ran = in_shell(done.stdout, tmp_path)
    assert ran.returncode == 0, ran.stderr
    [row] = csv.DictReader((folder / "results-2.csv").read_text("utf-8-sig").splitlines())
    assert (row["city"], row["temperature"], row["mood"]) == ("杭州", "21.5", "good")
    assert (folder / "results.csv").read_text() == "mine" and (folder / "surefit.db").exists()

    refused = run_surefit("replay", "--config", f"{folder.name}/job.toml", cwd=tmp_path)
    suggested = in_shell(refused.stderr.rpartition("with: ")[2], tmp_path)
    assert suggested.returncode == 0 and (folder / "regression.jsonl").exists(), suggested.stderr

    before = (folder / "schema.json").read_bytes()
    assert init(folder.name, "--fields", "other").returncode == 2
    assert (folder / "schema.json").read_bytes() == before


def test_two_folders_of_one_name_are_two_tasks_and_a_missing_model_is_named(init, tmp_path):
    for parent in "ab":
        assert "no model yet" in init(f"{parent}/job", "--fields", FIELDS).stderr
    assert len({json.loads(file.read_bytes())["title"] for file in tmp_path.glob("*/job/schema.json")}) == 2


def test_labelled_rows_are_scored(init, tmp_path):
    (tmp_path / "数据.csv").write_text("id,review,expected\n1,Loved it,good\n2,Awful,bad\n")
    assert init("job").returncode == 0
    job = tomllib.loads((tmp_path / "job" / "job.toml").read_text("utf-8"))
    assert (job["input"], job["column"], job["expected"]) == ("../数据.csv", "review", "expected")
    assert (job["calibrate"]["out"], job["replay"]["file"]) == ("calibration.json", "regression.jsonl")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "--fields"),
        (["--fields", "a", "--model", "compatible:m", "--key-variable", "sk-123456"], "no key"),
        (["--fields", "a", "--model", "compatible:m", "--base-url", "http://127.0.0.1/?code=sk-123456"], "no key"),
        (["--fields", "a", "--model", "opnai:m"], "opnai"),
    ],
)
def test_a_refusal_writes_nothing(init, tmp_path, arguments, says):
    done = init("job", *arguments)
    assert done.returncode == 2 and says in done.stderr and "sk-123456" not in done.stderr
    assert not (tmp_path / "job").exists()

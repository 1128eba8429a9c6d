import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.batch.project import Project
from tests.chat_server import ChatServer, error
from tests.command import run_surefit


@pytest.fixture
def project(tmp_path, server):
    return Project(tmp_path, server, 100)


def parse(project, *arguments, input=None):
    return run_surefit("parse", "--schema", "schema.json", *arguments, cwd=project.folder, input=input)


def test_the_summary_counts_and_the_warnings_stay_few(project):
    code, messages = project.run()
    project.assert_whole()
    lines = [" ".join(line.split()) for line in messages.splitlines()]
    assert {"first pass 60 60.0%", "rescued 30 30.0%", "fallback 10 10.0% (no_json 10)"} < set(lines)
    assert (code, lines.count("fallback: no_json"), "\x1b" in messages) == (0, 5, False)


def test_a_terminal_gets_a_live_bar(project):
    ours, theirs = pty.openpty()
    process = project.start("--requests-per-minute", "9000", stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
        while chunk := screen.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert all(part in shown.decode() for part in ("━", "/100: first pass", "tokens", "rows/s", "left"))


def test_a_default_row_is_in_both_files(project):
    assert project.run("--default", '{"n": -1}')[0] == 0
    assert project.read("out.jsonl")[0] == {"id": "r0", "status": "fallback", "value": {"n": -1}}
    assert (len(project.read("out.jsonl")), len(project.read("out.failures.jsonl"))) == (100, 10)


def test_a_column_of_expected_values_is_scored(project):
    (project.folder / "in.csv").write_text("text,truth\n1,{n: 1}\n2,{n: 3}\n")
    assert "Field accuracy: 50.0%" in project.run("--expected", "truth")[1]


def test_stopping_at_a_fallback(project):
    assert project.run("--stop-on-fallback")[0] == 1
    assert project.read("out.failures.jsonl")[0]["id"] == "r0"
    assert len(project.server.requests) < 100


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--out", "in.csv"], "overwrite"),
        (["--out", "schema.json"], "overwrite"),
        (["--default", '{"n": "x"}'], "default value"),
        (["--column", "body"], "no column"),
    ],
)
def test_a_wrong_call_costs_no_request(project, options, cause):
    code, messages = project.run(*options)
    assert (code, cause in messages, project.server.requests) == (2, True, [])


def test_a_bad_key_leaves_the_earlier_table(project):
    (project.folder / "out.jsonl").write_text('"earlier"')
    project.server.answer = lambda body: error(401, "bad key")
    assert (project.run()[0], project.read("out.jsonl")) == (2, ["earlier"])


def test_parse_one_reply(project):
    good, bad = parse(project, input="Sure: {n：1,}"), parse(project, input='{"n": 1')
    assert (good.returncode, good.stdout) == (0, '{"n": 1}\n')
    assert (bad.returncode, bad.stdout, "truncated" in bad.stderr) == (1, "", True)


def test_parse_a_column(project):
    (project.folder / "said.csv").write_text("id,reply\n007,{n: 1}\n008,=1+1\n")
    done = parse(project, "said.csv", "--column", "reply", "--out", "out.csv")
    assert (done.returncode, "apostrophe before 1 cell" in done.stderr) == (0, True)
    assert (project.folder / "out.csv").read_text("utf-8-sig").splitlines()[1] == "007,{n: 1},1,first_pass"
    assert (project.folder / "out.failures.csv").read_text("utf-8-sig").splitlines()[1].startswith("008,no_json")
    assert not list(project.folder.glob("*.db"))


@pytest.mark.parametrize("left", ["", "\n\n", "id,text\n"])
def test_a_failed_export_does_not_replace_the_last_table(tmp_path, server, left):
    project = Project(tmp_path, server, 5)
    assert project.run()[0] == 0
    (tmp_path / "in.csv").write_text(left)
    code, messages = project.run()
    assert code == 2 and "in.csv has no rows" in messages
    project.assert_whole()


def test_a_run_that_falls_short_keeps_a_fuller_table(project):
    project.run()
    for short in (["--instructions", "New.", "--token-budget", "60"], ["--limit", "3"]):
        code, messages = project.run(*short)
        assert (code, "out.jsonl was left as it is" in messages) == (1, True)
    project.server.answer = lambda body: "no"
    for default in ([], ["--default", '{"n": 0}']):
        assert project.run("--instructions", "Worse.", "--retries", "0", *default)[0] == 1
    project.assert_whole()


def test_a_run_with_no_value_exits_1_and_lists_its_failures(project):
    project.server.answer = lambda body: "no"
    assert (project.run("--limit", "5")[0], len(project.read("out.failures.jsonl"))) == (1, 5)


def test_a_dry_run_sends_and_writes_nothing(project):
    def dry_run():
        process = project.start("--dry-run", "--prices", "input=2,output=0", stdout=subprocess.PIPE)
        return json.loads(process.communicate()[0])

    first = dry_run()
    assert (first["rows"], first["to_send"], project.server.requests) == (100, 100, [])
    assert first["cost"] == pytest.approx(first["input_tokens"] * 2e-6)
    assert sorted(path.name for path in project.folder.iterdir()) == ["in.csv", "schema.json"]
    summary = project.run("--limit", "30", "--prices", "input=2000,output=0", "--currency", "CNY")[1]
    assert "Accuracy is not measured" in summary and "1,350 tokens spent (1.80 CNY)" in summary
    assert dry_run()["to_send"] == 70


def test_each_model_has_its_own_address_and_key(project):
    with ChatServer() as backup:
        backup.answer = lambda body: {"n": -1}
        second = ["--model", "compatible:b", "--base-url", backup.url, "--key-variable", "-", "--key-variable", "KEY_B"]
        assert project.run("--limit", "2", *second, env=os.environ | {"KEY_B": "key-of-b"})[0] == 0
    assert [row["value"]["n"] for row in project.read("out.jsonl")] == [-1, 1]
    assert (backup.keys, project.server.keys) == ({"Bearer key-of-b"}, {None})
    assert "one --base-url for each --model" in project.run("--model", "compatible:b")[1]


def test_quoted_values_are_never_parsed_unchecked(project):
    (project.folder / "schema.json").write_text('{"properties": {"n": {"type": "number", "x-quoted": true}}}')
    (project.folder / "replies.csv").write_text("reply,said\n{n: 12000},合计1.2万元\n{n: 1.2},合计1.2万元\n", "utf-8")
    table = ["replies.csv", "--column", "reply", "--out", "out.jsonl"]
    assert parse(project, *table).returncode == 2
    assert parse(project, *table, "--source", "said").returncode == 0
    assert [row["value"] for row in project.read("out.jsonl")] == [{"n": 12000}]
    assert parse(project, "--source", "replies.csv", input="{n: 7}").returncode == 1
    assert parse(project, "--no-source", input="{n: 7}").stdout == '{"n": 7}\n'

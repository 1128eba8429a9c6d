import os
import pty
from contextlib import suppress

import pytest

from tests.batch.project import Project
from tests.chat_server import error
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

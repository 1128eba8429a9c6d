"""The docs' examples run and print what is shown, their links lead somewhere, and the generated pages are current."""

import doctest
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import openai
import pytest
import typer.main

from surefit.cli.commands import load_all
from surefit.review import Queue
from surefit.tables import read_rows
from tests.chat_server import completion
from tests.docs_scenes import SCENES

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
MANUAL = [page for page in PAGES if page.name != "CHANGELOG.md"]
CODE = r"(?s)```.*?```|`[^`\n]*`"


def blocks(page, kind):
    """The fenced blocks whose opening line matches `kind`, each as that match and its text."""
    fenced = re.findall(r"^```(.*)\n((?s:.*?))^```$", page.read_text("utf-8"), re.MULTILINE)
    return [(match, text) for opening, text in fenced if (match := re.fullmatch(kind, opening))]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def code_of(page):
    return "\n".join(text for _, text in blocks(page, "python"))


@each_page(list({code_of(page): page for page in reversed(PAGES) if code_of(page)}.values()))
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page), "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


def type_in(command, folder, server):
    """Run a shell command in which the model is the test's server. Gives its exit code and all that it printed."""
    command = re.sub(r"--model \S+", f"--model compatible:NAME --base-url {server.url}", command)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
    done = subprocess.run(["bash", "-c", f"exec 2>&1; {command}"], cwd=folder, env=environment, capture_output=True)
    return done.returncode, done.stdout.decode("utf-8-sig")


def transcript(page, folder, server):
    """Set the page's scene and save its files. Gives each command of its console blocks, with the output shown."""
    if page.name in SCENES:
        answer = SCENES[page.name](folder)
        server.answer = lambda body: answer(body["messages"][-1]["content"])
    for name, text in blocks(page, r"\w+ file=(.+)"):
        (folder / name[1]).write_text(text, "utf-8")
    typed = "".join(text for _, text in blocks(page, "console"))
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", typed, re.MULTILINE)


@each_page([page for page in PAGES if blocks(page, "console")])
def test_commands_print_what_is_shown(page, tmp_path, server):
    for command, shown in transcript(page, tmp_path, server):
        code, printed = type_in(command, tmp_path, server)
        printed = re.sub(r"(?m)^[\d,]+/[\d,]+ .*\n", "", printed)  # progress, which a terminal shows as a bar
        is_same = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        assert is_same, f"$ {command}\n{printed}"
        assert code == command.endswith("# exits 1"), command


@each_page(MANUAL)
def test_commands_have_the_options_that_are_shown(page):
    program = typer.main.get_command(load_all())
    code = "".join(re.findall(CODE, page.read_text("utf-8"))).replace("\\\n", " ")
    for line in re.findall(r"(?:^|^\$ |`)surefit ([a-z][^`#\n]*)", code, re.MULTILINE):
        command, words = program, line.split()
        while hasattr(command, "commands") and words and words[0].isalpha() and words[0].islower():
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        assert set(re.findall(r"--[\w-]+", line)) <= known, line


@pytest.mark.parametrize("name", ["README.md", "README.zh.md"])
def test_the_first_screen_gives_a_table_and_an_error_rate(name, tmp_path, server):
    shutil.copytree(ROOT / "examples/weather", tmp_path / "examples/weather")
    rows = map(json.loads, (ROOT / "examples/weather/rows.jsonl").read_text("utf-8").splitlines())
    answers = {row["text"]: row["expected"] or {"cannot_answer": True} for row in rows}
    server.answer = lambda body: answers[body["messages"][-1]["content"]]
    (_, starting), (_, auditing) = blocks(ROOT / name, "sh")[:2]
    sampling, _ui, reporting = auditing.splitlines()

    code, printed = type_in(f"set -e; {starting[starting.index('surefit init') :]}{sampling}", tmp_path, server)
    assert code == 0, printed
    with Queue(tmp_path / "weather/surefit.db") as queue:  # in place of the page
        for number, item in enumerate(queue.items(reason="audit")):
            queue.resolve(item, item.draft | ({} if number else {"city": "Elsewhere"}))

    [(_, accuracy)] = blocks(ROOT / name, "text")
    header, _, *shown = re.search(r"(?m)(^\|.*\n)+", (ROOT / name).read_text("utf-8"))[0].splitlines()
    columns = header.strip("| ").split(" | ")
    written = [[row.cells[column] for column in columns] for row in read_rows(tmp_path / "weather/results.csv")]
    assert all(line.strip("| ").split(" | ") in written for line in shown)
    assert accuracy in type_in(reporting, tmp_path, server)[1]


@each_page(PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(CODE, "", page.read_text("utf-8"))
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", prose)):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "docs/tools/generate.py")["pages"]().items():
        assert path.read_text("utf-8") == text, f"{path.name} is out of date: run `make docs`"


def test_the_guarded_openai_loop(server):
    names = {}
    code = blocks(ROOT / "docs/how-to/existing-agent.md", "python")
    exec(next(text for _, text in code if "def own_loop" in text), names)
    refunded = []
    names["refund"] = lambda cents: refunded.append(cents) or "done"
    server.script(
        completion(tool_arguments=['{"cents": 12}'], finish_reason="length"),
        completion(tool_arguments=['{"cents": "1250"}'], finish_reason="tool_calls"),
        completion(tool_arguments=["{cents: 1250,}"], finish_reason="tool_calls"),
        "Refunded!",
        '```json\n{"refunded": true}\n```',
    )
    with openai.OpenAI(base_url=server.url, api_key="unused") as client:
        assert names["own_loop"](client, "Refund $12.50") == {"refunded": True}
    assert refunded == [1250]
    assert "expected integer" in json.dumps(server.requests[2])

"""Run by .ci/install-check, with the Python of a base install."""

import csv
import json
import shlex
import subprocess
import sys
from importlib import metadata, resources
from pathlib import Path

from chat_server import ChatServer

EXAMPLE = Path(__file__).parents[1] / "examples" / "weather"
ROWS = [json.loads(line) for line in (EXAMPLE / "rows.jsonl").read_text("utf-8").splitlines()]


def surefit(*arguments):
    command = [Path(sys.executable).with_name("surefit"), *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def succeed(*arguments):
    done = surefit(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


packages = {each.name.lower() for each in metadata.distributions()} - {"pip", "setuptools"}
assert len(packages) < 30 and packages.isdisjoint({"torch", "pandas", "ray"}), packages
assert resources.files("surefit").joinpath("py.typed").is_file()
assert succeed("--version") == f"surefit {metadata.version('surefit')}\n"

with ChatServer() as server:
    server.script({"city": "Oslo", "mood": "bad"})
    Path("data.csv").write_text("id,remark\n1,Rain again in Oslo\n")
    model = ["--model", "compatible:m", "--base-url", server.url]
    printed = succeed("init", "my job", "--input", "data.csv", "--fields", "city:str,mood:good|bad", *model)
    program, *arguments = shlex.split(printed)
    succeed(*arguments)
    [row] = csv.DictReader(Path("my job/results.csv").read_text("utf-8-sig").splitlines())
    assert (program, row["city"], row["mood"]) == ("surefit", "Oslo", "bad"), row

with ChatServer() as server:
    answers = {row["text"]: row["expected"] or {"cannot_answer": True} for row in ROWS}
    server.answer = lambda body: answers[body["messages"][-1]["content"]]
    job = ["run", EXAMPLE / "rows.jsonl", "--schema", f"{EXAMPLE / 'contract.py'}:Weather"]
    served = [*job, "--model", "compatible:m", "--base-url", server.url]
    succeed(*served, "--out", "out.xlsx")
    figures = json.loads(succeed("report", "--json"))
    assert (figures["first_pass"], figures["fallback"]) == (90, 10), figures
    succeed("report", "--html", "report.html")

    needs = [
        ("local", [*job, "--model", "local:any", "--out", "out.csv"]),
        ("local", ["train", "--examples", *job[1:], "--model", "local:any", "--out", "student"]),
        ("tables", [*served, "--out", "out.parquet"]),
        ("ray", [*served, "--out", "out.csv", "--engine", "ray"]),
        ("ui", ["ui"]),
        ("calibration", ["calibrate", *served[1:]]),
    ]
    sent = len(server.requests)
    for extra, arguments in needs:
        done = surefit(*arguments)
        assert done.returncode == 2 and f"pip install '.[{extra}]'" in done.stderr, done.stderr
    assert len(server.requests) == sent

print(f"The base install works, with {len(packages)} packages.")

"""Run by .ci/install-check, with the Python of a base install."""

import csv
import json
import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from importlib import metadata, resources
from pathlib import Path

from chat_server import ChatServer

KEY = "the-key-of-the-install-check"
EXAMPLE = Path(__file__).parents[1] / "examples" / "weather"
ROWS = [json.loads(line) for line in (EXAMPLE / "rows.jsonl").read_text("utf-8").splitlines()]


def surefit(*arguments):
    command = [Path(sys.executable).with_name("surefit"), *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def succeed(*arguments):
    done = surefit(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ask_gateway(port):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    form = {"type": "json_schema", "json_schema": {"name": "count", "schema": schema}}
    body = {"model": "auto", "messages": [{"role": "user", "content": "one"}], "response_format": form}
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    for _ in range(300):
        with suppress(ConnectionRefusedError), closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
            return json.load(connection.getresponse())
        time.sleep(0.1)
    raise AssertionError("The gateway did not start.")


packages = {each.name.lower() for each in metadata.distributions()} - {"pip", "setuptools"}
assert len(packages) < 32 and packages.isdisjoint({"torch", "pandas", "ray"}), packages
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

with ChatServer() as server, socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
    free.close()
    server.script({"n": "one"}, {"n": 1})
    serve = [Path(sys.executable).with_name("surefit"), "serve", "--model", "compatible:m", "--base-url", server.url]
    gateway = subprocess.Popen([*serve, "--port", str(port)], env=os.environ | {"SUREFIT_SERVE_KEY": KEY})
    try:
        assert json.loads(ask_gateway(port)["choices"][0]["message"]["content"]) == {"n": 1}
    finally:
        gateway.terminate()
        gateway.wait()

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

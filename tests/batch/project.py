"""A folder of numbered rows, a server that echoes them, and the command that runs them."""

import json
import subprocess
import time

from tests.command import SUREFIT, run_surefit

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def number_in(messages):
    return int(next(turn["content"] for turn in messages if turn["role"] == "user"))


def echo(messages):
    return json.dumps({"n": number_in(messages)})


def uneven(messages):
    """Every tenth row never comes right, and of the others every third needs a retry."""
    number, is_retry = number_in(messages), any(turn["role"] == "assistant" for turn in messages)
    return "no" if number % 10 == 0 or (number % 3 == 0 and not is_retry) else echo(messages)


def requests_needed(rows):
    return sum(3 if number % 10 == 0 else 2 if number % 3 == 0 else 1 for number in range(rows))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


class Project:
    def __init__(self, folder, server, rows):
        self.folder, self.server, self.rows = folder, server, rows
        (folder / "schema.json").write_text(json.dumps(SCHEMA))
        (folder / "in.csv").write_text("id,text\n" + "".join(f"r{number},{number}\n" for number in range(rows)))
        server.answer = lambda body: uneven(body["messages"])

    def start(self, *options, **popen):
        command = [*SUREFIT, *self._arguments(options)]
        return subprocess.Popen(command, cwd=self.folder, **{"stderr": subprocess.PIPE, "text": True} | popen)

    def run(self, *options, **popen):
        done = run_surefit(*self._arguments(options), cwd=self.folder, **popen)
        return done.returncode, done.stderr

    def _arguments(self, options):
        files = "in.csv", "--schema", "schema.json", "--out", "out.jsonl"
        return "run", *files, "--model", "compatible:m", "--base-url", self.server.url, "--concurrency", "4", *options

    def read(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def assert_whole(self):
        """Every row once, in order, in the file where it belongs."""
        assert self.read("out.jsonl") == [
            {"id": f"r{n}", "status": "first_pass" if n % 3 else "rescued", "value": {"n": n}}
            for n in range(self.rows)
            if n % 10
        ]
        failures = [(row["id"], row["reason"], row["replies"]) for row in self.read("out.failures.jsonl")]
        assert failures == [(f"r{n}", "no_json", ["no"] * 3) for n in range(0, self.rows, 10)]

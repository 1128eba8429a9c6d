"""Slot F1 of `surefit run` on a local model, with and without --quoted.

usage: python benchmarks/slots.py SLOTS_FOLDER [MODEL [quoted|plain]]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
FLAGS = {"quoted": ["--quoted"], "plain": []}


def tasks(folder):
    return sorted(path.parent for path in Path(folder).resolve().glob("*/rows.jsonl"))


def read(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def cpu_seconds():
    """Of the processes that have been waited for."""
    return os.times().children_user + os.times().children_system


def surefit(*arguments, folder):
    """The seconds that a new process takes over a command, and what it said."""
    command, started = [sys.executable, "-m", "surefit", *map(str, arguments)], time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stderr


def run(task, model, flags, out, rows=None):
    options = ["--schema", task / "schema.json", "--model", f"local:{model}", "--out", out, *flags]
    return surefit("run", rows or task / "rows.jsonl", *options, folder=out.parent)[0]


def with_examples(task):
    return ["--examples", task / "examples.jsonl"]


def scored(scorer, pairs):
    """What a set's own scorer says of some outputs, each with the file of its rows."""
    return json.loads(subprocess.check_output([sys.executable, scorer, *(path for pair in pairs for path in pair)]))


def score(outs):
    return scored(next(iter(outs)).parent / "score.py", [(task / "rows.jsonl", out) for task, out in outs.items()])


def measure(folder, model, setting):
    with tempfile.TemporaryDirectory() as scratch:
        outs = {task: Path(scratch, f"{task.name}.jsonl") for task in tasks(folder)}
        for task, out in outs.items():
            seconds = run(task, model, [*with_examples(task), *FLAGS[setting]], out)
            print(f"{setting:7}{task.name:21}{seconds:4.0f} s {score({task: out})}", flush=True)
        print(f"{setting:7}{'all':27} {score(outs)}")


if __name__ == "__main__":
    for setting in sys.argv[3:] or FLAGS:
        measure(sys.argv[1], sys.argv[2] if sys.argv[2:] else MODEL, setting)

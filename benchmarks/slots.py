"""Slot F1 of `surefit run` on a local model, with and without --quoted.

usage: python benchmarks/slots.py SLOTS_FOLDER [MODEL [quoted|plain]]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
FLAGS = {"quoted": ["--quoted"], "plain": []}


def tasks(folder):
    return sorted(path.parent for path in Path(folder).resolve().glob("*/rows.jsonl"))


def run(task, model, flags, out):
    """The seconds that a new process takes over one task's rows."""
    command = [Path(sys.executable).with_name("surefit"), "run", task / "rows.jsonl", "--schema", task / "schema.json"]
    command += ["--examples", task / "examples.jsonl", "--model", f"local:{model}", "--out", out, *flags]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=out.parent, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started


def score(outs):
    """What the set's own scorer says of some tasks' outputs."""
    paths = [path for task, out in outs.items() for path in (task / "rows.jsonl", out)]
    return subprocess.check_output([sys.executable, paths[0].parents[1] / "score.py", *paths], text=True).strip()


def measure(folder, model, setting):
    with tempfile.TemporaryDirectory() as scratch:
        outs = {task: Path(scratch, f"{task.name}.jsonl") for task in tasks(folder)}
        for task, out in outs.items():
            seconds = run(task, model, FLAGS[setting], out)
            print(f"{setting:7}{task.name:21}{seconds:4.0f} s {score({task: out})}", flush=True)
        print(f"{setting:7}{'all':27} {score(outs)}")


if __name__ == "__main__":
    for setting in sys.argv[3:] or FLAGS:
        measure(sys.argv[1], sys.argv[2] if sys.argv[2:] else MODEL, setting)

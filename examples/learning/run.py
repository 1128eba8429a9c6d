"""The learning loop on repair requests: show examples, train, correct one day's rows, and train again.

usage: python examples/learning/run.py OUT_FOLDER

The rows and their labels were made up for this example, from a few sentence patterns. Monday's and Tuesday's have
patterns and values that the labelled rows lack.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
BASE = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


def surefit(*arguments):
    words = list(map(str, arguments))
    print(f"$ surefit {shlex.join(words)}", flush=True)
    subprocess.run([sys.executable, "-m", "surefit", *words], check=True)


def read(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def main(out):
    out.mkdir(parents=True, exist_ok=True)
    for earlier in out.glob("surefit.db*"):  # its corrections would give away the end
        earlier.unlink()
    ledger = ["--ledger", out / "surefit.db"]
    task = ["--schema", HERE / "schema.json", *ledger]
    examples = ["--examples", HERE / "labelled.jsonl"]
    trained = f"local:{out / 'model'}"

    def run(day, *options):
        surefit("run", HERE / f"{day}.jsonl", *task, "--expected", "expected", "--out", out / f"{day}.jsonl", *options)

    def train(*options):
        surefit("train", *task, *examples, "--model", BASE, "--out", out / "model", "--epochs", 4, *options)

    print("\n1. With no training, each row is shown the three labelled rows most like it.")
    run("tuesday", "--model", BASE, *examples, "--nearest", 3)

    print("\n2. The same model is trained on the labelled rows.")
    train()
    run("tuesday", "--model", trained)

    print("\n3. Monday's wrong rows are corrected. The labels stand in for a person.")
    run("monday", "--model", trained)
    values = {row["id"]: row["value"] for row in read(out / "monday.jsonl")}
    for row in read(HERE / "monday.jsonl"):
        if values.get(row["id"]) != row["expected"]:
            surefit("review", "resolve", row["id"], json.dumps(row["expected"]), *ledger)

    print("\n4. Trained again, the model learns the corrections too.")
    train("--learn")
    run("tuesday", "--model", trained)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

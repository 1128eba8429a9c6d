"""Accuracy from labels, by each set's own scorer: of nearest examples, and of a trained model. All is --quoted.

usage: python benchmarks/learning.py nearest|trained TASK_FOLDER... [--rows N] [--labels N] [--base NAME] [--keep DIR]

A task's labels are its pool.jsonl, or else its examples.jsonl. --rows and --labels take the first so many.
--base is the model to train, if not the default.
--keep holds the models, ledgers and outputs, and what it already holds is not made again.
"""

import argparse
import json
import tempfile
from pathlib import Path

import slots

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"


def labels_of(task):
    return pool if (pool := task / "pool.jsonl").exists() else task / "examples.jsonl"


def first(count, source, target):
    target.write_text("".join(json.dumps(row) + "\n" for row in slots.read(source)[:count]))
    return target


def wholly_right(pairs):
    """As the slots' scorer compares values: without case or outer space."""

    def folded(record):
        return {field: str(value).strip().casefold() for field, value in record.items() if value}

    right = 0
    for rows, out in pairs:
        values = {line["id"]: folded(line["value"]) for line in slots.read(out)}
        right += sum(values.get(row["id"]) == folded(row["expected"]) for row in slots.read(rows))
    return right


def measure(method, task, folder, row_count, label_count, base):
    """The files of one task's rows and of its output."""
    name = "-".join(map(str, filter(None, [task.name, label_count, base and Path(base).name])))
    rows = first(row_count, task / "rows.jsonl", folder / f"{name}.rows.jsonl")
    labels = first(label_count, labels_of(task), folder / f"{name}.labels.jsonl")
    out, model = folder / f"{name}.{method}.jsonl", folder / name
    if method == "nearest":
        slots.run(task, slots.MODEL, ["--quoted", "--examples", labels, "--nearest", 8], out, rows)
        return rows, out
    if not model.exists():
        options = ["--schema", task / "schema.json", "--examples", labels, "--quoted"]
        options, started = options + ["--model", f"local:{base}"] * bool(base), slots.cpu_seconds()
        seconds, said = slots.surefit("train", *options, "--out", model, folder=folder)
        took = f"{seconds:.0f} s, {slots.cpu_seconds() - started:.0f} of CPU"
        print(f"{name}: {took}.", said[said.index("Trained on") : said.index("Wrote")], end="")
    slots.run(task, model, ["--quoted"], out, rows)
    return rows, out


def main(method, tasks, rows, labels, base, keep):
    def show(name, task, pairs):
        scores = slots.scored(scorer, pairs) if (scorer := task.parent / "score.py").exists() else {}
        print(f"{name:21}", {"wholly_right": wholly_right(pairs)} | scores, flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(keep or scratch).resolve()).mkdir(exist_ok=True)
        pairs = []
        for task in map(Path.resolve, tasks):
            pairs.append(measure(method, task, folder, rows, labels, base))
            show(task.name, task, pairs[-1:])
        if len(pairs) > 1 and labels_of(task).name == "pool.jsonl":  # only the slots' scorer takes several tasks
            show("all", task, pairs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("method", choices=["nearest", "trained"])
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--labels", type=int)
    parser.add_argument("--base")
    parser.add_argument("--keep")
    main(**vars(parser.parse_args()))

"""Rows a second of trained models from file to file, with the ledger, beside Ollama. All run on one thread.

usage: python benchmarks/encoder.py TASK_FOLDER LANGUAGE_MODEL ENCODER... [--rows 10000] [--slow-rows 128] [--ollama 8]

The models are folders that were trained on the task. The rows are its own, with values swapped so that no two are the
same. An encoder answers all of them in one `surefit run`, start-up included. The language model answers --slow-rows,
and its time beyond that of one row is scaled to all. Ollama has SmolLM2-360M loaded and its ten examples cached.
Ratios are by CPU time, which other work on the machine changes least, and then by the clock.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path
from random import Random

import local
import psutil
import slots

from surefit.exchange.outcome import Example
from surefit.training.data import Augmenter


def texts_of(task, count):
    rows = [Example(row["text"], row["expected"]) for row in slots.read(task / "calibration.jsonl")]
    texts, augmenter = {}, Augmenter(rows, chance := Random(0))
    for _ in range(100 * count):
        texts[augmenter.vary(chance.choice(rows)).text] = None
        if len(texts) == count:
            return list(texts)
    raise SystemExit(f"The task's rows give only {len(texts):,} different texts.")


def run(task, model, texts):
    """Seconds of CPU, and by the clock."""
    with tempfile.TemporaryDirectory() as folder:
        rows, started = Path(folder, "rows.jsonl"), slots.cpu_seconds()
        rows.write_text("".join(json.dumps({"id": id, "text": text}) + "\n" for id, text in enumerate(texts)))
        wall = slots.run(task, model.resolve(), ["--quoted"], Path(folder, "out.jsonl"), rows)
        return slots.cpu_seconds() - started, wall


def ollama(task, count, parallel):
    """Seconds a row, of CPU and by the clock."""

    def cpu():
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))

    with local.ollama(slots.MODEL, settings="PARAMETER num_thread 1", OLLAMA_NUM_PARALLEL=str(parallel)) as server:
        ask = local.asking_ollama(server, task)
        local.timed(ask, task, 1, parallel)
        started = cpu(), time.perf_counter()
        local.timed(ask, task, count, parallel)
        return (cpu() - started[0]) / (count + parallel), (time.perf_counter() - started[1]) / (count + parallel)


def main(task, writer, encoders, rows, slow_rows, ollama_rows):
    os.environ["OMP_NUM_THREADS"] = "1"
    texts, task = texts_of(task, rows), task.resolve()
    ours = {encoder.name: [each / rows for each in run(task, encoder, texts)] for encoder in encoders}
    pairs = zip(run(task, writer, texts[:1]), run(task, writer, texts[: slow_rows + 1]), strict=True)

    def show(name, cpu, wall, rivals):
        ratios = "".join(
            f"; {each} is {cpu / its[0]:.1f} and {wall / its[1]:.1f} times as fast" for each, its in rivals
        )
        print(f"{name}: {1000 * cpu:.2f} ms of CPU a row, {1000 * wall:.2f} by the clock{ratios}", flush=True)

    for name, seconds in ours.items():
        show(name, *seconds, ())
    show(writer.name, *(one / rows + (many - one) / slow_rows for one, many in pairs), ours.items())
    for parallel in local.PARALLEL if ollama_rows else ():
        show(f"Ollama, {parallel} at once", *ollama(task, ollama_rows, parallel), ours.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("writer", type=Path)
    parser.add_argument("encoders", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--slow-rows", type=int, default=128)
    parser.add_argument("--ollama", dest="ollama_rows", type=int, default=8)
    main(**vars(parser.parse_args()))

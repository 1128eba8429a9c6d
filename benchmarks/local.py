"""Seconds a row of the local engine beside Ollama, on the same model, rows and messages, singly and in a batch.

usage: python benchmarks/local.py TASK_FOLDER... [--rows 16] [--outlines]

Needs the program ollama, and for --outlines that package. The model is SmolLM2-360M with ten examples. Each side is
loaded and has filled its cache before it is timed. surefit's batch is all of a task's rows, and the others are the
first --rows.
"""

import argparse
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import slots

from surefit import Contract, ExtractionError, Extractor, run_batch
from surefit.exchange import Mode
from surefit.local import LocalModel

sys.path.append(str(Path(__file__).parents[1]))
from tests.servers import ollama

PARALLEL = (1, 4)


def schema_of(task):
    return json.loads((task / "schema.json").read_text("utf-8"))


def extractor(task):
    contract = Contract(schema_of(task)).quoting()
    return Extractor(contract, LocalModel(slots.MODEL), examples=slots.read(task / "examples.jsonl"))


def conversation(task):
    """A function from a text to the messages that the local model gets."""
    opening = [
        {"role": each.role, "content": each.content} for each in extractor(task).plan.for_mode(0, Mode.SCHEMA).opening
    ]
    return lambda text: [*opening, {"role": "user", "content": text}]


def timed(ask, task, count, parallel=1):
    """Seconds a row, and the answers."""
    texts = [row["text"] for row in slots.read(task / "rows.jsonl")]
    with ThreadPoolExecutor(parallel) as threads:
        list(threads.map(ask, texts[-parallel:]))
        started = time.perf_counter()
        answers = list(threads.map(ask, texts[:count]))
    return (time.perf_counter() - started) / count, answers


def single_seconds(task, count):
    extract = extractor(task)

    def ask(text):
        with suppress(ExtractionError):
            return extract(text).data

    return timed(ask, task, count)


def batched(extract, task):
    rows = slots.read(task / "rows.jsonl")
    run_batch(extract, rows[-1:])
    started = time.perf_counter()
    answers = [outcome.data for outcome in run_batch(extract, rows)]
    return (time.perf_counter() - started) / len(rows), answers


def asking_ollama(server, task):
    messages, options = conversation(task), {"temperature": 0, "num_predict": 300}
    body = {"model": server.model, "format": schema_of(task), "stream": False, "options": options}

    def ask(text):
        sent = json.dumps(body | {"messages": messages(text)}).encode()
        with build_opener(ProxyHandler({})).open(f"{server.url}/api/chat", sent) as response:
            answer = json.load(response)["message"]["content"]
        with suppress(ValueError):  # cut by the limit
            return json.loads(answer)

    return ask


def outlines_seconds(task, count):
    import outlines
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from surefit.local.loading import best_dtype

    network = AutoModelForCausalLM.from_pretrained(slots.MODEL, dtype=best_dtype(torch.device("cpu")))
    model = outlines.from_transformers(network, AutoTokenizer.from_pretrained(slots.MODEL))
    generate, messages = outlines.Generator(model, outlines.types.JsonSchema(schema_of(task))), conversation(task)

    def ask(text):
        with suppress(ValueError):
            return json.loads(generate(outlines.inputs.Chat(messages(text)), max_new_tokens=300, do_sample=False))

    return timed(ask, task, count)


def accuracy(rows, values):
    """The share of rows that are wholly right, and slot F1."""

    def given(record):
        return {(field, str(value).strip().casefold()) for field, value in (record or {}).items() if value}

    pairs = [(given(value), given(row["expected"])) for row, value in zip(rows, values, strict=True)]
    f1 = 2 * sum(len(got & wanted) for got, wanted in pairs) / sum(len(got) + len(wanted) for got, wanted in pairs)
    return f"slot F1 {f1:.3f}, {sum(got == wanted for got, wanted in pairs)} of {len(rows)} rows wholly right"


def compare(task, count, ours, with_outlines=False):
    """`ours` has any further sides of surefit's, each as its seconds a row and its answers."""
    ours = {"singly": single_seconds(task, count), "in a batch": batched(extractor(task), task)} | ours
    peers = {"outlines": outlines_seconds(task, count)} if with_outlines else {}
    for parallel in PARALLEL:
        with ollama(slots.MODEL, OLLAMA_NUM_PARALLEL=str(parallel)) as server:
            peers[f"Ollama, {parallel} at once"] = timed(asking_ollama(server, task), task, count, parallel)
    rows = slots.read(task / "rows.jsonl")
    for name, (seconds, answers) in (ours | peers).items():
        ratios = [f"{theirs / seconds:.1f}" for theirs, _ in peers.values() if name in ours]
        whole = f"; on all, {accuracy(rows, answers)}" if len(answers) > count else ""
        print(f"{task.name}, {name}: {seconds:.3f} s a row; {accuracy(rows[:count], answers[:count])}{whole}")
        if ratios:
            print(f"  times as fast as {'; '.join(peers)}: {'; '.join(ratios)}")


def main(tasks, rows, outlines):
    for task in tasks:
        compare(task.resolve(), rows, {}, outlines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=16)
    parser.add_argument("--outlines", action="store_true")
    main(**vars(parser.parse_args()))

"""Seconds a row of the local engine beside Ollama, on the same model, rows and messages, singly and in a batch.

usage: python benchmarks/local.py TASK_FOLDER... [--rows 8] [--outlines]

Needs the program ollama, and for --outlines that package. surefit's batch is a whole new `surefit run --quoted` on
all of a task's rows. Every other side is loaded, has filled its cache with one row, and answers the first --rows.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import slots

from surefit import Contract, ExtractionError, Extractor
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
        {"role": each.role, "content": each.content} for each in extractor(task).task.rung(0, Mode.SCHEMA).opening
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
            extract(text)

    return timed(ask, task, count)[0]


def ollama_at(parallel):
    return ollama(slots.MODEL, OLLAMA_NUM_PARALLEL=str(parallel))


def ollama_seconds(server, task, count, parallel):
    messages, options = conversation(task), {"temperature": 0, "num_predict": 300}
    body = {"model": server.model, "format": schema_of(task), "stream": False, "options": options}

    def ask(text):
        sent = json.dumps(body | {"messages": messages(text)}).encode()
        with build_opener(ProxyHandler({})).open(f"{server.url}/api/chat", sent) as response:
            answer = json.load(response)["message"]["content"]
        with suppress(ValueError):  # cut by the limit
            return json.loads(answer)

    return timed(ask, task, count, parallel)


def outlines_seconds(task, count):
    import outlines
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from surefit.local.loading import best_dtype

    network = AutoModelForCausalLM.from_pretrained(slots.MODEL, dtype=best_dtype(torch.device("cpu")))
    model = outlines.from_transformers(network, AutoTokenizer.from_pretrained(slots.MODEL))
    generate, messages = outlines.Generator(model, outlines.types.JsonSchema(schema_of(task))), conversation(task)

    def ask(text):
        return generate(outlines.inputs.Chat(messages(text)), max_new_tokens=300, do_sample=False)

    return timed(ask, task, count)[0]


def main(tasks, rows, outlines):
    for task in map(Path.resolve, tasks):
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "out.jsonl")
            whole = slots.run(task, slots.MODEL, [*slots.with_examples(task), "--quoted"], out)
            print(task.name, slots.score({task: out}))
        batch, single = whole / len(slots.read(task / "rows.jsonl")), single_seconds(task, rows)
        print(f"  surefit: {single:.2f} s a row singly, {batch:.2f} in a batch", flush=True)
        peers = {"outlines": outlines_seconds(task, rows)} if outlines else {}
        for parallel in PARALLEL:
            with ollama_at(parallel) as server:
                peers[f"Ollama, {parallel} at once"] = ollama_seconds(server, task, rows, parallel)[0]
        for name, seconds in peers.items():
            print(f"  {name}: {seconds:.2f}, {seconds / single:.1f} and {seconds / batch:.1f} times those", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=8)
    parser.add_argument("--outlines", action="store_true")
    main(**vars(parser.parse_args()))

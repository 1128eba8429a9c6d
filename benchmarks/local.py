"""Seconds a row: a cold `surefit run --quoted` beside outlines and Ollama, on the same model, rows and messages.

usage: python benchmarks/local.py SLOTS_FOLDER [PEER_ROWS]

Needs the package outlines and the program ollama. surefit's time is that of a whole new process on each task's
rows. The peers answer the first PEER_ROWS (10) of each task. Neither their loading nor each task's first row,
which fills their caches, is counted.
"""

import json
import logging
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean
from urllib.request import ProxyHandler, build_opener

import outlines
import slots
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from surefit import Contract, Extractor
from surefit.exchange import Reply, Stop
from surefit.local import LocalModel
from surefit.local.loading import best_dtype

sys.path.append(str(Path(__file__).parents[1]))
from tests.servers import ollama


class Recorder(LocalModel):
    """Keeps the request that the local model would get."""

    def send(self, request):
        self.request = request
        return Reply(stop=Stop.REFUSED)


def read(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def conversations(task, schema, count):
    recorder, empty = Recorder(slots.MODEL), dict.fromkeys(schema["properties"])
    examples = read(task / "examples.jsonl")
    extract = Extractor(Contract(schema).quoting(), recorder, examples=examples, fallback=lambda _: empty)
    for row in read(task / "rows.jsonl")[:count]:
        extract(row["text"])
        yield [{"role": message.role, "content": message.content} for message in recorder.request.messages]


def with_outlines():
    network = AutoModelForCausalLM.from_pretrained(slots.MODEL, dtype=best_dtype(torch.device("cpu")))
    model = outlines.from_transformers(network, AutoTokenizer.from_pretrained(slots.MODEL))

    def prepare(schema):
        generate = outlines.Generator(model, outlines.types.JsonSchema(schema))
        return lambda messages: generate(outlines.inputs.Chat(messages), max_new_tokens=300, do_sample=False)

    return prepare


def with_ollama(server):
    def ask(schema, messages):
        options = {"temperature": 0, "num_predict": 300}
        body = {"model": server.model, "messages": messages, "format": schema, "stream": False, "options": options}
        with build_opener(ProxyHandler({})).open(f"{server.url}/api/chat", json.dumps(body).encode()) as response:
            return json.load(response)["message"]["content"]

    return lambda schema: lambda messages: ask(schema, messages)


def peer_seconds(prepare, task, count):
    schema = json.loads((task / "schema.json").read_text("utf-8"))
    ask, seconds = prepare(schema), []
    for messages in conversations(task, schema, count):
        started = time.perf_counter()
        answer = ask(messages)
        seconds.append(time.perf_counter() - started)
        assert answer.lstrip().startswith("{"), answer
    return mean(seconds[1:])


def main(folder, peer_rows=10):
    with tempfile.TemporaryDirectory() as scratch, ollama(slots.MODEL) as server:
        peers = {"Ollama": with_ollama(server), "outlines": with_outlines()}
        outs = {task: Path(scratch, f"{task.name}.jsonl") for task in slots.tasks(folder)}
        times = {side: [] for side in ("surefit", *peers)}
        for task, out in outs.items():
            times["surefit"].append(slots.run(task, slots.MODEL, ["--quoted"], out) / len(read(task / "rows.jsonl")))
            for side, prepare in peers.items():
                times[side].append(peer_seconds(prepare, task, int(peer_rows)))
            print(f"{task.name:21}", *(f"{side} {each[-1]:5.2f} " for side, each in times.items()), flush=True)
        for side, each in times.items():
            print(f"{side:9}{mean(each):5.2f} s a row, {mean(each) / mean(times['surefit']):4.1f} times surefit's")
        print("surefit's answers:", slots.score(outs))


if __name__ == "__main__":
    logging.getLogger("surefit").setLevel(logging.ERROR)
    main(*sys.argv[1:])

"""The speed of `train` beside a plain loop, and of the trained model beside Ollama, on one task of the slots.

usage: python benchmarks/training.py TASK_FOLDER OUT_FOLDER [PLAIN_STEPS [OLLAMA_ROWS]]

The plain loop trains all weights but the embeddings with AdamW, for three epochs in padded batches of 8, with a
one-line prompt and the loss on the answer. It autocasts to bfloat16 where the hardware has that. Only PLAIN_STEPS (8)
of its steps are run, after one to warm up, and scaled to all. Then the trained model joins local.py's comparison,
in which Ollama answers the first OLLAMA_ROWS (16).
"""

import json
import math
import sys
import time
from itertools import islice
from pathlib import Path

import learning
import local
import slots
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from surefit import Contract, Extractor
from surefit.local.loading import best_dtype
from surefit.training import train


def clocks():
    return torch.tensor([time.perf_counter(), time.process_time()], dtype=torch.float64)


def plain_seconds(examples, steps):
    words = AutoTokenizer.from_pretrained(learning.BASE)
    model = AutoModelForCausalLM.from_pretrained(learning.BASE, dtype=torch.float32).train()
    model.get_input_embeddings().requires_grad_(False)
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], lr=3e-4)

    def encoded(row):
        turns = [{"role": "system", "content": "Extract as JSON."}, {"role": "user", "content": row["text"]}]
        question = words.encode(words.apply_chat_template(turns, add_generation_prompt=True, tokenize=False))
        answer = words.encode(json.dumps(row["expected"], ensure_ascii=False) + words.eos_token)
        return torch.tensor(question + answer), torch.tensor([-100] * len(question) + answer)

    for number, start in enumerate(islice(range(0, len(examples), 8), steps + 1)):
        if number == 1:
            started = clocks()
        ids, labels = zip(*map(encoded, examples[start : start + 8]), strict=True)
        pad = torch.nn.utils.rnn.pad_sequence
        with torch.autocast("cpu", enabled=best_dtype(model.device) == torch.bfloat16):
            loss = model(pad(ids, True, words.eos_token_id), labels=pad(labels, True, -100)).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return (clocks() - started) / number * 3 * math.ceil(len(examples) / 8)


def main(task, out, plain_steps=8, ollama_rows=16):
    task = Path(task)
    contract = Contract(json.loads((task / "schema.json").read_text("utf-8"))).quoting()
    examples = slots.read(task / "pool.jsonl")

    plain, marks, started = plain_seconds(examples, int(plain_steps)), [], clocks()
    done = train(
        contract,
        f"local:{learning.BASE}",
        examples,
        out,
        on_progress=lambda progress: progress.stage == "Training" and marks.append(clocks()),
    )
    print(done)
    for name, seconds in {
        "plain loop": plain,
        "our loop": marks[-1] - marks[0],
        "all of train": clocks() - started,
    }.items():
        (wall, cpu), (by_wall, by_cpu) = seconds.tolist(), (plain / seconds).tolist()
        print(f"{name:13}{wall:6.0f} s, {cpu:5.0f} of CPU; {by_wall:.1f} and {by_cpu:.1f} times as fast", flush=True)

    local.compare(
        task, int(ollama_rows), {"trained 135M, in a batch": local.batched(Extractor(contract, done.model), task)}
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

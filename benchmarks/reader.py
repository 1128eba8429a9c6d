"""The reader's accuracy and speed beside json_repair and json.loads, and how its cost grows with the reply.

python benchmarks/reader.py
"""

import gc
import json
import statistics
import time
import tracemalloc
from contextlib import suppress
from functools import partial
from pathlib import Path

import json_repair
from pydantic import BaseModel

from surefit import Contract, ParseError, parse
from surefit.reader import PartialReader, same


class Item(BaseModel):
    name: str
    note: str
    quantity: int
    price: float
    in_stock: bool
    tags: list[str]


class Order(BaseModel):
    items: list[Item]


TYPED = Contract(Order)
SCHEMA = Contract(Order.model_json_schema())
CASES = Path(__file__).parent.parent / "tests" / "reader" / "cases.jsonl"
SIZES = {"200 B": 200, "20 KB": 20_000, "2 MB": 2_000_000}


def order(size):
    def item(index):
        return {
            "name": f"Folding umbrella {index}",
            "note": "三折雨伞，深蓝色，周五前送到前台",
            "quantity": index % 40,
            "price": index * 1.25,
            "in_stock": index % 3 == 0,
            "tags": ["rain", "户外"],
        }

    return {"items": [item(index) for index in range(max(size // len(plain(item(50)).encode()), 1))]}


def plain(data):
    return json.dumps(data, ensure_ascii=False)


STYLES = {
    "clean": plain,
    "fenced": lambda data: f"```json\n{plain(data)}\n```",
    "one trailing comma": lambda data: plain(data)[:-1] + ",}",
    "comments": lambda data: plain(data).replace(', "price"', ', // in yuan\n"price"'),
    "full-width": lambda data: plain(data).replace('": ', '"：').replace(', "', '，"'),
    "Python repr": repr,
}

AWKWARD = {
    "open braces": lambda size: "{" * size,
    "open braces in prose": lambda size: "{ word " * (size // 7) + ".",
    "quotes": lambda size: "[" + '"",' * (size // 3),
    "unpaired quotes": lambda size: "[?" + ",“" * (size // 4),
    "backslashes": lambda size: '["' + "\\\\" * (size // 2) + '",]',
    "open fence, spaces": lambda size: "```json" + " " * size,
    "citations": lambda size: "".join(f"see [{index % 500}] " for index in range(size // 10)) + '{"items": []}',
    "one long number": lambda size: "[" + "7" * size + "]",
    "equal values": lambda size: '{"items": []} # ' * (size // 16),
    "open comments": lambda size: "{a#" * (size // 3) + "\n.",
    "think blocks": lambda size: "<think>{</think>" * (size // 16),
    "broken drafts": lambda size: '["\\q"/*</think>' * (size // 15),
    "deep, repeated keys": lambda size: '{"a":' * 199 + "{" + '"k":[1],' * (size // 8) + "}" * 200,
}


def timed(job, repeats):
    start = time.process_time()
    for _ in range(repeats):
        job()
    return (time.process_time() - start) / repeats


def seconds(*jobs):
    """The least CPU time of each job, over rounds that take the jobs in turn so that all meet the same noise."""
    first = [timed(job, 1) for job in jobs]
    rounds = [
        [timed(job, int(0.005 / (once + 1e-6)) + 1) for job, once in zip(jobs, first, strict=True)]
        for _ in range(9 if sum(first) < 0.3 else 2)
    ]
    return [min(times) for times in zip(first, *rounds, strict=True)]


def tenfold(small, large, rounds):
    """The median ratio of CPU times. The small job runs ten times, since a brief run is more often a lucky one."""
    return statistics.median(timed(large, 1) / timed(small, 10) for _ in range(rounds))


def ms(duration):
    return f"{float(f'{duration * 1e3:.3g}'):,g} ms"


def peak_bytes(job):
    gc.collect()  # empties the free lists, whose reuse is not traced
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def attempt(text):
    with suppress(ParseError):
        parse(text, SCHEMA)


def stream(text):
    reader = PartialReader()
    for start in range(0, len(text), 4):
        reader.feed(text[start : start + 4])


def watch(text):
    """Build every snapshot, as a page that shows the stream does."""
    reader = PartialReader()
    for start in range(0, len(text), 4):
        if snapshot := reader.feed(text[start : start + 4]):
            snapshot()


def accuracy():
    """Both results are validated, so a wrong value counts only if the schema would let it through."""
    cases = [json.loads(line) for line in CASES.read_bytes().splitlines()]
    readers = {
        "surefit": lambda case: parse(case["text"], case["schema"]).value,
        "json_repair": lambda case: Contract(case["schema"]).build(json_repair.loads(case["text"])),
    }
    print("| Reader | Recovered, of those with one reading | Silently wrong or guessed |\n|---|---|---|")
    for name, reader in readers.items():
        recovered = wrong = 0
        for case in cases:
            with suppress(ParseError, UnicodeError):
                value = reader(case)
                right = "value" in case and same(value, case["value"])
                recovered += right and case["expect"] == "value"
                wrong += not right
        print(
            f"| {name} | {recovered} of {sum(case['expect'] == 'value' for case in cases)} | {wrong} of {len(cases)} |"
        )


def compare():
    print("\n| Size | Reply | json.loads (clean) | json_repair | surefit, JSON Schema | surefit, pydantic |")
    print("|---|---|---|---|---|---|")
    for label, size in SIZES.items():
        data = order(size)
        for style, write in STYLES.items():
            text = write(data)
            assert same(parse(text, SCHEMA).value, data)
            loads, repair, *ours = seconds(
                partial(json.loads, plain(data)),
                partial(json_repair.loads, text),
                partial(parse, text, SCHEMA),
                partial(parse, text, TYPED),
            )
            is_valid = style in ("clean", "fenced")
            ratios = [f"{t / loads:.1f}× json.loads" if is_valid else f"{repair / t:.1f}× faster" for t in ours]
            cells = [f"{ms(t)} ({ratio})" for t, ratio in zip(ours, ratios, strict=True)]
            wrong = "" if json_repair.loads(text) == data else ", wrong"
            print(f"| {label} | {style} | {ms(loads)} | {ms(repair)}{wrong} | {' | '.join(cells)} |")


def growth():
    print("\n| Reply | 200 KB | Time, 200 KB / 20 KB | Time, 2 MB / 200 KB | Peak memory, 200 KB / 20 KB |")
    print("|---|---|---|---|---|")
    rows = {style: (attempt, lambda size, write=write: write(order(size))) for style, write in STYLES.items()}
    rows |= {name: (attempt, write) for name, write in AWKWARD.items()}
    rows["stream, 4 characters a chunk"] = (stream, lambda size: plain(order(size)))
    rows["stream, every snapshot built"] = (watch, lambda size: plain(order(size)))
    rows["stream, one long string"] = (stream, lambda size: plain(["x" * size]))
    for name, (run, write) in rows.items():
        small, medium, large = (partial(run, write(size)) for size in (20_000, 200_000, 2_000_000))
        cost = timed(medium, 1)
        # A full garbage collection doubles a quick round, so those need many.
        ratios = tenfold(small, medium, 7), tenfold(medium, large, 31 if cost < 0.01 else 5)
        memory = peak_bytes(medium) / peak_bytes(small)
        print(f"| {name} | {ms(cost)} | {ratios[0]:.1f} | {ratios[1]:.1f} | {memory:.1f} |")


if __name__ == "__main__":
    accuracy()
    compare()
    growth()

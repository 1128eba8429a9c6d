"""How the cost of grounding grows with the values and the text, and what a short input and a long one cost.

python benchmarks/grounding.py
"""

import gc
import time
import tracemalloc
from datetime import date, timedelta
from typing import Annotated

from surefit import Contract, Quoted
from surefit.grounding import Sources

CLAUSES = Contract(
    {"clauses": [{"payer": Annotated[str, Quoted], "sum": Annotated[float, Quoted], "due": Annotated[date, Quoted]}]}
)
NAMES = Contract(Annotated[list[str], Quoted])


def english(index):
    due = date(2026, 1, 1) + timedelta(index)
    text = f"Supplier No. {index} shall pay ${1000 + index:,}.50 by {due.day} {due:%B %Y}."
    return text, {"payer": f"Supplier No. {index}", "sum": 1000.5 + index, "due": str(due)}


def chinese(index):
    due = date(2026, 1, 1) + timedelta(index)
    payer = "".join(chr(0x5C00 + digit) for digit in divmod(index, 100)) + "公司"
    text = f"{payer}应于{due.year}年{due.month}月{due.day}日前支付{index}.5万元。"
    return text, {"payer": payer, "sum": index * 10_000 + 5000, "due": str(due)}


def repeated(_):
    return "Acme shall pay $500 by 3 July 2026.", {"payer": "Acme", "sum": 500, "due": "2026-07-03"}


def missing(index):
    return english(index)[0], {"payer": f"Buyer {index}", "sum": -index - 1, "due": "1999-01-01"}


def clauses(write, values):
    """A job: a function that grounds that many values, and says how many it found."""
    texts, items = zip(*map(write, range(values // 3)), strict=True)
    text, data = "\n".join(texts), {"clauses": list(items)}
    return lambda: len(CLAUSES.locate(data, Sources([text])).spans)


def one_name(values):
    text, data = "Then Mia called. " * values, ["Mia"] * values
    return lambda: len(set(NAMES.locate(data, Sources([text])).spans.values()))


def agent(values):
    """Ten steps, each of which adds a tool result and quotes from it."""
    steps = [[f"Supplier No. {index}" for index in range(step, values, 10)] for step in range(10)]

    def run():
        sources, found = Sources(), 0
        for names in steps:
            sources.add(", ".join(names))
            found += len(NAMES.locate(names, sources).spans)
        return found

    return run


def seconds(job, rounds=3):
    """The least CPU time of a few rounds."""
    times = []
    for _ in range(rounds):
        gc.collect()
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def main():
    jobs = {
        write.__name__: lambda values, write=write: clauses(write, values)
        for write in (english, chinese, repeated, missing)
    }
    print("| Values | Found of 20,000 | 2,000 | 20,000 | Ratio |\n|---|---|---|---|---|")
    for name, make in (jobs | {"one name": one_name, "agent": agent}).items():
        small, large = seconds(make(2000)), seconds(job := make(20_000))
        print(f"| {name} | {job():,} | {small * 1000:.0f} ms | {large * 1000:.0f} ms | {large / small:.1f} |")
    print(f"\nOne clause: {seconds(clauses(english, 3), rounds=200) * 1e6:.0f} µs")
    for write in (english, chinese):
        text = "\n".join(write(index)[0] for index in range(40_000))[:1_000_000]
        data = {"clauses": [write(index)[1] for index in range(100)]}

        def job(text=text, data=data):
            return CLAUSES.locate(data, Sources([text]))

        spent = seconds(job, rounds=1)
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"300 values in a million characters of {write.__name__} clauses: {spent:.1f} s, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()

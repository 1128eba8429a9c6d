"""How many real schemas each dialect can express, and what a form costs.

python benchmarks/dialects.py ../shared
"""

import gzip
import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from surefit import Contract, ContractError, dialects
from surefit.base.jsontext import dumps
from surefit.decide.prompt import ABSTENTION_SCHEMA
from surefit.exchange import Mode
from surefit.schema import embed

NAMES = ("OPENAI", "AZURE", "ANTHROPIC", "GEMINI", "DEEPSEEK", "KIMI", "INLINED", "GENERIC")


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def with_abstention(outline):
    definitions = {}
    return {"anyOf": [embed(outline, definitions), ABSTENTION_SCHEMA], "$defs": definitions}


def measure(dialect, cases, total):
    sent, abstaining, sizes, adapting, restoring, decoding = 0, 0, [], [], 0, 0
    for outline, values in cases:
        abstaining += dialects.adapt(with_abstention(outline), dialect, Mode.SCHEMA) is not None
        form, seconds = timed(dialects.adapt, outline, dialect, Mode.SCHEMA)
        adapting.append(seconds)
        if form:
            sent += 1
            sizes.append(len(dumps(form.schema)) / len(dumps(outline)))
            for value in values:
                reply, seconds = timed(json.loads, dumps(form.express(value)))
                decoding += seconds
                restoring += timed(form.restore, reply)[1]
    shares = f"{sent / total:.1%} | {abstaining / total:.1%}"
    adapt_ms = f"{median(adapting) * 1000:.1f}, {max(adapting) * 1000:.0f}"
    print(f"| {dialect.name} | {shares} | {median(sizes):.2f} | {adapt_ms} | {restoring / decoding:.1f} |", flush=True)


def main(shared):
    with gzip.open(shared / "schemas/real-world.jsonl.gz") as lines:
        rows = [json.loads(line) for line in lines]
    cases = []
    for row in rows:
        with suppress(ContractError):
            cases.append((Contract(row["schema"]).outline, [test["data"] for test in row["tests"] if test["valid"]]))
    print("| Dialect | Expressed | With abstaining | Size ratio | Adapt ms (median, most) | Restore / json.loads |")
    print("|---|---|---|---|---|---|")
    for name in NAMES:
        measure(getattr(dialects, name), cases, len(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

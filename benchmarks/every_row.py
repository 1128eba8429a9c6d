"""How many dropped rows and swapped values `EveryRow` notices in long tables, and what it costs a right answer.

python benchmarks/every_row.py FOLDER [txt|pdf] [SEED]

FOLDER holds LongListBench's documents, each as NAME.txt, NAME.pdf and NAME.jsonl. The model is scripted: it gives the
labels, spoilt at random, and says of any line that it is shown afterwards that it is no row. A fault counts as noticed
if its own line is among those.
"""

import json
import logging
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

from surefit import Contract, ExtractionError, Extractor
from surefit.documents import read
from surefit.grounding import Sources
from surefit.split.merging import meanings

SHARE = 0.02  # of the rows that are spoilt in one answer
ANSWERS = 5


def labels_in(path):
    """Some amounts were added up in floats, and have stray digits."""
    lines = path.read_text("utf-8").splitlines()
    return [json.loads(line, parse_float=lambda digits: round(float(digits), 6)) for line in lines]


def terms(text):
    """Words and numbers, the latter without their signs, separators and trailing zeros."""
    found = re.findall(r"\d[\d,]*(?:\.\d+)?|[^\W\d]+", str(text).casefold())
    return Counter(float(each.replace(",", "")) if each[0].isdigit() else each for each in found)


def is_shown(item, lines):
    """Whether a line has all the item's values but for one field, which may be a heading's."""
    wanted = [terms(value) for value in item.values() if value is not None]
    whole = sum(wanted, Counter())
    return any(whole <= line or (len(wanted) > 7 and whole - wanted[0] <= line) for line in lines)


def contract_for(items, text):
    """A field is quoted unless the text, which may be a transcript with slips, lacks some label's value."""
    properties, sources = {}, Sources([text])
    for key in items[0]:
        values = [meanings(item[key])[0] for item in items if item[key] is not None]
        properties[key] = {"type": ["string", "number", "null"], "x-quoted": all(sources.places(values).values())}
    rows = {"type": "array", "items": {"type": "object", "properties": properties}, "x-every-row": True}
    return Contract({"type": "object", "properties": {"items": rows}, "required": ["items"]})


def further_requests(contract, text, items):
    asked = []

    def model(messages):
        asked.append(messages[-1]["content"])
        return json.dumps({"items": items if len(asked) == 1 else []})

    try:
        status = Extractor(contract, model, retries=0)(text).status
    except ExtractionError as error:
        status = error.outcome.reason
    return status, asked[1:]


def measure(text, items, dice):
    contract, count = contract_for(items, text), max(2, round(SHARE * len(items)))
    started = time.process_time()
    status, further = further_requests(contract, text, items)
    figures = {"rows": len(items), "right_answer": str(status), "further_requests": len(further)}
    figures |= {"share_of_text": round(sum(map(len, further)) / len(text), 3)}
    figures |= {"ms_a_row": round(1000 * (time.process_time() - started) / len(items), 2)}
    noticed = Counter()

    def tally(kind, answer, faults):
        shown = [terms(line) for each in further_requests(contract, text, answer)[1] for line in each.splitlines()]
        noticed[kind] += len(faults)
        noticed[f"{kind}_noticed"] += sum(any(is_shown(items[index], shown) for index in each) for each in faults)

    for _ in range(ANSWERS):
        dropped = set(dice.sample(range(len(items)), count))
        tally("dropped", [item for at, item in enumerate(items) if at not in dropped], [[at] for at in dropped])
        answer, pairs = [dict(item) for item in items], []
        for one in dice.sample(range(0, len(items) - 4, 4), count):
            other, key = one + dice.randint(1, 3), dice.choice(list(items[0]))
            if items[one][key] != items[other][key]:
                answer[one][key], answer[other][key] = items[other][key], items[one][key]
                pairs.append([one, other])
        tally("swapped", answer, pairs)
    kept = dice.randrange(len(items) // 4, len(items) - 50)
    tally("after_a_stop", items[:kept], [[at] for at in dice.sample(range(kept, len(items)), 50)])
    return figures | noticed


if __name__ == "__main__":
    logging.disable()
    folder, form, seed = (*sys.argv[1:], *("txt", "0")[len(sys.argv) - 2 :])
    for path in sorted(Path(folder).glob("*.jsonl")):
        labels = labels_in(path)
        source = path.with_suffix(f".{form}")
        document = source.read_text("utf-8") if form == "txt" else read(source).text
        print(source.name, json.dumps(measure(document, labels, random.Random(seed))))

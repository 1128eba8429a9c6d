"""One library on a text of a million characters with names planted in it, and a model that finds every one it is shown.

python benchmarks/long_text.py surefit|langextract english|chinese WIDTH SIZE

Lines are wrapped at WIDTH, as in a PDF, unless that is 0. It prints how many names came back with their exact spans.
"""

import json
import random
import re
import sys
import textwrap
import time
from typing import Annotated

LENGTH = 1_000_000
LANGUAGES = {
    "english": (
        ["The parties met again in the morning. ", "Nothing was agreed on the price, nor on the date. ", "\n\n"],
        "The goods came from {}. ",
        [f"{a} {b} Ltd" for a in ("North", "Blue", "Royal", "Grand") for b in ("River", "Star", "Oak", "Bridge")],
    ),
    "chinese": (
        ["双方上午再次会面。", "价格和日期都没有谈妥，改天再议。", "\n\n"],
        "这批货物来自{}。",
        [f"{a}{b}公司" for a in ("北方", "蓝天", "皇家", "宏大") for b in ("江河", "星光", "橡树", "桥梁")],
    ),
}
INSTRUCTIONS = "List each supplier, as often as it is named."


def written(fillers, sentence, names):
    dice, pieces, length = random.Random(0), [], 0
    while length < LENGTH:
        pieces.append(sentence.format(dice.choice(names)) if dice.random() < 0.1 else dice.choice(fillers))
        length += len(pieces[-1])
    return "".join(pieces)


def wrapped(text, width):
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n")) if width else text


def with_surefit(names_in, size, example, name):
    from surefit import Extractor, Quoted

    def model(messages):
        return json.dumps({"suppliers": names_in(messages[-1]["content"])}, ensure_ascii=False)

    contract, examples = {"suppliers": [Annotated[str, Quoted]]}, [(example, {"suppliers": [name]})]
    return lambda text: list(
        Extractor(contract, model, split=size, instructions=INSTRUCTIONS, examples=examples)(text).spans.values()
    )


def with_langextract(names_in, size, example, name):
    import langextract
    from langextract.core import base_model, data, tokenizer, types

    class Model(base_model.BaseLanguageModel):
        def infer(self, batch_prompts, **_):
            for prompt in batch_prompts:
                found = [{"supplier": each} for each in names_in(prompt.rpartition("Q: ")[2])]
                yield [types.ScoredOutput(1.0, json.dumps({"extractions": found}, ensure_ascii=False))]

    options = {
        "examples": [data.ExampleData(example, [data.Extraction("supplier", name)])],
        "tokenizer": None if name.isascii() else tokenizer.UnicodeTokenizer(),  # the one that parts Chinese characters
        "use_schema_constraints": False,
        "fence_output": False,
        "show_progress": False,
    }

    def spans(text):
        found = langextract.extract(text, INSTRUCTIONS, model=Model(), max_char_buffer=size, **options).extractions
        return [each.char_interval and (each.char_interval.start_pos, each.char_interval.end_pos) for each in found]

    return spans


if __name__ == "__main__":
    library, language, width, size = sys.argv[1:]
    fillers, sentence, names = LANGUAGES[language]
    text = wrapped(written(fillers, sentence, names), int(width))
    gap = " " if names[0].isascii() else ""
    pattern = re.compile("|".join((r"\s" if gap else r"\n?").join(name.split() if gap else name) for name in names))

    def names_in(part):
        """On one line, as a model writes them."""
        return [found.replace("\n", gap) for found in pattern.findall(part)]

    prepare = {"surefit": with_surefit, "langextract": with_langextract}[library]
    spans_in = prepare(names_in, int(size), sentence.format(names[0]), names[0])
    spans_in(text[:20_000])  # so that no import is timed
    started = time.process_time()
    spans = spans_in(text)
    seconds = round(time.process_time() - started, 2)
    planted = {found.span() for found in pattern.finditer(text)}
    exact = len(planted.intersection(spans))
    print(json.dumps({"planted": len(planted), "given": len(spans), "exact": exact, "cpu_seconds": seconds}))

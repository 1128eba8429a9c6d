"""JSON values, and replies that hold them."""

import json
import re

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.reader.support import PIECES

seeded = settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))

_pieces = st.sampled_from([piece for piece in PIECES if piece != "\ud83d"])
_texts = st.text(st.characters(codec="utf-8"), max_size=6) | st.lists(_pieces, max_size=5).map("".join)
_strings = _texts.filter(lambda text: not re.search(r"[\t\n\r][a-z]", text))  # "\ne" is refused, as damaged LaTeX
_scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | _strings
_keys = st.sampled_from(["a", "数量", "नाम", "true", "x_1"]) | _strings


def _containers(values):
    return st.lists(values, max_size=4) | st.dictionaries(_keys, values, max_size=4)


containers = _containers(st.recursive(_scalars, _containers, max_leaves=8))

GAPS = ["", "", "", " ", "\n", "\u3000", "\u200b", "\ufeff", " // it's {x}, [\n", " # 注：“]\n", '/* "a": 1, */']
BEFORE = ["", "\ufeff", "Here's {it}, see [Note]:\n", "```json\n", '<think>{"a": [</think>', '{"a": ?</think>好：']
AFTER = ["", "\n```", "\nThat's all, {name}.", "<|im_end|>", "<think>[]</think>"]


def dress(value, rng):
    """`value` as text, with any mix of the faults that can be repaired."""
    if isinstance(value, str):
        return _quote(value, rng)
    if not isinstance(value, dict | list):
        return rng.choice([json.dumps, repr])(value)
    is_dict = isinstance(value, dict)
    text = rng.choice("{｛" if is_dict else "[［") + rng.choice(GAPS)
    items = list(value.items() if is_dict else enumerate(value))
    for index, (key, item) in enumerate(items):
        if is_dict:
            text += key if re.fullmatch(r"\w+|नाम", key) else _quote(key, rng)
            text += rng.choice(GAPS) + rng.choice(":：") + rng.choice(GAPS)
        last = index + 1 == len(items)
        may_omit = last or is_dict or all(isinstance(each, dict | list) for each in value[index : index + 2])
        commas = [",", "， " if isinstance(item, int) else "，"]  # 12，500 has two readings
        text += dress(item, rng) + rng.choice(GAPS) + rng.choice(commas + ["\n"] * may_omit) + rng.choice(GAPS)
    return text + rng.choice("}｝" if is_dict else "]］")


def _quote(text, rng):
    opening, closing = rng.choice(['""', '""', "''", "“”", "‘’"])
    escapes = {"\\": "\\\\", '"': '\\"'} | {char: f"\\u{ord(char):04x}" for char in opening + closing + "\b\f"}
    if opening == "'":
        escapes |= {"'": "\\'", '"': '"'}
    keep_raw = "\n\r\t" if rng.random() < 0.5 else ""
    body = re.sub(
        rf"[\x00-\x1f\\\"{opening}{closing}]",
        lambda found: found[0] if found[0] in keep_raw else escapes.get(found[0]) or json.dumps(found[0])[1:-1],
        text,
    )
    return opening + body + closing

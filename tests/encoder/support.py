"""A tiny encoder with random weights, and a task that it can learn in seconds."""

import string
from datetime import date
from random import Random
from typing import Annotated, Literal

import torch
from pydantic import BaseModel, Field
from transformers import BertConfig, BertModel, BertTokenizer

from surefit import Quoted

NAMES = ["Ann Lee", "Bo", "Cy Young", "王芳"]
THINGS = ["nuts", "red wire", "glue", "螺丝"]
_WORDS = "ann lee bo cy young nuts red wire glue wants and for by asap gift boxed hello there please"


class Order(BaseModel):
    """What someone wants."""

    buyer: Annotated[str, Quoted, Field(description="Who pays")]
    things: list[Annotated[str, Quoted]]
    price: Annotated[float | None, Quoted]
    due: Annotated[date | None, Quoted]
    is_urgent: bool
    extras: list[Literal["gift", "boxed"]]


def save_encoder(folder):
    characters = [*string.ascii_lowercase, *string.digits, *string.punctuation, *"王芳螺丝"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *_WORDS.split(), *characters, *(f"##{each}" for each in characters)]
    BertTokenizer(vocab={token: number for number, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
    dropouts = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    torch.manual_seed(0)
    model = BertModel(BertConfig(vocab_size=len(tokens), initializer_range=0.1, **sizes, **dropouts))
    model.embeddings.position_embeddings.weight.data *= 0.1
    model.save_pretrained(folder)
    return f"local:{folder}"


def orders(count, seed=0):
    """Texts with their labels. Every tenth holds no order."""
    chance = Random(seed)
    for number in range(count):
        if number % 10 == 9:
            yield "hello there" + "".join(chance.choices([" please", " hello", "!"], k=4)), None
            continue
        things, extras = chance.sample(THINGS, chance.randrange(3)), ["gift", "boxed"][: chance.randrange(3)]
        price, is_urgent = chance.choice([None, 77, 99]), chance.random() < 0.5
        due = chance.choice([None, date(2026, 4, 3), date(2026, 4, 25)])
        text = f"{(buyer := chance.choice(NAMES))} wants {' and '.join(things)} {' '.join(extras)}"
        text += (f" for {price}" if price else "") + (f" by {due.day}/4/2026" if due else "") + " asap" * is_urgent
        expected = {"buyer": buyer, "things": things, "price": price, "due": due and due.isoformat()}
        yield text, expected | {"is_urgent": is_urgent, "extras": extras}

"""Messages as tokens and pixels, with what people wrote kept apart from the tokens that steer the model."""

import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from itertools import pairwise
from typing import Any

import llguidance.hf
from jinja2 import TemplateError
from torch import Tensor
from transformers import AutoProcessor

from surefit.base.errors import needs_extra
from surefit.base.jsontext import Json
from surefit.exchange import Message

SEEING = frozenset({"idefics3"})
"""Architectures that are shown images. Some others keep an image's positions in the model, where calls would mix."""
_WEDGE = "\ufdd0"
"""A noncharacter. Put inside text that spells a special token, it keeps the tokenizer from seeing one."""
_NO_DATE = "{% macro strftime_now(format) %}{% endmacro %}{{ '' }}"
"""Some templates write today's date, which would change the answers from day to day. A fixed one would be untrue."""


class Spelling:
    """The tokenizer as llguidance takes it, but never making a special token out of text."""

    bos_token_id = None

    def __init__(self, tokenizer: Any, size: int, stops: set[int]) -> None:
        self.stops, self.eos_token_id = sorted(stops), min(stops)
        self.inner = llguidance.hf.from_tokenizer(tokenizer, size, self.stops, slices=[])
        self.tokens = [self.inner.decode_bytes([token]) for token in range(size)]
        self.longest = max(map(len, self.tokens))
        self.special_token_ids = [*filter(self.inner.is_special_token, range(size))]
        added = tokenizer.added_tokens_decoder
        self.special = re.compile(
            "|".join(re.escape(added[id].content) for id in self.special_token_ids if id in added)
        )

    def __call__(self, text: str) -> list[int]:
        cuts = [0, *(found.start() + 1 for found in self.special.finditer(text)), len(text)]
        return [token for start, end in pairwise(cuts) for token in self.inner.tokenize_str(text[start:end])]

    def disarm(self, text: str) -> str:
        return self.special.sub(lambda found: found[0][:1] + _WEDGE + found[0][1:], text)

    def vocabulary(self) -> llguidance.LLTokenizer:
        return llguidance.LLTokenizer(llguidance.TokenizerWrapper(self), eos_token=self.stops)


class ChatCodec:
    def __init__(self, tokenizer: Any, model: Any) -> None:
        self.tokenizer = tokenizer
        named = model.generation_config.eos_token_id
        self.stops = {tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])} - {None}
        size = max(len(tokenizer), model.config.get_text_config().vocab_size)
        self.spelling = Spelling(tokenizer, size, self.stops)
        self.vocabulary = self.spelling.vocabulary()

    def encode(self, messages: Sequence[Message]) -> list[int]:
        """The tokens up to the start of the model's answer."""
        text = render(self.tokenizer, self.disarmed(messages))
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        spans = zip(encoded.input_ids, encoded.offset_mapping, strict=True)
        return [token for token, (start, end) in spans if text[start:end] != _WEDGE]

    def disarmed(self, messages: Sequence[Message]) -> list[Message]:
        return [replace(message, content=self.spelling.disarm(message.content)) for message in messages]


class ImageCodec:
    def __init__(self, name: str, chat: ChatCodec) -> None:
        with needs_extra("documents"):
            import PIL.Image

        self._open, self._chat = PIL.Image.open, chat
        self._processor = AutoProcessor.from_pretrained(name, trust_remote_code=False)  # type: ignore[no-untyped-call]

    def encode(self, messages: Sequence[Message]) -> tuple[list[int], dict[str, Tensor]]:
        """The tokens up to the start of the answer, with places for the images, and the images to go with them."""
        text = render(self._chat.tokenizer, self._chat.disarmed(messages))
        images = [self._open(BytesIO(image.data)) for message in messages for image in message.images]
        inputs = self._processor(text=text, images=images, add_special_tokens=False, return_tensors="pt")
        return inputs["input_ids"][0].tolist(), {name: inputs[name] for name in inputs if name.startswith("pixel")}


def render(tokenizer: Any, messages: Sequence[Message]) -> str:
    """The text up to the start of the model's answer, by the chat template."""
    own = tokenizer.chat_template
    template = _NO_DATE + (own["default"] if isinstance(own, dict) else own)

    def rendered(turns: Sequence[Message]) -> str:
        chat = [{"role": turn.role, "content": _content(turn)} for turn in turns]
        text = tokenizer.apply_chat_template(
            chat, chat_template=template, add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        return str(text).encode(errors="replace").decode()  # a tokenizer refuses lone surrogates

    try:
        return rendered(messages)
    except TemplateError:  # some templates take no system turn, and only turns that alternate
        return rendered(_alternating(messages))


def _content(message: Message) -> Json:
    pictures = [{"type": "image"} for _ in message.images]
    return [*pictures, {"type": "text", "text": message.content}] if pictures else message.content


def _alternating(messages: Sequence[Message]) -> list[Message]:
    merged: list[Message] = []
    for message in messages:
        turn = message if message.role == "assistant" else replace(message, role="user")
        if merged and (last := merged[-1]).role == turn.role:
            merged[-1] = replace(last, content=f"{last.content}\n\n{turn.content}", images=last.images + turn.images)
        else:
            merged.append(turn)
    return merged

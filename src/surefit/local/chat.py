"""Messages as tokens, with what people wrote kept apart from the tokens that steer the model."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import llguidance.hf
from jinja2 import TemplateError

from surefit.exchange import Message

_WEDGE = "\ufdd0"
"""A noncharacter. Put inside text that spells a special token, it keeps the tokenizer from seeing one."""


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
        turns = [{"role": message.role, "content": self.spelling.disarm(message.content)} for message in messages]
        try:
            return self._tokens(self._render(turns))
        except TemplateError:  # some templates take no system turn, and only turns that alternate
            return self._tokens(self._render(_alternating(turns)))

    def _render(self, turns: list[dict[str, str]]) -> str:
        return str(
            self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False, enable_thinking=False)
        )

    def _tokens(self, text: str) -> list[int]:
        text = text.encode(errors="replace").decode()  # the tokenizer refuses lone surrogates
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        spans = zip(encoded.input_ids, encoded.offset_mapping, strict=True)
        return [token for token, (start, end) in spans if text[start:end] != _WEDGE]


def _alternating(turns: list[dict[str, str]]) -> list[dict[str, str]]:
    merged: list[dict[str, str]] = []
    for turn in turns:
        role = "assistant" if turn["role"] == "assistant" else "user"
        if merged and merged[-1]["role"] == role:
            merged[-1]["content"] += "\n\n" + turn["content"]
        else:
            merged.append({"role": role, "content": turn["content"]})
    return merged

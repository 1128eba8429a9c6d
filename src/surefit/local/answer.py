"""Choosing one answer's tokens: the likeliest that the grammar allows."""

import codecs
from collections.abc import Callable, Generator

import torch
from llguidance import LLMatcher
from torch import Tensor

from surefit.exchange import Reply, Stop
from surefit.local.chat import Chat
from surefit.local.network import Context, Feed, Network


class Answer:
    def __init__(
        self, network: Network, chat: Chat, matcher: LLMatcher | None, limit: int, tell: Callable[[str], None]
    ) -> None:
        self.network, self.chat, self.matcher, self.limit, self.tell = network, chat, matcher, limit, tell
        self.tokens: list[int] = []
        self.text = ""
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, context: Context, unread: list[int]) -> Generator[Feed, Tensor, Reply]:
        matcher = self.matcher
        while True:
            if matcher:
                matcher.consume_tokens(forced := matcher.compute_ff_tokens()[: self.limit - len(self.tokens)])
                if matcher.is_error():
                    return Reply(self.text, Stop.BROKEN, detail=matcher.get_error().partition("\n")[0])
                unread += self._append(forced)
                if matcher.is_stopped():
                    return Reply(self.text)
            if len(self.tokens) >= self.limit:
                return Reply(self.text, Stop.LENGTH)
            logits = yield context, unread
            if matcher:
                allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
                logits = logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)
            token = int(logits.argmax())
            # A matcher that failed allows only the end of the text, and then takes it.
            if matcher and (matcher.is_error() or not matcher.consume_token(token)):
                continue
            if token in self.chat.stops:
                return Reply(self.text)
            unread = self._append([token])

    def _append(self, tokens: list[int]) -> list[int]:
        self.tokens += tokens
        if piece := self.decoder.decode(self.chat.vocabulary.decode_bytes(tokens)):
            self.text += piece
            self.tell(piece)
        return tokens

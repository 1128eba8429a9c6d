"""Decoding many calls as one batch, which they join and leave at any step."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from surefit.base.errors import ProviderError
from surefit.base.jsontext import show_path
from surefit.exchange import Message, Mode, Reply, Request, Stop, Usage
from surefit.local.answer import Answer, Steps
from surefit.local.chat import ChatCodec, ImageCodec
from surefit.local.grammar import matcher_for
from surefit.local.network import Context, Feed, Network, PackedNetwork
from surefit.local.worker import Ticket

STEP_TOKENS = 512
"""How many tokens one pass reads, which bounds its working memory."""
BATCH_TOKENS = 8192
"""No call joins the batch while those in it hold this many tokens beyond their shared prefixes. If their
answers grow it to twice that, only the oldest goes on."""
BATCH_CALLS = 64
_FEW_TOKENS = 16


class _Slot:
    """A call in the batch."""

    def __init__(self, ticket: Ticket, start: Callable[[Ticket, list[Answer]], Steps]) -> None:
        self.begun: list[Answer] = []
        """Its answer, once there is one. Steps that held the slot itself would keep a cancelled call's memory."""
        self.ticket, self.steps = ticket, start(ticket, self.begun)
        self.context = Context()
        self.unread: list[int] = []
        self.advance(None)
        self.shared = self.context.length

    @property
    def is_live(self) -> bool:
        return bool(self.unread) and not self.ticket.abandoned

    def advance(self, logits: Tensor | None) -> None:
        try:
            self.context, self.unread = next(self.steps) if logits is None else self.steps.send(logits)
        except StopIteration as end:
            self.ticket.tell(end.value)
        except Exception as error:
            self.fail(error)

    def follow(self, guesses: list[list[int]], logits: Tensor) -> None:
        """Go on through the guesses that were read too, as far as the model chooses the same."""
        context = self.context
        context.length -= sum(map(len, guesses))
        self.advance(logits[0])
        for guess, row in zip(guesses, logits[1:], strict=True):
            if self.context is not context or self.unread != guess:
                return
            context.length, self.unread = context.length + len(guess), []
            self.advance(row)

    def fail(self, error: Exception) -> None:
        """End this call alone: the batch goes on."""
        failure = ProviderError(f"The local model failed: {error!r}")
        failure.__cause__, self.unread = error, []
        self.ticket.tell(failure)


def _size(batch: list[_Slot]) -> int:
    return sum(slot.context.length + len(slot.unread) - slot.shared for slot in batch)


def window_of(model: Any) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", 32_768)


class Engine:
    def __init__(self, network: Network, chat: ChatCodec) -> None:
        self.network = network
        self.chat = chat
        self.window = window_of(network.model)
        self._prefix = lru_cache(8)(self._read_prefix)

    @cached_property
    def _eyes(self) -> ImageCodec:
        return ImageCodec(self.network.model.name_or_path, self.chat)

    @torch.inference_mode()
    def serve(self, waiting: deque[Ticket]) -> None:
        """Answer calls until none is left. More may be added meanwhile."""
        batch: list[_Slot] = []
        while batch or waiting:
            while waiting and len(batch) < BATCH_CALLS and _size(batch) < BATCH_TOKENS:
                if not (ticket := waiting.popleft()).abandoned:
                    batch.append(_Slot(ticket, self._answer))
            if batch := [slot for slot in batch if slot.is_live]:
                self._step(batch if _size(batch) < 2 * BATCH_TOKENS else batch[:1])

    def _step(self, batch: list[_Slot]) -> None:
        feeds: dict[_Slot, Feed] = {}
        room = STEP_TOKENS
        # Answers under way go first, then inputs in the order that they came.
        for slot in sorted(batch, key=lambda slot: len(slot.unread) > _FEW_TOKENS):
            if room > 0:
                tokens = slot.unread if slot.context.pixels else slot.unread[:room]  # an image is read whole
                feeds[slot], slot.unread = (slot.context, tokens), slot.unread[len(tokens) :]
                room -= len(tokens)
        try:
            guesses = self._guesses(batch)
            logits = self.network.read([*feeds.values(), *((batch[0].context, each) for each in guesses)]).cpu()
        except Exception as error:
            for slot in feeds:
                slot.fail(error)
            return
        for slot, rows in zip(feeds, logits.view(len(feeds), 1 + len(guesses), -1), strict=True):
            if not slot.unread:
                slot.follow(guesses, rows)

    def _guesses(self, batch: list[_Slot]) -> list[list[int]]:
        """A pass for one call waits for the weights, and can read some more tokens in the same time."""
        slot, *others = batch
        if others or slot.unread or not slot.begun or not isinstance(self.network, PackedNetwork):
            return []
        return slot.begun[0].guesses(slot.ticket.request.sources)

    def _answer(self, ticket: Ticket, begun: list[Answer]) -> Steps:
        request = ticket.request
        detail = f"the input and the answer do not fit in the model's {self.window:,} tokens"
        if sum(len(message.content) for message in request.messages) > self.window * self.chat.spelling.longest:
            return Reply(stop=Stop.INPUT_TOO_LONG, detail=detail)  # not worth tokenizing
        has_images = any(message.images for message in request.messages)
        prompt, pixels = self._eyes.encode(request.messages) if has_images else (self.chat.encode(request.messages), {})
        if (room := self.window - len(prompt)) <= 0:
            return Reply(stop=Stop.INPUT_TOO_LONG, detail=detail)
        shared = () if has_images else self._shared_tokens(request, prompt)
        context, unread = self.network.fork(self._prefix(shared)), prompt[len(shared) :]
        context.pixels = pixels
        limit = min(request.max_tokens, room)
        answer = Answer(self.network, self.chat, limit, ticket.tell, request.logprobs, request.temperature)
        begun.append(answer)
        if request.mode is Mode.SCHEMA:
            matcher = matcher_for(request.answer.form.schema, request.sources, self.chat.vocabulary)
            reply = yield from answer.write_masked(context, unread, matcher)
            if reply.stop is Stop.COMPLETE and (path := answer.bent_quote(request.answer.form.schema)) is not None:
                # With no text, or a retry would be shown the stretch, and copy it.
                why = f"{show_path(path) or 'the answer'} must be copied from the input, which lacks the intended value"
                reply = Reply(stop=Stop.BROKEN, detail=why, invalid=True)
        else:
            reply = yield from answer.write_freely(context, unread)
        if reply.stop is Stop.LENGTH and room <= request.max_tokens:  # a higher limit would not help
            reply = Reply(reply.text, Stop.INPUT_TOO_LONG, detail=detail)
        return replace(reply, usage=Usage(len(prompt), len(answer.tokens)))

    def _shared_tokens(self, request: Request, prompt: list[int]) -> tuple[int, ...]:
        """The start of the prompt that does not depend on the call's own messages."""
        other = self.chat.encode([*request.messages[: request.shared], Message("user", "")])
        pairs = zip(prompt[:-1], other, strict=False)
        return tuple(token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    def _read_prefix(self, tokens: tuple[int, ...]) -> Context:
        context = Context()
        for start in range(0, len(tokens), STEP_TOKENS):
            self.network.read([(context, list(tokens[start : start + STEP_TOKENS]))])
        return context

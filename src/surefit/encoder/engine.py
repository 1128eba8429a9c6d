"""Answering the calls that wait for an encoder, many in each pass."""

from collections import deque
from collections.abc import Sequence

import torch

from surefit.encoder.decoding import decode
from surefit.encoder.model import text_of
from surefit.encoder.network import Network
from surefit.encoder.words import Words
from surefit.exchange import Reply
from surefit.local.worker import Ticket

_BATCH_CHARACTERS = 50_000


class Engine:
    def __init__(self, network: Network) -> None:
        self.network = network

    @torch.inference_mode()
    def answer(self, texts: Sequence[str]) -> list[Reply]:
        words = [Words(text) for text in texts]
        logits = self.network([self.network.windows(each) for each in words])
        return [decode(*each, self.network.fields) for each in zip(logits, words, strict=True)]

    def serve(self, waiting: deque[Ticket]) -> None:
        """Answer calls until none is left. More may be added meanwhile."""
        while waiting:
            batch, size = dict[Ticket, str](), 0
            while waiting and size < _BATCH_CHARACTERS:
                if not (ticket := waiting.popleft()).abandoned:
                    batch[ticket] = text_of(ticket.request)
                    size += len(batch[ticket])
            results: Sequence[Reply | Exception]
            try:
                results = self.answer([*batch.values()]) if batch else []
            except Exception as error:  # no caller may be left waiting
                results = [error] * len(batch)
            for ticket, result in zip(batch, results, strict=True):
                ticket.tell(result)

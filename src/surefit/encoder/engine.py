"""Answering the calls that wait for an encoder, many in each pass."""

from collections import deque
from collections.abc import Sequence

import torch

from surefit.base.errors import ProviderError
from surefit.encoder.decoding import decode
from surefit.encoder.model import text_of
from surefit.encoder.network import Network
from surefit.encoder.words import Words
from surefit.exchange import Reply, Stop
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
            for ticket, result in zip(batch, self._results([*batch.values()]) if batch else (), strict=True):
                ticket.tell(result)

    def _results(self, texts: Sequence[str]) -> Sequence[Reply | Exception]:
        """No caller is left waiting, and a text that breaks the encoder fails alone."""
        try:
            return self.answer(texts)
        except Exception as error:
            if len(texts) > 1:
                return [result for text in texts for result in self._results([text])]
            if texts[0] and isinstance(self._results([""])[0], Reply):
                return [Reply(stop=Stop.BROKEN, detail=f"the encoder failed on this input ({type(error).__name__})")]
            failure = ProviderError(f"The encoder failed: {error!r}")  # it takes no text at all, so no row is at fault
            failure.__cause__ = error
            return [failure]

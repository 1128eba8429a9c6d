"""Answering a row's requests with the replies that their models gave under another list of models."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from surefit.decide.steps import Send
from surefit.exchange import Stop
from surefit.exchange.outcome import Attempt
from surefit.runtime.senders import Sender


class SpareReplies(Sender):
    """Gives each reply once, in its order. A model is still asked in its turn, so the outcome is a fresh run's."""

    def __init__(self, attempts: Iterable[Attempt], own: Iterable[Attempt]) -> None:
        """`own` are the row's stored attempts, which may hold some of these replies already."""
        self._left = list(attempts)
        for taken in own:
            twins = (each for each in self._left if _is_for(each, taken) and each.reply.raw == taken.reply.raw)
            if twin := next(twins, None):
                self._left.remove(twin)

    def send(self, send: Send, endpoint: Hashable) -> Attempt | None:
        if spare := next((each for each in self._left if _is_for(each, send) and _serves(each, send)), None):
            self._left.remove(spare)
            reply = replace(spare.reply, is_reused=True)
            return replace(send.attempt(reply, spare.seconds), max_tokens=spare.max_tokens, examples=spare.examples)
        return None


def _is_for(spare: Attempt, asked: Attempt | Send) -> bool:
    return (spare.rank, spare.question) == (asked.rank, asked.question) and spare.reading in ("", asked.reading)


def _serves(spare: Attempt, send: Send) -> bool:
    request, reply = send.request, spare.reply
    is_cut_short = reply.stop is Stop.LENGTH and spare.max_tokens < request.max_tokens
    lacks_odds = request.logprobs and not (reply.has_odds or reply.tokens_withheld)
    return spare.mode is request.mode and not (is_cut_short or lacks_odds)

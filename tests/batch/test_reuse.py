"""Replies belong to a model and a request, whatever the list that the model stands in."""

import json
import random
import zlib

import pytest

from surefit import Extractor, Review, run_batch
from surefit.exchange import Reply, Usage
from surefit.model import Model

TEXTS = [f"text {number}" for number in range(8)]


def tries_needed(name, text):
    """1, 2, or 3, which is more than a model gets."""
    return zlib.crc32(f"{name} {text}".encode()) % 3 + 1


class Named(Model):
    def __init__(self, name, sent):
        self.name, self._sent = name, sent

    def send(self, request):
        text = next(each.content for each in request.messages if each.content in TEXTS)
        turn = 1 + sum(each.role == "assistant" for each in request.messages)
        self._sent.append((self.name, text, turn))
        reply = json.dumps({"by": self.name}) if turn >= tries_needed(self.name, text) else "No idea."
        return Reply(reply, usage=Usage(1, 0))


@pytest.mark.parametrize("seed", range(6))
def test_any_change_of_the_list_pays_only_for_new_requests_and_ends_as_a_fresh_run(ledger, seed):
    chance, sent, needed = random.Random(seed), [], set()
    for _ in range(6):
        names, before = chance.sample("ABCD", chance.randint(1, 3)), len(sent)
        texts = chance.sample(TEXTS, len(TEXTS))
        rows = [{"id": text, "text": text} for text in texts] if seed % 2 else texts
        extract = Extractor(
            {"by": str}, [Named(name, sent) for name in names], retries=1, fallback=Review(), ledger=ledger
        )
        batch = run_batch(extract, rows)
        for text, outcome in zip(texts, batch, strict=True):
            winner = None
            for name in names:
                needed.update((name, text, turn) for turn in (1, 2) if turn <= tries_needed(name, text))
                if tries_needed(name, text) < 3:
                    winner = {"by": name}
                    break
            assert outcome.data == winner
        assert sorted(sent) == sorted(needed)
        paid = batch.ledger.query("SELECT total(is_paid) FROM run_attempts WHERE run = ?", (batch.run.id,))[0][0]
        assert batch.tally.tokens == paid == len(sent) - before

"""Replies belong to a model and a request, whatever the list that the model stands in."""

import json
import random
import zlib

import pytest

from surefit import Agent, Extractor, Review, run_batch
from surefit.exchange import Mode, Reply, Usage
from surefit.model import Model
from surefit.testing import calls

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


class Refunding(Model):
    name, modes = "refunding", (Mode.AGENT,)

    def send(self, request):
        return Reply('{"done": true}') if request.messages[-1].role == "tool" else calls(("refund", {}))


def test_with_no_ids_an_agents_tool_results_serve_only_their_own_table(tmp_path, ledger):
    def refund() -> str:
        done.append(1)
        return "ok"

    def refunds(name, *rows, **options):
        done.clear()
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text("text,customer\n" + "\n".join(rows))
        batch = run_batch(agent, path, ledger=ledger, column="text", **options)
        assert all(outcome.value == {"done": True} for outcome in batch)
        return len(done)

    done = []
    agent = Agent({"done": bool}, Refunding(), tools=[refund], version="1")
    rows = ["cancel,Ann", "cancel,Bo", "late,Cy"]
    assert refunds("a/monday.csv", *rows, limit=1) == 1
    assert refunds("a/monday.csv", *rows) == 2
    assert refunds("a/tuesday.csv", *rows) == 3
    assert refunds("a/monday.csv", *rows[::-1]) == 0
    assert refunds("a/monday.csv", "lost,Di", *rows, "cancel,Ed") == 2
    (tmp_path / "a").rename(tmp_path / "b")
    assert refunds("b/monday.csv", *rows) == 0
    assert refunds("b/monday.csv", "cancel,Flo", "cancel,Gus", "late,Cy") == 3

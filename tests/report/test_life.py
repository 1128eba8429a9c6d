"""A job's life in random steps, beside `life.Truth`. SUREFIT_LIVES=300 tries more of them."""

import json
import os
import random
from collections import defaultdict

import pytest

from surefit import Extractor, Review, run_batch
from surefit.exchange import Reply, Usage
from surefit.ledger import Ledger
from surefit.ledger.erase import forget
from surefit.model import Model
from surefit.report import report
from surefit.review import Conflict, Queue
from tests.report.life import Job, Key, Truth, figures

PRICE = 0.01
TEXTS = ["refund my last order", "cancel it", "我要退款"]
NUMBERED = ["no comment", "fine", "no comment", "no comment", "很好", "fine"]
LABEL = {"type": "string"}
FIELDS = {
    "plain": {"label": LABEL},
    "described": {"label": LABEL | {"description": "What it is about"}},
    "wider": {"label": LABEL, "size": {"type": "integer"}},
}


class Answers(Model):
    def __init__(self, job, sent):
        self.name, self._job, self._sent = f"testing:{job.model}", job, sent

    def send(self, request):
        self._sent.append(request)
        text, *feedback = [message.content for message in request.messages if message.role == "user"]
        status, value = self._job.answer(text)
        is_valid = status == "first_pass" or (status == "rescued" and feedback)
        return Reply(json.dumps(value) if is_valid else "Sorry?", usage=Usage(9, 1, PRICE))


class Life:
    def __init__(self, ledger, seed):
        self.ledger, self.dice, self.truth, self.job, self.sent = ledger, random.Random(seed), Truth(), Job(), []
        self.tickets = {f"T{n}": Key(f"T{n}", self.dice.choice(TEXTS)) for n in range(6)}
        self.callers = {f"C{n}": Key(f"C{n}", self.dice.choice(TEXTS), f"user {n % 2}") for n in range(4)}
        self.batches, self.calls, self.censuses = {}, defaultdict(list), set()
        self.step = 0

    def extractor(self):
        fields = FIELDS[self.job.contract]
        schema = {"type": "object", "properties": fields, "required": list(fields)}
        options = {"instructions": self.job.prompt, "retries": 1, "fallback": Review(), "ledger": self.ledger}
        return Extractor(schema, Answers(self.job, self.sent), name="tickets", **options)

    def run(self):
        has_ids, is_scored = self.dice.random() < 0.7, self.dice.random() < 0.2
        keys = list(self.tickets.values()) if has_ids else [Key("", text) for text in NUMBERED]
        label = self.job.fitted({"label": f"a on {keys[0].text}"})
        table = [({"id": key.id} if has_ids else {}) | {"text": key.text, "right": label} for key in keys]
        batch = run_batch(self.extractor(), table, expected="right" if is_scored else None)
        rows = self.settled(batch, [self.truth.settle(self.job, key, n, is_scored) for n, key in enumerate(keys)])
        self.batches[batch.run.id] = self.job, rows
        if is_scored:
            wrong = sum(row.answer != label for row in rows)
            assert batch.report().to_json()["score"] == {"checked": len(rows), "wrong": wrong}

    def call(self):
        key = self.dice.choice(list(self.callers.values()))
        outcome = self.extractor()(key.text, id=key.id, context={"user": key.user})
        with Ledger(self.ledger) as ledger:
            self.calls[ledger.run().id] += self.settled([outcome], [self.truth.settle(self.job, key)])

    def settled(self, outcomes, expected):
        got = [(outcome.status, outcome.value if outcome.has_value else None) for outcome in outcomes]
        assert got == [(row.status, row.value) for row, _ in expected]
        assert len(self.sent) == sum(requests for _, requests in expected)
        self.sent.clear()
        return [row for row, _ in expected]

    def edit(self):
        """A ticket gets another text, or a caller's id comes from another user."""
        rows, part = self.dice.choice([(self.tickets, "text"), (self.callers, "user")])
        id = self.dice.choice(list(rows))
        rows[id] = rows[id]._replace(**{part: f"{part} {self.step}"})

    def change(self):
        choices = {"model": "ab", "prompt": ["Label it.", "Be exact."], "contract": list(FIELDS)}
        part = self.dice.choice(list(choices))
        self.job = self.job._replace(**{part: self.dice.choice(choices[part])})

    def review(self):
        """Two people open a row. One decides, and the other must then be stopped."""
        with Queue(self.ledger, reviewer="one") as one, Queue(self.ledger, reviewer="two") as two:
            current = {*self.tickets.values(), *self.callers.values()}
            items = {key: item for key, item in self.queued(one).items() if key in current or not key.id}
            if not items:
                return
            key = self.dice.choice(sorted(items))
            item, known = items[key], self.truth.items[key]
            sizes = {"size": 2} if "size" in item.run.job.schema["properties"] else {}
            if known.state in ("resolved", "dismissed"):
                one.reopen(item)
                self.truth.decide(key, "reopened")
            elif known.state == "waiting" and self.dice.random() < 0.3:
                one.dismiss(item, "cannot tell")
                self.truth.decide(key, "dismissed")
            else:
                confirms = known.latest.value and self.dice.random() < 0.5
                value = known.latest.value if confirms else {"label": f"only for {key} at {self.step}", **sizes}
                one.resolve(item, value)
                self.truth.decide(key, "resolved", value)
            with pytest.raises(Conflict):
                two.resolve(item, {"label": "too late", **sizes})

    def sample(self):
        run, count = max(self.batches), self.dice.choice([1, 2, 99])
        keys = {row.key for row in self.batches[run][1] if self.truth.items[row.key].state == "accepted"}
        with Queue(self.ledger) as queue:
            assert queue.sample(count, run) == min(count, len(keys))
            drawn = {key for key, item in self.queued(queue).items() if item.state == "waiting"} & keys
        assert len(drawn) == min(count, len(keys))
        for key in drawn:
            self.truth.items[key].is_sampled = True
        self.censuses = {run} if count == 99 else set()

    def forget(self):
        if ids := sorted({key.id for key in self.truth.items if key.id}):
            id = self.dice.choice(ids)
            with Ledger(self.ledger) as ledger:
                forget(ledger, [id])
            self.truth.forget(id)
            for rows in (*(rows for _, rows in self.batches.values()), *self.calls.values()):
                rows[:] = [row for row in rows if row.key.id != id]

    def queued(self, queue):
        return {
            Key(item.id if isinstance(item.id, str) else "", item.text, item.cells.get("user", "")): item
            for state in ("waiting", "resolved", "dismissed", "accepted")
            for item in queue.items(state=state)
        }

    def check(self):
        with Queue(self.ledger) as queue:
            found = self.queued(queue)
            current = [key for key in self.truth.items if not key.id or key in (self.tickets | self.callers).values()]
            assert found.keys() == self.truth.items.keys()
            assert {key: found[key].state for key in current} == {key: self.truth.items[key].state for key in current}
            runs = {run: rows for run, (_, rows) in self.batches.items()} | self.calls
            for run in {max(runs), self.dice.choice(list(runs)), *self.censuses}:
                if runs[run]:
                    self.check_report(report(queue.ledger, run), runs[run])

    def check_report(self, found, rows):
        data, (counts, rates, requests) = found.to_json(), figures(rows)
        assert {name: data[name] for name in counts} == counts
        assert {name: rate["share"] for name, rate in data["rates"].items() if name != "repaired"} == rates
        assert data["usage"]["requests"] == sum(row.requests for row in rows)
        assert requests is None or f"${requests * PRICE * 10_000:,.2f} a day" in str(found)
        if data["run"] in self.censuses:
            audit = tuple(data["audit"].get(name, 0) for name in ("checked", "wrong", "unchecked"))
            assert audit == self.truth.census(*self.batches[data["run"]])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SUREFIT_LIVES", "3"))))
def test_a_jobs_life(ledger, seed):
    life = Life(ledger, seed)
    random.seed(seed)  # which rows an audit draws
    steps = {life.run: 5, life.call: 5, life.review: 10, life.sample: 2, life.change: 2, life.edit: 2, life.forget: 1}
    for step in [life.run, *life.dice.choices(list(steps), list(steps.values()), k=50)]:
        life.step += 1
        print(life.step, step.__name__, life.job)
        step()
        life.check()

"""Small runs whose replies each test writes out."""

import json

from surefit import Extractor
from surefit.batch import run_batch
from surefit.exchange import Usage
from surefit.model import Model
from surefit.report import report
from surefit.testing import Reply, Stop

SCHEMA = {
    "type": "object",
    "properties": {"degrees": {"type": "number"}, "wind": {"type": ["string", "null"]}},
    "required": ["degrees"],
}
GOOD, BAD = '{"degrees": 1}', '{"degrees": "warm"}'
OUTAGE = [Reply(stop=Stop.UNAVAILABLE, wait=0)] * 5


class InTurn(Model):
    """Gives its replies in order. Unlike `Scripted`, it is the same model whatever they are."""

    def __init__(self, replies, name="testing:in-turn", **abilities):
        self.replies, self.name = iter(replies), name
        vars(self).update(abilities)

    def send(self, request):
        reply = next(self.replies)
        if isinstance(reply, Exception):
            raise reply
        return reply if isinstance(reply, Reply) else Reply(reply if isinstance(reply, str) else json.dumps(reply))


def paid(text, stop=Stop.COMPLETE):
    return Reply(text, stop, usage=Usage(90, 10, 0.01))


def run(rows, ledger=None, schema=SCHEMA, abilities=(), texts=None, **options):
    """Each row is the list of its replies."""
    model = InTurn([reply for row in rows for reply in row], **dict(abilities))
    extractor = Extractor(schema, **{"model": model, "retries": 1, **options})
    texts = texts or [f"row {number}" for number in range(len(rows))]
    return run_batch(extractor, texts, ledger=ledger, concurrency=1)


def advice(batch):
    return {(each.kind, each.field): each.remedy for each in report(batch.ledger).advice}

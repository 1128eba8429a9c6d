import json

from surefit import Extractor
from surefit.exchange.outcome import NO_VALUE
from surefit.ledger import Ledger, labels
from surefit.review import Queue


def extractor(ledger, **answer):
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in answer}}
    return Extractor(schema, lambda messages: json.dumps(answer), ledger=ledger, name="counts")


def test_labels_follow_the_contracts_fields(ledger):
    extractor(ledger, n=1, old=1)("text", id="a")
    queue, store = Queue(ledger), Ledger(ledger)
    queue.sample(1)
    queue.resolve("a", {"n": 7, "old": 7})

    narrower, wider = extractor(ledger, n=1), extractor(ledger, n=1, old=1, new=2)
    assert labels.reviewed(store, narrower.job) == [("text", {"n": 7})]
    assert labels.audited(store, narrower.job) == [("text", {}, {"n": 7})]
    assert labels.reviewed(store, wider.job) == []

    wider("text", id="a")
    assert labels.reviewed(store, wider.job) == [("text", {"n": 7, "old": 7, "new": 2})]
    assert labels.audited(store, wider.job) == [("text", {}, NO_VALUE)]

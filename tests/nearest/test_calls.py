"""Nearest examples as a model is shown them."""

from surefit import Extractor
from surefit.batch import run_batch
from surefit.review import Queue
from surefit.testing import Scripted

CITY = {"city": str}
POOL = [
    ("Book a table in Lisbon", {"city": "Lisbon"}),
    ("Will it rain in Oslo?", {"city": "Oslo"}),
    ("北京明天下雨吗", {"city": "北京"}),
]


def shown(request):
    return [message.content for message in request.messages[1:-1]]


def test_each_call_gets_its_own_examples_after_a_shared_start():
    model = Scripted({"city": "Bergen"}, {"city": "上海"}, {"city": "Oslo"})
    extract = Extractor(CITY, model, examples=POOL, nearest=1)
    for text in ("Will it rain in Bergen?", "上海明天下雪吗", "will it rain in oslo?"):
        extract(text)
    assert [shown(request) for request in model.requests] == [
        ["Will it rain in Oslo?", '{"city": "Oslo"}'],
        ["北京明天下雨吗", '{"city": "北京"}'],
        ["Book a table in Lisbon", '{"city": "Lisbon"}'],
    ]
    assert len({request.messages[: request.shared] for request in model.requests}) == 1
    assert model.requests[0].shared == 1


def test_a_correction_is_shown_to_later_rows_and_discards_no_reply(ledger):
    model = Scripted({"city": "Paris"}, {"city": "Rome"}, {"city": "Texas"})
    rows = [{"id": 1, "text": "Flights to Paris, Texas"}, {"id": 2, "text": "Hotels near Rome"}]

    def run(rows, pool):
        run_batch(Extractor(CITY, model, examples=pool, nearest=1, learn=True), rows, ledger=ledger, concurrency=1)

    run(rows, POOL[:2])
    with Queue(ledger, CITY) as queue:
        queue.resolve(1, {"city": "Paris, Texas"})
    run([*rows, {"id": 3, "text": "Flights to Athens, Texas"}], POOL)
    assert len(model.requests) == 3
    assert shown(model.requests[2]) == ["Flights to Paris, Texas", '{"city": "Paris, Texas"}']

from surefit import Extractor, Review
from surefit.ledger import labels
from surefit.replay import export
from surefit.review import Queue


def test_a_correction_of_a_renamed_field_waits_with_the_rest_filled_in(ledger, tmp_path):
    def extractor(field):
        schema = {"type": "object", "properties": {"n": {"type": "integer"}, field: {"type": "integer"}}}
        return Extractor(schema, lambda _: f'{{"n": 9, "{field}": 99}}', name="t", ledger=ledger, fallback=Review())

    extractor("total")("text", id=1)
    Queue(ledger).resolve(1, {"n": 1, "total": 12})
    renamed = extractor("amount")
    assert renamed("text", id=1).reason == "schema"

    (item,) = (queue := Queue(ledger)).items()
    assert item.draft == {"n": 1, "amount": 12}
    assert [(each.path, "12" in each.message) for each in item.draft_problems] == [("amount", True)]
    assert labels.reviewed(queue.ledger, renamed.job) == []
    assert [case.expected for case in export(ledger, tmp_path / "set.jsonl").cases.cases.values()] == [{"n": 1}]

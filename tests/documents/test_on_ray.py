import pytest

from surefit import Extractor, run_batch
from surefit.ledger import Ledger
from surefit.ledger.documents import text_of
from tests.documents.making import pdf
from tests.documents.test_batches import FILLER, SCHEMA, totals_in

ray = pytest.importorskip("ray")

from surefit.ray import RayEngine, connected, extract  # noqa: E402


def test_workers_read_and_split_files_and_the_ledger_keeps_their_text(tmp_path, server, ledger, monkeypatch):
    monkeypatch.setenv("RAY_worker_niceness", "0")
    server.answer = lambda body: totals_in(body["messages"][-1]["content"])
    paths = [pdf(tmp_path / "a.pdf", "Total 1", FILLER, "Total 2", password="sesame"), tmp_path / "missing.pdf"]
    extractor = Extractor(SCHEMA, "openai:m", base_url=server.url, api_key="sk-test", split=600, password="sesame")
    with connected():
        found, missing = run_batch(extractor, paths, ledger=ledger, engine=RayEngine(1))
        dataset = ray.data.from_items([{"path": str(path)} for path in paths])
        rows = extract(dataset, extractor, file_column="path", allow_outside=True, workers=1).take_all()
    assert (found.value, found.spans["totals[1]"].page, missing.reason) == ({"totals": [1, 2]}, 3, "unreadable")
    assert text_of(Ledger(ledger), found.input).endswith("Total 2")
    assert {row["totals"] or row["reason"] for row in rows} == {"[1, 2]", "unreadable"}

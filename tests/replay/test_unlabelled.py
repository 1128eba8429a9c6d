from surefit import Extractor, run_batch
from surefit.replay import export, replay
from surefit.testing import Scripted

N = {"n": int}


def test_a_pass_says_how_many_new_values_no_label_has_judged(tmp_path):
    ledger, path = tmp_path / "surefit.db", tmp_path / "regression.jsonl"
    for text, replies in {"retried": ["Hm.", {"n": 1}], "lost": ["Hm.", "Hm."]}.items():
        run_batch(Extractor(N, Scripted(*replies), retries=1), [{"id": text, "text": text}], ledger=ledger)
        export(ledger, path)

    def last_line(n):
        return str(replay(path, Extractor(N, Scripted({"n": n}, {"n": n})), live=True)).splitlines()[-1]

    assert last_line(1) == "Passed: no case got worse. But 1 case got a new value that no label has judged."
    assert last_line(2) == "Passed: no case got worse. But 2 cases got a new value that no label has judged."

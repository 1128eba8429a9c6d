import json
import shlex

import pytest

from surefit.review import Queue
from tests.command import run_surefit
from tests.review import shop
from tests.review.shop import BAD, GOOD, ORDERS, outcomes, run


@pytest.fixture
def review(tmp_path):
    def review(*arguments, input=None):
        return run_surefit("review", *arguments, cwd=tmp_path, input=input)

    return review


def test_a_missing_ledger_is_refused(review, ledger):
    done = review("list")
    assert (done.returncode, "no ledger at surefit.db" in done.stderr, ledger.exists()) == (2, True, False)


def test_listing_and_deciding(review, ledger):
    rows = {"007": ("A1 杭州\x1b[2J", BAD), 8: ("hello", "Hello!")}
    run(ledger, rows)
    listed = json.loads(review("list", "--json").stdout)
    assert [(each["id"], each["reason"], each["draft"]) for each in listed] == [
        ("007", "schema", BAD),
        (8, "no_json", None),
    ]
    printed = review("list", "--field", "price").stdout
    assert "price: Must be at least 0." in printed and "hello" not in printed and "\x1b" not in printed

    for value, says in ((json.dumps(BAD), "at least 0"), ('{"price": 1, "price": 2}', "two values")):
        done = review("resolve", "007", value)
        assert (done.returncode, says in done.stderr) == (2, True)
    assert review("resolve", "007", "-", input=json.dumps(GOOD)).returncode == 0
    assert review("dismiss", "8", "--reason", "spam").returncode == 0
    assert json.loads(review("list", "--json").stdout) == []
    assert review("reopen", "8").returncode == 0
    assert outcomes(run(ledger, rows))["007"] == ("reviewed", GOOD)


def test_a_python_contract_is_named_again(review, ledger):
    run(ledger, {1: ("an order", {"total": 0, "day": "2026-01-05"})}, ORDERS)
    value = '{"total": 5, "day": "2026-01-05"}'
    done = review("resolve", "1", value)
    assert (done.returncode, "--schema" in done.stderr) == (2, True)
    assert review("resolve", "1", value, "--schema", f"{shop.__file__}:ORDERS").returncode == 0


def test_an_import_with_a_bad_row_says_where_and_exits_2(review, ledger, tmp_path):
    run(ledger, {1: ("A1", BAD), 2: ("A1 too", BAD)})
    review("export", "sheet.csv")
    sheet = tmp_path / "sheet.csv"
    sheet.write_bytes(sheet.read_bytes().replace(b",-1,", b",1,", 1).replace(b",-1,", b",-2,"))
    done = review("import", "sheet.csv")
    assert done.returncode == 2
    assert "line 3, id 2" in done.stderr and "1 resolved, 0 dismissed, 1 refused" in done.stderr


def test_auditing_and_exporting_labels(review, ledger):
    run(ledger, {"007": ("A1 at 3.5", GOOD), 2: ("A1", BAD)})
    assert "1 accepted row of run 1 in the queue, which is all" in review("sample", "5").stderr
    (row,) = json.loads(review("list", "--json", "--reason", "audit").stdout)
    assert review("resolve", row["id"], json.dumps(row["draft"])).returncode == 0
    assert [row["id"] for row in json.loads(review("list", "--json", "--state", "resolved").stdout)] == ["007"]
    labels = ledger.with_name("labels.jsonl")
    assert review("export", "--labelled", labels).returncode == 0
    assert json.loads(labels.read_text()) == {"id": "007", "text": "A1 at 3.5", "expected": GOOD}


def test_a_labelled_export_replaces_only_an_earlier_export(ledger, tmp_path):
    def export():
        return run_surefit("review", "export", "--labelled", file, "--ledger", ledger).returncode

    run(ledger, {1: ("A1 costs 3.5", GOOD)})
    queue, file = Queue(ledger), tmp_path / "labels.jsonl"
    for price in (1, 2):
        queue.reopen(1)
        queue.resolve(1, GOOD | {"price": price})
        assert (export(), json.loads(file.read_text())["expected"]["price"]) == (0, price)
    for foreign in ({"text": "mine", "expected": GOOD}, {"id": 1, "text": "mine", "expected": GOOD}):
        file.write_text(json.dumps(foreign))
        assert (export(), json.loads(file.read_text())) == (2, foreign)


def test_the_command_that_an_export_suggests_imports_it(review, tmp_path):
    run(tmp_path / "our shop.db", {1: ("A1", BAD)})
    suggested = review("export", "my sheet.csv", "--ledger", "our shop.db").stderr.split("`")[1]
    done = review(*shlex.split(suggested)[2:])
    assert (done.returncode, "1 untouched" in done.stderr) == (0, True)

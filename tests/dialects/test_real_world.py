import gzip
import json
from contextlib import suppress

import pytest

from surefit import Contract, ContractError
from surefit.dialects import OPENAI, adapt
from surefit.exchange import Mode
from tests.dialects.checks import DECODING, assert_faithful, with_abstention


@pytest.fixture(scope="module")
def rows(shared):
    with gzip.open(shared / "schemas/real-world.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def share_sent(rows, dialect, may_abstain=False):
    sent = 0
    for row in rows:
        with suppress(ContractError):  # one schema is invalid in its own draft
            contract = Contract(row["schema"]).closed()
            schema = with_abstention(contract.outline) if may_abstain else contract.outline
            if form := adapt(schema, dialect, Mode.SCHEMA):
                values = [test["data"] for test in row["tests"] if test["valid"] and contract.fits(test["data"])]
                assert_faithful(form, dialect, contract, values)
                sent += 1
    return sent / len(rows)


def test_nearly_all_go_out_in_openais_strict_mode(rows):
    assert share_sent(rows, OPENAI) > 0.94


def test_the_offer_to_abstain_costs_few(rows):
    assert share_sent(rows[::5], OPENAI, may_abstain=True) > 0.9


@pytest.mark.parametrize("dialect", [each for each in DECODING if each is not OPENAI], ids=lambda each: each.name)
def test_a_sample_in_every_other_dialect(rows, dialect):
    assert share_sent(rows[::20], dialect) > 0.6

import json

import pytest

from surefit import ParseError, parse
from surefit.reader import same
from tests.reader.support import CASES, check_any_text, data_of


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_labelled_case(case):
    check_any_text(case["text"])
    try:
        value = parse(case["text"], case["schema"]).value
    except ParseError as error:
        assert case["expect"] == "either" or error.reason == case.get("reason"), error
    else:
        assert case["expect"] != "reject"
        assert same(value, case["value"])


def test_valid_json_reads_as_in_the_standard_library(shared):
    for line in (shared / "replies" / "valid-json.jsonl").read_bytes().splitlines():
        case = json.loads(line)
        check_any_text(case["text"])
        if case["id"] == "y_object_duplicated_key":
            with pytest.raises(ParseError, match="ambiguous"):
                data_of(case["text"])
        else:
            assert repr(data_of(case["text"], schemas=[{}])) == repr(json.loads(case["text"]))

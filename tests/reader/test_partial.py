import itertools
import json
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefit.reader import PartialReader, partial
from tests.reader.strategies import containers, dress, seeded
from tests.reader.support import snapshots


def grows_into(part, whole):
    """All of `part` is as in `whole`, but that its last value may be unfinished."""
    if type(part) is not type(whole):
        return False
    if isinstance(part, dict):
        return list(part) == list(whole)[: len(part)] and grows_into(list(part.values()), list(whole.values()))
    if isinstance(part, list) and part:
        last = len(part) - 1
        return last < len(whole) and repr(part[:last]) == repr(whole[:last]) and grows_into(part[last], whole[last])
    return whole[: len(part)] == part if isinstance(part, str | list) else part == whole


@seeded
@given(containers, st.integers().map(random.Random))
def test_snapshots_grow_to_the_value_however_the_reply_is_split(item, rng):
    value = {"item": item}
    body = dress(value, rng)
    text = "<think>{'a': [1, 2]}</think>By [1], {name} isn't it:\n```json\n" + body + '\n```\n{"b": 2}'
    cuts = sorted(rng.sample(range(len(text)), 8))
    for chunks in (text, [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]):
        seen = snapshots(chunks)
        assert repr(seen[-1]) == repr(value)
        assert all(a != b and grows_into(a, b) for a, b in pairwise(seen))


def test_nothing_shows_half_read():
    chunks = ['{"na', 'me": "苏', "\\ud83d", '\\ude80", "n": 1', "2", '.5, "ok": tr', "ue", "}"]
    name = {"name": "苏🚀"}
    assert snapshots(chunks) == [{"name": "苏"}, name, {**name, "n": 12.5}, {**name, "n": 12.5, "ok": True}]


@pytest.mark.parametrize(
    "rest",
    ["12，500}", "1,000}", "12 kg}", "3#楼\n}", "1/2}", "1e999}", "007}", "NaN}", "nullable}", "9" * 5000 + "}"],
    ids=lambda rest: rest[:10],
)
def test_a_doubtful_scalar_never_shows(rest):
    assert snapshots('{"a": 1, "b": ' + rest) == [{"a": 1}]


@pytest.mark.parametrize("rest", ['\\frac"}', '\\q"}', '\\ud83d oops"}', '"y"}', '", "a": "z"}'])
def test_it_goes_quiet_at_what_it_cannot_follow(rest):
    assert snapshots('{"a": "x' + rest)[-1] == {"a": "x"}


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("{}", [{}]),
        ("[]", [[]]),
        ("42", []),
        ('{{"a": [', [{"a": []}]),
        ('{"a": ?, "b": {"c": 1}}', []),
        ('<think>{"a": "b"}', []),
    ],
)
def test_small_replies(text, seen):
    assert snapshots(text) == seen


def test_depth_is_bounded():
    assert json.dumps(snapshots(["[0," * 5000])).count("[") == 201


def test_the_snapshots_of_a_long_value_add_up_to_a_multiple_of_it(monkeypatch):
    monkeypatch.setattr(partial.time, "monotonic", lambda: 0.0)

    def total(count):
        value = [{"id": index} for index in range(count)]
        seen = snapshots(json.dumps(value))
        assert seen[-1] == value
        return sum(map(len, seen))

    assert total(3000) < 12 * total(300)


def test_a_long_value_that_arrives_slowly_shows_each_step(monkeypatch):
    monkeypatch.setattr(partial.time, "monotonic", itertools.count(step=0.02).__next__)
    assert len(snapshots(['["' + "x" * 5000, *"abc"])) == 4


def test_each_snapshot_is_its_own_copy():
    snapshot = PartialReader().feed('{"a": ["x"')
    snapshot()["a"].clear()
    assert snapshot() == {"a": ["x"]}

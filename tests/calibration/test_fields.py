import json

import pytest

from surefit.calibration.features import fields_of, spellings
from surefit.exchange.messages import Reply, Token, ToolCall


def doubted(text, data, piece="杭", **reply):
    """The fields whose own tokens, or lead, hold the one doubtful token: the second byte of `piece`."""
    raw = Reply(text, **reply).raw.encode()
    at = raw.rindex(piece.encode()) + 1
    tokens = tuple(Token(1, -1.0 if index == at else 0.0) for index in range(len(raw)))
    found = spellings(Reply(text, tokens=tokens, **reply), data)
    assert found.keys() == fields_of(data).keys()
    return {path for path, (value, lead) in found.items() if (value or lead).alone or lead.alone}


@pytest.mark.parametrize(
    "text",
    [
        '{"名": "苏州", "to": "杭州", "n": 3}',
        "<think>{'to': '杭'}</think>好的：\n```json\n{名：'苏州'， /* 注 */ to：“杭州”\n n: 3,}\n```",
        '{"answer": {"n": 3, "to": "杭州", "名": "苏州"}}',
        '{"名": "苏州", "gone": null, "entries": [{"key": "to", "value": "杭州"}, {"key": "n", "value": 3}]}',
        '{"entries": [{"key": "名", "value": "苏州"}, {"key": "to", "value": "杭州"}, {"key": "n", "value": 3}]}',
    ],
)
def test_a_token_is_traced_to_its_field_through_repairs_and_dialects(text):
    assert doubted(text, {"名": "苏州", "to": "杭州", "n": 3}) == {("to",)}


def test_items_are_told_apart():
    data = [{"to": "苏州"}, {"to": "杭州"}]
    assert doubted(json.dumps({"answer": data}, ensure_ascii=False), data) == {(1, "to")}


def test_a_tool_call_follows_the_text():
    call = ToolCall("1", "final_answer", '{"a": "苏", "b": "杭"}')
    assert doubted("好", {"a": "苏", "b": "杭"}, tool_calls=(call,)) == {("b",)}


def test_a_field_that_is_left_out_shares_the_doubt_of_the_key_in_its_place():
    data = {"a": 1, "b": None, "next": 2, "d": None}
    assert doubted('{"a": 1, "next": 2}', data, "next") == {("b",), ("next",)}


def test_a_list_answers_for_its_end_and_a_number_for_what_follows_it():
    assert doubted('{"a": ["x"], "b": 2}', {"a": ["x"], "b": 2}, '"]') == {("a",)}
    assert doubted('{"a": 12, "b": 2}', {"a": 12, "b": 2}, "2,") == {("a",)}


def test_what_was_written_inside_a_string_shares_its_tokens():
    assert doubted('{"n": 1, "a": "[\\"杭\\"]"}', {"n": 1, "a": ["杭"]}) == {("a", 0)}

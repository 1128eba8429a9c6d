import pytest

from surefit.reader import leaks_call

ARGUMENTS = '{"order": "A17"}'
CALL = f'{{"name": "track", "arguments": {ARGUMENTS}}}'


def leaks(text):
    return leaks_call(text.replace("@", ARGUMENTS), ["track", "cancel"], "final_answer")


@pytest.mark.parametrize(
    "text",
    [
        "[TOOL_CALLS]track[ARGS]@",
        "[TOOL_CALLS]invented[ARGS]@",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.track:0<|tool_call_argument_begin|>@<|tool_call_end|>",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>track\n```json\n@\n```<｜tool▁call▁end｜>",
        '<｜DSML｜invoke name="track"><｜DSML｜parameter name="q">@</｜DSML｜parameter>',
        "<function=track>@</function>",
        "<tool_call>\n<function=track>\n<parameter=order>\nA17\n</parameter>\n</function>\n</tool_call>",
        '<minimax:tool_call><invoke name="track"><parameter name="ids">["a"]</parameter>',
        "<|channel|>commentary to=functions.track <|constrain|>json<|message|>@",
        "<start_function_call>call:track{order: 'A17'}<end_function_call>",
        "✿FUNCTION✿: track\n✿ARGS✿: @",
        "Thought: I must look.\nAction: track\nAction Input: @",
        f"<|python_tag|>{CALL}",
        *[CALL, f"[{CALL}]", f'{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}'],
        *["track\n@", "functions.track:0 @", "track(@)", "track@", '[track(ids=["a"])]', "<track>@</track>"],
        *["Calling `track` with arguments: @", "我将调用track工具，参数：@"],
        "<function=final_answer>@</function><function=cancel>@</function>",
    ],
)
def test_a_call_in_any_spelling_is_noticed(text):
    assert leaks(text)


@pytest.mark.parametrize(
    "text",
    [
        *["@", "```json\n@\n```<|im_end|>", "I used track, and here is the answer: @", "The track: @", "No idea."],
        "<think>I could write <tool_call>track(1)</tool_call></think>@",
        '{"note": "[TOOL_CALLS]track[ARGS]{} is how it calls track(x)"}',
        '{"name": "track", "length": 400}',
        "<function=final_answer>@</function>",
    ],
)
def test_an_answer_may_speak_of_tools(text):
    assert not leaks(text)

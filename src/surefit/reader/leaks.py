"""Notice a tool call that a server failed to parse, and left in a reply's text."""

import re
from collections.abc import Collection

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json
from surefit.reader.patterns import pattern
from surefit.reader.reading import read

_MARKER = pattern(
    r"(?i)(?:[<\[]|```)[\w:/|｜▁]{0,20}?(?:tool|function|action)s?[_▁ -]?(?:call|use|code|request|sep|start|name)"
    r"|<[\w:|｜]{0,20}?(?:function|invoke|tool)(?:=|>| name=)"
    r"|<\|(?:python_tag|python_start|call)\|>|<\|?start_action|\bto=\w+\.|\bfunctools\[|✿FUNCTION✿|\bAction Input:"
)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input", "tool_input")
_WRAPPER_KEYS = ("function", "function_call", "functionCall", "tool_call", "tool_calls", "tool_uses")


def leaks_call(text: str, tools: Collection[str], answer: str) -> bool:
    """Whether `text` calls a tool, in any vendor's spelling. A call of the tool named `answer` alone is no leak.

    Reasoning and the strings of a value may speak of calls freely.
    """
    if not tools:
        return False
    try:
        reading = read(text, accepts=lambda data: isinstance(data, dict))
    except ParseError:
        return bool(_MARKER.search(text) or _written_call(tools).search(text))
    around = "".join(text[start:end] + "\0" * (end == reading.start) for start, end in reading.skipped)
    if _MARKER.search(around):
        named = set(re.findall(r"[\w-]+", around))
        return answer not in named or not named.isdisjoint(tools)
    return bool(_written_call(tools).search(around)) or _is_call(reading.data, tools)


def _written_call(tools: Collection[str]) -> re.Pattern[str]:
    """A tool's name used as code, or as the heading of a value. The value's place is marked with a NUL."""
    name = rf"(?:\w+\.)?(?:{'|'.join(map(re.escape, tools))})(?![\w-])"
    lead = r"(?:^[\W_]{0,8}|\b(?i:call|calling|action|tool|function)\W{1,4}|(?:调用|工具)\W{0,4})"
    link = r"(?:[\W\d_]|(?i:json|with|arguments|args|parameters|input)|参数|工具){0,40}?"
    return re.compile(rf"(?<![\w-]){name}(?:[({{\0]|>\s*+[<\0])|{lead}{name}{link}\0", re.MULTILINE | re.ASCII)


def _is_call(data: Json, tools: Collection[str]) -> bool:
    if isinstance(data, list):
        return any(_is_call(item, tools) for item in data)
    if not isinstance(data, dict):
        return False
    names = {name.rpartition(".")[2] for key in _NAME_KEYS if isinstance(name := data.get(key), str)}
    if not names.isdisjoint(tools) and any(key in data for key in _ARGUMENT_KEYS):
        return True
    return any(_is_call(data[key], tools) for key in _WRAPPER_KEYS if key in data)

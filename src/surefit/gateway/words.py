"""Whether the words that were streamed before a refused call are still true of the mended one."""

import re
from collections.abc import Sequence
from decimal import Decimal

from surefit.base.paths import part_at
from surefit.base.problems import Reason
from surefit.exchange import ToolCall
from surefit.exchange.outcome import Attempt
from surefit.grounding import Sources

_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?")
_KEY_OR_VALUE = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?|(\d+(?:\.\d+)?)')
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")


def words_hold(said: str, refused: Attempt, mended: Sequence[ToolCall]) -> bool:
    """Not if they name a value that mending has changed. A text that the schema refused is taken to be respelt.

    So "tomorrow" may become a date, but neither 5 may become 50, nor one city that the schema allows another.
    """
    before = " ".join([refused.reply.text.removeprefix(said), *(call.arguments for call in refused.reply.tool_calls)])
    before = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), before)
    after = " ".join(f"{call.name} {call.arguments}" for call in mended)
    values = {text or number for text, colon, number in _KEY_OR_VALUE.findall(before) if not colon} - {""}
    faults = [(str(part_at(refused.data, each.path.steps)), each) for each in refused.problems]
    respelt = {value for value, problem in faults if problem.reason is Reason.SCHEMA}
    numbers = {value for value, problem in faults if problem.code == "type"} & values  # such as "$5" for 5
    numbers.update(filter(_NUMBER.fullmatch, values))
    # "One moment" states no amount, but "fifty" and 1.2万 do.
    in_words = {value for _, value in Sources([said]).readings(Decimal) if value != 1}
    if not mended or (_numbers(" ".join(numbers)) & (_numbers(said) | in_words)) - _numbers(after):
        return False
    return not any(_names(said, text) and not _names(after, text) for text in values - numbers - respelt)


def _numbers(text: str) -> set[Decimal]:
    return {Decimal(number.replace(",", "")) for number in _NUMBER.findall(text)}


def _names(text: str, value: str) -> bool:
    return bool(re.search(rf"(?<![a-z\d]){re.escape(value)}(?![a-z\d])", text, re.IGNORECASE))

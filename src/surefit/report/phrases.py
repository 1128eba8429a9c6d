"""The report's words, which know their Chinese. Users' and models' texts are plain strings, and stay as they are."""

from typing import Literal, TypeAlias, TypeVar, get_args

from surefit.base.wording import plural
from surefit.report.chinese import CHINESE

T = TypeVar("T")
Language: TypeAlias = Literal["en", "zh"]
LANGUAGES = get_args(Language)


class Phrase(str):
    """English text."""

    chinese: str


def say(template: str, *values: object) -> Phrase:
    """`template.format(*values)` in both languages."""
    chinese = CHINESE.get(template, template).format(*(translated(value, "zh") for value in values))
    return _phrase(template.format(*values), chinese)


def rows_of(count: int) -> Phrase:
    return _phrase(plural(count, "row"), f"{count:,} 行")


def translated(text: T, language: Language) -> T | str:
    return text.chinese if language == "zh" and isinstance(text, Phrase) else text


def _phrase(english: str, chinese: str) -> Phrase:
    phrase = Phrase(english)
    phrase.chinese = chinese
    return phrase

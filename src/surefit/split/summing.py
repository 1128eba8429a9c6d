"""Telling a fact that a part states from a summary, a count or a sum, which holds only for the part that gave it."""

import re
from collections.abc import Iterator, Sequence

from surefit.base.jsontext import Path, show
from surefit.base.problems import Problem, Reason
from surefit.exchange.outcome import Span
from surefit.schema import Field
from surefit.split.contracts import is_joined
from surefit.split.merging import Found, distinct, is_empty

_SUMMARY = re.compile(
    r"\b(?:summary|summari[sz]e|abstract|overview|synopsis|gist|recap|tl ?;?dr)\b|摘要|总结|概[要述括]"
)
_COUNT = re.compile(
    r"\b(?:count|num|number of|how many|how often|mentions|occurrences)\b|^n "
    r"|[个次条笔项行人件总]数|数[量目]|多少[个次条笔项]"
)
_SUM = re.compile(r"\b(?:total|sum|average)\b|[合总累]计|总金?[额和价]|平均")
_NUMBER = re.compile(r"[0-9](?:[.,]?[0-9])*")
_SENTENCE = 30  # bytes of UTF-8: about five words, or ten Chinese characters
_IN_ANY_TEXT = 100
"""A whole number below this may stand in a text by chance."""
_OFTEN_EQUAL = 10
"""Parts may well arrive at the same count below this."""

_ADVICE = "Ask for a list, and sum that up yourself. If the text states the value, mark the field Quoted"


def of_one_part(text: str, field: Field, chosen: Found, answers: Sequence[Found], path: Path = ()) -> Iterator[Problem]:
    """A problem for each single value of the merged answer that speaks of one part, and would pass for the whole."""
    if isinstance(chosen.value, dict) and is_joined(field):
        other = Field(field.keyword("additionalProperties", True), field.outline, field)
        for key, child in chosen.children.items():
            given = [each.children.get(key) or Found(None, each.part, {}) for each in answers]
            yield from of_one_part(text, field.fields.get(str(key), other), child, given, (*path, key))
    elif len(answers) > 1 and _is_partial(text, field, chosen, answers):
        message = f"{show(chosen.value)} sums up one part of the input, and no part sees the whole. {_ADVICE}"
        yield Problem(Reason.AMBIGUOUS, message, path, field.description)


def _is_partial(text: str, field: Field, chosen: Found, answers: Sequence[Found]) -> bool:
    is_quoted = isinstance(chosen.places.get(()), Span)
    if is_quoted or field.choices or is_empty(chosen.value) or isinstance(chosen.value, bool | list | dict):
        return False
    named = field.parent if field.parent and not field.key else field  # a map's values go by the map's name
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", f"{named.key} {named.description}").lower()
    given = [each for each in answers if not is_empty(each.value) and each.value != 0]
    is_disputed = len(distinct([chosen, *given])) > 1
    if isinstance(chosen.value, str) and field.kind != "decimal":
        if _SUMMARY.search(words) and not field.format:
            return is_disputed or not chosen.places
        in_own_words = [each for each in distinct(given) if len(str(each.value).encode()) >= _SENTENCE]
        return not _is_stated(chosen) and sum(not _is_stated(each) for each in in_own_words) > 1
    if not given or (len(given) == 1 and not is_disputed and not any(is_empty(each.value) for each in answers)):
        return False  # every other part says that it has none
    is_count = bool(_COUNT.search(words))
    if not _is_stated(chosen):
        # A total may be stated in another unit, as in cents or in thousands.
        is_rescaled = _digits(str(chosen.value)) in map(_digits, _NUMBER.findall(chosen.part.text(text)))
        return is_count or ((is_disputed or bool(_SUM.search(words))) and not is_rescaled)
    if not (is_count and isinstance(chosen.value, int)):
        return False
    mentions = {each.places.get((), each.part) for each in given}
    return chosen.value < _IN_ANY_TEXT if is_disputed else chosen.value < _OFTEN_EQUAL and len(mentions) > 1


def _digits(number: str) -> str:
    return re.sub("[^0-9]", "", number).strip("0")


def _is_stated(found: Found) -> bool:
    """Whether it stands in its part. A scan has no text to look in."""
    return bool(found.places or found.part.scans)

"""Telling a fact that a part states from a summary, a count or a sum, which holds only for the part that gave it."""

import re
from collections.abc import Iterator, Sequence

from surefit.base.jsontext import Path, show
from surefit.base.problems import Problem, Reason
from surefit.schema import Field
from surefit.split.contracts import is_joined
from surefit.split.merging import Found, distinct, is_empty

_SUMMARY = re.compile(
    r"\b(?:summary|summari[sz]e|abstract|overview|synopsis|gist|recap|tl ?;?dr)\b|摘要|总结|概[要述括]"
)
_TALLY = re.compile(
    r"\b(?:count|mentions|occurrences|how many \w+ (?:there are|are there))\b|[个次条笔项行]数|几[个批次条笔项]"
)
_SUM = re.compile(r"\bsum of\b|\b(?:of|over|across) all\b|之和|累计|总和")
_QUANTITY = re.compile(
    r"\b(?:total|sum|average|num|number of|how many|how often)\b|^n "
    r"|[合总]计|总金?[额价数]|平均|[人件]数|数[量目]|多少[个次条笔项]"
)
"""Unlike a tally, such a field often asks for what the text states: a number of nights, or an invoice's total."""
_NUMBER = re.compile(r"[0-9](?:[.,]?[0-9])*")
_BY_CHANCE = 10
"""A count below this stands somewhere in almost any part."""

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
    """Only a field whose name or description says so. Any other is a fact, on which the parts agreed or settled."""
    if field.is_quoted or field.choices or is_empty(chosen.value) or isinstance(chosen.value, bool | list | dict):
        return False
    named = field.parent if field.parent and not field.key else field  # a map's values go by the map's name
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", str(named.key)).lower()
    words = f"{name} {named.description.lower()}"
    given = [each for each in answers if not is_empty(each.value) and each.value != 0]
    # A part that gave nothing holds nothing to sum up, and two parts may see the same value in their overlap.
    has_rivals = len({each.places.get((), each.part) for each in given}) > 1
    is_on_a_scan = bool(chosen.part.scans)  # which has no text to look in
    if isinstance(chosen.value, str) and field.kind != "decimal":
        is_stated = chosen.places or (is_on_a_scan and len(distinct(given)) == 1)
        return bool(_SUMMARY.search(words if has_rivals else name)) and not (field.format or is_stated)
    is_tally, is_sum = bool(_TALLY.search(words)), bool(_SUM.search(words))
    if not (has_rivals and (is_tally or is_sum or _QUANTITY.search(words))):
        return False
    if not (chosen.places or is_on_a_scan):
        # A total may be stated in another unit, as in cents or in thousands.
        return is_tally or _digits(str(chosen.value)) not in map(_digits, _NUMBER.findall(chosen.part.text(text)))
    if is_sum and field.kind in ("integer", "number", "decimal"):
        # A grand total that the text states is greater than its terms.
        return all(each.key == chosen.key for each in given) or any(_size(each) > _size(chosen) for each in given)
    return is_tally and isinstance(chosen.value, int) and chosen.value < _BY_CHANCE


def _size(found: Found) -> float:
    return abs(float(found.value))


def _digits(number: str) -> str:
    return re.sub("[^0-9]", "", number).strip("0")

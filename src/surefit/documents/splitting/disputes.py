"""The one further question, for the single values on which the parts disagree."""

import re
from collections.abc import Sequence

from surefit.base.jsontext import Json, show, show_path
from surefit.base.problems import Problem, Reason
from surefit.documents.splitting.cutting import Part, cut
from surefit.documents.splitting.found import Found, key_of
from surefit.documents.splitting.merging import Dispute

_SHORTEST_PASSAGE = 400
_SHOWN = 1000  # characters of a rival value
_TERM = re.compile(r"\d+|[a-z]{4,5}|[\u4e00-\u9fff]{2}")


def passages(disputes: Sequence[Dispute], text: str, size: int) -> list[Part]:
    """One for each rival, in the text's order. Together they are about as long as a part."""
    length = max(size // sum(len(each.rivals) for each in disputes), _SHORTEST_PASSAGE)
    chosen = (_passage(each, rival, text, length) for each in disputes for rival in each.rivals)
    return [part for _, part in sorted({(part.start, part.end): part for part in chosen}.items())]


def question(disputes: Sequence[Dispute]) -> str:
    lines = [f"- {show_path(each.path) or 'the answer'}: {_listed(each, _SHOWN, ' or ')}" for each in disputes]
    return (
        "These passages are from one long text, and gave different values:\n" + "\n".join(lines) + "\n"
        "For each, give the one that holds for the text as a whole, or null if the passages do not decide it. "
        "Leave the other fields empty."
    )


def winner(dispute: Dispute, answer: Json) -> Found | None:
    """The rival that the answer names. A value that no part gave rests on too little to settle anything."""
    for step in dispute.path:
        answer = answer.get(step) if isinstance(answer, dict) else None
    return next((rival for rival in dispute.rivals if rival.key == key_of(answer)), None)


def problem(dispute: Dispute) -> Problem:
    message = f"the parts of the input give different values: {_listed(dispute, 80, ', ')}"
    return Problem(Reason.AMBIGUOUS, message, dispute.path, dispute.field.description)


def _listed(dispute: Dispute, longest: int, separator: str) -> str:
    return separator.join(show(rival.value, longest) for rival in dispute.rivals)


def _passage(dispute: Dispute, rival: Found, text: str, length: int) -> Part:
    """The stretch of the rival's part that holds it, and has the most of the words that describe its field."""
    part, field = rival.part, dispute.field
    if part.scans:
        return part
    said = show(rival.value, _SHOWN).strip('"').casefold()
    terms = set(_TERM.findall(f"{field.key} {field.description} {said}".casefold()))
    written = [text[start:end].casefold() for start, end in rival.places.values()]

    def worth(stretch: Part) -> tuple[int, int]:
        words = stretch.text(text).casefold()
        return sum(each in words for each in written), sum(term in words for term in terms)

    stretches = cut(text[part.start : part.end], length)
    return max((Part(part.start + each.start, part.start + each.end, part.header) for each in stretches), key=worth)

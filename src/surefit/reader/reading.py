"""The verdict on a reply: its one answer, or why it has none."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, Schema
from surefit.base.problems import Problem, Reason, Repair
from surefit.reader.candidates import Candidate, Findings, Search
from surefit.reader.equality import same
from surefit.reader.faults import Fault, place
from surefit.reader.limits import Limits
from surefit.reader.repairs import repairs_around
from surefit.reader.tokens import BLANK, OPEN


@dataclass(frozen=True, slots=True)
class Reading:
    data: Json
    repairs: tuple[Repair, ...]


def read(
    text: str,
    *,
    accepts: Callable[[Json], bool],
    schemas: Sequence[Schema] = (),
    exact: bool = False,
    limits: Limits = Limits(),  # noqa: B008 (frozen)
) -> Reading:
    """The one value that a reply gives, for the caller to validate. Raises ParseError.

    `accepts` says whether the contract takes a value; it is asked only about citations and a reply that is one
    string. An exact echo of one of `schemas` is ignored. With `exact`, fractions are Decimals.
    """
    if _too_long(text, limits.max_bytes):
        raise _refusal(Reason.TOO_LARGE, f"the reply is longer than {limits.max_bytes:,} bytes")
    if BLANK.fullmatch(text):
        raise _refusal(Reason.EMPTY, "the reply is empty")

    def answer_in(text: str) -> Candidate:
        return _answer(Search(text, accepts, schemas, exact, limits.max_depth))

    answer = answer_in(text)
    if isinstance(answer.data, str) and re.search(OPEN, answer.data) and not accepts(answer.data):
        answer = _decoded_again(answer, answer_in)
    return Reading(answer.data, tuple(sorted(answer.repairs, key=attrgetter("position"))))


def _too_long(text: str, max_bytes: int) -> bool:
    return len(text) > max_bytes or (len(text) * 4 > max_bytes and len(text.encode(errors="surrogatepass")) > max_bytes)


def _answer(search: Search) -> Candidate:
    """The reply's one candidate, with all that was skipped to reach it among its repairs."""
    text = search.text
    try:
        found = search.run()
        answer = _only(found, text)
    except Fault as fault:
        raise fault.error(text) from None
    edges = sorted((0, answer.start, answer.end, len(text), *(edge for span in found.reasoning for edge in span)))
    skipped = repairs_around(text, zip(edges[::2], edges[1::2], strict=True))
    reasoning = [Repair("reasoning", start) for start, _ in found.reasoning]
    return Candidate(answer.data, answer.start, answer.end, [*reasoning, *skipped, *answer.repairs])


def _only(found: Findings, text: str) -> Candidate:
    if not found.answers and found.echoed:
        raise _refusal(Reason.SCHEMA, "the reply repeats the schema: give a value that satisfies it")
    if not found.answers and not found.citations:
        where = " outside its reasoning" if found.reasoning else ""
        raise _refusal(Reason.NO_JSON, f"the reply holds no JSON value{where}")
    first, *others = found.answers or found.citations[:1]
    if found.citations and isinstance(first.data, list) and all(type(item) is int for item in first.data):
        others += [cited for cited in found.citations if len(cited.data) > 1]  # as likely an answer that went wrong
    for other in others:
        if not same(first.data, other.data):
            what = f"two different values, one at {place(text, first.start)} and one here"
            raise Fault(Reason.AMBIGUOUS, what, other.start, "give exactly one")
    return first


def _decoded_again(string: Candidate, answer_in: Callable[[str], Candidate]) -> Candidate:
    """The object or array inside a string, or the string itself if it holds none."""
    try:
        inner = answer_in(string.data)
    except ParseError as error:
        if error.reason == Reason.NO_JSON or not re.match(rf"\s*(?:{OPEN}|```)", string.data):
            return string
        problems = [replace(problem, message=f"inside the string: {problem.message}") for problem in error.problems]
        raise ParseError(problems) from None
    if not isinstance(inner.data, dict | list):
        return string
    kinds = dict.fromkeys(["double_encoded", *(repair.kind for repair in inner.repairs)])
    return string._replace(data=inner.data, repairs=[*string.repairs, *(Repair(kind, string.start) for kind in kinds)])


def _refusal(reason: Reason, message: str) -> ParseError:
    return ParseError([Problem(reason, message)])

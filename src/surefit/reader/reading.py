"""The verdict on a reply: its one answer, or why it has none."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, Schema
from surefit.base.problems import Problem, Reason, Repair
from surefit.reader import compiled
from surefit.reader.candidates import Candidate, Findings, Search, is_echo
from surefit.reader.equality import same
from surefit.reader.faults import Fault, place
from surefit.reader.limits import Limits
from surefit.reader.prose import is_aside
from surefit.reader.repairs import repairs_around
from surefit.reader.tokens import BLANK, OPEN


class Reading(NamedTuple):
    data: Json
    repairs: tuple[Repair, ...]
    start: int = 0
    end: int = 0
    skipped: tuple[tuple[int, int], ...] = ()
    """The stretches of the reply that are neither the value nor reasoning."""


def read(
    text: str,
    *,
    accepts: Callable[[Json], bool],
    schemas: Sequence[Schema] = (),
    exact: bool = False,
    limits: Limits = Limits(),  # noqa: B008 (frozen)
) -> Reading:
    """The one value that a reply gives, for the caller to validate. Raises ParseError.

    `accepts` says whether the contract takes a value; it is asked only about citations, a reply that is one string, and
    numbers too long for a float. An exact echo of one of `schemas` is ignored. With `exact`, fractions are Decimals.
    """
    if _too_long(text, limits.max_bytes):
        raise _refusal(Reason.TOO_LARGE, f"the reply is longer than {limits.max_bytes:,} bytes")
    usual = _usual_object(text)
    if usual is not None:
        data = compiled.load(text[usual.start : usual.end], exact, limits.max_depth)
        if data is not None and not is_echo(data, schemas):
            return Reading(data, *usual[1:])
    if BLANK.fullmatch(text):
        raise _refusal(Reason.EMPTY, "the reply is empty")

    def answer_in(text: str) -> Reading:
        return _answer(Search(text, accepts, schemas, exact, limits.max_depth, try_compiled=usual is None))

    answer = answer_in(text)
    if isinstance(answer.data, str) and re.search(OPEN, answer.data) and not accepts(answer.data):
        return _decoded_again(answer, answer_in)
    return answer


def _too_long(text: str, max_bytes: int) -> bool:
    return len(text) > max_bytes or (len(text) * 4 > max_bytes and len(text.encode(errors="surrogatepass")) > max_bytes)


def _usual_object(text: str) -> Reading | None:
    """Where the answer must stand, if the reply looks like one object, bare or fenced. That needs no search."""
    end = len(text)
    if text.startswith("{") and text.endswith("}"):
        return Reading(None, (), 0, end)
    if text.startswith("```json\n{") and text.endswith("}\n```"):
        start, close = len("```json\n"), end - len("\n```")
        return Reading(None, (Repair("fence", 0),), start, close, ((0, start), (close, end)))
    return None


def _answer(search: Search) -> Reading:
    """The reply's one candidate, with all that was skipped to reach it among its repairs."""
    text = search.text
    try:
        found = search.run()
        data, start, end, mended, scanned = _only(found, text)
    except Fault as fault:
        raise fault.error(text) from None
    if scanned and not search.exact and compiled.has_extreme_number(text[start:end].encode(errors="replace")):
        # As a float, 2.0000000000000000001 would pass for an integer. Validation must then see what was written.
        written = _answer(Search(text[start:end], search.accepts, (), True, search.max_depth)).data
        data = data if search.accepts(written) else written
    edges = sorted((0, start, end, len(text), *(edge for span in found.reasoning for edge in span)))
    skipped = tuple(span for span in zip(edges[::2], edges[1::2], strict=True) if span[0] < span[1])
    repairs = [*(Repair("reasoning", at) for at, _ in found.reasoning), *repairs_around(text, skipped), *mended]
    return Reading(data, _in_order(repairs), start, end, skipped)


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
    if (
        found.answers
        and isinstance(first.data, list)
        and all(is_aside(text, each.start, each.end) for each in found.answers)
    ):
        what = f"{text[first.start : first.end]} reads as a citation or a to-do box"
        raise Fault(Reason.NO_JSON, what, first.start, "give the JSON value alone")
    return first


def _decoded_again(string: Reading, answer_in: Callable[[str], Reading]) -> Reading:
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
    repairs = [*string.repairs, *(Repair(kind, string.start) for kind in kinds)]
    return string._replace(data=inner.data, repairs=_in_order(repairs))


def _refusal(reason: Reason, message: str) -> ParseError:
    return ParseError([Problem(reason, message)])


def _in_order(repairs: list[Repair]) -> tuple[Repair, ...]:
    return tuple(sorted(repairs, key=attrgetter("position")))

"""The verdict on a reply: its one answer and where its parts stand, or why it has none."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import jiter

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, Path, Schema
from surefit.base.problems import Problem, Reason, Repair
from surefit.reader import scalars
from surefit.reader.candidates import Candidate, Findings, Search, is_aside, is_example, refuse_open_end
from surefit.reader.scanner import repairs_around
from surefit.reader.tokens import (
    BLANK,
    CLOSE,
    COLON,
    GAP,
    KEY,
    LITERAL,
    NUMBER,
    OPEN,
    SEPARATOR,
    STRING,
    Fault,
    Limits,
    pattern,
    place,
    same,
)

_JITER_DEPTH = 201
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789+-E", b"00000000000e")
_LONG_EXPONENT = re.compile(rb"[eE](?<=[0-9].)[-+]?[0-9]{3,}+[\s,\]}]")
_LONG_NUMBER = re.compile(rb"[0-9][0-9.]{15,}+(?:[eE][-+]?[0-9]++)?+")
_LATEX = re.compile(rb"\\[bf][a-zA-Z]")
_STRING_BODY = pattern(r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"')


def load(text: str, exact: bool, max_depth: int) -> Json | None:
    """The object or array that is the whole of `text`, or None if the scanner must decide."""
    # jiter's depth limit is fixed, so use up the levels that are not allowed.
    padding = max(_JITER_DEPTH - max_depth, 0)
    try:
        raw = text.encode()
        data = jiter.from_json(
            b"".join((b"[" * padding, raw, b"]" * padding)),
            allow_inf_nan=False,
            catch_duplicate_keys=True,
            float_mode="decimal" if exact else "float",
        )
        for _ in range(padding):
            [data] = data
    except ValueError:
        return None
    return None if has_extreme_number(raw) or (b"\\" in raw and _has_lost_backslash(text, raw)) else data


def has_extreme_number(raw: bytes) -> bool:
    """Whether a number may overflow, underflow or be rounded to a whole one: jiter would take it in silence."""
    shape = raw.translate(_DIGITS_AS_ZERO, b".")  # so that substring search, far quicker than a pattern, can look first
    if b"0e000" in shape and _LONG_EXPONENT.search(raw):
        return True
    return b"0" * 16 in shape and any(map(_is_extreme, _LONG_NUMBER.findall(raw)))


def _is_extreme(number: bytes) -> bool:
    return len(number) >= 100 or (not number.isdigit() and number.count(b".") < 2 and float(number).is_integer())


def _has_lost_backslash(text: str, raw: bytes) -> bool:
    if _LATEX.search(raw) and _LATEX.search(raw.replace(b"\\\\", b"__")):
        return True
    bodies = _STRING_BODY.findall(text) if scalars.SUSPECT.search(text) else ()
    return any("\\" in body and scalars.lost_backslash(body) is not None for body in bodies)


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
        data = load(text[usual.start : usual.end], exact, limits.max_depth)
        if data is not None and not is_echo(data, schemas):
            return _ungrouped(text, Reading(data, *usual[1:]))
    if BLANK.fullmatch(text):
        raise _refusal(Reason.EMPTY, "the reply is empty")

    def answer_in(text: str) -> Reading:
        search = Search(text, accepts, schemas, exact, limits.max_depth, try_compiled=usual is None)
        return _ungrouped(text, _answer(search))

    answer = answer_in(text)
    if isinstance(answer.data, str) and re.search(OPEN, answer.data) and not accepts(answer.data):
        return _decoded_again(answer, answer_in)
    return answer


def is_echo(data: Json, schemas: Sequence[Schema]) -> bool:
    for schema in schemas if isinstance(data, dict) else ():
        if schema and isinstance(schema, dict) and data.keys() == schema.keys() and same(data, schema):
            return True
    return False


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
        refuse_open_end(text, end)
    except Fault as fault:
        raise fault.error(text) from None
    if scanned and not search.exact and has_extreme_number(text[start:end].encode(errors="replace")):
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
    if found.answers and all(is_example(text, each.start) for each in found.answers):
        raise Fault(Reason.NO_JSON, "the only value is called an example", first.start, "give the answer itself, alone")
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


_STEP = pattern(
    rf"{SEPARATOR}(?:(?P<close>{CLOSE})"
    rf"|(?:(?P<key>{KEY}){GAP}{COLON}{GAP})?(?P<value>(?P<open>{OPEN})|{STRING}|{NUMBER}|{LITERAL}))"
)


def locate(text: str, reading: Reading) -> dict[Path, tuple[int, int]]:
    """The offsets of the value that was read from `text`, and of all within it. One encoded twice has only its own."""
    places: dict[Path, tuple[int, int]] = {}
    parents: list[tuple[Path, int, int]] = []  # of each open bracket: its path, its start, and its items so far
    for step in _STEP.finditer(text, reading.start, reading.end):
        if step["close"]:
            path, start, _ = parents.pop()
            places.setdefault(path, (start, step.end()))
            continue
        path = ()
        if parents:
            outer, start, count = parents[-1]
            parents[-1] = outer, start, count + 1
            path = (*outer, scalars.key(step["key"], step.start("key")) if step["key"] else count)
        if step["open"]:
            parents.append((path, step.start("value"), 0))
        else:
            places.setdefault(path, step.span("value"))
    return places


_GROUPED = pattern(r"-?[1-9][0-9]{0,2}+(?:,[0-9]{2}(?=,)){0,3}+(?:,[0-9]{3}){1,4}+(?:\.[0-9]++)?+")  # or as in 1,25,000
_WITH_CENTS = pattern(r"-?[0-9]++(?:\.[0-9]{3})?+,[0-9]{2}")
_TIGHT_COMMA = pattern(r",(?<=[0-9],)[0-9]{2}")
_RUN = r"-?[0-9.]++(?:,[0-9.]++)++"
_SPACED_RUN = pattern(rf"\s{_RUN}\s*+[,\]/#]|\[{_RUN},\s")


def _ungrouped(text: str, reading: Reading) -> Reading:
    """Refuses `[12,500, 3,200]`: where a list's other commas have a space, one without may be inside a number."""
    span = reading.start, reading.end
    if not (_TIGHT_COMMA.search(text, *span) and _SPACED_RUN.search(text, *span)):  # far quicker than the walk below
        return reading
    open_lists: list[list[list[re.Match[str]]]] = []  # of each, its items in runs that only a bare comma parts
    for step in _STEP.finditer(text, *span):
        if step["close"]:
            if doubtful := _one_number_or_more(open_lists.pop()):
                what = "a comma that may be part of a number"
                advice = 'write numbers with no comma inside, and ", " between all items'
                raise Fault(Reason.AMBIGUOUS, what, doubtful.end(), advice).error(text)
            continue
        if open_lists and not step["key"]:
            if text[step.start() : step.start("value")] != ",":
                open_lists[-1].append([])
            open_lists[-1][-1].append(step)
        if step["open"]:
            open_lists.append([])
    return reading


def _one_number_or_more(runs: list[list[re.Match[str]]]) -> re.Match[str] | None:
    """The first item before a bare comma, if the list is spaced out and every such comma could be a number's."""
    tight = [run for run in runs if len(run) > 1]
    if not tight or (len(runs) == 1 and "\n" not in runs[0][0]["gap"]):
        return None
    written = [(",".join(step["value"] for step in run), len(run)) for run in runs]
    has_thousands = all(_GROUPED.fullmatch(each) for each, count in written if count > 1)
    return tight[0][0] if has_thousands or all(_WITH_CENTS.fullmatch(each) for each, _ in written) else None

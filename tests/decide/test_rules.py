"""The retry rules on plain attempts: no model, no network and no clock."""

import pytest

from surefit.base.problems import Problem, Reason
from surefit.decide.rules import Ask, Finish, GiveUp, RetryPolicy, decide
from surefit.exchange import Mode, Reply, Stop, ToolCall
from surefit.exchange.outcome import Attempt, ToolUse

SCHEMA, TOOL, PROMPT = Mode.SCHEMA, Mode.TOOL, Mode.PROMPT
POLICY = RetryPolicy([SCHEMA, TOOL, PROMPT], first_limit=100, top_limit=1000)


def attempt(reason=None, stop=Stop.COMPLETE, *, rank=0, mode=SCHEMA, limit=100, wait=None, uses=()):
    problems = (Problem(Reason(reason), "why"),) if reason else ()
    return Attempt("m", mode, limit, Reply(stop=stop, wait=wait), rank=rank, problems=problems, uses=uses)


def fallback(reason):
    return Finish((Problem(Reason(reason), "why"),))


GOOD, BAD, DOWN = attempt(), attempt("schema"), attempt(stop=Stop.UNAVAILABLE)
STEP = attempt(uses=(ToolUse(ToolCall("", "f", "{}"), "ok", ran=True),))
TOO_LONG = attempt("input_too_long", Stop.INPUT_TOO_LONG)
LAST_REJECTED = attempt(stop=Stop.MODE_REJECTED, mode=PROMPT)
ALL_REJECTED = [attempt(stop=Stop.MODE_REJECTED), attempt(stop=Stop.MODE_REJECTED, mode=TOOL), LAST_REJECTED]
LONG_WAIT = attempt(stop=Stop.RATE_LIMITED, wait=121)
NEXT_MODEL, SAME = Ask(1, SCHEMA, 100), None


@pytest.mark.parametrize(
    ("attempts", "alone", "with_a_backup"),
    [
        ([], Ask(0, SCHEMA, 100), SAME),
        ([GOOD], Finish(), SAME),
        ([BAD, BAD], Ask(0, SCHEMA, 100), SAME),
        ([BAD, BAD, GOOD], Finish(), SAME),
        ([BAD, BAD, BAD], fallback("schema"), NEXT_MODEL),
        ([BAD, BAD, STEP, BAD, BAD], Ask(0, SCHEMA, 100), SAME),
        ([attempt("truncated", Stop.LENGTH)], Ask(0, SCHEMA, 400), SAME),
        ([attempt("truncated", Stop.LENGTH, limit=400)], Ask(0, SCHEMA, 1000), SAME),
        ([attempt("truncated", Stop.LENGTH, limit=1000)], fallback("truncated"), NEXT_MODEL),
        ([attempt("schema", limit=50)], Ask(0, SCHEMA, 100), SAME),
        ([attempt("refused", Stop.REFUSED)], fallback("refused"), SAME),
        ([attempt("max_steps")], fallback("max_steps"), SAME),
        ([attempt("abstained")], fallback("abstained"), NEXT_MODEL),
        ([attempt("uncertain")], fallback("uncertain"), NEXT_MODEL),
        ([TOO_LONG], fallback("input_too_long"), NEXT_MODEL),
        ([BAD, TOO_LONG], fallback("schema"), NEXT_MODEL),
        (ALL_REJECTED[:1], Ask(0, TOOL, 100), SAME),
        (ALL_REJECTED, GiveUp(LAST_REJECTED), NEXT_MODEL),
        ([attempt("empty")], Ask(0, TOOL, 100), SAME),
        ([attempt("empty"), attempt("empty", mode=TOOL)], Ask(0, TOOL, 100), SAME),
        ([DOWN], Ask(0, SCHEMA, 100, wait=0.5), SAME),
        ([BAD, BAD, *[DOWN] * 4], Ask(0, SCHEMA, 100, wait=4), SAME),
        ([DOWN] * 5, GiveUp(DOWN), NEXT_MODEL),
        ([attempt(stop=Stop.RATE_LIMITED, wait=7)], Ask(0, SCHEMA, 100, wait=7), SAME),
        ([attempt(stop=Stop.RATE_LIMITED, wait=0)], Ask(0, SCHEMA, 100, wait=0.5), SAME),
        ([LONG_WAIT], GiveUp(LONG_WAIT), NEXT_MODEL),
    ],
)
def test_what_follows(attempts, alone, with_a_backup):
    assert decide([POLICY], 2, attempts) == alone
    assert decide([POLICY] * 2, 2, attempts) == (with_a_backup or alone)


def test_a_skipped_model_is_not_asked():
    assert decide([POLICY] * 2, 2, [], skipped={0}) == decide([POLICY] * 2, 2, [BAD], skipped={0}) == NEXT_MODEL


def test_no_call_goes_back_to_an_earlier_model():
    assert decide([POLICY] * 2, 0, [attempt("check", rank=1)]) == fallback("check")

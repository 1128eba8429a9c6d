"""An agent's step: which of a reply's tool calls may run, and running them."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from surefit.base import blocking
from surefit.base.errors import ContractError, ParseError, ToolError
from surefit.base.jsontext import dumps, show, to_data
from surefit.base.problems import Problem, Reason
from surefit.decide import prompt
from surefit.decide.judge import Verdict
from surefit.decide.rules import Rung, is_answer
from surefit.decide.tools import FunctionTool
from surefit.exchange import Form, Mode, Stop, ToolCall
from surefit.exchange.outcome import Attempt, ToolUse
from surefit.reader import read

_NOT_REPEATED = "This call ran earlier, and was not run again. Its result then: "


@dataclass(frozen=True, slots=True)
class Invocation:
    """A tool call, with either the function to run or what to tell the model in its place."""

    call: ToolCall
    action: Callable[[], object] | ToolUse

    def run(self) -> ToolUse:
        try:
            return self.action if isinstance(self.action, ToolUse) else self._use(blocking.call(self.action))
        except ToolError as error:
            return ToolUse(self.call, str(error), ran=True, failed=True)

    async def arun(self) -> ToolUse:
        try:
            return self.action if isinstance(self.action, ToolUse) else self._use(await blocking.acall(self.action))
        except ToolError as error:
            return ToolUse(self.call, str(error), ran=True, failed=True)

    def skip(self) -> ToolUse:
        """For a call that an exception kept from giving a result."""
        return ToolUse(self.call, "The call was interrupted, and gave no result.", ran=True, failed=True)

    def _use(self, result: object) -> ToolUse:
        if not isinstance(result, str) or not result:
            try:
                result = dumps(to_data(result, inf_nan_mode="strings", bytes_mode="base64"))
            except ValueError as error:
                raise ContractError(f"The tool {self.call.name} must return text or JSON data: {error}") from None
        return ToolUse(self.call, result, ran=True)


async def run_together(invocations: Sequence[Invocation]) -> tuple[list[ToolUse], BaseException | None]:
    """Each call's use, and the first exception. One tool's bug must not hide that the others have run."""
    results = await asyncio.gather(*(each.arun() for each in invocations), return_exceptions=True)
    uses = [use if isinstance(use, ToolUse) else each.skip() for each, use in zip(invocations, results, strict=True)]
    return uses, next((error for error in results if not isinstance(error, ToolUse)), None)


def tool_calls(attempt: Attempt, rung: Rung) -> tuple[ToolCall, ...]:
    """The calls in a complete reply; none if it is only an answer."""
    reply, form = attempt.reply, rung.answer.form
    if reply.stop is not Stop.COMPLETE:
        return ()
    if reply.tool_calls or attempt.mode is Mode.AGENT:
        return () if all(call.name == prompt.ANSWER for call in reply.tool_calls) else reply.tool_calls
    try:
        step = form.restore(read(reply.text, accepts=lambda _: False, schemas=[form.schema], exact=True).data)
    except ParseError:
        return ()
    if not isinstance(step, dict) or step.keys() - {"arguments"} != {prompt.TOOL_KEY}:
        return ()
    return (ToolCall("", str(step[prompt.TOOL_KEY]), dumps(step.get("arguments", {}))),)


def admit(
    calls: Sequence[ToolCall],
    attempt: Attempt,
    earlier: Sequence[Attempt],
    rung: Rung,
    tools: Mapping[str, FunctionTool],
    sources: Sequence[str],
    max_steps: int,
) -> tuple[Attempt, list[Invocation]]:
    """The attempt with its calls' problems, and what to do for each call."""
    if sum(bool(each.uses) for each in earlier) + 1 >= max_steps:  # no model would read these calls' results
        problem = Problem(Reason.MAX_STEPS, f"no final answer within {max_steps} steps")
        return replace(attempt, problems=(problem,)), [_refused(call, problem.message) for call in calls]
    forms = {tool.name: tool.form for tool in rung.tools}
    done = _already_done(attempt, earlier)

    def check(call: ToolCall) -> Verdict:
        if tool := tools.get(call.name):
            return tool.check(call, forms.get(call.name) or Form(attempt.mode, tool.contract.outline), sources)
        message = f"there is no tool {show(call.name)}; the tools are {', '.join(tools)}"
        return Verdict(() if call.name == prompt.ANSWER else (Problem(Reason.SCHEMA, message),))

    def plan(call: ToolCall, verdict: Verdict) -> Invocation:
        if call.name == prompt.ANSWER:
            return _refused(call, prompt.ANSWERED_TOO_EARLY)
        if verdict.problems:
            return _refused(call, prompt.refused_call(verdict.problems))
        for use in done:
            if use.call.name == call.name and check(use.call).value == verdict.value:
                return Invocation(call, ToolUse(call, _NOT_REPEATED + use.result, ran=False))
        return Invocation(call, partial(tools[call.name].function, **verdict.value))

    verdicts = [check(call) for call in calls]
    problems = tuple(problem for verdict in verdicts for problem in verdict.problems)
    repairs = tuple(repair for verdict in verdicts for repair in verdict.repairs)
    return replace(attempt, problems=problems, repairs=repairs), list(map(plan, calls, verdicts))


def quotable(result: str) -> str:
    """A tool's result with JSON's escapes undone, since the model quotes the text and not its spelling."""
    with suppress(ValueError):
        if result.startswith(("{", "[")) and "\\" in result:
            return re.sub(r'"(?:[^"\\]|\\.)*+"', lambda string: f'"{json.loads(string[0])}"', result)
    return result


def _refused(call: ToolCall, why: str) -> Invocation:
    return Invocation(call, ToolUse(call, why, ran=False, failed=True))


def _already_done(attempt: Attempt, earlier: Sequence[Attempt]) -> list[ToolUse]:
    """In a retry, the calls not to repeat, latest first. In an ordinary step, to call again is the model's choice."""
    last = next(filter(is_answer, reversed(earlier)), None)
    if last is None or not (last.problems or (last.rank, last.mode) != (attempt.rank, attempt.mode)):
        return []
    return [use for each in reversed(earlier) for use in each.uses if use.ran and not use.failed]

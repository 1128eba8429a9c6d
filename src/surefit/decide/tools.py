"""An agent's tools: describing a function, and which of a reply's calls may run."""

import inspect
import re
import sys
import typing
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Annotated, Any, NotRequired

from surefit.base.errors import ContractError, ParseError, ToolError
from surefit.base.jsontext import Schema, dumps, show, to_data
from surefit.base.problems import Problem, Reason, Repair
from surefit.contract import Context, Contract
from surefit.decide import prompt
from surefit.decide.inputs import hint_parts
from surefit.decide.judge import Verdict, judge, judge_data
from surefit.decide.steps import Flow, Invoke
from surefit.exchange import Form, Mode, Reply, Stop, Tool, ToolCall
from surefit.exchange.outcome import Attempt, ToolUse
from surefit.grounding import Sources
from surefit.reader import leaks_call, read
from surefit.schema import embed


@dataclass(frozen=True, slots=True)
class AgentTool:
    name: str
    description: str
    contract: Contract[dict[str, Any]]
    """For its arguments."""
    function: Callable[..., object] | None = None
    """None where stored replies are only judged again."""
    context_parameters: tuple[str, ...] = ()
    """Those that get the call's context, and are no part of its contract."""

    def bound(self, arguments: dict[str, Any], context: Context) -> Callable[[], object] | None:
        return self.function and partial(self.function, **arguments, **dict.fromkeys(self.context_parameters, context))

    def step_schema(self, definitions: Schema) -> Schema:
        """A call of this tool, for a model that can only answer in JSON."""
        arguments = embed(self.contract.outline, definitions)
        properties = {prompt.TOOL_KEY: {"type": "string", "const": self.name}, "arguments": arguments}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


@dataclass(slots=True)
class Invocation:
    """A tool call, and what the model is told of it. Until its function has returned, that is an interruption."""

    use: ToolUse
    verdict: Verdict
    function: Callable[[], object] | None = None

    def flow(self) -> Flow[None]:
        if self.function:
            call = self.use.call
            try:
                self.use = ToolUse(call, _as_text((yield Invoke(self.function)), call.name), ran=True)
            except ToolError as error:
                self.use = ToolUse(call, str(error), ran=True, failed=True)


def tool_calls(attempt: Attempt, form: Form) -> tuple[ToolCall, ...]:
    """The calls in a complete reply; none if it is only an answer."""
    reply = attempt.reply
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


def leaked_call(reply: Reply, tools: Mapping[str, AgentTool]) -> Problem | None:
    """The arguments of a call that a server left in the text must not pass for the final answer."""
    if reply.stop is Stop.COMPLETE and leaks_call(reply.text, tools, prompt.ANSWER):
        return Problem(Reason.SYNTAX, "the reply holds a tool call as text, which was not run; call it as instructed")
    return None


def admit(
    calls: Sequence[ToolCall],
    attempt: Attempt,
    earlier: Sequence[Attempt],
    offered: Sequence[Tool],
    tools: Mapping[str, AgentTool],
    sources: Sources,
    max_steps: int,
    context: Context,
) -> list[Invocation]:
    """What to do for each call. Its arguments are judged exactly as an answer is."""
    if sum(bool(each.uses) for each in earlier) + 1 >= max_steps:  # no model would read these calls' results
        problem = Problem(Reason.MAX_STEPS, f"no final answer within {max_steps} steps")
        return [_refused(call, problem.message, Verdict((problem,))) for call in calls]
    forms = {tool.name: tool.form for tool in offered}
    done = _already_done(attempt, earlier)

    def judged(call: ToolCall) -> Verdict:
        if (tool := tools.get(call.name)) is None:
            message = f"there is no tool {show(call.name)}; the tools are {', '.join(tools)}"
            return Verdict((Problem(Reason.SCHEMA, message),))
        form = forms.get(call.name) or Form(attempt.mode, tool.contract.outline)
        if call.arguments.strip() in ("", "null"):  # how some servers write a call that has no arguments
            return judge_data({}, tool.contract, sources, repairs=(Repair("empty_arguments", 0),), context=context)
        return judge(Reply(call.arguments), tool.contract, form, sources, context=context)

    def plan(call: ToolCall) -> Invocation:
        if call.name == prompt.ANSWER:
            return _refused(call, prompt.ANSWERED_TOO_EARLY, Verdict())
        if (verdict := judged(call)).problems:
            return _refused(call, prompt.refused_call(verdict.problems), verdict)
        for use in done:
            if use.call.name == call.name and judged(use.call).value == verdict.value:
                return Invocation(ToolUse(call, prompt.NOT_REPEATED + use.result, ran=False), verdict)
        unfinished = ToolUse(call, prompt.INTERRUPTED, ran=True, failed=True)
        return Invocation(unfinished, verdict, tools[call.name].bound(verdict.value, context))

    return [plan(call) for call in calls]


def step_verdict(invocations: Sequence[Invocation]) -> Verdict:
    """The problems of a step's calls, and of the tools that ran and failed."""
    problems = [problem for each in invocations for problem in each.verdict.problems]
    failed = [each.use for each in invocations if each.use.ran and each.use.failed]
    problems += [Problem(Reason.CHECK, use.result, use.call.name) for use in failed]
    return Verdict(tuple(problems), repairs=tuple(repair for each in invocations for repair in each.verdict.repairs))


def _refused(call: ToolCall, why: str, verdict: Verdict) -> Invocation:
    return Invocation(ToolUse(call, why, ran=False, failed=True), verdict)


def _as_text(result: object, tool: str) -> str:
    if isinstance(result, str) and result:
        return result
    try:
        return dumps(to_data(result, inf_nan_mode="strings", bytes_mode="base64"))
    except ValueError as error:
        raise ContractError(f"The tool {tool} must return text or JSON data: {error}") from None


def _already_done(attempt: Attempt, earlier: Sequence[Attempt]) -> list[ToolUse]:
    """The calls not to repeat, latest first. In an ordinary step, to call again is the model's choice.

    The turn after any failure repeats nothing. After a rejected answer, or with another model or mode, the model may
    start over, so what ran before that stays done. A call that it has been polling is let through.
    """
    turns = [each for each in earlier if each.reply.stop.is_answer]
    restarts = [
        place
        for place, (before, after) in enumerate(pairwise([*turns, attempt]), 1)
        if not before.uses or (before.rank, before.mode) != (after.rank, after.mode)
    ]
    is_retry = len(turns) in restarts or any(use.failed for each in turns[-1:] for use in each.uses)
    held = turns if is_retry else turns[: max(restarts, default=0)]
    succeeded = [[use for use in each.uses if use.ran and not use.failed] for each in reversed(held)]
    done = [use for turn in succeeded for use in turn]
    if is_retry:
        return done
    # To poll is to repeat a call in a later turn, not within one.
    runs = Counter(call for turn in succeeded for call in {(use.call.name, use.call.arguments) for use in turn})
    return [use for use in done if runs[use.call.name, use.call.arguments] == 1]


_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def describe(function: Callable[..., object]) -> AgentTool:
    named = function
    while isinstance(named, partial) and not hasattr(named, "__name__"):
        named = named.func
    name = getattr(named, "__name__", "")
    if not _PORTABLE_NAME.fullmatch(name) or name == prompt.ANSWER:
        raise ContractError(f"{function!r} needs a name of ASCII letters, digits and _, not {prompt.ANSWER}.")
    parameters = _unbound_parameters(function)
    hidden = tuple(key for key, each in parameters.items() if _is_context(_hint(each, function, name)))
    contract = Contract(_arguments_type(function, name, hidden)).closed()
    return AgentTool(name, inspect.getdoc(named) or "", contract, function, hidden)


def _is_context(hint: object) -> bool:
    """However it is wrapped: annotated, optional or under an alias. Inside a class it cannot be given."""
    _, mark = typing.get_args(Context)
    if any(part is mark for part in hint_parts(hint)):
        return True
    classes = [part for part in hint_parts(hint) if isinstance(part, type)]
    for each in classes:  # which grows meanwhile
        with suppress(NameError, TypeError):
            parts = hint_parts(*typing.get_type_hints(each, include_extras=True).values())
            if any(part is mark for part in parts):
                raise ContractError(f"The model would fill the Context in {each.__name__}. Make it a tool's parameter.")
            classes += [part for part in parts if isinstance(part, type) and part not in classes]
    return False


def refuse_filled_context(tools: Iterable[AgentTool]) -> None:
    """For a call that has a context: the model would fill a parameter that its author takes to be the caller's."""
    for tool in tools:
        if "context" in tool.contract.outline.get("properties", ()):
            raise ContractError(
                f"The model would fill the parameter context of the tool {tool.name}. To get the call's context "
                "there, write context: surefit.Context. If it is the model's to fill, give it another name."
            )


def _arguments_type(function: Callable[..., object], tool: str, hidden: Sequence[str]) -> object:
    from pydantic import Field
    from pydantic.fields import FieldInfo

    from surefit.contract.hints import as_type, typed_dict

    fields: dict[str, Any] = {}
    for name, parameter in _unbound_parameters(function).items():
        if name in hidden:
            continue
        hint, default = _hint(parameter, function, tool), parameter.default
        if isinstance(default, str | int | float | None):  # shown to the model; others are left to the function
            default = Field(default=default)
        is_required = default.is_required() if isinstance(default, FieldInfo) else default is parameter.empty
        hint = Annotated[hint, default] if isinstance(default, FieldInfo) else hint
        fields[name] = as_type(hint if is_required else NotRequired[hint])
    return typed_dict(tool, fields)


def _hint(parameter: inspect.Parameter, function: Callable[..., object], tool: str) -> Any:
    """Resolved alone, since the annotations of the result and of bound parameters need not resolve at all."""
    is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    if not is_named or parameter.annotation is parameter.empty:
        raise ContractError(f"In the tool {tool}, {parameter.name} must be a named parameter with a type.")
    annotated = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    try:
        return typing.get_type_hints(annotated, _namespace(function), include_extras=True)[parameter.name]
    except NameError as error:
        raise ContractError(f"The tool {tool} has an annotation that cannot be resolved: {error}") from None


def _unwrapped(function: Any) -> Any:
    """The function under any decorators, or a partial if one comes first."""
    return inspect.unwrap(function, stop=lambda each: isinstance(each, partial))


def _unbound_parameters(function: Any) -> dict[str, inspect.Parameter]:
    """The parameters that no partial has set. A signature would still offer those set by keyword to the model."""
    if not isinstance(inner := _unwrapped(function), partial):
        return dict(inspect.signature(function).parameters)
    left = list(_unbound_parameters(inner.func).items())[len(inner.args) :]
    return {name: parameter for name, parameter in left if name not in inner.keywords}


def _namespace(function: Any) -> dict[str, Any]:
    if isinstance(inner := _unwrapped(function), partial):
        return _namespace(inner.func)
    return getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])

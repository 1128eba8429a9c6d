"""One turn of a client's chat, taken through the retry rules to a reply that may be delivered. No I/O."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from surefit.base.errors import ContractError, ProviderError
from surefit.base.jsontext import Json, dumps, show
from surefit.base.problems import Problem, Reason
from surefit.contract import Contract
from surefit.decide import conversation, prompt, rules, tools
from surefit.decide.call import CallState
from surefit.decide.inputs import Input, Passage
from surefit.decide.judge import Verdict, judge, judge_data, stop_problems
from surefit.decide.steps import Expired, Flow, Record, Send
from surefit.exchange import Form, Message, Mode, Reply, Request, Stop, ToolCall
from surefit.exchange.outcome import Attempt, Outcome, Status, ToolUse
from surefit.gateway.mending import MendingPlan, adjusted
from surefit.gateway.plan import ANSWER, CALLS, TEXT, Plan, Way
from surefit.gateway.request import ClientRequest
from surefit.gateway.words import words_hold
from surefit.grounding import Sources
from surefit.large.patching import LARGE
from surefit.model import Model
from surefit.reader import leaks_call
from surefit.runtime.askers import mend

_FIRST_LIMIT = 4096
_NOT_RUN = "This call is valid, but no call has run. Make it again, together with the corrected ones."
_STOP_WORD = re.compile(r"\w+: ")  # such as "finish_reason: content_filter", as against the model's own words
_OUT_OF_TIME = Problem(Reason.DEADLINE, "there was no valid answer before the deadline")
_MISLED = Problem(Reason.SCHEMA, "the words that were streamed belong to a reply that was refused, and no longer hold")


@dataclass(slots=True)
class Answer:
    """What the client gets."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    native: str | None = None
    stop: Stop = Stop.COMPLETE
    """Complete, or for plain text also cut or refused."""
    refusal: str = ""


class Turn(conversation.Dialogue):
    """`natives` holds earlier turns as a model gave them, by their place in the chat and that model's name."""

    def __init__(
        self,
        request: ClientRequest,
        plan: Plan,
        models: Sequence[Model],
        natives: Mapping[tuple[int, str], str],
        retries: int,
    ) -> None:
        self.request, self.plan, self.models, self._natives = request, plan, models, natives
        self.attempts: list[Attempt] = []
        self.row = CallState({}, None, ())
        """It has every attempt, those for patches too."""
        self._retries = retries
        self._spent: Counter[int] = Counter()
        self.answer = Answer()
        self.has_spoken = False
        """Whether the client's stream has begun."""
        self.said: list[str] = []
        """The text that it has been streamed, which cannot be taken back."""
        self._verdict = Verdict()
        self._draft: Json = None

    def flow(self) -> Flow[Outcome[Json]]:
        try:
            problems = (yield from self.converse(self._retries, set())) or self._stand_by_words()
        except Expired:
            problems = (_OUT_OF_TIME,)
        verdict = Verdict(problems, draft=self._draft) if problems else self._verdict
        return verdict.outcome(self.status, self.row.attempts, None)

    def _stand_by_words(self) -> tuple[Problem, ...]:
        """Words that were streamed before a refused call serve its mended call, if that is what they announced."""
        said = "".join(self.said)
        refused = next((each for each in self.attempts[:-1] if said and each.reply.text.startswith(said)), None)
        if refused is None or (self.answer.text.startswith(said) and not self.answer.calls):
            return ()
        if not words_hold(said, refused, self.answer.calls):
            return (*refused.problems, _MISLED)
        self.answer.text = said
        return ()

    @property
    def status(self) -> Status:
        """That of an answer given now."""
        return Status.RESCUED if any(attempt.problems for attempt in self.row.new) else Status.FIRST_PASS

    def policies(self) -> Sequence[rules.RetryPolicy]:
        return [self._policy(model, self._spent[rank]) for rank, model in enumerate(self.models)]

    def _policy(self, model: Model, spent: int) -> rules.RetryPolicy:
        """A client's token limit is never raised."""
        *stronger, weakest = self.plan.modes(model)
        modes: list[Mode] = []
        for mode in stronger:
            # A form is made only once the one above it has failed, as most are never needed.
            if (modes and not self.attempts) or (
                (way := self.plan.way(model, mode)) and not model.has_rejected(way.answer.form)
            ):
                modes.append(mode)
        top = self.request.max_tokens or model.max_output_tokens
        if self.request.max_tokens:
            first = top
        elif self.plan.takes_text:  # below the cap stands for the provider's own limit, which may yet cut a call
            first = top - 1
        else:
            first = min(_FIRST_LIMIT + model.thinking_tokens, top)
        return rules.RetryPolicy([*modes, weakest], first, top, spent)

    def send(self, ask: rules.Ask, has_backup: bool) -> Send:
        model, controls = self.models[ask.rank], self.request.controls
        way = self._way(ask.rank, ask.mode)
        if ask.mode is not Mode.AGENT and self.plan.tools:
            controls = replace(controls, tool_choice="auto", forced_tool="", parallel_calls=None)
        if self.plan.takes_text and not self.request.max_tokens and ask.max_tokens < model.max_output_tokens:
            controls = replace(controls, is_unlimited=True)
        if ask.mode is Mode.SCHEMA and self.plan.format and not self.plan.tools and self.status is Status.FIRST_PASS:
            # The client's prompt stays its own until it fails: a small model copies values out of a schema in words.
            way = replace(way, instructions=self.plan.format.description)
        messages = self._messages(model, way, list(self._retried(ask)))
        temperature = None if model.base_url else controls.settings.get("temperature")  # a local model reads it here
        sources = self._texts() if self._has_quoted() else ()
        request = Request(messages, way.answer, ask.max_tokens, way.tools, sources, 0, False, temperature, controls)
        return Send(model.name, ask.rank, request, ask.wait, has_backup)

    def take(self, attempt: Attempt) -> Flow[None]:
        reply = attempt.reply
        self.answer, uses = Answer(reasoning=reply.reasoning), list[ToolUse]()
        if self._is_plain_refusal(reply):  # it passes through, as all plain text does
            attempt = replace(attempt, reply=(reply := replace(reply, stop=Stop.COMPLETE)))
            self.answer.stop, self.answer.refusal = Stop.REFUSED, "" if _STOP_WORD.match(reply.detail) else reply.detail
        verdict = self._judge(attempt, uses)
        judged = attempt.judged(verdict.data, verdict.problems, verdict.repairs, tuple(uses))
        verdict.attempt = self.row.add(judged)
        self.attempts.append(verdict.attempt)
        yield Record(verdict.attempt)
        self._keep(verdict)
        if verdict.problems and self.plan.contract and not self.plan.tools and len(reply.raw) >= LARGE:
            self._keep((yield from self._mend(verdict, self.plan.contract)))
        if self.has_spoken and (reply.stop.is_outage or (reply.stop is Stop.BROKEN and not reply.invalid)):
            raise ProviderError(f"{attempt.model} broke off amid its reply", transient=True)

    def _keep(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self._draft = next((each for each in (verdict.draft, verdict.data) if each is not None), self._draft)

    def _mend(self, verdict: Verdict, contract: Contract[Any]) -> Flow[Verdict]:
        """Ask only for what a large answer lacks. One that the client's own limit has cut is not gone on with."""
        last, limit = self.attempts[-1], self.request.max_tokens
        if limit and last.reply.stop is Stop.LENGTH:
            return verdict
        way, rank = self._way(last.rank, last.mode), last.rank
        used = rules.failures([each for each in self.attempts[:-1] if each.rank == rank]) + self._spent[rank]
        input = Input(tuple(self.request.messages), tuple(map(Passage, self._texts())), is_chat=True)
        try:
            plan, left = MendingPlan(contract, self.models, way=way), self._retries - used
        except ContractError:  # a model that was trained for another contract
            return verdict
        turn = conversation.Turn(plan, input, self.row, input.sources(), rank, left)

        def adjust(request: Request) -> Request:
            max_tokens = min(request.max_tokens, limit or request.max_tokens)
            return replace(request, max_tokens=max_tokens, controls=self.request.controls)

        mended = yield from adjusted(mend(verdict, turn), adjust)
        self._spent[rank] += left - turn.retries
        if mended.attempt is None and mended.data is not None:  # a retry shows the answer as it stands now
            last = replace(last, reply=Reply(dumps(way.answer.form.express(mended.data))))
        self.attempts[-1] = replace(last, problems=mended.problems)
        self.answer.text = "" if mended.problems else dumps(mended.data)
        return mended

    def _is_plain_refusal(self, reply: Reply) -> bool:
        is_plain = not (self.plan.contract or self.plan.callable)
        return is_plain and reply.stop is Stop.REFUSED and not reply.detail.startswith("HTTP ")

    def _way(self, rank: int, mode: Mode) -> Way:
        way = self.plan.way(self.models[rank], mode)
        assert way is not None  # the policy holds no other modes
        return way

    def _messages(self, model: Model, way: Way, since: list[Message]) -> tuple[Message, ...]:
        messages = self.request.messages
        if self._natives:
            messages = [
                replace(each, native=self._natives.get((place, model.name), each.native))
                for place, each in enumerate(messages)
            ]
        is_json = way.answer.form.mode is not Mode.AGENT and self.plan.callable
        in_words = (is_json or Mode.AGENT not in model.modes) and any(each.tool_calls for each in messages)
        if in_words or (way.instructions and messages[-1].role == "assistant"):
            messages = list(prompt.joined(list(prompt.asked(messages, calls_tools=not in_words))))
        if way.instructions and len(messages) > 1 and messages[0].role == "system":
            messages = [Message("system", f"{messages[0].content}\n\n{way.instructions}"), *messages[1:]]
        elif way.instructions:  # instructions that stand alone are the question, and many models need a user's turn
            first = replace(messages[0], role="user") if messages[0].role == "system" else messages[0]
            messages = [Message("system", way.instructions), first, *messages[1:]]
        return (*messages[:-1], *prompt.joined([messages[-1], *since])) if since else tuple(messages)

    def _retried(self, ask: rules.Ask) -> Iterator[Message]:
        """Each refused reply and why. Where no JSON is asked for, the usual feedback would mislead."""
        for attempt in self.attempts:
            if attempt.uses or not self._way(attempt.rank, attempt.mode).is_free_text:
                yield from prompt.retried([attempt], ask.rank, ask.mode)
            elif attempt.reply.stop is Stop.COMPLETE and (attempt.rank, attempt.mode) == (ask.rank, ask.mode):
                if attempt.reply.text.strip():
                    yield Message("assistant", attempt.reply.text)
                yield Message("user", f"Your reply was not accepted:\n{prompt.list_problems(attempt.problems)}")

    def _judge(self, attempt: Attempt, uses: list[ToolUse]) -> Verdict:
        """The verdict's data is what the ledger keeps. Sets `answer`, and tells each refused call why in `uses`."""
        plan, reply, way = self.plan, attempt.reply, self._way(attempt.rank, attempt.mode)
        is_cut_text = reply.stop is Stop.LENGTH and way.is_free_text and plan.takes_text and not reply.tool_calls
        if reply.stop is not Stop.COMPLETE and not (is_cut_text and (reply.text.strip() or not plan.callable)):
            return Verdict(stop_problems(reply))
        if calls := self._calls(attempt, way):
            return self._judge_calls(calls, reply, way, uses)
        if plan.callable and self._leaks_call(reply.text):
            return _refused(Reason.SYNTAX, "the reply holds a tool call as text; make the call as instructed")
        if plan.choice == "required":
            return _refused(Reason.SCHEMA, f"a tool must be called: {' or '.join(plan.callable)}")
        if plan.contract:
            verdict = judge(reply, plan.contract, way.answer.form, self._sources())
            self.answer.text = "" if verdict.problems else dumps(verdict.data)
        else:
            verdict = self._judge_text(reply, way)
        if plan.tools and verdict.data is not None:
            verdict.data = verdict.value = {ANSWER: verdict.data}
        return verdict

    def _leaks_call(self, text: str) -> bool:
        """Plain text may speak of a tool as code. A model that means to call it does so first or last."""
        plan = self.plan
        if plan.takes_text:
            name = rf"(?:{'|'.join(map(re.escape, plan.tools))})\("
            call = re.compile(rf"(?<![\w.`-])(?<!def )(?:(?:functions|tools|default_api)\.)?{name}", re.ASCII)
            ending = text.rstrip("`]; \n").rpartition("\n\n")[2]
            if not (call.match(text.lstrip("`[ \n")) or (ending.endswith(")") and call.search(ending))):
                text = re.sub(name, "(", text)
        return leaks_call(text, plan.tools, plan.answer_name)

    def _judge_text(self, reply: Reply, way: Way) -> Verdict:
        text = reply.text
        if not way.is_free_text and "{" in text:  # asked for JSON, a model may still answer in plain words
            verdict = judge(reply, TEXT, way.answer.form, None)
            if verdict.problems:
                return Verdict(verdict.problems)
            text = verdict.data[prompt.ANSWER]
        if self.plan.callable and not text.strip():
            return _refused(Reason.EMPTY, "the reply is empty; answer, or call a tool")
        self.answer.text = text
        self.answer.stop = Stop.LENGTH if reply.stop is Stop.LENGTH else self.answer.stop
        self.answer.native = reply.native if way.is_free_text else None
        return Verdict(data=text, value=text)

    def _calls(self, attempt: Attempt, way: Way) -> Sequence[ToolCall]:
        """Those to the client's tools, or to none that exists."""
        if attempt.reply.tool_calls or attempt.mode is Mode.AGENT or not self.plan.callable:
            if self.plan.contract and not self.plan.tools:  # whatever it calls, its arguments are its answer
                return ()
            return [call for call in attempt.reply.tool_calls if call.name != way.answer.name or way.is_free_text]
        return tools.tool_calls(attempt, way.answer.form)

    def _judge_calls(self, calls: Sequence[ToolCall], reply: Reply, way: Way, uses: list[ToolUse]) -> Verdict:
        """All of a reply's calls are delivered or none is, so the client never runs one twice."""
        forms = {tool.name: tool.form for tool in way.tools}
        verdicts = [self._judge_call(call, forms.get(call.name)) for call in calls]
        if len(calls) > 1 and self.request.controls.parallel_calls is False:
            verdicts = [_refused(Reason.SCHEMA, "only one tool may be called at a time")] * len(calls)
        steps = [
            {prompt.TOOL_KEY: call.name, "arguments": each.data} for call, each in zip(calls, verdicts, strict=True)
        ]
        data, repairs = {CALLS: steps}, tuple(repair for each in verdicts for repair in each.repairs)
        problems = tuple(
            replace(problem, path=(CALLS, place, "arguments", *problem.path.steps))  # type: ignore[arg-type]
            for place, each in enumerate(verdicts)
            for problem in each.problems
        )
        if problems:
            told = {id(call): each.problems for call, each in zip(calls, verdicts, strict=True)}
            for call in reply.tool_calls or calls:
                why = prompt.refused_call(own) if (own := told.get(id(call))) else _NOT_RUN
                uses.append(ToolUse(call, why, ran=False, failed=True))
            return Verdict(problems, data, repairs)
        ids = self._unique_ids(calls)
        self.answer.calls = tuple(
            ToolCall(id, call.name, dumps(each.data)) for id, call, each in zip(ids, calls, verdicts, strict=True)
        )
        if reply.tool_calls and self.plan.contract is None:  # a client with a schema would parse these words
            self.answer.text = reply.text
        if ids == [call.id for call in reply.tool_calls]:
            self.answer.native = reply.native
        return Verdict((), data, repairs, data)

    def _judge_call(self, call: ToolCall, form: Form | None) -> Verdict:
        if call.name not in self.plan.callable:
            allowed = f"call {' or '.join(self.plan.callable)}" if self.plan.callable else "answer without a tool"
            return _refused(Reason.SCHEMA, f"the tool {show(call.name)} cannot be called; {allowed}")
        contract = self.plan.tools[call.name].contract
        if call.arguments.strip() in ("", "null"):  # how some servers write a call that has no arguments
            return judge_data({}, contract, self._sources())
        return judge(Reply(call.arguments), contract, form or Form(Mode.AGENT, contract.outline), self._sources())

    def _unique_ids(self, calls: Sequence[ToolCall]) -> list[str]:
        """Some models give none, or the same at every step, and clients then take one call's result for another's."""
        taken = {"", *(call.id for message in self.request.messages for call in message.tool_calls)}
        ids = []
        for call in calls:
            ids.append(f"call_{os.urandom(12).hex()}" if call.id in taken else call.id)
            taken.add(call.id)
        return ids

    def _has_quoted(self) -> bool:
        contracts = [self.plan.contract, *(tool.contract for tool in self.plan.tools.values())]
        return any(contract and contract.has_quoted for contract in contracts)

    def _texts(self) -> tuple[str, ...]:
        return tuple(each.content for each in self.request.messages if each.role in ("user", "tool"))

    def _sources(self) -> Sources | None:
        return Sources(self._texts()) if self._has_quoted() else None


def _refused(reason: Reason, message: str) -> Verdict:
    return Verdict((Problem(reason, message),))

"""One question to a list of models, taken to a valid answer or to the reason why there is none."""

from dataclasses import replace
from typing import Any

from surefit.base.errors import ContractError, ProviderError
from surefit.base.jsontext import Json
from surefit.base.problems import Reason
from surefit.decide import prompt, rules, tools
from surefit.decide.assessing import Assessor
from surefit.decide.inputs import Input, quotable
from surefit.decide.judge import Verdict, checked, judge
from surefit.decide.plan import CallPlan
from surefit.decide.row import RowState
from surefit.decide.steps import Flow, Record, Send, Together
from surefit.exchange import Message, Mode, Request, Stop
from surefit.exchange.outcome import Attempt, Example


class Conversation:
    """`part` tells its attempts from those of the row's other conversations."""

    def __init__(self, plan: CallPlan[Any], input: Input, row: RowState, part: str = "") -> None:
        self._plan, self._input, self._row, self._part = plan, input, row, part
        self._attempts: list[Attempt] = []
        self._sources = input.sources()
        self._verdict = Verdict()
        self._examples: tuple[Example, ...] | None = None

    def flow(self) -> Flow[Verdict]:
        """Goes on from the stored attempts, which are judged again first."""
        if problem := self._input.problem:
            return Verdict((problem,))
        skipped = self._blind_models()
        yield from self._restore()
        ladders = self._plan.ladders(self._input)
        while isinstance(decision := rules.decide(ladders, self._plan.retries, self._attempts, skipped), rules.Ask):
            has_backup = any(rank not in skipped for rank in range(decision.rank + 1, len(ladders)))
            if attempt := (yield self._send(decision, has_backup)):
                yield from self._take(attempt, is_new=True)
                yield Record(self._attempts[-1])
                if attempt.reply.stop is Stop.LENGTH:  # the model may just have told its real cap
                    ladders = self._plan.ladders(self._input)
            else:
                skipped.add(decision.rank)
        if isinstance(decision, rules.GiveUp):
            raise _outage(decision.last)
        return replace(self._verdict, problems=decision.problems) if decision.problems else self._verdict

    def _blind_models(self) -> set[int]:
        """The ranks of the models that cannot be shown this input."""
        if not self._input.has_images:
            return set()
        models = self._plan.models
        if self._plan.contract.has_quoted and (self._input.scans or not self._input.text.strip()):
            raise ContractError("A quoted value needs text to stand in, so an image needs OCR: ocr=True, or --ocr.")
        if not any(model.takes_images for model in models):
            raise ContractError(f"{models[0].name} takes no images. Read them as text with OCR: ocr=True, or --ocr.")
        return {rank for rank, model in enumerate(models) if not model.takes_images}

    def _restore(self) -> Flow[None]:
        """Up to the first attempt that is accepted. Tools do not run again."""
        assessor, limit = self._plan.assessor, self._plan.options.get("max_tokens") or 0
        for stored in self._row.earlier(self._part):
            self._examples = stored.examples or self._examples or ()
            if assessor and not assessor.can_assess(stored):
                continue
            yield from self._take(stored, is_new=False)
            if rules.is_accepted(self._attempts[-1]):
                return
            if self._attempts[-1].reason is Reason.TRUNCATED and stored.max_tokens < limit:
                self._attempts.pop()  # the user has raised the limit since, so this costs no retry

    def _send(self, ask: rules.Ask, has_backup: bool) -> Send:
        plan, model, rung = self._plan, self._plan.models[ask.rank], self._plan.rung(ask.rank, ask.mode)
        if self._examples is None:
            self._examples = plan.pick_examples(self._input)
        opening = list(rung.opening)
        if not rung.is_trained:
            own = [Message("system", self._row.instructions)] if self._row.instructions else []
            opening = [*own, *opening, *rung.show(self._examples)]
        asked = prompt.asked(self._input.messages, calls_tools=Mode.AGENT in model.modes)
        messages = prompt.joined([*opening, *asked, *prompt.retried(self._attempts, ask.rank, ask.mode)])
        shared = len(rung.opening) if rung.opening and messages[0] is rung.opening[0] else 0
        logprobs = plan.assessor is not None and plan.assessor.wants_logprobs(ask.rank)
        request = Request(messages, rung.answer, ask.max_tokens, rung.tools, self._sources.texts, shared, logprobs)
        to_store = () if self._attempts else self._examples
        return Send(model.name, ask.rank, request, ask.wait, has_backup, self._part, to_store)

    def _take(self, attempt: Attempt, is_new: bool) -> Flow[None]:
        """Judge an attempt and run its tools. It is kept whatever is raised meanwhile, since it was paid for."""
        plan, rung = self._plan, self._plan.rung(attempt.rank, attempt.mode)
        verdict, uses = Verdict(attempt.problems, repairs=attempt.repairs), attempt.uses
        invocations: list[tools.Invocation] = []
        try:
            if uses:
                return  # a stored step stands as it was judged
            if plan.tools and (calls := tools.tool_calls(attempt, rung.form)):
                invocations = tools.admit(
                    calls, attempt, self._attempts, rung.tools, plan.tools, self._sources, plan.max_steps
                )
                if is_new:
                    yield Together([each.flow() for each in invocations], are_tools=True)
                return
            if plan.tools and (leak := tools.leaked_call(attempt.reply, plan.tools)):
                verdict = Verdict((leak,))
                return
            verdict = judge(attempt.reply, plan.contract, rung.form, self._sources, plan.may_abstain)
            if plan.contract.checks:
                verdict = yield from checked(verdict, plan.contract, self._row.context)
            if plan.assessor and attempt.reply.stop.is_answer and not verdict.problems:
                verdict = yield from self._assessed(attempt, verdict, plan.assessor)
        finally:
            if invocations:
                verdict, uses = tools.step_verdict(invocations), tuple(each.use for each in invocations)
            self._verdict = verdict
            judged = attempt.judged(verdict.data, verdict.problems, verdict.repairs, uses)
            self._attempts.append(self._row.add(judged) if is_new else self._row.restore(judged))
            for use in uses:
                if not use.failed:
                    self._sources.add(quotable(use.result))

    def _assessed(self, attempt: Attempt, verdict: Verdict, assessor: Assessor) -> Flow[Verdict]:
        readings = []
        if temperatures := assessor.temperatures(attempt.rank):
            first = self._send(rules.Ask(attempt.rank, attempt.mode, attempt.max_tokens), has_backup=False)
            readings = yield Together([self._read_again(first, *each) for each in enumerate(temperatures, 1)])
        stands_in = not {each.rank for each in self._attempts if each.problems}.issuperset(range(attempt.rank))
        found = assessor.assess(replace(attempt, data=verdict.data), self._sources.texts, readings, stands_in)
        return replace(verdict, problems=found.problems, confidence=found.confidence)

    def _read_again(self, first: Send, number: int, temperature: float) -> Flow[Json]:
        """A further reading by the same model. It is only compared, so it is neither checked nor retried."""
        request = replace(first.request, logprobs=False, temperature=temperature)
        send = replace(first, request=request, part=f"{self._part}~{first.rank}.{number}", examples=())
        ladders = [rules.Ladder([request.mode], request.max_tokens, request.max_tokens)] * (send.rank + 1)
        attempts = [self._row.restore(stored) for stored in self._row.earlier(send.part)]
        while not (attempts and attempts[-1].reply.stop.is_about_input):
            if not isinstance(ask := rules.decide(ladders, 0, attempts, skipped=range(send.rank)), rules.Ask):
                raise _outage(attempts[-1])
            attempts.append(self._row.add((yield replace(send, wait=ask.wait))))
            yield Record(attempts[-1])
        return judge(attempts[-1].reply, self._plan.contract, request.answer.form, None).data


def _outage(last: Attempt) -> ProviderError:
    stop = last.reply.stop
    return ProviderError(f"{last.model} ({stop}): {last.reply.detail}", transient=stop.is_outage)

"""One question to a list of models, taken to a valid answer or to the reason why there is none."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from surefit.base.errors import ConfigError, ProviderError
from surefit.base.jsontext import Json, Path, dumps
from surefit.base.problems import Problem, Reason, Repair
from surefit.decide import prompt, rules, tools
from surefit.decide.call import Asker, CallState
from surefit.decide.inputs import Input, quotable
from surefit.decide.judge import Verdict, checked, judge, judge_data, stop_problems
from surefit.decide.plan import CallPlan
from surefit.decide.steps import Flow, Record, Send, Together
from surefit.exchange import Message, Mode, Reply, Request
from surefit.exchange.outcome import Attempt, Example, Question
from surefit.grounding import Sources

T = TypeVar("T")

GIVEN = "given"
"""In place of a model's name, for a reply that the caller already had."""


class Dialogue(ABC):
    """The retry loop. A subclass says what to send, and judges what comes back."""

    attempts: list[Attempt]

    @abstractmethod
    def policies(self) -> Sequence[rules.RetryPolicy]: ...

    @abstractmethod
    def send(self, ask: rules.Ask, has_backup: bool) -> Send: ...

    @abstractmethod
    def take(self, attempt: Attempt) -> Flow[None]:
        """Judge a new attempt, add it to `attempts`, and `Record` it."""

    def converse(self, retries: int, skipped: set[int]) -> Flow[tuple[Problem, ...]]:
        """Gives the problems that it ends in: none if the last attempt is accepted."""
        policies = self.policies()
        while isinstance(decision := rules.decide(policies, retries, self.attempts, skipped), rules.Ask):
            has_backup = any(rank not in skipped for rank in range(decision.rank + 1, len(policies)))
            if attempt := (yield self.send(decision, has_backup)):
                yield from self.take(attempt)
                if not rules.is_accepted(self.attempts[-1]):  # the model may just have told its real cap
                    policies = self.policies()
            else:
                skipped.add(decision.rank)
        if isinstance(decision, rules.GiveUp):
            last, stop = decision.last, decision.last.reply.stop
            raise ProviderError(f"{last.model} ({stop}): {last.reply.detail}", transient=stop.is_outage)
        return decision.problems


@dataclass(slots=True)
class Turn:
    """Where an answer was given, for whoever follows it up."""

    plan: CallPlan[Any]
    input: Input
    row: CallState
    sources: Sources
    rank: int
    retries: int
    """Those that the model has left. A follow-up that asks for a better answer takes from them."""
    stands_in: bool = False
    """Whether a model before it in the list was down or passed over."""
    steps: Sequence[Attempt] = ()
    """The question's attempts so far, with what an agent's tools gave."""
    examples: tuple[Example, ...] = ()
    narrow: Callable[[Sequence[Path]], Input] | None = None
    """For an input that is too long to show: gives the passages in which these parts of the answer stand."""

    def judge(self, data: Json, repairs: tuple[Repair, ...] = ()) -> Flow[Verdict]:
        """The verdict on an answer that was put together from several replies."""
        contract, context = self.plan.contract, self.row.context
        data, mended = contract.mend(data)
        verdict = judge_data(data, contract, self.sources, self.plan.may_abstain, repairs + mended, context)
        return replace((yield from checked(verdict, contract, context)), draft=data)

    def request(self, mode: Mode, max_tokens: int, *after: Message, is_retry: bool = False) -> Request:
        """The question, with what tools have given and then `after`. A retry has the exchanges so far too."""
        plan, mode_plan = self.plan, self.plan.for_mode(self.rank, mode)
        opening = list(mode_plan.opening)
        if not mode_plan.is_trained:
            own = [Message("system", self.row.instructions)] if self.row.instructions else []
            opening = [*own, *opening, *mode_plan.show(self.examples)]
        asked = prompt.asked(self.input.messages, calls_tools=Mode.AGENT in plan.models[self.rank].modes)
        since = prompt.retried(self.steps, self.rank if is_retry else None, mode)
        messages = prompt.joined([*opening, *asked, *since, *after])
        shared = len(mode_plan.opening) if mode_plan.opening and messages[0] is mode_plan.opening[0] else 0
        logprobs = is_retry and self.rank in plan.logprobs
        return Request(messages, mode_plan.answer, max_tokens, mode_plan.tools, self.sources.texts, shared, logprobs)

    def ask(self, question: Question, request: Request) -> Flow[Attempt]:
        """The stored reply to a further question, or else the same model's. Only outages are retried."""
        aside = _Aside(self, question, request)
        if not aside.attempts:
            yield from aside.converse(0, set(range(self.rank)))
        return aside.attempts[-1]

    def together(self, flows: Sequence[Flow[Verdict]]) -> Flow[list[Verdict] | None]:
        """The verdicts on further questions, asked side by side, `unless_down`."""

        def all_of_them() -> Flow[list[Verdict]]:
            answers: list[Verdict] = yield Together(flows)
            return answers

        return self.unless_down(all_of_them())

    def unless_down(self, flow: Flow[T]) -> Flow[T | None]:
        """What a further question ends in, or None where an outage leaves the answer to the next model."""
        try:
            return (yield from flow)
        except ProviderError as error:
            if not (error.transient and self.rank < len(self.plan.models) - 1):
                raise
            self.retries = 0
            return None


FollowUp: TypeAlias = Callable[[Verdict, Turn], Flow[Verdict]]
"""Sees each answer before the retry rules do. It may ask more, and gives the verdict that they go by."""


def followed_up(verdict: Verdict, turn: Turn, follow_ups: Sequence[FollowUp]) -> Flow[Verdict]:
    for follow_up in follow_ups:
        verdict = yield from follow_up(verdict, turn)
    return verdict


def asker(plan: CallPlan[Any], follow_ups: Sequence[FollowUp] = ()) -> Asker:
    """The plain way of asking."""
    return lambda input, row: Conversation(plan, input, row, follow_ups).flow()


class Conversation(Dialogue):
    def __init__(self, plan: CallPlan[Any], input: Input, row: CallState, follow_ups: Sequence[FollowUp] = ()) -> None:
        self._plan, self._input, self._row, self._follow_ups = plan, input, row, follow_ups
        self.attempts = []
        self._sources = input.sources()
        self._verdict = Verdict()
        self._examples: tuple[Example, ...] | None = None
        self._draft: Json = None
        self._spent: defaultdict[int, int] = defaultdict(int)

    def flow(self, only: int | None = None) -> Flow[Verdict]:
        """Goes on from the stored attempts, which are judged again first. `only` is the one model to ask, by rank."""
        if not self._input.reply and (problem := self._input.problem):
            return Verdict((problem,))
        self._last_rank = len(self._plan.models) - 1 if only is None else only
        skipped = self._blind_models() | set(range(only or 0))
        if earlier := self._row.earlier(self._input.question):
            yield from self._restore(earlier)
        elif self._input.reply:
            yield from self.take(self._given(self._input.reply))
        problems = yield from self.converse(self._plan.retries, skipped)
        if not problems:
            return self._verdict
        has_answer = self._verdict.data is not None or self._verdict.draft is not None
        return replace(self._verdict, problems=problems, draft=self._verdict.draft if has_answer else self._draft)

    def policies(self) -> Sequence[rules.RetryPolicy]:
        policies = self._plan.policies(self._input)[: self._last_rank + 1]
        for rank, spent in self._spent.items():
            policies[rank].spent = spent
        return policies

    def send(self, ask: rules.Ask, has_backup: bool) -> Send:
        request = self._turn(ask.rank, 0).request(ask.mode, ask.max_tokens, is_retry=True)
        name, examples = self._plan.models[ask.rank].name, () if self.attempts else self._examples or ()
        return Send(name, ask.rank, request, ask.wait, has_backup, self._input.question, examples, self._row.reading)

    def take(self, attempt: Attempt) -> Flow[None]:
        yield from self._judge(attempt, is_new=True)
        yield Record(self.attempts[-1])
        yield from self._follow_up(is_last=True)

    def _turn(self, rank: int, retries: int) -> Turn:
        if self._examples is None:
            self._examples = self._plan.pick_examples(self._input)
        stands_in = rank > 0 and not {each.rank for each in self.attempts if each.problems}.issuperset(range(rank))
        return Turn(
            self._plan, self._input, self._row, self._sources, rank, retries, stands_in, self.attempts, self._examples
        )

    def _blind_models(self) -> set[int]:
        """The ranks of the models that cannot be shown this input."""
        if not self._input.has_images:
            return set()
        models = self._plan.models
        if self._plan.contract.has_quoted and (self._input.scans or not self._input.text.strip()):
            raise ConfigError("A quoted value needs text to stand in, so an image needs OCR: ocr=True, or --ocr.")
        if not any(model.takes_images for model in models):
            raise ConfigError(f"{models[0].name} takes no images. Read them as text with OCR: ocr=True, or --ocr.")
        return {rank for rank, model in enumerate(models) if not model.takes_images}

    def _given(self, reply: Reply) -> Attempt:
        """A reply that the caller had already, as the first model's first attempt."""
        policy, question = self.policies()[0], self._input.question
        return Attempt(GIVEN, policy.modes[0], policy.first_limit, reply, question=question, reading=self._row.reading)

    def _restore(self, earlier: Sequence[Attempt]) -> Flow[None]:
        """Up to the first attempt that is accepted. Tools do not run again."""
        for stored in earlier:
            self._examples = stored.examples or self._examples or ()
            if stored.rank in self._plan.logprobs and _lacks_tokens(stored):
                continue
            yield from self._judge(stored, is_new=False)
            yield from self._follow_up(is_last=stored is earlier[-1])
            if rules.is_accepted(self.attempts[-1]):
                return
            if self.attempts[-1].reason is Reason.TRUNCATED and stored.max_tokens < (self._plan.max_tokens or 0):
                self.attempts.pop()  # the user has raised the limit since, so this costs no retry

    def _judge(self, attempt: Attempt, is_new: bool) -> Flow[None]:
        """Judge an attempt and run its tools. It is kept whatever is raised meanwhile, since it was paid for."""
        plan, mode_plan = self._plan, self._plan.for_mode(attempt.rank, attempt.mode)
        verdict, uses = Verdict(attempt.problems, repairs=attempt.repairs), attempt.uses
        invocations: list[tools.Invocation] = []
        try:
            if uses:
                return  # a stored step stands as it was judged
            if plan.tools and (calls := tools.tool_calls(attempt, mode_plan.form)):
                invocations = tools.admit(
                    calls,
                    attempt,
                    self.attempts,
                    mode_plan.tools,
                    plan.tools,
                    self._sources,
                    plan.max_steps,
                    self._row.context,
                )
                if is_new:
                    yield Together([each.flow() for each in invocations], are_tools=True)
                return
            if plan.tools and (leak := tools.leaked_call(attempt.reply, plan.tools)):
                verdict = Verdict((leak,))
                return
            verdict = judge(
                attempt.reply, plan.contract, mode_plan.form, self._sources, plan.may_abstain, context=self._row.context
            )
            if plan.contract.checks:
                verdict = yield from checked(verdict, plan.contract, self._row.context)
        finally:
            if invocations:
                verdict, uses = tools.step_verdict(invocations), tuple(each.use for each in invocations)
            judged = attempt.judged(verdict.data, verdict.problems, verdict.repairs, uses)
            verdict.attempt = self._row.add(judged) if is_new else self._row.restore(judged)
            self._verdict = verdict
            self.attempts.append(verdict.attempt)
            for use in uses:
                if not use.failed:
                    self._sources.add(quotable(use.result))

    def _follow_up(self, is_last: bool) -> Flow[None]:
        """The retry rules, and the model if it is asked again, see the answer as the follow-ups leave it.

        An answer that a stored one has replaced is followed up from stored replies alone.
        """
        last, verdict = self.attempts[-1], self._verdict
        if last.uses or not (self._follow_ups and last.reply.stop.is_answer):
            return
        used = rules.failures([each for each in self.attempts[:-1] if each.rank == last.rank]) + self._spent[last.rank]
        turn = self._turn(last.rank, left := self._plan.retries - used if is_last and not last.reply.is_data else 0)
        self._verdict = after = yield from followed_up(verdict, turn, self._follow_ups)
        self._spent[last.rank] += left - turn.retries
        self._draft = self._draft if after.draft is None else after.draft
        if after.attempt is None and after.problems and after.data is not None:
            form = self._plan.for_mode(last.rank, last.mode).form
            last = replace(last, reply=Reply(dumps(form.express(after.data))))
        elif after.attempt is None and not after.problems:
            last = replace(last, reply=Reply())
        if after is not verdict:
            self.attempts[-1] = replace(last, problems=after.problems)


class _Aside(Dialogue):
    def __init__(self, turn: Turn, question: Question, request: Request) -> None:
        self._row = turn.row
        name = turn.plan.models[turn.rank].name
        self._send = Send(name, turn.rank, request, question=question, reading=turn.row.reading, is_aside=True)
        self.attempts = [turn.row.restore(_by_stop(each)) for each in turn.row.earlier(question)]

    def policies(self) -> Sequence[rules.RetryPolicy]:
        request = self._send.request
        return [rules.RetryPolicy([request.mode], request.max_tokens, request.max_tokens)] * (self._send.rank + 1)

    def send(self, ask: rules.Ask, has_backup: bool) -> Send:
        return replace(self._send, wait=ask.wait)

    def take(self, attempt: Attempt) -> Flow[None]:
        self.attempts.append(self._row.add(_by_stop(attempt)))
        yield Record(self.attempts[-1])


def _by_stop(attempt: Attempt) -> Attempt:
    """What the reply says is for its asker to judge."""
    return replace(attempt, problems=stop_problems(attempt.reply))


def _lacks_tokens(stored: Attempt) -> bool:
    """Whether a stored attempt is a valid answer whose log-probabilities were never asked for."""
    is_valid = stored.reply.stop.is_answer and not stored.uses and stored.reason in (None, Reason.UNCERTAIN)
    return is_valid and not (stored.reply.has_odds or stored.reply.tokens_withheld)

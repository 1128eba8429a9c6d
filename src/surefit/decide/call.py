"""One call in progress: its attempts, each judged as it comes. The drivers do the waiting and the sending."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from surefit.base.errors import ProviderError
from surefit.base.problems import Problem, Reason
from surefit.decide import rules, steps
from surefit.decide.inputs import Input, to_messages, user_texts
from surefit.decide.judge import Verdict, judge
from surefit.decide.task import Task
from surefit.exchange.outcome import Attempt, Outcome, Status, ToolUse

T = TypeVar("T")


class Call(Generic[T]):
    def __init__(self, task: Task[T], given: Input, retries: int, max_steps: int) -> None:
        self.attempts: list[Attempt] = []
        self._task, self._retries, self._max_steps = task, retries, max_steps
        self._messages = to_messages(given)
        self._sources = user_texts(given)
        self._ladders = task.ladders(sum(len(each.content.encode(errors="replace")) for each in self._messages))
        self._verdict = Verdict()
        self._failure: tuple[Problem, ...] = ()
        if not any(text.strip() for text in self._sources):
            self._failure = (Problem(Reason.EMPTY, "the input is empty"),)

    def next(self) -> rules.Send | None:
        """The next request, or None once the call is settled."""
        if self._failure:
            return None
        question = rules.Question(self._messages, tuple(self._sources), self._ladders, self._retries)
        match rules.decide(question, self.attempts):
            case rules.Finish(problems):
                self._failure = problems
                return None
            case rules.GiveUp(last):
                stop = last.reply.stop
                raise ProviderError(f"{last.model} ({stop}): {last.reply.detail}", transient=stop.is_outage)
            case send:
                return send

    def judge(self, attempt: Attempt) -> tuple[Attempt, list[steps.Invocation]]:
        """The attempt with its verdict, and any tool calls. Run those, then `record` the attempt with their uses."""
        rung = self._task.rung(attempt.rank, attempt.mode)
        if self._task.tools and (calls := steps.tool_calls(attempt, rung)):
            return steps.admit(calls, attempt, self.attempts, rung, self._task.tools, self._sources, self._max_steps)
        task, form = self._task, rung.answer.form
        self._verdict = verdict = judge(attempt.reply, task.contract, form, self._sources, task.may_abstain)
        return replace(attempt, data=verdict.data, problems=verdict.problems, repairs=verdict.repairs), []

    def record(self, attempt: Attempt, uses: Sequence[ToolUse] = ()) -> Attempt:
        if uses:
            declared = (Problem(Reason.CHECK, use.result, use.call.name) for use in uses if use.ran and use.failed)
            attempt = replace(attempt, uses=tuple(uses), problems=(*attempt.problems, *declared))
        self._sources += [steps.quotable(use.result) for use in attempt.uses if not use.failed]
        self.attempts.append(attempt)
        return attempt

    def restore(self, earlier: Iterable[Attempt]) -> None:
        """Judge stored attempts again, up to the first that is accepted. Tools do not run again."""
        for stored in earlier:
            attempt, unrun = (stored, []) if stored.uses else self.judge(stored)
            if rules.is_accepted(self.record(attempt, [each.skip() for each in unrun])):
                return

    def outcome(self) -> Outcome[T]:
        attempts = tuple(self.attempts)
        if self._failure:
            return Outcome(Status.FALLBACK, reason=self._failure[0].reason, problems=self._failure, attempts=attempts)
        status = Status.RESCUED if any(attempt.problems for attempt in attempts) else Status.FIRST_PASS
        return Outcome(status, self._verdict.value, self._verdict.data, attempts=attempts, spans=self._verdict.spans)

"""A model in memory that is asked and trained in turn."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps
from surefit.decide.inputs import input_of
from surefit.decide.judge import judge
from surefit.decide.task import Task
from surefit.exchange import Message, Mode, Reply, Request
from surefit.exchange.outcome import Example
from surefit.local import LocalModel
from surefit.local.engine import Engine, window_of
from surefit.local.loading import best_device, best_dtype, load, reading, sees, without_bars
from surefit.local.network import network_for
from surefit.local.ticket import Ticket
from surefit.local.trained import MARK
from surefit.scoring import NO_VALUE, Score
from surefit.training.fitting import fit
from surefit.training.lessons import Course, Teacher
from surefit.training.memory import Memory
from surefit.training.result import Progress

_USUAL_TOKENS = 256


class Trainee:
    def __init__(self, base: LocalModel, tell: Callable[[Progress], object]) -> None:
        with reading(base.source):
            device = best_device(base.device)
            dtype = getattr(torch, base.dtype) if base.dtype else best_dtype(device)
        if sees(base.source):
            raise ContractError(f"{base.name} reads images, and only a model of text can be trained.")
        self._memory = Memory(base.source, device, dtype)
        self._memory.require(_USUAL_TOKENS)
        self._weights, self._chat = load(base.source, device, dtype)
        self._attention, self._tell = self._weights.config._attn_implementation, tell

    def plan(
        self, examples: Sequence[Example], opening: Sequence[Message], write: Callable[[Json], str], epochs: int | None
    ) -> Course:
        course = Teacher(self._chat, opening, write, window_of(self._weights)).course(examples, epochs)
        self._memory.require(max(map(course.size_of, course.steps)))
        return course

    def learn(self, course: Course) -> None:
        self._tell(Progress("Training", 0, len(course.steps)))
        for done, loss in enumerate(fit(self._weights, course), 1):
            self._tell(Progress("Training", done, len(course.steps), loss))

    def score(self, stage: str, task: Task[Any], rows: Sequence[Example]) -> Score:
        """The first answers of the task's model, were it to have the weights as they are now."""
        rung, score = task.rung(0, Mode.SCHEMA), Score(task.contract)
        # A token is at least a byte. Without a limit, an untrained model may go on for minutes.
        limit = 64 + max(len(dumps(row.expected).encode(errors="replace")) for row in rows)

        def take(row: Example, event: str | Reply | BaseException) -> None:
            if isinstance(event, BaseException):
                raise event
            if isinstance(event, Reply):
                verdict = judge(event, task.contract, rung.form, input_of(row.text).sources(), task.may_abstain)
                score.add(row.expected, NO_VALUE if verdict.problems else task.contract.dump(verdict.value))
                self._tell(Progress(stage, score.rows, len(rows)))

        def ticket(row: Example) -> Ticket:
            messages = (*rung.opening, Message("user", row.text))
            request = Request(messages, rung.answer, limit, sources=(row.text,), shared=len(rung.opening))
            return Ticket(request, partial(take, row))

        self._tell(Progress(stage, 0, len(rows)))
        Engine(network_for(self._weights), self._chat).serve(deque(map(ticket, rows)))
        self._weights.set_attn_implementation(self._attention)
        return score

    def save(self, folder: Path) -> None:
        setattr(self._weights.config, MARK, True)
        with without_bars():
            self._weights.save_pretrained(folder)
        self._chat.tokenizer.save_pretrained(folder)

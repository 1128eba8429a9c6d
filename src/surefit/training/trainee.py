"""A model in memory that is asked and trained in turn."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps
from surefit.contract import Contract
from surefit.exchange import Message
from surefit.exchange.outcome import Example, ExtractionError
from surefit.guard.extractor import Extractor
from surefit.local import LocalModel
from surefit.local.engine import Engine, window_of
from surefit.local.loading import best_device, best_dtype, load, reading, without_bars
from surefit.local.network import network_for
from surefit.local.worker import Worker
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
        if base.takes_images:
            raise ContractError(f"{base.name} reads images, and only a model of text can be trained.")
        self._memory = Memory(base.source, device, dtype)
        self._memory.require(_USUAL_TOKENS)
        self._weights, self._chat = load(base.source, device, dtype)
        self._attention, self._tell = self._weights.config._attn_implementation, tell

    def plan(
        self, examples: Sequence[Example], opening: Sequence[Message], write: Callable[[Json], str], epochs: int | None
    ) -> Course:
        course = Teacher(self._chat, opening, write, window_of(self._weights)).course(examples, epochs)
        self._memory.require(max(sum(each.size - course.shared for each in step) for step in course.steps))
        return course

    def learn(self, course: Course) -> None:
        self._tell(Progress("Training", 0, len(course.steps)))
        for done, loss in enumerate(fit(self._weights, course), 1):
            self._tell(Progress("Training", done, len(course.steps), loss))

    def score(
        self, stage: str, model: LocalModel, contract: Contract[Any], instructions: str | None, rows: Sequence[Example]
    ) -> Score:
        """The first answers of `model`, were it to have the weights as they are now."""
        served, worker = copy.copy(model), Worker(lambda: Engine(network_for(self._weights), self._chat))
        served.worker = lambda: worker  # type: ignore[method-assign]
        # A token is at least a byte. Without a limit, an untrained model may go on for minutes.
        limit = 64 + max(len(dumps(row.expected).encode(errors="replace")) for row in rows)
        extract = Extractor(contract, served, instructions=instructions, retries=0, max_tokens=limit)

        def answer(row: Example) -> Json:
            try:
                return contract.dump(extract(row.text).value)
            except ExtractionError:
                return NO_VALUE

        score = Score(contract)
        self._tell(Progress(stage, 0, len(rows)))
        with worker.thread, ThreadPoolExecutor(model.concurrency) as threads:
            for row, value in zip(rows, threads.map(answer, rows), strict=True):
                score.add(row.expected, value)
                self._tell(Progress(stage, score.rows, len(rows)))
        self._weights.set_attn_implementation(self._attention)
        return score

    def save(self, folder: Path) -> None:
        with without_bars():
            self._weights.save_pretrained(folder)
        self._chat.tokenizer.save_pretrained(folder)

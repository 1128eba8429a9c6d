"""Changing an encoder's weights: its upper layers whole, and its two heads."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from surefit.base.errors import ConfigError
from surefit.contract import Contract
from surefit.decide.judge import judge
from surefit.encoder.engine import Engine
from surefit.encoder.fields import Field
from surefit.encoder.network import BEGIN, END, INSIDE, NEVER, SINGLE, Logits, Network, Window, passage_scores
from surefit.encoder.words import Words
from surefit.exchange import Form, Mode
from surefit.exchange.outcome import Example
from surefit.grounding import Sources
from surefit.local import LocalModel
from surefit.scoring import NO_VALUE, Score
from surefit.training.data import Augmenter, Dataset
from surefit.training.result import Progress
from surefit.training.targets import Mentions, target_of

_LEARNING_RATE, _TUNED_WIDTH = 2e-4, 384
"""The rate suits this hidden size. Wider models take smaller steps."""
_HEAD_RATE, _WARM_UP = 3e-3, 0.1
_SHARE_FOR_CHOICES = 0.2
"""Of both rates. With choices alone the base model is nearly right already, and large steps spoil it."""
_ENOUGH_ROWS, _ENOUGH_TOKENS, _FEWEST_EPOCHS, _MOST_EPOCHS = 3000, 360_000, 3, 60
"""By default it goes through the rows until it has had about so many, or read about so much."""
_STEP_ROWS, _STEP_TOKENS = 16, 384
_SCORED_AT = 0.7
"""The share of the epochs after which the held-out rows are scored. From then on they are learned too."""
_MOST_WINDOWS, _EMPTY_WINDOWS = 16, 1
"""Of a long row in one epoch: the most that hold a value, and with no choices to make, the most that hold none."""
_DISTINCT = 4
"""A value of so many characters seldom stands in a text by chance, so all its places are taught."""
_PROBE_STEPS, _PROBE_RATE = 100, 0.02


class Sample(NamedTuple):
    windows: list[Window]
    mentions: list[Mentions]
    """Their words are counted through these windows alone."""
    choices: list[float]

    @property
    def size(self) -> int:
        return sum(len(window.ids) for window in self.windows)


class EncoderTrainer:
    def __init__(self, base: LocalModel, fields: Sequence[Field], tell: Callable[[Progress], object]) -> None:
        self._network, self._fields, self._tell = Network(base.source, fields, base.device), fields, tell
        self._chance = Random(0)

    def train(self, dataset: Dataset, contract: Contract[Any], epochs: int | None) -> Score:
        """Gives the score of the held-out rows, from before they were learned."""
        rows, later = dataset.training, dataset.training + 2 * dataset.held_out
        first = [*map(self._sample, rows)]
        enough = round(min(_ENOUGH_ROWS / len(rows), _ENOUGH_TOKENS / sum(sample.size for sample in first)))
        epochs = epochs or min(max(enough, _FEWEST_EPOCHS), _MOST_EPOCHS)
        before = max(round(_SCORED_AT * epochs), 1)
        early = [*self._steps(first), *self._varied(rows, before - 1)]
        late = self._varied(later, epochs - before) if epochs > before else self._varied(dataset.held_out, 1)
        steps = [*early, *late]
        self._tell(Progress("Training", 0, len(steps)))
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self._probe(first)
            for done, loss in enumerate(self._fit(steps), 1):
                self._tell(Progress("Training", done, len(steps), loss))
                if done == len(early):
                    score = self.score(dataset.held_out, contract)
                    self._probe([*map(self._sample, dataset.held_out), *first])
        return score

    def score(self, rows: Sequence[Example], contract: Contract[Any]) -> Score:
        score, engine, form = Score(contract), Engine(self._network.eval()), Form(Mode.SCHEMA, contract.outline)
        for text, expected in rows:
            verdict = judge(engine.answer([text])[0], contract, form, Sources([text]), may_abstain=True)
            score.add(expected, NO_VALUE if verdict.problems else contract.dump(verdict.value))
        return score

    def save(self, folder: Path) -> None:
        self._network.save(folder)

    def _sample(self, example: Example) -> Sample:
        """Of a long row, the windows that hold a value and a few others, which differ from epoch to epoch."""
        words, mentions, choices = target_of(example, self._fields)
        windows = self._network.windows(words)
        runs = [run for each in mentions for run in each.runs[:_MOST_WINDOWS]]
        full = [w for w in windows if any(first < w.start + len(w.firsts) and w.start <= last for first, last in runs)]
        empty = [window for window in windows if window not in full]
        if len(full) > _MOST_WINDOWS:
            full = self._chance.sample(full, _MOST_WINDOWS)
        wanted = max(_MOST_WINDOWS - len(full) if choices else 0, _EMPTY_WINDOWS)
        kept = sorted(full + self._chance.sample(empty, min(wanted, len(empty))), key=lambda window: window.start)
        read = [window.start + word for window in kept for word in range(len(window.firsts))]
        at = {word: place for place, word in enumerate(read)}
        moved = [each._replace(runs=[(at[a], at[b]) for a, b in each.runs if a in at and b in at]) for each in mentions]
        return Sample(kept, moved, choices)

    def _varied(self, rows: Sequence[Example], epochs: int) -> Iterator[list[Sample]]:
        augmenter = Augmenter(rows, self._chance)
        for _ in range(epochs):
            yield from self._steps([self._sample(augmenter.vary(row)) for row in rows])

    def _steps(self, samples: list[Sample]) -> list[list[Sample]]:
        """One epoch. Rows of like length go together, and so need little padding."""
        steps: list[list[Sample]] = [[]]
        for sample in sorted(samples, key=lambda sample: sample.size * self._chance.uniform(1, 1.25)):
            if len(steps[-1]) == _STEP_ROWS or sum(each.size for each in steps[-1]) >= _STEP_TOKENS:
                steps.append([])
            steps[-1].append(sample)
        return self._chance.sample(steps, len(steps))

    def _probe(self, samples: Sequence[Sample]) -> None:
        """Fit the choices to the encoder as it stands. A head that knew nothing would spoil the layers below."""
        network, heads = self._network, self._network.heads
        if not len(heads.choices):
            return
        samples = [*samples[:_ENOUGH_ROWS], *self._names()]
        pooled = network.means([sample.windows for sample in samples])
        right = torch.tensor([sample.choices for sample in samples], dtype=torch.float32)
        optimizer = torch.optim.AdamW([heads.choices, heads.choice_bias], _PROBE_RATE, weight_decay=1.0)
        for _ in range(_PROBE_STEPS):
            _choice_loss(heads.choose(pooled).cpu(), right, self._fields).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            optimizer.zero_grad()

    def _names(self) -> Iterator[Sample]:
        """An option's own name is one more text that means it."""
        answers = [(field, answer) for field in self._fields if not field.is_passage for answer in field.answers]
        for place, (field, answer) in enumerate(answers):
            if answer and isinstance(name := answer[0], str) and (words := Words(name.replace("_", " "))).words:
                right = [float(at == place) if other is field else -1 for at, (other, _) in enumerate(answers)]
                yield Sample(self._network.windows(words), [], right)

    def _fit(self, steps: Sequence[Sequence[Sample]]) -> Iterator[float]:
        """Gives each step's loss for a row."""
        network = self._network
        network.body.requires_grad_(False)
        upper = network.layers[network.frozen :].requires_grad_(True)
        rate = _LEARNING_RATE * min(1, _TUNED_WIDTH / network.body.config.hidden_size)
        share = 1 if any(field.is_passage for field in self._fields) else _SHARE_FOR_CHOICES
        groups = [
            {"params": upper.parameters(), "lr": share * rate},
            {"params": network.heads.parameters(), "lr": share * _HEAD_RATE},
        ]
        optimizer, total = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True), len(steps)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda done: min((done + 1) / _WARM_UP, (total - done) / (1 - _WARM_UP)) / total
        )
        for step in steps:
            network.train().body.eval()
            upper.train()
            logits = network([sample.windows for sample in step])
            right = torch.tensor([sample.choices for sample in step], dtype=torch.float32)
            loss = _choice_loss(torch.stack([each.choices for each in logits]), right, self._fields)
            loss = loss + sum(map(self._passage_loss, logits, step)) / len(step)
            loss.backward()  # type: ignore[no-untyped-call]
            if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
                raise ConfigError("Training failed, as the model's numbers overflowed. Try another base model.")
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            yield loss.item()

    def _passage_loss(self, logits: Logits, sample: Sample) -> Tensor | float:
        """Each word's tag competes with all others, and each single field's passage with all others and with none.

        Wherever several are right, as for a value that stands twice, their probabilities are summed.
        """
        passages, tags = [field for field in self._fields if field.is_passage], logits.tags
        if not passages:
            return 0.0
        lengths = [last - first + 1 for each in sample.mentions for first, last in each.runs]
        scores = passage_scores(tags, min(max(lengths + [field.longest for field in passages]), len(tags)))
        right_tags, right_runs = torch.zeros_like(tags, dtype=torch.bool), torch.zeros_like(scores, dtype=torch.bool)
        may_be_outside = torch.ones(len(tags), dtype=torch.bool)
        for field, value, runs in sample.mentions:
            for first, last in runs:
                own = [BEGIN, *[INSIDE] * (last - first - 1), END] if last > first else [SINGLE]
                right_tags[range(first, last + 1), field, own] = right_runs[field, first, last - first] = True
                if len(runs) == 1 or passages[field].is_list or len(str(value)) >= _DISTINCT:
                    may_be_outside[first : last + 1] = False
        single = [number for number, field in enumerate(passages) if not field.is_list]
        scores, right_runs = scores[single].flatten(1), right_runs[single].flatten(1)
        by_words = _loss(tags.flatten(1), right_tags.flatten(1), may_be_outside)
        return by_words + _loss(scores, right_runs, ~right_runs.any(1))


def _loss(logits: Tensor, right: Tensor, none_is_right: Tensor) -> Tensor:
    """Cross-entropy, with "none" as one more class whose logit is zero."""
    logs = functional.pad(logits, (1, 0)).log_softmax(1)
    return -logs.masked_fill(~torch.cat([none_is_right[:, None], right], 1), NEVER).logsumexp(1).sum()


def _choice_loss(logits: Tensor, right: Tensor, fields: Sequence[Field]) -> Tensor:
    choices, loss = [field for field in fields if not field.is_passage], torch.zeros(())
    for field, end in zip(choices, accumulate(len(field.answers) for field in choices), strict=True):
        known, part = right[:, end - 1] >= 0, slice(end - len(field.answers), end)
        measure = functional.binary_cross_entropy_with_logits if field.is_list else functional.cross_entropy
        loss = loss + measure(logits[known, part], right[known, part], reduction="sum")
    return loss / len(logits)

"""How often `compare` and the live gate err, in simulation, and what a second opinion catches on recorded answers.

usage: python benchmarks/choosing.py [--trials N] [RECEIPTS.jsonl]

Each row of the receipts has `text`, `expected`, and two models' answers in `first` and `second`.
"""

import argparse
import datetime
import json
import logging
import random
from pathlib import Path
from typing import Annotated

from surefit import Contract, Extractor, Quoted, run_batch
from surefit.comparing import Comparison
from surefit.comparing.result import Trial
from surefit.exchange import Reply, Request
from surefit.model import Model
from surefit.replay.cases import CaseResult
from surefit.replay.gate import Gate, Grade
from surefit.scoring import Score

ROWS = 200


class Recorded(Model):
    def __init__(self, name: str, answers: dict[str, object]) -> None:
        self.name, self._answers = name, answers

    def send(self, request: Request) -> Reply:
        text = next(message.content for message in request.messages if message.role == "user")
        return Reply(json.dumps(self._answers[text]))

    async def asend(self, request: Request) -> Reply:
        return self.send(request)


def alarms(before: float, after: float, trials: int) -> tuple[float, float]:
    """The shares of trials in which `compare` calls a model worse, and in which the live gate fails.

    Each model errs on rows of its own, drawn at random, which is the hardest case for a paired test.
    """
    dice, compared, gated = random.Random(0), 0, 0
    score, answered = Score(Contract({"n": int})), CaseResult(status="first_pass", parsed=True)
    grades = {True: Grade.of(answered, [], 1), False: Grade.of(answered, ["n"], 1)}
    for _ in range(trials):
        old, new = ([dice.random() < accuracy for _ in range(ROWS)] for accuracy in (before, after))
        standings = Comparison([Trial("", each, score, 0, None, "USD", 0) for each in (old, new)], ROWS, []).models
        compared += any(each.is_worse for each in (standings if before == after else standings[1:]))
        gated += Gate.of([(grades[was], grades[now]) for was, now in zip(old, new, strict=True)]).is_worse
    return compared / trials, gated / trials


def second_opinion(path: Path) -> None:
    def bare(value: object) -> object:
        return "".join(filter(str.isalnum, value.casefold())) if isinstance(value, str) else value

    rows = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    first, second = (Recorded(name, {row["text"]: row[name] for row in rows}) for name in ("first", "second"))
    is_wrong = [
        any(bare(row["first"].get(key)) != bare(label) for key, label in row["expected"].items()) for row in rows
    ]
    print(f"{len(rows)} rows; the first model has {sum(is_wrong) / len(rows):.1%} wrong")
    text = Annotated[str, Quoted]
    contract = Contract({"company": text, "date": datetime.date, "address": text, "total": float})
    for name, other in (("quoted", None), ("quoted, with a second opinion", second)):
        batch = run_batch(Extractor(contract, first, second_opinion=other), [row["text"] for row in rows])
        taken = [wrong for wrong, outcome in zip(is_wrong, batch, strict=True) if outcome.has_value]
        print(
            f"{name}: {len(taken)} accepted ({len(taken) / len(rows):.1%}), {sum(taken) / len(taken):.1%} of them wrong"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("receipts", nargs="?", type=Path)
    parser.add_argument("--trials", type=int, default=10_000)
    arguments = parser.parse_args()
    logging.getLogger("surefit").setLevel(logging.ERROR)
    if arguments.receipts:
        second_opinion(arguments.receipts)
    for before, after in ((0.9, 0.9), (0.6, 0.6), (0.95, 0.85), (0.89, 0.97)):
        compared, gated = alarms(before, after, arguments.trials)
        print(f"{before:.0%} to {after:.0%}: called worse by compare {compared:.1%}, by the live gate {gated:.1%}")

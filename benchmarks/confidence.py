"""Calibrate on each task's calibration.jsonl, run its rows.jsonl, and set raw probabilities beside ours.

usage: python benchmarks/confidence.py SLOTS_FOLDER MODELS_FOLDER [--tasks NAME...] [--ollama]

MODELS_FOLDER has a trained model for each task, as `learning.py trained --keep` leaves them. With --ollama they
are language models, served by Ollama and calibrated on its probabilities, and then on two further readings alone.
Each row goes through the model once, and the ledger answers the rest.
"""

import argparse
import json
import math
import sys
from pathlib import Path
from statistics import fmean

from scipy import stats

from surefit import Contract, Extractor
from surefit.batch import run_batch
from surefit.calibration import CalibrationError, calibrate
from surefit.calibration.calibrate import ask, unseen
from surefit.calibration.threshold import RatedAnswer, accepted, choose, fitting_size
from surefit.evaluation import read_labelled

sys.path.append(str(Path(__file__).parents[1]))
from tests.servers import ollama

BOUNDS = (0.10, 0.05)
AS_TRAINED = """TEMPLATE "<|im_start|>system
Extract as JSON.<|im_end|>
<|im_start|>user
{{ .Prompt }}<|im_end|>
<|im_start|>assistant
{{ .Response }}"
PARAMETER num_thread 1"""


def auroc(scored):
    """The chance that a right row has the higher confidence, beside a wrong one."""
    right, wrong = ([each.confidence for each in scored if each.is_wrong == kind] for kind in (False, True))
    return stats.mannwhitneyu(right, wrong).statistic / (len(right) * len(wrong)) if right and wrong else math.nan


def raw(cases):
    """Each row scored by the probability of its whole reply."""

    def rated(answer, wrong):
        of_tokens = math.exp(sum(token.logprob for token in answer.reply.tokens))
        return RatedAnswer(of_tokens * math.prod(answer.reply.scores.values()), bool(wrong))

    return [[rated(*marked) for marked in case.answers.values()] for case in cases]


def measure(folder, extractor, **signals):
    files = (read_labelled(folder / f"{name}.jsonl", extractor.contract) for name in ("calibration", "rows"))
    labelled, rows = (unseen(extractor.plan, each)[0] for each in files)
    known, new = (ask(extractor, each, signals.get("readings", 0), True) for each in (labelled, rows))

    def run(max_error):
        """Each valid answer's confidence, and those that were accepted."""
        calibration = calibrate(extractor, folder / "calibration.jsonl", max_error=max_error, **signals)
        batch = run_batch(extractor.replace(calibration=calibration), [each.cells for each in rows])
        scored = [
            (RatedAnswer(math.prod(outcome.confidence.values()), bool(case.answers[0].wrong)), outcome.has_value)
            for outcome, case in zip(batch, new, strict=True)
            if case.answers
        ]
        return [each for each, _ in scored], [each for each, is_accepted in scored if is_accepted]

    def delivered(max_error):
        try:
            ours = run(max_error)[1]
        except CalibrationError:
            ours = []
        size = fitting_size(len(known), max_error)
        threshold = choose(raw(known[:size]), raw(known[size:]), max_error)
        return ours, [] if threshold is None else accepted(raw(new), threshold)

    every = accepted(raw(new), 0)
    columns = [every, *(answers for max_error in BOUNDS for answers in delivered(max_error))]
    return len(rows), (auroc(run(0.99)[0]), auroc(every)), columns


def show(name, rows, aurocs, columns):
    cells = [
        f"{len(each) / rows:.0%}, {fmean(one.is_wrong for one in each):.1%}" if each else "none" for each in columns
    ]
    print(f"| {name} | {aurocs[0]:.3f} | {aurocs[1]:.3f} | {' | '.join(cells)} |", flush=True)


def main(folder, models, tasks, served):
    print("Each pair is the share of all rows that was accepted, and the share of those that is wrong.\n")
    print("| Task | AUROC | AUROC, raw | No bound | At 10% | At 10%, raw | At 5% | At 5%, raw |\n" + "|---" * 8 + "|")
    results = []
    for name in tasks or sorted(path.parent.name for path in folder.glob("*/schema.json")):
        task, ledger = folder / name, models / f"{name}.confidence.db"
        schema = json.loads((task / "schema.json").read_text("utf-8"))
        if not served:
            extractor = Extractor(Contract(schema).quoting(), f"local:{models / name}", ledger=ledger)
            results.append(measure(task, extractor))
            show(name, *results[-1])
            continue
        with ollama(replaced=[models / name / "model.safetensors"], settings=AS_TRAINED) as server:
            contract = Contract(schema | {"required": []}).quoting()  # a trained model leaves its empty fields out
            extractor = Extractor(contract, f"ollama:{server.model}", base_url=server.url, ledger=ledger, retries=0)
            show(f"{name}, probabilities", *measure(task, extractor))
            show(f"{name}, agreement", *measure(task, extractor, logprobs=False, readings=2))
    if len(results) > 1:
        rows, aurocs, columns = zip(*results, strict=True)
        pooled = [[answer for each in column for answer in each] for column in zip(*columns, strict=True)]
        show("All", sum(rows), [fmean(each) for each in zip(*aurocs, strict=True)], pooled)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--ollama", dest="served", action="store_true")
    main(**vars(parser.parse_args()))

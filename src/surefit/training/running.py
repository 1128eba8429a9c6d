"""One training from start to end: the labels, the score before, the fitting, the score after and the folder."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, dumps
from surefit.calibration.vocabulary import Vocabulary
from surefit.contract import Contract
from surefit.decide import prompt
from surefit.decide.options import Options
from surefit.decide.task import Task
from surefit.exchange import Message, Mode
from surefit.exchange.outcome import Example, Job
from surefit.guard import documents
from surefit.guard.jobs import describe
from surefit.ledger import Ledger
from surefit.ledger.labels import answered_by, reviewed
from surefit.local import LocalModel
from surefit.local.forms import short_form
from surefit.local.model import require_torch
from surefit.local.trained import Syllabus, digest
from surefit.schema import in_order
from surefit.training import folder
from surefit.training.labels import sort_out
from surefit.training.result import Progress, Training

_Given = tuple[str | os.PathLike[str], object] | Mapping[str, object]

_PROMPT = "Extract as JSON."


def train(
    contract: object,
    model: str | LocalModel,
    examples: Iterable[_Given],
    out: str | os.PathLike[str],
    *,
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    learn: bool = False,
    learn_from: str | None = None,
    instructions: str | None = None,
    ocr: bool = False,
    epochs: int | None = None,
    on_progress: Callable[[Progress], object] = lambda progress: None,
) -> Training:
    """Train a copy of the `local:` model on `examples`, and write it to the folder `out`.

    `learn` adds the rows that were reviewed in `ledger` for the task `name`, and `learn_from` those that the model of
    that name answered. The weights hold the rows' data. `epochs` is by default 2 to 10: more for fewer rows.
    """
    if epochs is not None and epochs < 1:
        raise ContractError("epochs must be 1 or more.")
    base, closed, out = _base(model), Contract.of(contract).closed(), Path(out)
    folder.check(out)
    syllabus = Syllabus(base.source, closed.schema, instructions or _PROMPT, [])
    pupil = base.taught(syllabus)
    options: Options = {"examples": examples, "ocr": ocr, "mode": Mode.SCHEMA, "name": name}
    documents.prepare(options)
    options["examples"] = _with_empty_answers(options["examples"], closed)
    task = Task(closed, [pupil], options)
    answered = _from_ledger(ledger, describe(task), learn_from) if learn_from else []
    corrected = _from_ledger(ledger, describe(task), None) if learn else []
    named = {"Answered row": answered, "Example": task.examples, "Reviewed row": corrected}
    labels, form = sort_out(named, closed), task.rung(0, Mode.SCHEMA).form

    def write(data: Json) -> str:
        data = prompt.ABSTENTION if data is None and task.may_abstain else data
        return dumps(in_order(form.express(data), form.schema, form.schema))

    on_progress(Progress(f"Loading {base.source}"))
    from surefit.training.trainee import Trainee

    trainee = Trainee(base, on_progress)
    course = trainee.plan(labels.taught, (Message("system", syllabus.prompt),), write, epochs)
    untrained = Task(closed, [base], {"instructions": instructions})
    before = trainee.score("Asking the base model", untrained, labels.held_out)
    trainee.learn(course)
    after = trainee.score("Asking the trained model", task, labels.held_out)
    on_progress(Progress(f"Writing {out}"))
    with folder.replacing(out) as new:
        trainee.save(new)
        inputs = sorted(digest(example.text) for example in labels.taught)
        vocabulary = Vocabulary.of(labels.taught).counts
        replace(syllabus, inputs=inputs, weights=folder.weights_digest(new), vocabulary=vocabulary).write(new)
    return Training(out, len(labels.taught), tuple(labels.left_out), before, after)


def _base(model: str | LocalModel) -> LocalModel:
    require_torch("peft", "psutil")
    if isinstance(model, str) and model.startswith("local:"):
        model = LocalModel(model.removeprefix("local:"))
    if not isinstance(model, LocalModel):
        raise ContractError(f"Only a local model can be trained, such as local:NAME, not {model!r}.")
    if model.syllabus:  # it could not be told which rows it has seen
        raise ContractError(f"{model.name} is trained already. Train local:{model.syllabus.base} on all the examples.")
    return model


def _from_ledger(path: str | os.PathLike[str] | None, job: Job, teacher: str | None) -> list[Example]:
    """The rows that `teacher` answered, or with None the reviewed ones."""
    if path is None:
        raise ContractError('learn and learn_from take rows from a ledger: add ledger="surefit.db".')
    with Ledger(path, create=False) as ledger:
        rows = answered_by(ledger, job, teacher) if teacher else reviewed(ledger, job)
    if teacher and not rows:
        raise ContractError(f"{path} holds no accepted row that {teacher} answered for the task {job.name}.")
    return rows


def _with_empty_answers(examples: Iterable[_Given], contract: Contract[Any]) -> Iterator[_Given]:
    """A contract that can itself say "nothing here" offers no abstaining, so that is what a null label teaches."""
    form = short_form(Mode.PROMPT, contract.outline)
    blanks: list[Json] = [None, [], form and form.restore({})]
    empty = next(filter(contract.fits, blanks), None)
    for example in examples:
        match example:
            case (str(text), None) | {"text": str(text), "expected": None} if contract.has_empty_answer():
                yield text, empty
            case _:
                yield example

"""One training from start to end: the labels, the score before, the fitting, the score after and the folder."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from surefit.base.errors import ConfigError, InputError
from surefit.base.jsontext import Json, dumps
from surefit.calibration.features import Vocabulary
from surefit.contract import Contract
from surefit.decide import prompt
from surefit.exchange import Message, Mode
from surefit.exchange.outcome import Example
from surefit.job import JobSpec
from surefit.ledger import Ledger
from surefit.ledger.labels import answered_by, reviewed
from surefit.local import LocalModel
from surefit.local.forms import short_form
from surefit.local.model import require_torch
from surefit.local.trained import FILE, Manifest, digest
from surefit.runtime import askers
from surefit.runtime.options import Options
from surefit.schema import in_order
from surefit.training.data import prepare
from surefit.training.result import Progress, Training

PRIVACY = "The weights hold the texts and labels that they learned from. Guard the folder as you guard that data."
_MODEL_FILES = ("model*.safetensors*", "*tokenizer*", "*config.json", "chat_template.*")


def check(folder: Path) -> None:
    """Refuse now what would fail, or destroy other files, once the training is done."""
    if folder.exists() and not (folder / FILE).is_file() and (folder.is_file() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists, and is not a model that surefit trained. Name a new folder.")
    parent = next(each for each in folder.resolve().parents if each.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise ConfigError(f"{folder} cannot be written, as {parent} is not a folder that you may write to.")


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `folder` if the block ends well. Files that a user added stay."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        check(folder)
        if folder.exists():
            replaced = shutil.ignore_patterns(FILE, *_MODEL_FILES)(folder, [each.name for each in folder.iterdir()])
            shutil.copytree(folder, new, True, lambda at, _: replaced if Path(at) == folder else (), dirs_exist_ok=True)
            folder.rename(old)
        try:
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)


def weights_digest(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: total)
    return total.hexdigest()[:16]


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
        raise ConfigError("epochs must be 1 or more.")
    base, closed, out = _base(model), Contract.of(contract).closed(), Path(out)
    check(out)
    manifest = Manifest(base.source, closed.schema, instructions or _PROMPT, [])
    trained = base.trained_as(manifest)
    options: Options = {"examples": examples, "ocr": ocr, "mode": Mode.SCHEMA, "name": name}
    askers.prepare(options)
    options["examples"] = _with_empty_answers(options["examples"], closed)
    plan = askers.Pipeline(closed, [trained], options)
    answered = _from_ledger(ledger, plan.describe(), learn_from) if learn_from else []
    corrected = _from_ledger(ledger, plan.describe(), None) if learn else []
    named = {"Answered row": answered, "Example": plan.examples, "Reviewed row": corrected}
    dataset, form = prepare(named, closed), plan.rung(0, Mode.SCHEMA).form

    def write(data: Json) -> str:
        data = prompt.ABSTENTION if data is None and plan.may_abstain else data
        return dumps(in_order(form.express(data), form.schema, form.schema))

    on_progress(Progress(f"Loading {base.source}"))
    from surefit.training.trainer import Trainer

    trainer = Trainer(base, on_progress)
    schedule = trainer.schedule(dataset.training, (Message("system", manifest.prompt),), write, epochs)
    before = trainer.score("Asking the base model", base, closed, dataset.held_out, instructions=instructions)
    trainer.train(schedule)
    after = trainer.score("Asking the trained model", trained, closed, dataset.held_out)
    on_progress(Progress(f"Writing {out}"))
    with replacing(out) as new:
        trainer.save(new)
        inputs = sorted(digest(example.text) for example in dataset.training)
        vocabulary = Vocabulary.of(dataset.training).counts
        replace(manifest, inputs=inputs, weights=weights_digest(new), vocabulary=vocabulary).write(new)
    return Training(out, len(dataset.training), tuple(dataset.left_out), before, after)


def _base(model: str | LocalModel) -> LocalModel:
    require_torch("peft", "psutil")
    if isinstance(model, str) and model.startswith("local:"):
        model = LocalModel(model.removeprefix("local:"))
    if not isinstance(model, LocalModel):
        raise ConfigError(f"Only a local model can be trained, such as local:NAME, not {model!r}.")
    if model.manifest:  # it could not be told which rows it has seen
        raise ConfigError(f"{model.name} is trained already. Train local:{model.manifest.base} on all the examples.")
    return model


def _from_ledger(path: str | os.PathLike[str] | None, job: JobSpec, teacher: str | None) -> list[Example]:
    """The rows that `teacher` answered, or with None the reviewed ones."""
    if path is None:
        raise ConfigError('learn and learn_from take rows from a ledger: add ledger="surefit.db".')
    with Ledger(path, create=False) as ledger:
        rows = answered_by(ledger, job, teacher) if teacher else reviewed(ledger, job)
    if teacher and not rows:
        raise InputError(f"{path} holds no accepted row that {teacher} answered for the task {job.name}.")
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

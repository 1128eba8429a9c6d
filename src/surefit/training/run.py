"""One training from start to end: the labels, the score before, the fitting, the score after and the folder."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from surefit.base.errors import ConfigError, ContractError, InputError
from surefit.base.jsontext import Json, dumps
from surefit.calibration.features import Vocabulary
from surefit.contract import Contract
from surefit.decide import prompt
from surefit.decide.plan import CallPlan
from surefit.encoder.fields import Field, fields_of
from surefit.exchange import Mode
from surefit.exchange.outcome import Example
from surefit.job import JobSpec
from surefit.ledger import Ledger
from surefit.ledger.labels import answered_by, reviewed
from surefit.local import LocalAbilities, LocalModel
from surefit.local.forms import short_form
from surefit.local.model import require_torch
from surefit.local.trained import FILE, Manifest, digest
from surefit.runtime import askers
from surefit.runtime.models import local_source
from surefit.runtime.options import Options
from surefit.schema import in_order
from surefit.training.bases import LANGUAGE_MODEL, default_encoder, is_encoder
from surefit.training.data import prepare
from surefit.training.result import Progress, Training
from surefit.training.targets import learned, most_bytes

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
    model: str | LocalModel | None,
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

    With None it is an encoder that suits the texts if the contract allows one, and else a language model.
    `learn` adds the rows that were reviewed in `ledger` for the task `name`, and `learn_from` those that the model of
    that name answered. The weights hold the rows' data. By default, fewer rows get more `epochs`.
    """
    if epochs is not None and epochs < 1:
        raise ConfigError("epochs must be 1 or more.")
    base, closed, out = _base(model), Contract.of(contract).closed(), Path(out)
    check(out)
    options: Options = {"examples": examples, "ocr": ocr, "name": name}
    askers.prepare(options)
    options["examples"] = _with_empty_answers(options["examples"], closed)
    plan = askers.Pipeline(closed, [LocalAbilities("untrained")], options)
    answered = _from_ledger(ledger, plan.describe(), learn_from) if learn_from else []
    corrected = _from_ledger(ledger, plan.describe(), None) if learn else []
    dataset = prepare({"Answered row": answered, "Example": plan.examples, "Reviewed row": corrected}, closed)
    fields = _encoder_fields(closed, base, on_progress)
    base = base or LocalModel(default_encoder(fields, dataset.training) if fields else LANGUAGE_MODEL)
    manifest = Manifest(base.source, closed.schema, "" if fields else instructions or _PROMPT, [])

    on_progress(Progress(f"Loading {base.source}"))
    if fields:
        from surefit.training.encoder import EncoderTrainer

        rows, before = dataset.training + dataset.held_out, None
        fields = learned(fields, rows, plan.may_abstain)
        manifest = replace(manifest, most_bytes=most_bytes(rows))
        encoder = EncoderTrainer(base, fields, on_progress)
        after, save = encoder.train(dataset, closed, epochs), encoder.save
    else:
        from surefit.training.trainer import Trainer

        rows, trained = dataset.training, base.trained_as(manifest)
        trainer = Trainer(base, on_progress)
        schedule = trainer.schedule(rows, manifest.opening(closed.schema), _writer(closed, trained), epochs)
        before = trainer.score("Asking the base model", base, closed, dataset.held_out, instructions=instructions)
        trainer.train(schedule)
        after, save = trainer.score("Asking the trained model", trained, closed, dataset.held_out), trainer.save
    on_progress(Progress(f"Writing {out}"))
    with replacing(out) as new:
        save(new)
        inputs, vocabulary = sorted(digest(example.text) for example in rows), Vocabulary.of(rows).counts
        manifest = replace(manifest, inputs=inputs, vocabulary=vocabulary, fields=[*map(asdict, fields)])
        replace(manifest, weights=weights_digest(new)).write(new)
    return Training(out, len(rows), tuple(dataset.left_out), before, after)


def _base(model: str | LocalModel | None) -> LocalModel | None:
    require_torch("peft", "psutil")
    if model is None:
        return None
    named = LocalAbilities(source) if (source := local_source(model)) else model
    if not isinstance(named, LocalAbilities):
        raise ConfigError(f"Only a local model can be trained, such as local:NAME, not {model!r}.")
    if named.trained:  # it could not be told which rows it has seen
        raise ConfigError(f"{named.name} is trained already. Train local:{named.trained.base} on all the examples.")
    return named if isinstance(named, LocalModel) else LocalModel(named.source)


def _encoder_fields(
    contract: Contract[Any], base: LocalModel | None, tell: Callable[[Progress], object]
) -> list[Field]:
    """None at all where a language model is to be trained."""
    if base and not is_encoder(base.source):
        return []
    try:
        return fields_of(contract.outline)
    except ContractError as error:
        if base:
            raise ContractError(f"{error} {base.name} is an encoder: name another model, or none.") from None
        tell(Progress(f"{error} An encoder, which is far faster, takes quoted values and choices."))
        return []


def _writer(contract: Contract[Any], model: LocalModel) -> Callable[[Json], str]:
    """Gives the reply that a language model is taught for a label."""
    plan = CallPlan(contract, [model], mode=Mode.SCHEMA)
    form = plan.for_mode(0, Mode.SCHEMA).form

    def write(data: Json) -> str:
        data = prompt.ABSTENTION if data is None and plan.may_abstain else data
        return dumps(in_order(form.express(data), form.schema, form.schema))

    return write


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

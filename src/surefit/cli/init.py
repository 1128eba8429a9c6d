"""`surefit init`."""

import hashlib
import json
import os
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from surefit.base.errors import ConfigError
from surefit.cli.app import DEFAULT_LEDGER, command, emit, say, with_job_file
from surefit.cli.options import TableFlags, given, option
from surefit.config import JobConfig, Table, refuse_secrets
from surefit.contract import Contract
from surefit.runtime.models import abilities_of, resolve_models
from surefit.tables import failures_path

_FIELDS_HELP = (
    'Such as "city:str, price:money, day:date?, tags:list, mood:good|bad"; ? marks one that may be absent. '
    "Default: as the labels show."
)
_MODEL_TO_FILL = """# [[model]]
# name = "compatible:NAME"  # or openai:NAME, deepseek:NAME, ollama:NAME, local:NAME, ...
# base_url = "http://127.0.0.1:8000/v1"  # only for a server of your own
# key_variable = "MY_KEY"  # only where the key is not in the provider's usual variable
"""


@command
def init(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the job's files go.")],
    input: Annotated[Path, typer.Option(metavar="FILE", help="Your table of texts, or a folder of documents.")],
    settings: Annotated[JobConfig, "Models"],
    table: TableFlags,
    fields: Annotated[str | None, typer.Option(metavar="LIST", help=_FIELDS_HELP)] = None,
    template: Annotated[str | None, option("Input", "Build the text from columns: '{title}: {body}'.", "TEXT")] = None,
    expected: Annotated[str | None, option("Input", "The column of labels. Default: expected.", "NAME")] = None,
) -> None:
    """Start a job: write schema.json and job.toml, and print the command that runs it."""
    from surefit import scaffold
    from surefit.lint import lint

    schema_file, job_file = folder / "schema.json", folder / "job.toml"
    if folder.is_file():
        raise ConfigError(f"{folder} is a file. Name a folder for the job, and give the data with --input.")
    if taken := [str(file) for file in (schema_file, job_file) if os.path.lexists(file)]:
        raise ConfigError(f"Nothing was written, to keep {' and '.join(taken)}. Edit that, or name another folder.")
    schema = None if fields is None else scaffold.from_fields(fields)
    reading = given(table) | ({"template": template} if template else {})
    rows, column = scaffold.sample_inputs(input, expected or "expected", **reading)
    if schema is None:
        if not expected and not any("expected" in row.cells for row in rows):
            raise ConfigError(
                'Say what to extract, such as --fields "city:str,mood:good|bad", '
                "or name a column of labels with --expected."
            )
        expected = expected or "expected"
        schema = scaffold.from_labels(rows, expected)
    schema = {"title": _title(folder)} | schema
    findings = lint(Contract(schema))
    model_tables, lacking = _model_tables(settings, folder)

    job = {"input": _seen_from(folder, input), **reading, "column": column or table.column, "expected": expected}
    job |= {"schema": schema_file.name, "out": _free_output(folder), "ledger": str(DEFAULT_LEDGER)}
    # Left to their defaults, these would lie in the working folder, where another job may have its own.
    job |= {"calibrate.out": "calibration.json", "replay.file": "regression.jsonl"}
    job |= {"currency": settings.currency, "timeout": settings.timeout}
    heading = "# Any option of surefit's commands may stand here. Paths are relative to this file.\n"
    contents = {
        schema_file: (json.dumps(schema, ensure_ascii=False, indent=2) + "\n").encode(),
        job_file: "\n".join([heading + _toml(job), *(model_tables or [_MODEL_TO_FILL])]).encode(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in contents.items():
        with file.open("xb") as stream:
            stream.write(content)

    say(f"Wrote {schema_file} and {job_file}." + (f" The texts are in the column {column}." if column else ""))
    for name, field in schema["properties"].items():
        choices = "|".join(str(each) for each in field.get("enum", ()) if each is not None)
        say(f"  {name}: {field['description']} {choices}".rstrip())
    say("The model reads these descriptions: edit the schema to say exactly what you mean.")
    for finding in findings:
        say(f"{finding.level}: {finding.path}: {finding.message} {finding.remedy}")
    say(f"\n{lacking}\nThen run:" if lacking else "\nNext, run:")
    emit(with_job_file("surefit run", str(job_file)))


def _title(folder: Path) -> str:
    """Corrections belong to the schema's title, so no other folder may get the same."""
    place = folder.resolve()
    return f"{place.name}-{hashlib.sha256(os.fsencode(place)).hexdigest()[:6]}"


def _model_tables(job: JobConfig, folder: Path) -> tuple[list[str], str]:
    """The job file's models, and what the user must do before they can be asked."""
    if not job.models:
        return [], (
            f"The job has no model yet. Name one at the end of {folder / 'job.toml'}, or add it to the command below: "
            "--model openai:NAME, or for your own server --model compatible:NAME --base-url URL."
        )
    if not job.models[0].name:
        job.resolve_models()  # says what is wrong
    refuse_secrets(job.models)
    tables = []
    for model in job.models:
        abilities_of(name := str(model.name))  # refuses a name that no key or extra would mend
        if model.is_local and (weights := Path(name.removeprefix("local:"))).is_dir():
            name = f"local:{_seen_from(folder, weights)}"
        prices = ",".join(f"{kind}={price}" for kind, price in (model.prices or {}).items())
        own = {"name": name, "base_url": model.base_url or None, "key_variable": model.key_variable or None}
        tables.append("[[model]]\n" + _toml(own | {"prices": prices or None}))
    try:
        resolve_models(job.resolve_models())
    except ConfigError as error:
        return tables, f"One thing is still missing: {error} A model's base_url and key_variable go in the job file."
    return tables, ""


def _seen_from(folder: Path, path: Path) -> str:
    """Relative where the two are near, so that they can be moved together."""
    start, path = folder.resolve(), path.absolute().parent.resolve() / path.name
    return Path(os.path.relpath(path, start) if path.is_relative_to(start.parent) else path).as_posix()


def _free_output(folder: Path) -> str:
    names = ("results.csv" if number == 1 else f"results-{number}.csv" for number in count(1))
    return next(name for name in names if not ((folder / name).exists() or failures_path(folder / name).exists()))


def _toml(table: Table) -> str:
    """JSON's strings, numbers and booleans are also TOML's."""
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items() if value is not None
    )

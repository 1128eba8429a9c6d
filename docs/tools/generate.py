"""Writes the pages of the command line and the Python API from the code.

usage: python docs/tools/generate.py
"""

import ast
import inspect
import subprocess
import sys
import typing
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer.main

import surefit
from surefit.cli.commands import SUMMARIES, load_all

REFERENCE = Path(__file__).parents[1] / "reference"
NOTICE = "<!-- Written by docs/tools/generate.py. Change the code, then run: make docs -->"

PUBLIC = {
    "surefit": " ".join(surefit.__all__),
    "surefit.batch": "Batch Estimate FullerTableError Tally estimate_batch",
    "surefit.bulk": "BatchEngine",
    "surefit.calibration": "Calibration CalibrationError calibrate",
    "surefit.comparing": "Comparison Standing compare",
    "surefit.config": "JobConfig ModelSpec",
    "surefit.dialects": "Dialect adapt",
    "surefit.documents": "Document Encrypted Unreadable read",
    "surefit.encoder": "EncoderModel",
    "surefit.exchange": "Form Image Message Mode Reply Request Stop Token Tool ToolCall Usage",
    "surefit.lint": "Finding Level lint",
    "surefit.loading": "load_contract load_examples",
    "surefit.local": "LocalModel",
    "surefit.model": "Abilities Model",
    "surefit.providers": "Endpoint ImageLimits Profile ServedAbilities",
    "surefit.ray": "RayEngine connected extract",
    "surefit.reader": "Limits PartialReader",
    "surefit.replay": "Exported Replay export replay",
    "surefit.report": "Report report",
    "surefit.review": "Conflict Imported InvalidCorrection Item Queue export_labelled export_sheet import_sheet",
    "surefit.runtime.senders": "CircuitBreaker Limits RateLimiter Sender",
    "surefit.scoring": "Score wrong_fields",
    "surefit.tables": "Layout read_inputs read_rows",
    "surefit.testing": "Faulty Scripted calls",
    "surefit.training": "Progress Training train",
}
RECORDS = {
    "surefit.runtime.options": "Options",
    "surefit.runtime.extractor": "CallOptions",
    "surefit.batch.run": "InputOptions RowOptions RunOptions",
    "surefit.ledger.reviews": "Filters",
    "surefit.exchange.outcome": "Attempt Question Span",
}
"""Types that users meet in signatures and results, and have no need to import."""

MEMBERS = {
    "Batch": "__iter__ pending items failures to_frame report score write",
    "Calibration": "max_error threshold tradeoff load save to_json",
    "Contract": "__init__ name validate",
    "Document": "text pages unread boxes",
    "EncoderModel": "__init__",
    "Endpoint": "__init__",
    "Estimate": "rows to_send input_tokens output_tokens cost currency",
    "Extractor": "__init__ __call__ acall stream astream replace",
    "Faulty": "__init__",
    "Item": "path value id input text cells task file state reason problems confidence attempts decisions "
    "correction draft",
    "Layout": "__init__ flatten unflatten",
    "LocalModel": "__init__",
    "Queue": "__init__ items counts states find sample resolve dismiss reopen",
    "Partial": "data",
    "Quoted": "",
    "EveryRow": "",
    "Scripted": "__init__",
}
"""For the classes that also have members which only surefit should use."""


def api_page():
    lines = [
        "# Python API",
        NOTICE,
        "Every [public](public.md) class and function, under the module to import it from.",
    ]
    for module, names in PUBLIC.items():
        lines.append(f"## {module}")
        lines += [_entry(module, name) for name in names.split()]
    lines += ["## Keywords and results", "These are met in signatures and results. Their import paths are not public."]
    lines += [_entry(module, name) for module, names in RECORDS.items() for name in names.split()]
    return _formatted("\n\n".join(lines) + "\n")


def _entry(module, name):
    thing = getattr(import_module(module), name)
    if typing.get_origin(thing):  # an alias has no source of its own
        return f"### {name}\n\n```python no-run\n{name} = {thing!r}\n```"
    definition = ast.parse(inspect.getsource(thing)).body[0]
    return f"### {name}\n\n```python no-run\n{ast.unparse(_stub(definition))}\n```"


def _stub(definition):
    """A class or function with its docstrings and signatures, and no code."""
    kept = definition.body[:1] if ast.get_docstring(definition) else []
    if isinstance(definition, ast.ClassDef):
        for member, following in pairwise([*definition.body, None]):
            if not _is_public(member, definition.name):
                continue
            if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
                kept.append(_stub(member))
            else:
                kept += [_as_comment(following), member] if isinstance(following, ast.Expr) else [member]
    definition.body = kept or [ast.Expr(ast.Constant(...))]
    return definition


def _as_comment(docstring):
    """A syntax tree has no comments, but a name is written out as it stands."""
    return ast.Expr(ast.Name("# " + docstring.value.value.splitlines()[0]))


def _is_public(member, owner):
    match member:
        case ast.FunctionDef(decorator_list=[ast.Name("overload")]):
            return False
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            pass
        case ast.AnnAssign(ast.Name(name)) | ast.Assign([ast.Name(name)]):
            pass
        case _:
            return False
    return name in MEMBERS[owner].split() if owner in MEMBERS else name == "__init__" or not name.startswith("_")


def _formatted(page):
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", "api.md"]
    return subprocess.run(ruff, input=page, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def cli_page():
    commands = typer.main.get_command(load_all()).commands
    lines = ["# Command line", NOTICE, "`surefit COMMAND --help` prints the same, and `surefit --version` the version."]
    lines.append(_table("Command", [(f"[`{name}`](#surefit-{name})", what) for name, what in SUMMARIES.items()]))
    for name in SUMMARIES:
        lines += _command(f"surefit {name}", commands[name], "##")
    return "\n\n".join(lines) + "\n"


def _command(path, command, level):
    yield f"{level} {path}"
    yield inspect.cleandoc(command.help)
    if hasattr(command, "commands"):
        for name, each in command.commands.items():
            yield from _command(f"{path} {name}", each, level + "#")
    else:
        yield _table("Argument or option", [_parameter(each) for each in command.params if not each.hidden])


def _parameter(parameter):
    kind = parameter.type_descriptor.annotation
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    value = parameter.metavar or "|".join(choices) or parameter.name.upper()
    meaning = parameter.help or ""
    if parameter.required:
        meaning += " Required."
    elif parameter.default not in (None, False, ""):
        meaning += f" Default: `{parameter.default}`."
    if parameter.param_type_name == "argument":
        return f"`{value}`", meaning
    return f"`{parameter.opts[0]}`" if parameter.is_flag else f"`{parameter.opts[0]} {value}`", meaning


def _table(title, rows):
    cells = [[cell.strip().replace("|", r"\|") for cell in row] for row in rows]
    return "\n".join([f"| {title} | Meaning |", "|---|---|", *(f"| {name} | {meaning} |" for name, meaning in cells)])


def pages():
    return {REFERENCE / "api.md": api_page(), REFERENCE / "cli.md": cli_page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")

"""`--config`: a job file's keys as the defaults of a command's options."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.core import TyperGroup
from typer.main import get_command

from surefit.base.errors import ConfigError
from surefit.cli.commands import load_all
from surefit.config import MODEL_KEYS, JobConfig, JobFile, Section, Table, overlaid, unknown_key

LAYOUT = ("column", "file_column", "template", "id")
_MEANT_FOR = {
    **dict.fromkeys(("out", "limit"), ("run",)),
    **dict.fromkeys(("input", "encoding", "sheet"), ("run", "init")),
    **dict.fromkeys(LAYOUT, ("run", "init", "calibrate", "compare")),
    **dict.fromkeys(("file", "source", "reason", "labelled"), ()),
}
"""The keys that mean different things to different commands, and the commands that take them from the top of a file."""


def load_job(path: Path) -> JobConfig:
    """As `JobConfig.load`, and a key that no command knows is refused."""
    _checked(path)
    return JobConfig.load(path)


def apply_job_file(context: Any, typed: Table) -> None:
    """Set a command's defaults, given what was typed. The file's models, if it takes such, become `context.obj`."""
    file, path, parameters = _checked(Path(typed["config"])), _path_of(context), _parameters(context.command)
    given = {key: typed[each.name] for key, each in parameters.items() if typed.get(each.name) is not None}
    table = _shared(file.sections[()], path[0], has_table="labelled" in given | file.sections.get(path, {}))
    for depth in range(len(path)):
        table = overlaid(table, file.sections.get(path[: depth + 1], {}))
    models = table.pop("model", ())
    if "base_url" in parameters:
        context.obj = models
    elif models and models[0].name:
        table["model"] = models[0].name
    context.default_map = {
        each.name: file.as_typed(key, value, each.metavar, getattr(each, "is_flag", False), each.multiple)
        for key, value in overlaid(table, {key: given[key] for key in given.keys() - MODEL_KEYS}).items()
        if (each := parameters.get(key)) and key not in given
    }


def _checked(path: Path) -> JobFile:
    file, known = JobFile(path), dict(_keys_by_command(get_command(load_all())))
    for section, table in sorted(file.sections.items()):
        below = [words for words in known if words[: len(section)] == section]
        if not below:
            beside = {words[len(section) - 1] for words in known if len(words) >= len(section)}
            raise ConfigError(f"{path}: {unknown_key(section[-1], 'of any command', beside)}")
        keys = {key for words in below for key in known[words] if section or _MEANT_FOR.get(key) != ()}
        for key in table.keys() - keys:
            takers = " or ".join([f"[{'.'.join(words)}]" for words in known if key in known[words]][:6])
            where = f"under [{'.'.join(section)}]" if section else "of any command"
            raise ConfigError(
                f"{path}: " + (f"{key} belongs under {takers}." if takers else unknown_key(key, where, keys))
            )
    return file


def _parameters(command: Any) -> Table:
    """A command's options and arguments, by their keys in a job file."""
    shown = [each for each in command.params if not each.hidden and each.name != "config"]
    return {name.removeprefix("--").replace("-", "_"): each for each in shown for name in each.opts}


def _path_of(context: Any) -> Section:
    return (*_path_of(context.parent), context.info_name) if context.parent else ()


def _keys_by_command(command: object, path: Section = ()) -> Iterator[tuple[Section, set[str]]]:
    if not isinstance(command, TyperGroup):
        yield path, set(_parameters(command))
        return
    for name, each in command.commands.items():
        yield from _keys_by_command(each, (*path, name))


def _shared(top: Table, command: str, has_table: bool) -> Table:
    """What a command takes from the top of the file, which describes the job as `run` does it."""
    table = {key: value for key, value in top.items() if command in _MEANT_FOR.get(key, [command])}
    left_out: tuple[str, ...] = ()
    if command == "train":  # its model is the one to start from
        left_out = ("model",)
    if command in ("review", "ui") and ".py:" not in str(top.get("schema")):  # the ledger holds any other
        left_out = ("schema",)
    if command == "calibrate":
        left_out = () if has_table else LAYOUT
        table |= {"out": top["calibration"]} if "calibration" in top else {}
    return {key: value for key, value in table.items() if key not in left_out}

"""The one door to `documents`, which is not imported until a file or `split` needs it."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.contract import Contract
from surefit.decide.inputs import Input, input_of, is_file
from surefit.decide.options import Options
from surefit.decide.plan import CallPlan
from surefit.decide.tools import AgentTool
from surefit.model import Abilities

if TYPE_CHECKING:
    from surefit.documents.reader import Reader, Readings
    from surefit.ledger import Ledger

T = TypeVar("T")


def make_plan(
    contract: Contract[T], models: Sequence[Abilities], options: Options, tools: Sequence[AgentTool], max_steps: int = 1
) -> CallPlan[T]:
    if options.get("split") is None:
        return CallPlan(contract, models, options, tools, max_steps)
    from surefit.split import Splitter

    return CallPlan(contract, models, options, tools, max_steps, Splitter)


def prepare(options: Options) -> None:
    """Hide the password from pickles, miss an extra now, and read the examples that are files."""
    if isinstance(password := options.get("password"), str):
        from surefit.providers.secrets import Secret

        options["password"] = Secret(password)
    if options.get("ocr"):
        from surefit.documents import ocr

        ocr.engine()
    options["examples"] = [_with_text(each, options) for each in options.get("examples", ())]


def identify(path: PathLike[str]) -> Json:
    from surefit.documents import files

    return files.identify(path)


def stored_input(data: Json, options: Options, kept: Ledger | Readings | None) -> Input:
    """For an input as the ledger keeps it. A file is read once for all that share `kept`."""
    return reader(options, kept).input(data) if is_file(data) else input_of(data)


def reader(options: Options, kept: Ledger | Readings | None) -> Reader:
    from surefit.documents.reader import InLedger, InMemory, Reader
    from surefit.ledger import Ledger

    password = options.get("password")
    readings = InLedger(kept) if isinstance(kept, Ledger) else kept or InMemory()
    return Reader(bool(options.get("ocr")), getattr(password, "text", None), readings)


def _with_text(example: Any, options: Options) -> Any:
    match example:
        case (PathLike() as path, expected) | {"text": PathLike() as path, "expected": expected}:
            document = reader(options, None).read(path)
            if document.scans:
                raise ContractError(f"An example is text, so {path} needs OCR: ocr=True, or --ocr.")
            return document.text, expected
    return example

"""What every command shares: the app, its options, and the two output streams."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from surefit.base.errors import ContractError
from surefit.contract import Contract
from surefit.decide.fallbacks import Fallback
from surefit.guard.extractor import Extractor
from surefit.loading import load_contract, load_examples

app = typer.Typer(
    name="surefit",
    help="Make a language model's output safe for programs: a validated value, or a fallback that says why.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_SCHEMA_HELP = "The contract: a JSON Schema as JSON or YAML, or file.py:Name."
SchemaArgument = Annotated[str, typer.Argument(metavar="SCHEMA", help=_SCHEMA_HELP)]
SchemaOption = Annotated[str, typer.Option("--schema", metavar="SCHEMA", help=_SCHEMA_HELP)]
ModelsOption = Annotated[
    list[str], typer.Option("--model", metavar="MODEL", help="Such as openai:NAME or local:NAME. Repeat to escalate.")
]
BaseUrlOption = Annotated[str | None, typer.Option("--base-url", metavar="URL", help="The model's server.")]
InstructionsOption = Annotated[str | None, typer.Option("--instructions", help="What to tell the model first.")]
ExamplesOption = Annotated[
    Path | None, typer.Option("--examples", metavar="FILE", help="JSON Lines of text and expected, shown to the model.")
]
QuotedOption = Annotated[bool, typer.Option("--quoted", help="Every free-text value must stand in the input.")]
NoAbstainOption = Annotated[bool, typer.Option("--no-abstain", help="Do not let the model say that it cannot answer.")]
RetriesOption = Annotated[int, typer.Option("--retries", min=0, help="Further answers allowed after an invalid one.")]
ModeOption = Annotated[str | None, typer.Option("--mode", help="Pin one of schema, tool, json and prompt.")]
MaxTokensOption = Annotated[
    int | None, typer.Option("--max-tokens", min=1, help="The first token limit; raised if a reply is cut.")
]
LedgerOption = Annotated[Path, typer.Option("--ledger", metavar="FILE", help="The SQLite file that keeps every call.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DEFAULT_LEDGER = Path("surefit.db")

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def build_extractor(
    schema: str,
    models: list[str],
    *,
    base_url: str | None = None,
    instructions: str | None = None,
    examples: Path | None = None,
    quoted: bool = False,
    no_abstain: bool = False,
    retries: int = 2,
    mode: str | None = None,
    max_tokens: int | None = None,
    fallback: Fallback = None,
    ledger: Path | None = None,
) -> Extractor[Any]:
    if base_url and len(models) > 1:
        raise ContractError("--base-url belongs to one model, so it takes a single --model.")
    return Extractor(
        with_flags(load_contract(schema), quoted=quoted, no_abstain=no_abstain),
        models,
        base_url=base_url,
        instructions=instructions,
        examples=load_examples(examples) if examples else (),
        retries=retries,
        mode=mode,
        max_tokens=max_tokens,
        fallback=fallback,
        ledger=ledger,
    )


def with_flags(contract: Contract[Any], *, quoted: bool, no_abstain: bool) -> Contract[Any]:
    contract = contract.quoting() if quoted else contract
    return contract.without_abstaining() if no_abstain else contract


def printable(text: str) -> str:
    """Text that cannot steer a terminal. Inside a JSON string, each escape reads back as what it replaced."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def emit(data: str) -> None:
    """Data, to standard output."""
    print(printable(data))


def say(message: str) -> None:
    """A message, to standard error."""
    print(printable(message), file=sys.stderr)

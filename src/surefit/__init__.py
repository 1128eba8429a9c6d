"""Make a language model's output safe for programs: a validated value, or a fallback that says why."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from surefit.base.errors import (
        CheckError,
        ConfigError,
        ContractError,
        InputError,
        ParseError,
        ProviderError,
        SurefitError,
        ToolError,
    )
    from surefit.base.problems import Problem
    from surefit.batch import parse_batch, run_batch
    from surefit.contract import Context, Contract, EveryRow, Quoted
    from surefit.decide.call import Default, Review
    from surefit.exchange.outcome import ExtractionError, Item, Outcome, Partial, Restart
    from surefit.ledger import LedgerError
    from surefit.runtime.extractor import Agent, Extractor
    from surefit.runtime.parsing import aparse, parse

__all__ = [
    "Agent",
    "CheckError",
    "ConfigError",
    "Context",
    "Contract",
    "ContractError",
    "Default",
    "EveryRow",
    "ExtractionError",
    "Extractor",
    "InputError",
    "Item",
    "LedgerError",
    "Outcome",
    "ParseError",
    "Partial",
    "Problem",
    "ProviderError",
    "Quoted",
    "Restart",
    "Review",
    "SurefitError",
    "ToolError",
    "aparse",
    "parse",
    "parse_batch",
    "run_batch",
]

_HOMES = {
    "base.errors": [
        "CheckError",
        "ConfigError",
        "InputError",
        "ContractError",
        "ParseError",
        "ProviderError",
        "SurefitError",
        "ToolError",
    ],
    "base.problems": ["Problem"],
    "batch": ["parse_batch", "run_batch"],
    "contract": ["Context", "Contract", "EveryRow", "Quoted"],
    "decide.call": ["Default", "Review"],
    "exchange.outcome": ["ExtractionError", "Item", "Outcome", "Partial", "Restart"],
    "runtime.extractor": ["Agent", "Extractor"],
    "runtime.parsing": ["aparse", "parse"],
    "ledger": ["LedgerError"],
}
"""Each name is imported on first use, so that a program or a command pays only for what it needs."""

if not TYPE_CHECKING:  # or a type checker would take any misspelt name

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = value = getattr(import_module(f"surefit.{home}"), name)
                return value
        raise AttributeError(f"module 'surefit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

"""Make a language model's output safe for programs: a validated value, or a fallback that says why."""

from surefit.agent import Agent
from surefit.batch import parse_batch, run_batch
from surefit.contract import Contract, Quoted
from surefit.errors import ContractError, ExtractionError, ParseError, ProviderError, SurefitError, ToolError
from surefit.events import Partial, Restart
from surefit.extractor import Extractor
from surefit.fallbacks import Default, Review
from surefit.outcome import Outcome
from surefit.parsing import parse
from surefit.problems import Problem

__all__ = [
    "Agent",
    "Contract",
    "ContractError",
    "Default",
    "ExtractionError",
    "Extractor",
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
    "parse",
    "parse_batch",
    "run_batch",
]

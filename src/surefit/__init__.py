"""Make a language model's output safe for programs: a validated value, or a fallback that says why."""

from surefit.base.errors import CheckError, ContractError, ParseError, ProviderError, SurefitError, ToolError
from surefit.base.problems import Problem
from surefit.batch import parse_batch, run_batch
from surefit.contract import Contract, Quoted
from surefit.decide.fallbacks import Default, Review
from surefit.exchange.events import Partial, Restart
from surefit.exchange.outcome import ExtractionError, Outcome
from surefit.guard.agent import Agent
from surefit.guard.extractor import Extractor
from surefit.guard.parsing import parse

__all__ = [
    "Agent",
    "CheckError",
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

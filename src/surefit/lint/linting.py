"""What is wrong with a contract, or will cost retries, found before a token is spent."""

from surefit.contract import Contract
from surefit.dialects.shapes import InexpressibleError, Shapes
from surefit.lint.advice import advice_on
from surefit.lint.findings import Finding, Level
from surefit.lint.modes import for_model
from surefit.lint.spots import spots_of
from surefit.lint.unmeetable import unmeetable
from surefit.model import Model


def lint(contract: object, model: str | Model | None = None) -> list[Finding]:
    """The findings, the gravest first. A named model needs no key, and nothing is sent to it."""
    checked = Contract.of(contract)
    mistakes = [Finding(*mistake, Level.ERROR) for mistake in checked.mistakes()]
    findings = mistakes + unmeetable(checked.outline)
    shapes = Shapes(checked.outline)
    try:
        spots = spots_of(shapes)
        findings += [finding for spot in spots for finding in advice_on(spot, shapes)]
    except (InexpressibleError, RecursionError):
        spots, message = [], "The unions and references are too intricate to follow, for a decoder too."
        findings.append(Finding("", "intricate", message, "Split the contract into simpler ones."))
    if not checked.may_abstain and not checked.has_empty_answer():
        message = "The model cannot say that the answer is absent, so it must invent one."
        findings.append(Finding("", "no-absent", message, "Allow abstaining, or let the fields be null."))
    if model is not None and not mistakes:  # with one, no model is asked at all
        findings += for_model(checked, model, spots)
    return sorted(dict.fromkeys(findings), key=lambda finding: list(Level).index(finding.level))

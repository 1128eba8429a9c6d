"""A task as the ledger and the regression set know it."""

from typing import Any

from surefit import identity
from surefit.base.jsontext import Json, sha256
from surefit.decide.plan import CallPlan
from surefit.exchange.outcome import Job


def describe(plan: CallPlan[Any]) -> Job:
    """As it stands now: a global that a function reads may have changed since the task was made."""
    contract, options = plan.contract, plan.options
    models = [{"name": model.name, "base_url": model.base_url} for model in plan.models]
    tools = [identity.digest(tool.function) for tool in plan.tools.values()]
    traits = [_digest(each) for each in (tools, *(model.traits for model in plan.models))]
    name = options.get("name") or contract.name
    return Job(contract.schema, _prompt(plan), models, _settings(plan), contract.code, name, traits)


def _prompt(plan: CallPlan[Any]) -> dict[str, Json]:
    """Its keys and their order are in the fingerprint, so an option adds a key only where it is used."""
    prompt: dict[str, Json] = {
        "instructions": plan.brief.instructions,
        "examples": [example._asdict() for example in plan.brief.examples],
        "may_abstain": plan.contract.may_abstain,
    }
    if plan.tools:
        prompt["tools"] = [
            {"name": tool.name, "description": tool.description, "parameters": tool.contract.schema}
            for tool in plan.tools.values()
        ]
    if callable(plan.options.get("instructions")):
        prompt["own_instructions"] = True
    if nearest := plan.options.get("nearest"):
        prompt["nearest"] = nearest
    if plan.options.get("ocr"):
        prompt["ocr"] = True
    return prompt


def _settings(plan: CallPlan[Any]) -> dict[str, Json]:
    options = plan.options
    if_used = {
        "max_steps": plan.tools and plan.max_steps,
        "token_caps": [model.max_output_tokens for model in plan.models],
        "checks": [identity.checksum(check) for check in plan.contract.checks],
        "takes_context": plan.takes_context,
        "split": options.get("split"),  # a part's attempts are named for its text, and a short input is asked as ever
        "calibration": plan.assessor and plan.assessor.describe(),
        "trial": plan.assessor and plan.assessor.is_trial,
        "currency": next((model.currency for model in plan.models if model.currency != "USD"), None),
    }
    always = {"retries": plan.retries, "max_tokens": options.get("max_tokens"), "mode": options.get("mode")}
    return always | {name: value for name, value in if_used.items() if value}


def _digest(traits: Json) -> str:
    return sha256(traits)[:16] if traits else ""

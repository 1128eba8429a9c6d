"""A task as the ledger and the regression set know it."""

from typing import Any

from surefit.base.jsontext import Json, sha256
from surefit.decide.task import Task
from surefit.exchange.outcome import Job
from surefit.guard import code


def describe(task: Task[Any]) -> Job:
    """As it stands now: a global that a function reads may have changed since the task was made."""
    contract, options = task.contract, task.options
    models = [{"name": model.name, "base_url": model.base_url} for model in task.models]
    tools = [code.digest(tool.function) for tool in task.tools.values()]
    traits = [_digest(each) for each in (tools, *(model.traits for model in task.models))]
    name = options.get("name") or contract.name
    return Job(contract.schema, _prompt(task), models, _settings(task), contract.code, name, traits)


def _prompt(task: Task[Any]) -> dict[str, Json]:
    """Its keys and their order are in the fingerprint, so an option adds a key only where it is used."""
    prompt: dict[str, Json] = {
        "instructions": task.brief.instructions,
        "examples": [example._asdict() for example in task.brief.examples],
        "may_abstain": task.contract.may_abstain,
    }
    if task.tools:
        prompt["tools"] = [
            {"name": tool.name, "description": tool.description, "parameters": tool.contract.schema}
            for tool in task.tools.values()
        ]
    if callable(task.options.get("instructions")):
        prompt["own_instructions"] = True
    if nearest := task.options.get("nearest"):
        prompt["nearest"] = nearest
    if task.options.get("ocr"):
        prompt["ocr"] = True
    return prompt


def _settings(task: Task[Any]) -> dict[str, Json]:
    options = task.options
    if_used = {
        "max_steps": task.tools and task.max_steps,
        "token_caps": [model.max_output_tokens for model in task.models],
        "checks": [code.checksum(check) for check in task.contract.checks],
        "takes_context": task.takes_context,
        "split": options.get("split"),  # a part's attempts are named for its text, and a short input is asked as ever
        "calibration": task.assessor and task.assessor.describe(),
        "trial": task.assessor and task.assessor.is_trial,
        "currency": next((model.currency for model in task.models if model.currency != "USD"), None),
    }
    always = {"retries": task.retries, "max_tokens": options.get("max_tokens"), "mode": options.get("mode")}
    return always | {name: value for name, value in if_used.items() if value}


def _digest(traits: Json) -> str:
    return sha256(traits)[:16] if traits else ""

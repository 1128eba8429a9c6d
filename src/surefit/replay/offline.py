"""Judging stored replies again, read in the forms that they were asked for."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import show
from surefit.contract import Contract
from surefit.decide.assessing import Assessor
from surefit.decide.call import Call
from surefit.decide.options import Options
from surefit.decide.task import Task
from surefit.decide.toolcalls import AgentTool
from surefit.exchange.outcome import Job, Outcome
from surefit.guard.documents import make_task
from surefit.guard.drivers import WouldSend, run_offline
from surefit.guard.models import abilities_of
from surefit.model import Abilities
from surefit.replay.cases import Case, RegressionSet


def rejudger(
    found: RegressionSet, contract: Contract[Any], models: Sequence[Abilities], calibration: Assessor | None
) -> Callable[[Case], Outcome[Any]]:
    """Gives the outcome of a case's stored replies under `contract`. `models` may know forms that a name cannot."""
    known = {model.name: model for model in models}
    options: Options = {"retries": 0, "calibration": calibration}  # with no retry left, the replies settle the call

    @cache
    def task(key: str, last_rank: int) -> Task[Any]:
        job = found.jobs[key]
        tools = [AgentTool(t["name"], t["description"], Contract(t["parameters"])) for t in job.prompt.get("tools", ())]
        asked, own = _models(job, known)[: last_rank + 1], options | {"split": job.settings.get("split")}
        return make_task(contract_of(job), asked, own, tools).judged_by(contract)

    def rejudge(case: Case) -> Outcome[Any]:
        attempts = [reply.attempt(number) for number, reply in enumerate(case.replies)]
        call = Call(task(case.job, max(each.rank for each in attempts)), case.input(), case.context, attempts, "")
        try:
            return run_offline(call.answer())
        except WouldSend:
            raise ContractError(f"The stored replies of case {show(case.id)} do not end in an answer.") from None

    return rejudge


def contract_of(job: Job) -> Contract[Any]:
    return Contract(job.schema, may_abstain=job.prompt["may_abstain"])


def _models(job: Job, known: dict[str, Abilities]) -> Sequence[Abilities]:
    traits = job.traits[1:] or [""] * len(job.models)
    names = [model["name"] for model in job.models]
    return [known.get(name) or abilities_of(name, stored) for name, stored in zip(names, traits, strict=False)]

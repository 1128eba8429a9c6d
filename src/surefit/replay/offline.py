"""Judging stored replies again, through a real extractor whose models can do nothing but name their forms."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema, show
from surefit.contract import Contract
from surefit.decide.tools import FunctionTool
from surefit.exchange import Form, Mode, Reply, Request
from surefit.exchange.outcome import Job, Outcome
from surefit.guard.extractor import Extractor
from surefit.model import Model
from surefit.providers.profiles import PROFILES
from surefit.replay.cases import Case, RegressionSet

_Former = Callable[[Mode, Schema], Form | None]


def rejudger(found: RegressionSet, contract: Contract[Any], models: Sequence[Model]) -> Callable[[Case], Outcome[Any]]:
    """Gives the outcome of a case's stored replies under `contract`. `models` may know forms that a name cannot."""
    known = {model.name: model.form for model in models}

    @cache
    def extractor(key: str, last_rank: int) -> Extractor[Any]:
        job = found.jobs[key]
        names = [model["name"] for model in job.models[: last_rank + 1]]
        recorded = [_Recorded(name, known.get(name) or _former(name)) for name in names]
        _Judge(job, contract_of(job), recorded)  # so that each model holds the forms that it was really asked in
        return _Judge(job, contract, recorded)

    def rejudge(case: Case) -> Outcome[Any]:
        attempts = [reply.attempt() for reply in case.replies]
        if outcome := extractor(case.job, attempts[-1].rank).rejudge(case.text, attempts):
            return outcome
        raise ContractError(f"The stored replies of case {show(case.id)} do not end in an answer.")

    return rejudge


def contract_of(job: Job) -> Contract[Any]:
    return Contract(job.schema, may_abstain=job.prompt["may_abstain"])


class _Recorded(Model):
    """Keeps the first form that it gave in each mode, which is the answer's."""

    modes = tuple(Mode)

    def __init__(self, name: str, former: _Former) -> None:
        self.name, self._former = name, former
        self._forms: dict[Mode, Form | None] = {}

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        if mode not in self._forms:
            self._forms[mode] = self._former(mode, schema)
        return self._forms[mode]

    def send(self, request: Request) -> Reply:
        raise NotImplementedError("an offline replay sends nothing")


class _DescribedTool(FunctionTool):
    """A tool's part in the form of an agent's replies. It never runs."""

    def __init__(self, stored: Json) -> None:
        self.name, self.description = stored["name"], stored["description"]
        self.contract = Contract(stored["parameters"])


class _Judge(Extractor[Any]):
    def __init__(self, job: Job, contract: Contract[Any], models: Sequence[Model]) -> None:
        self.tools = [_DescribedTool(tool) for tool in job.prompt.get("tools", ())]
        super().__init__(contract, models, retries=0)  # with no retry left, the stored replies always settle the call


def _former(name: str) -> _Former:
    """How the model of this name rewrites a schema. Needs no key, no extra and no weights."""
    prefix = name.partition(":")[0]
    if prefix == "local":
        from surefit.local.model import local_form

        return local_form
    if prefix in PROFILES:
        from surefit.providers import Endpoint

        return Endpoint(name, base_url="http://localhost", api_key="never-sent").form
    return Form

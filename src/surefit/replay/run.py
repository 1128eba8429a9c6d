"""A replay from start to end."""

from collections.abc import Callable, Sequence
from functools import cache
from os import PathLike
from typing import Any

from surefit import second_opinion
from surefit.base.errors import ConfigError, InputError, ProviderError
from surefit.base.jsontext import show
from surefit.batch import run_batch
from surefit.contract import Contract
from surefit.decide.call import CallState, outcome_of
from surefit.decide.conversation import Turn
from surefit.decide.judge import Verdict
from surefit.decide.steps import Flow
from surefit.decide.tools import AgentTool
from surefit.documents.files import identify
from surefit.exchange.outcome import ANSWER, Attempt, ExtractionError, Outcome
from surefit.job import JobSpec
from surefit.model import Abilities
from surefit.replay.cases import DEFAULT_FILE, Case, RegressionSet
from surefit.replay.comparison import Replay, with_contract
from surefit.runtime.askers import Pipeline
from surefit.runtime.drivers import WouldSend, run_offline
from surefit.runtime.extractor import Extractor
from surefit.runtime.models import AS_SECOND, abilities_of
from surefit.runtime.options import Assessor, Options


def rejudger(
    found: RegressionSet, contract: Contract[Any], models: Sequence[Abilities], calibration: Assessor | None
) -> Callable[[Case], Outcome[Any] | None]:
    """Gives the outcome of a case's stored replies under `contract`. `models` may know forms that a name cannot.

    It gives None for an answer that now needs a second opinion, which was never asked.
    """
    known = {model.name: model for model in models}
    options: Options = {"retries": 0, "calibration": calibration}  # with no retry left, the replies settle the call

    @cache
    def plan(key: str, last_rank: int, as_asked: bool = False) -> Pipeline[Any]:
        job = found.jobs[key]
        tools = [AgentTool(tool.name, tool.description, Contract(tool.parameters)) for tool in job.tools]
        asked = _models(job, known)
        own: Any = options | {"split": job.split, "second_opinion": asked[-1] if job.second_opinion else None}
        return Pipeline(
            contract_of(job) if as_asked else contract, asked[: last_rank + 1], own, tools, asked=contract_of(job)
        )

    def answer(case: Case, attempts: list[Attempt], own: Pipeline[Any], row: CallState) -> Flow[Verdict]:
        if case.existing is not None:
            return own.updating(case.existing, case.input(), row)
        if attempts[0].question.kind == ANSWER.kind and attempts[0].question.key:  # it came as `reply=`
            return own.ask_after(attempts[0].reply, case.input(), row)
        return own.ask(case.input(), row)

    def rejudge(case: Case) -> Outcome[Any] | None:
        attempts = [reply.attempt(number) for number, reply in enumerate(case.replies)]
        rank = max(each.rank for each in attempts if each.question.kind != second_opinion.KIND)
        own, row = plan(case.job, rank), CallState(case.context, "", attempts)
        try:
            verdict = run_offline(answer(case, attempts, own, row))
            if verdict.problems and any(each.question.kind == "patch" for each in attempts):
                # A patch answers for the very parts that failed then, so it is joined under the contract of that day.
                then = CallState(case.context, "", attempts)
                joined = run_offline(answer(case, attempts, plan(case.job, rank, as_asked=True), then))
                if not joined.problems:
                    turn = Turn(own, case.input(), then, case.input().sources(), rank, 0)
                    verdict, row = run_offline(turn.judge(joined.data)), then
            return outcome_of(verdict, row, case.text)
        except WouldSend as needed:
            if needed.sends[0].question.kind == second_opinion.KIND:
                return None
            raise InputError(f"The stored replies of case {show(case.id)} do not end in an answer.") from None

    return rejudge


def contract_of(job: JobSpec) -> Contract[Any]:
    return Contract(job.schema, may_abstain=job.may_abstain)


def _models(job: JobSpec, known: dict[str, Abilities]) -> Sequence[Abilities]:
    traits = [each.removesuffix(AS_SECOND) for each in job.traits[1:]] or [""] * len(job.models)
    names = [model.name for model in job.models]
    return [known.get(name) or abilities_of(name, stored) for name, stored in zip(names, traits, strict=False)]


def replay(
    cases: RegressionSet | str | PathLike[str] = DEFAULT_FILE, by: object = None, *, live: bool = False, **pace: Any
) -> Replay:
    """Set today's results beside the baseline. `by` is today's extractor or agent; offline, a contract will do.

    Offline, the stored replies are judged again. `live` sends the inputs, and takes `run_batch`'s `concurrency`, rates
    and `on_progress`.
    """
    found = cases if isinstance(cases, RegressionSet) else RegressionSet.load(cases)
    if not live:
        if isinstance(by, Extractor):
            return offline(found, by.contract, by.job, by.models, by.plan.assessor)
        return offline(found, baseline_contract(found) if by is None else Contract.of(by))
    if not isinstance(by, Extractor):
        raise ConfigError("A live replay needs the extractor to send with: replay(path, extractor, live=True).")
    by = by.replace(ledger=None, fallback=None, learn=False)  # what it learned would show the model the answers
    plain = [each for each in found.cases.values() if each.existing is None]
    rows = [case.context | {"(case)": at, "(text)": _to_send(case, found)} for at, case in enumerate(plain)]
    batch = run_batch(by, rows, id="(case)", column="(text)", **pace)
    sent, stopped = [(plain[number], outcome) for number, outcome in batch.items()], batch.stopped
    try:
        sent += ((case, _update(by, case, found)) for case in found.cases.values() if case.existing is not None)
    except ProviderError as error:
        if not error.transient:
            raise
        stopped = str(error)
    judged = [(case, outcome) for case, outcome in sent if not _lost_a_model(outcome)]
    outage = "" if len(judged) == len(found.cases) else stopped or "a model was down, and the next one answered"
    return Replay(found, by.job, by.contract, judged, batch.ledger, outage)


def offline(
    found: RegressionSet,
    contract: Contract[Any],
    job: JobSpec | None = None,
    models: Sequence[Abilities] = (),
    calibration: Assessor | None = None,
) -> Replay:
    """`job` is today's, where more of it is known than the contract."""
    contract = contract.closed()
    rejudge = rejudger(found, contract, models, calibration)
    judged = [(case, outcome) for case in found.cases.values() if case.replies and (outcome := rejudge(case))]
    return Replay(found, with_contract(job or found.job, contract), contract, judged)


def baseline_contract(found: RegressionSet) -> Contract[Any]:
    if found.job.code:
        raise ConfigError(
            "The baseline's contract is Python code, which a file of cases cannot hold. "
            "Name it with --schema file.py:Name, or in Python as the second argument of replay."
        )
    return contract_of(found.job)


def _update(extractor: Extractor[Any], case: Case, found: RegressionSet) -> Outcome[Any]:
    """Only a single call takes an existing value."""
    try:
        return extractor(_to_send(case, found), context=case.context, existing=case.existing)
    except ExtractionError as error:
        return error.outcome


def _to_send(case: Case, found: RegressionSet) -> Any:
    if not case.file:
        return case.text
    if identify(path := found.path.parent / case.file.path)["sha256"] != case.file.sha256:
        raise InputError(f"Case {show(case.id)} is the file {path}, which is gone or has changed.")
    return path


def _lost_a_model(outcome: Outcome[Any]) -> bool:
    """Whether an outage passed the call to a later model, whose answer says nothing of the first."""
    own = (attempt for attempt in outcome.attempts if attempt.question.kind != second_opinion.KIND)
    answered = {attempt.rank: not attempt.reply.stop.is_outage for attempt in own}
    return not all(answered.get(rank) for rank in range(max(answered, default=-1) + 1))

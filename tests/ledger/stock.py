"""A job, and rows put straight into a ledger."""

from collections import namedtuple
from dataclasses import replace

from surefit.base.problems import Problem, Reason
from surefit.exchange import Mode, Reply, Usage
from surefit.exchange.outcome import Attempt, Outcome, Status
from surefit.job import JobSpec, ModelId
from surefit.ledger import Settled, calls, codec

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
MODELS = [ModelId("m")]
JOB = JobSpec(SCHEMA, MODELS, name="counts", traits=["", "m's"])
PROBLEM = Problem(Reason.SCHEMA, "不是数字", "n")

Row = namedtuple("Row", "id text cells line")


def inputs(*ids, text="text {}".format):
    return [Row(id, text(id), {"id": id}, line) for line, id in enumerate(ids, 2)]


def attempt(data=None, **parts):
    """With no data, it is a faulty one."""
    reply = Reply(str(data), usage=Usage(10, 1))
    return replace(Attempt("m", Mode.PROMPT, 9, reply, data=data, problems=() if data else (PROBLEM,)), **parts)


def outcome(*attempts, **parts):
    last = attempts[-1]
    if last.problems:
        return Outcome(Status.FALLBACK, reason=last.reason, problems=last.problems, attempts=attempts, **parts)
    return Outcome(Status.FIRST_PASS, last.data, last.data, attempts=attempts, **parts)


def answer_all(ledger, rows, answer=lambda pending: {"n": 1}, job=JOB, **options):
    """A batch that asks once for each row that has no attempt. Gives its run."""
    run = ledger.start_run(job, rows, **options)
    settled = []
    for pending in ledger.pending_rows(run.id):
        attempts = pending.attempts or (attempt(answer(pending)),)
        ledger.append_attempts(run.id, [(pending.call, each) for each in attempts])
        settled.append(Settled(pending, outcome(*attempts)))
    ledger.settle(run.id, settled)
    return run


def correction(ledger, job, text, id=None):
    """What a single call would be given."""
    _, claim = ledger.look_up(job, lambda: calls.key_of(job, codec.encode_input(text).digest, id, {}))
    return claim and claim.correction

"""What to change, drawn from a run's figures. Each piece says which figure it rests on."""

from collections.abc import Iterator
from typing import NamedTuple

from surefit.base.problems import Code, Reason
from surefit.exchange import Mode, Stop
from surefit.ledger.records import Ending
from surefit.ledger.statistics import FieldProblem, Requests
from surefit.report.summary import Summary
from surefit.report.text import MEASURED_BY, percent, rows_of, say

_WORTH_A_WORD = 0.01  # of the rows
_DEEP = 3
_MOST_FIELDS = 5
_UNREADABLE = (Reason.SYNTAX, Reason.NO_JSON, Reason.AMBIGUOUS)
_IN_MANY_FIELDS = (Reason.UNCERTAIN, Reason.INCOMPLETE)  # so no one field's count is that of the rows
_BY_CODE: dict[str, tuple[str, str]] = {
    Reason.INPUT_TOO_LONG: (
        say("did not fit the model's context"),
        say("Read them in parts with --split, or add a model with a longer context."),
    ),
    Reason.REFUSED: (say("met a refusal or a content filter"), say("Read those inputs; a retry would meet the same.")),
    Reason.ABSTAINED: (
        say("held no answer, by the model's word"),
        say("If they do hold one, add an example like them. If only part is missing, let that field be null."),
    ),
    Reason.MAX_STEPS: (
        say("ran out of steps"),
        say("Raise max_steps, or give the agent a tool that does more in one."),
    ),
    Reason.DEADLINE: (say("passed the deadline"), say("Allow more time, or use a faster model.")),
    Reason.UNREADABLE: (say("had a file that could not be read"), say("The failures file gives each one's cause.")),
    Reason.UNCERTAIN: (
        say("got an answer that was too doubtful"),
        say("Add a stronger model to the list, or calibrate on more labelled rows."),
    ),
    Reason.INCOMPLETE: (
        say("got a list that left out or mixed up rows of the input"),
        say("Read them in parts with --split, or use a stronger model."),
    ),
    Reason.EMPTY: (
        say("got an empty reply"),
        say("The inputs were not empty. Try another --mode or model, and see the server's log."),
    ),
    Code.EMPTY_INPUT: (say("had an empty input"), say("Check the input's column, and drop blank rows before the run.")),
}
_DISPUTED = (
    say("got answers on which the models differed"),
    say("Review them. If one model is mostly the wrong one, replace it, or describe the disputed fields."),
)


class Advice(NamedTuple):
    kind: str
    field: str
    finding: str
    remedy: str


def advise(summary: Summary) -> list[Advice]:
    asked = summary.rated + summary.pending
    faults = [fault for fault in summary.figures.faults if fault.rows >= _WORTH_A_WORD * asked]
    in_fields = [fault for fault in faults if fault.reason in (Reason.SCHEMA, Reason.UNGROUNDED, Reason.CHECK)]
    on_causes = [
        *_token_limit(summary, faults),
        *_mode(summary, faults),
        *map(_field, in_fields[:_MOST_FIELDS]),
        *_nesting(summary, in_fields),
        *_whole_rows(summary, faults),
    ]
    return [
        *_calibration(summary),
        *_errors(summary),
        *_pending(summary),
        *(on_causes or _fallbacks(summary)),
        *_unread(summary),
        *_null_fields(summary),
        *_operation(summary),
    ]


def _errors(summary: Summary) -> Iterator[Advice]:
    allowed = summary.tradeoff.max_error if summary.tradeoff else 0
    for way, errors in summary.accuracy.items():
        if (share := errors.rate.share) >= _WORTH_A_WORD and share > allowed and not summary.contradicts_calibration:
            counts = errors.wrong, errors.checked, percent(share)
            finding = say("{:,} of {:,} checked rows were wrong ({}), by {}.", *counts, MEASURED_BY[way])
            remedy = say(
                "Read the wrong rows, and describe the fields that they miss. Then try examples (--learn), a stronger "
                "model, or surefit calibrate to hold back the doubtful rows."
            )
            yield Advice("errors", "", finding, remedy)
    if unchecked := summary.audit.unchecked:
        finding = say("The audit has no verdict on {}.", rows_of(unchecked))
        remedy = say("Review those that wait, and reopen those that were dismissed. Another sample queues any others.")
        yield Advice("audit", "", finding, remedy)


def _fallbacks(summary: Summary) -> Iterator[Advice]:
    """Where no one cause is common enough for advice of its own."""
    if not summary.total:
        yield Advice("no_rows", "", say("The run has no rows."), say("Check that the input is the one you meant."))
    elif summary.settled and not summary.rated:
        finding = say("Every row had a correction, so the model was not asked.")
        yield Advice("not_asked", "", finding, say("To measure it on these rows, run with --expected COLUMN."))
    elif summary.rated and (share := summary.rates["fallback"].share) >= _WORTH_A_WORD:
        finding = say("{} of the rows fell back.", percent(share))
        yield Advice("fallback", "", finding, say("Read their problems. Allow more retries, or add a stronger model."))


def _unread(summary: Summary) -> Iterator[Advice]:
    if unread := summary.figures.unread:
        finding = say("{} had a file that was not read in full.", rows_of(len(unread)))
        yield Advice("unread", "", finding, say("If those parts matter, give them as inputs of their own."))


def _calibration(summary: Summary) -> Iterator[Advice]:
    if summary.tradeoff and summary.contradicts_calibration:
        finding = say(
            "Audits contradict the calibration: {:,} of {:,} accepted rows were wrong, and it allows {}.",
            summary.audit.wrong,
            summary.audit.checked,
            percent(summary.tradeoff.max_error),
        )
        remedy = say("Do not rely on its bound. The inputs may have drifted: calibrate again, on recent rows.")
        yield Advice("calibration", "", finding, remedy)


def _pending(summary: Summary) -> Iterator[Advice]:
    if not summary.pending:
        return
    rows, (stopped, is_transient) = rows_of(summary.pending), summary.run.ending or Ending()
    halted = say("The run stopped with {} left: {}", rows, stopped)
    outages = summary.count_requests(lambda kind: kind.is_paid and kind.is_pending and Stop(kind.stop).is_outage)
    if summary.run.kind == "calls":  # there is no command to run again
        finding = say("No outcome was reached for {}: the caller left, or got an error.", rows)
        remedy = say("Check the server's address and its status.") if outages else say("See the caller's log.")
        yield Advice("outage" if outages else "unfinished", "", finding, remedy)
    elif summary.is_running:
        finding = say("The run is still going, with {} left.", rows)
        yield Advice("running", "", finding, say("These figures are of the rows so far. Let it finish."))
    elif not is_transient:
        yield Advice("error", "", halted, say("Mend that first: the same command would stop in the same way."))
    elif outages:
        finding = say("The service failed, and left {} with no outcome.", rows)
        remedy = say("Check the server's address and its status. Once it answers, run the same command again.")
        yield Advice("outage", "", finding, remedy)
    else:
        finding = halted if stopped else say("{} had no outcome yet.", rows)
        yield Advice("resume", "", finding, say("Run the same command again."))


def _token_limit(summary: Summary, faults: list[FieldProblem]) -> Iterator[Advice]:
    job, requests = summary.run.job, summary.figures.requests
    in_force = job.max_tokens or 0
    cut = [kind for kind in requests if kind.stop == Stop.LENGTH and kind.token_limit >= in_force]
    fault = next((fault for fault in faults if fault.reason == Reason.TRUNCATED), None)
    if not (cut and fault):
        return
    highest = max(cut, key=lambda kind: kind.token_limit)
    cap = dict(enumerate(job.token_caps)).get(highest.rank)
    if (limit := _better_limit(highest, requests, cap or 0)) > highest.token_limit:
        remedy = say("Raise the token limit: --max-tokens {}.", limit)
        if fault.unrescued:
            remedy = say("{} If the model repeats itself until it is cut, try a stronger one.", remedy)
    elif cap is None:
        remedy = say("Raise --max-tokens above {}, if the model allows that.", highest.token_limit)
    else:
        remedy = say(
            "Even {:,} tokens were too few. Ask for less at a time, as with --split, or use another model.",
            highest.token_limit,
        )
    finding = say("{} had a reply cut short, which took further requests.", rows_of(fault.rows))
    yield Advice("token_limit", "", finding, remedy)


def _better_limit(cut: Requests, requests: list[Requests], cap: int) -> int:
    """One that was enough in this run, or else twice the one that was not, as far as the model allows."""
    whole = (kind.token_limit for kind in requests if kind.stop == Stop.COMPLETE and kind.rank == cut.rank)
    enough = max(whole, default=0)
    return enough if enough > cut.token_limit else min(2 * cut.token_limit, cap)


def _mode(summary: Summary, faults: list[FieldProblem]) -> Iterator[Advice]:
    unreadable = next((fault for fault in faults if fault.reason in _UNREADABLE), None)
    # In these modes nothing holds the model to the contract's shape.
    weak = [use for use in summary.modes if use.mode in (Mode.JSON, Mode.PROMPT) and use.faulty]
    if weak and (unreadable or any(fault.reason == Reason.SCHEMA for fault in faults)):
        use = max(weak, key=lambda use: use.faulty)
        finding = say("{:,} of {:,} replies in the {} mode were faulty.", use.faulty, use.requests, use.mode)
        if summary.run.job.mode:
            remedy = say("Use a stronger mode: leave out --mode, and the strongest that the model has is taken.")
        else:
            remedy = say(
                "Use a stronger mode: choose a model or server that enforces this schema, as {} did not.", use.model
            )
        yield Advice("mode", "", finding, remedy)
    elif unreadable and any(use.faulty for use in summary.modes):
        finding = say(
            "{} got prose or broken JSON, so the server did not enforce the schema.", rows_of(unreadable.rows)
        )
        remedy = say("Try another --mode, show the answer's shape with --examples, or use another model or server.")
        yield Advice("unenforced", "", finding, remedy)


def _field(fault: FieldProblem) -> Advice:
    field, rows = fault.field, rows_of(fault.rows)
    name = field or say("The value")
    if fault.reason == Reason.CHECK:
        remedy = say("State the rule in the instructions, so that it needs no retry.")
        return Advice("check", field, say("{} failed a check in {}.", name, rows), remedy)
    if fault.reason == Reason.UNGROUNDED:
        remedy = say("Say in its description to copy the input's words, or unmark it if it has to be reworded.")
        return Advice("quote", field, say("{} did not stand in the input in {}.", name, rows), remedy)
    if fault.code == Code.UNKNOWN_KEY:
        remedy = say("Declare it if you want it. If it is the model's name for one of your fields, rename that field.")
        return Advice("unknown_key", field, say("The model added the key {} in {}.", field, rows), remedy)
    if not field:
        finding = say("The answer had the wrong shape in {}.", rows)
        return Advice("example", "", finding, say("Show one with --examples."))
    finding = say("{} missed the contract in {}.", field, rows)
    if fault.is_described:
        return Advice("example", field, finding, say("Add an example, or loosen the constraint if the model is right."))
    return Advice("describe", field, finding, say("Describe this field: its meaning, its unit and an example."))


def _nesting(summary: Summary, faults: list[FieldProblem]) -> Iterator[Advice]:
    for fault in faults:
        field = summary.fields.at(fault.steps) if fault.reason == Reason.SCHEMA else None
        if field and field.parent and (depth := sum(isinstance(step, str) for step in fault.steps)) >= _DEEP:
            finding = say("{} lies {} levels deep and failed in {}.", fault.field, depth, rows_of(fault.rows))
            remedy = say("Flatten this nesting: move the fields of {} up.", field.parent.path)
            yield Advice("flatten", field.parent.path, finding, remedy)
            return


def _whole_rows(summary: Summary, faults: list[FieldProblem]) -> Iterator[Advice]:
    counts = {fault.code: fault.rows for fault in faults if fault.reason not in _IN_MANY_FIELDS}
    for reason in _IN_MANY_FIELDS:
        if (rows := summary.reasons.get(reason)) and rows >= _WORTH_A_WORD * summary.rated:
            counts[reason] = rows
    is_disputed = summary.disputed or (summary.run.job.second_opinion and not summary.run.job.calibration)
    for code, rows in counts.items():
        if code in _BY_CODE:
            what, remedy = _DISPUTED if code == Reason.UNCERTAIN and is_disputed else _BY_CODE[code]
            yield Advice(str(code), "", say("{} {}.", rows_of(rows), what), remedy)


def _null_fields(summary: Summary) -> Iterator[Advice]:
    for field, share in list(summary.null_fields.items())[:_MOST_FIELDS]:
        remedy = say("If the inputs do hold it, describe it better. If they do not, remove it.")
        yield Advice("null_field", field, say("{} is null in {} of the values.", field, percent(share)), remedy)


def _operation(summary: Summary) -> Iterator[Advice]:
    limited = summary.count_requests(lambda kind: kind.is_paid and kind.stop == Stop.RATE_LIMITED)
    if limited and limited >= _WORTH_A_WORD * summary.paid.requests:
        finding = say("{:,} of {:,} requests met a rate limit.", limited, summary.paid.requests)
        yield Advice("rate_limit", "", finding, say("Send more slowly, by --concurrency or --requests-per-minute."))
    if waiting := summary.figures.waiting:
        finding = say("The queue holds {} of this run.", rows_of(waiting))
        yield Advice("review", "", finding, say("See them with: surefit review list"))

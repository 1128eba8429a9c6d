"""What to change, drawn from a run's figures. Each piece says which figure it rests on."""

from collections.abc import Iterator
from typing import NamedTuple

from surefit.base.problems import Reason
from surefit.contract.validation import UNKNOWN_KEY
from surefit.exchange import Mode, Stop
from surefit.ledger.figures import Fault
from surefit.report.summary import Summary
from surefit.report.text import percent, rows_of

_WORTH_A_WORD = 0.01  # of the rows
_DEEP = 3
_MOST_FIELDS = 5
_UNREADABLE = (Reason.SYNTAX, Reason.NO_JSON, Reason.AMBIGUOUS)
_BY_REASON = {
    Reason.INPUT_TOO_LONG: ("did not fit the model's context", "Split those inputs, or add a model with a longer one."),
    Reason.REFUSED: ("met a refusal or a content filter", "Read those inputs; a retry would meet the same."),
    Reason.ABSTAINED: (
        "held no answer, by the model's word",
        "If they do hold one, add an example like them. If only part is missing, let that field be null.",
    ),
    Reason.MAX_STEPS: ("ran out of steps", "Raise max_steps, or give the agent a tool that does more in one."),
    Reason.EMPTY: ("had an empty input or reply", "Check the input's column, and drop blank rows before the run."),
}


class Advice(NamedTuple):
    kind: str
    field: str
    finding: str
    remedy: str


def advise(summary: Summary) -> list[Advice]:
    faults = [fault for fault in summary.figures.faults if fault.rows >= _WORTH_A_WORD * summary.total]
    in_fields = [fault for fault in faults if fault.reason in (Reason.SCHEMA, Reason.UNGROUNDED, Reason.CHECK)]
    return [
        *_token_limit(summary, faults),
        *_mode(summary, faults),
        *map(_field, in_fields[:_MOST_FIELDS]),
        *_nesting(in_fields),
        *_whole_rows(faults),
        *_null_fields(summary),
        *_operation(summary),
    ]


def _token_limit(summary: Summary, faults: list[Fault]) -> Iterator[Advice]:
    requests = summary.figures.requests
    cut = [kind for kind in requests if kind.stop == Stop.LENGTH]
    if cut and (fault := next((fault for fault in faults if fault.reason == Reason.TRUNCATED), None)):
        too_low = max(kind.token_limit for kind in cut)
        enough = max((kind.token_limit for kind in requests if kind.stop == Stop.COMPLETE), default=0)
        remedy = f"Raise the token limit: --max-tokens {enough if enough > too_low else 2 * too_low}."
        if fault.unrescued:
            remedy += " If the model repeats itself until it is cut, try a stronger one."
        yield Advice("token_limit", "", f"{rows_of(fault.rows)} had a reply cut short and paid for in vain.", remedy)


def _mode(summary: Summary, faults: list[Fault]) -> Iterator[Advice]:
    """In these modes nothing holds the model to the contract's shape."""
    weak = [use for use in summary.modes if use.mode in (Mode.JSON, Mode.PROMPT) and use.faulty]
    if weak and any(fault.reason in (*_UNREADABLE, Reason.SCHEMA) for fault in faults):
        use = max(weak, key=lambda use: use.faulty)
        finding = f"{use.faulty:,} of {use.requests:,} replies in the {use.mode} mode were faulty."
        if summary.run.job.settings.get("mode"):
            remedy = "Use a stronger mode: leave out --mode, and the strongest that the model has is taken."
        else:
            remedy = f"Use a stronger mode: choose a model or server that enforces this schema, as {use.model} did not."
        yield Advice("mode", "", finding, remedy)


def _field(fault: Fault) -> Advice:
    field, rows = fault.field, rows_of(fault.rows)
    if fault.reason == Reason.CHECK:
        finding = f"{field or 'The value'} failed a check in {rows}."
        return Advice("check", field, finding, "State the rule in the instructions, so that it needs no retry.")
    if fault.reason == Reason.UNGROUNDED:
        remedy = "Say in its description to copy the input's words, or unmark it if it has to be reworded."
        return Advice("quote", field, f"{field or 'The value'} did not stand in the input in {rows}.", remedy)
    if fault.example == UNKNOWN_KEY:
        remedy = "Declare it if you want it. If it is the model's name for one of your fields, rename that field."
        return Advice("unknown_key", field, f"The model added the key {field} in {rows}.", remedy)
    if not field:
        return Advice("example", "", f"The answer had the wrong shape in {rows}.", "Show one with --examples.")
    finding = f"{field} missed the contract in {rows}."
    if fault.is_described:
        return Advice("example", field, finding, "Add an example, or loosen the constraint if the model is right.")
    return Advice("describe", field, finding, "Describe this field: its meaning, its unit and an example.")


def _nesting(faults: list[Fault]) -> Iterator[Advice]:
    deep = (fault for fault in faults if fault.reason == Reason.SCHEMA and fault.field.count(".") + 1 >= _DEEP)
    if fault := next(deep, None):
        parent = fault.field.rpartition(".")[0]
        finding = f"{fault.field} lies {fault.field.count('.') + 1} levels deep and failed in {rows_of(fault.rows)}."
        yield Advice("flatten", parent, finding, f"Flatten this nesting: move the fields of {parent} up.")


def _whole_rows(faults: list[Fault]) -> Iterator[Advice]:
    for fault in faults:
        if fault.reason in _BY_REASON:
            what, remedy = _BY_REASON[Reason(fault.reason)]
            yield Advice(fault.reason, "", f"{rows_of(fault.rows)} {what}.", remedy)


def _null_fields(summary: Summary) -> Iterator[Advice]:
    for field, share in list(summary.null_fields.items())[:_MOST_FIELDS]:
        remedy = "If the inputs do hold it, describe it better. If they do not, remove it."
        yield Advice("null_field", field, f"{field} is null in {percent(share)} of the values.", remedy)


def _operation(summary: Summary) -> Iterator[Advice]:
    limited = summary.count_requests(lambda kind: kind.stop == Stop.RATE_LIMITED)
    if limited and limited >= _WORTH_A_WORD * summary.spend.requests:
        remedy = "Lower --concurrency, or set --requests-per-minute."
        yield Advice("rate_limit", "", f"{limited:,} of {summary.spend.requests:,} requests met a rate limit.", remedy)
    if summary.pending:
        yield Advice("resume", "", f"{rows_of(summary.pending)} had no outcome yet.", "Run the same command again.")
    if summary.fallback:
        yield Advice("review", "", f"{rows_of(summary.fallback)} fell back.", "See them with: surefit review list")

"""What the report says, in the order that it says it. The terminal and the page show the same sections."""

from dataclasses import replace
from pathlib import PurePath

from surefit.base.rates import Rate
from surefit.ledger import Run
from surefit.report.advice import advise
from surefit.report.comparison import Comparison
from surefit.report.summary import Summary
from surefit.report.text import DAILY_CALLS, MEASURED_BY, RATE_NAMES, Section, percent, rows_of, say, seconds

OUTCOMES, LATENCY = say("Outcomes"), say("Latency of a row, retries included")
CALIBRATION = say("Calibration: errors against accepted rows")
NO_ADVICE = say("Nothing in these figures calls for a change.")
NOT_MEASURED = say(
    "Accuracy is not measured: a valid value may still be wrong. To measure it, review the rows that "
    "`surefit review sample 100` picks, or run with --expected COLUMN."
)

_MOST_PROBLEMS = 15
_MOST_RUNS = 5


def heading(summary: Summary) -> Section:
    title = say("Run {}: {}", summary.run.id, rows_of(summary.total))
    facts = [fact for fact in _facts(summary.run) if fact]
    notes = [say(" · ".join(["{}"] * len(facts)), *facts)]
    if others := sorted(summary.neighbours, key=lambda run: -run.total):
        named = "; ".join(f"--run {run.id} ({run.task})" for run in others[:_MOST_RUNS])
        more = rows_of(sum(run.total for run in others))
        notes.append(say("Not counted here: {} of that day in other runs, such as {}. --runs lists all.", more, named))
    return Section(title, notes=notes)


def listing(runs: list[Run]) -> Section:
    rows = [[str(run.id), f"{run.total:,}", *_facts(run)] for run in runs]
    return Section(
        say("Runs"), [say(">run"), say(">rows"), say("task"), say("input"), say("model"), say("started")], rows
    )


def _facts(run: Run) -> list[str]:
    source = say("single calls") if run.kind == "calls" else PurePath(run.source).name
    models = ", ".join(model.name for model in run.job.models)
    return [run.task, source, models, f"{run.started[:16].replace('T', ' ')} UTC"]


def sections(summary: Summary, comparison: Comparison | None) -> list[Section]:
    found = [
        _outcomes(summary),
        _accuracy(summary),
        _calibration(summary),
        *([comparison.section()] if comparison else []),
        _unread(summary),
        _problems(summary),
        _reasons(summary),
        _repairs(summary),
        _models(summary),
        _modes(summary),
        _spend(summary),
        _latency(summary),
        _null_fields(summary),
    ]
    return [section for section in found if section.rows or section.notes]


def advice(summary: Summary) -> Section:
    notes = [say("- {} {}", each.finding, each.remedy) for each in advise(summary)]
    return Section(say("Advice"), notes=notes or [NO_ADVICE])


def daily(rate: Rate) -> str:
    return say("{:,} ({:,} to {:,})", *(round(each * DAILY_CALLS) for each in rate))


def interval(low: float, high: float) -> str:
    return say("{} to {}", percent(low), percent(high))


def _outcomes(summary: Summary) -> Section:
    header = ["", say(">rows"), say(">share"), say(">95% interval"), say(">of {:,} calls a day", DAILY_CALLS)]
    rows = [
        [RATE_NAMES[name], f"{round(own.share * summary.rated):,}", percent(own.share), interval(*own[1:]), daily(own)]
        for name, own in summary.rates.items()
    ]
    others = {
        say("corrected earlier, so not asked"): summary.unasked,
        summary.pending_name: summary.pending,
    }
    rows += [[name, f"{count:,}", "", "", ""] for name, count in others.items() if count]
    note = say("These are the model's own answers. The output has a correction in {}.", rows_of(summary.reviewed))
    notes = [note] if summary.reviewed else []
    if summary.disputed:
        counts = rows_of(summary.disputed), rows_of(summary.fallback - summary.disputed)
        notes.append(say("Of the fallbacks, a comparison queued {}. The model itself fell back in {}.", *counts))
    if any(others.values()):
        notes.append(say("The shares count only the rows that the model was asked about and that have an outcome."))
    return Section(OUTCOMES, header, rows, notes)


def _accuracy(summary: Summary) -> Section:
    rows = []
    for way, (checked, wrong, low, high, items, wrong_items) in summary.accuracy.items():
        rows.append([MEASURED_BY[way], f"{checked:,}", f"{wrong:,}", percent(wrong / checked), interval(low, high)])
        if items:  # no interval, as the items of one row go wrong together
            rows.append([say("  their list items"), f"{items:,}", f"{wrong_items:,}", percent(wrong_items / items), ""])
    audit, notes = summary.audit, [] if rows else [NOT_MEASURED]
    if audit.waiting:
        notes.append(say("The queue still holds {} of the sample.", rows_of(audit.waiting)))
    if others := audit.unchecked - audit.waiting:
        notes.append(say("Dismissed, or otherwise without a verdict: {} of the sample.", rows_of(others)))
    if audit.unchecked and audit.checked:
        notes.append(say("A drawn row with no verdict may be right or wrong, so it widens the interval."))
    if audit.uncovered:
        notes.append(say("The sample says nothing of {} that came after it.", rows_of(audit.uncovered)))
    if audit.checked and summary.unasked:
        notes.append(say("The sample leaves out {} that a correction kept from the model.", rows_of(summary.unasked)))
    header = [say("measured by"), say(">checked"), say(">wrong"), say(">share"), say(">95% interval")]
    return Section(say("Accuracy"), header, rows, notes)


def _unread(summary: Summary) -> Section:
    unread = summary.figures.unread
    rows = [[str(id), part] for id, parts in unread for part in parts]
    note = say("The model was not shown these parts of {}. The JSON report has them all.", rows_of(len(unread)))
    return Section(say("Not read"), [say("row"), say("part")], rows[:_MOST_PROBLEMS], [note] if rows else [])


def _calibration(summary: Summary) -> Section:
    if not (tradeoff := summary.tradeoff):
        return Section("")
    rows = [
        [say("{:.4f} (in force)", threshold) if threshold == tradeoff.threshold else f"{threshold:.4f}"]
        + [percent(share) for share in shares]
        for threshold, *shares in tradeoff.points
    ]
    note = say(
        "On {:,} labelled rows. With 95% confidence, at most {} of the accepted rows are wrong, on inputs like those.",
        tradeoff.rows,
        percent(tradeoff.max_error),
    )
    header = [say("threshold"), say(">accepted"), say(">wrong"), say(">at most")]
    return Section(CALIBRATION, header, rows, [note])


def _shares(title: str, name: str, counts: dict[str, int], total: int) -> Section:
    rows = [[say(key), f"{count:,}", percent(count / total)] for key, count in counts.items()]
    return Section(title, [name, say(">rows"), say(">share")], rows, bars=list(counts.values()))


def _reasons(summary: Summary) -> Section:
    section = _shares(say("Why rows fell back"), say("reason"), summary.reasons, summary.fallback)
    corrected = sum(
        rows.number for rows in summary.figures.outcomes if (rows.status, rows.own_status) == ("reviewed", "fallback")
    )
    note = say("Not counted here: {} that fell back, where the output has a correction.", rows_of(corrected))
    return replace(section, notes=[note]) if section.rows and corrected else section


def _repairs(summary: Summary) -> Section:
    return _shares(say("Repairs"), say("kind"), summary.figures.repairs, summary.rated + summary.pending)


def _problems(summary: Summary) -> Section:
    faults = summary.figures.faults
    shown = faults[:_MOST_PROBLEMS]
    return Section(
        say("Problems, in any attempt"),
        [say("reason"), say("field"), say(">rows"), say(">not rescued"), say("for example")],
        [[say(each.reason), each.field, f"{each.rows:,}", f"{each.unrescued:,}", each.example] for each in shown],
        [say("These are the commonest {}; the JSON report has more.", len(shown))] if len(faults) > len(shown) else [],
        [each.rows for each in shown],
    )


def _models(summary: Summary) -> Section:
    models = summary.models if len(summary.run.job.models) > 1 else []
    rows = [
        [
            name,
            f"{answered:,}",
            f"{spend.requests:,}",
            f"{spend.tokens:,}",
            summary.money(spend.cost) if spend.cost else "",
        ]
        for name, answered, spend in models
    ]
    header = [say("model"), say(">rows answered"), say(">requests"), say(">tokens"), say(">cost")]
    return Section(say("Models"), header, rows, bars=[use.answered for use in models])


def _modes(summary: Summary) -> Section:
    rows = [[use.model, use.mode, *(f"{count:,}" for count in use[2:])] for use in summary.modes]
    header = [say("model"), say("mode"), say(">requests"), say(">faulty"), say(">rejected"), say(">outages")]
    return Section(say("Modes"), header, rows)


def _spend(summary: Summary) -> Section:
    if not summary.modes:
        return Section("")
    spend, saved = summary.spend, summary.saved
    columns = summary.paid, summary.reused, spend, summary.retries
    rows = [
        [name, *(f"{column[index]:,}" for column in columns)]
        for index, name in enumerate([say("requests"), say("input tokens"), say("output tokens")])
        if spend[index]
    ]
    if spend.cost:
        rows.append([say("cost"), *(summary.money(column.cost) for column in columns)])
        _, cost = summary.per_row
        notes = [say("At {:,} calls a day: {} a day.", DAILY_CALLS, summary.money(cost * DAILY_CALLS))] if cost else []
    elif known := sum(kind.cost or 0 for kind in summary.figures.requests):
        notes = [say("Only some of these requests have a price, so the cost is at least {}.", summary.money(known))]
    else:
        notes = [
            say("No price is known for these requests.") if spend.tokens else say("The model gave no token counts.")
        ]
    if saved.cached_tokens:
        share = percent(saved.cached_tokens / summary.paid.input_tokens)
        notes.append(say("The provider's cache held {:,} of this run's input tokens ({}).", saved.cached_tokens, share))
    if saved.cost > 0:
        notes.append(say("Caching and batch prices saved this run {}.", summary.money(saved.cost)))
    elif saved.cost < 0:
        notes.append(say("Writing to the cache cost this run {} more than it saved.", summary.money(-saved.cost)))
    header = ["", say(">paid by this run"), say(">reused"), say(">all"), say(">of which retries")]
    return Section(say("Tokens and cost"), header, rows, notes)


def _latency(summary: Summary) -> Section:
    row = [seconds(amount) for amount in summary.latency.values()]
    header = [say(">median"), say(">90% within"), say(">99% within"), say(">slowest")]
    return Section(LATENCY, header, [row] if summary.modes and any(summary.latency.values()) else [])


def _null_fields(summary: Summary) -> Section:
    rows = [[field, percent(share)] for field, share in summary.null_fields.items()]
    return Section(say("Nearly always null"), [say("field"), say(">null")], rows, bars=[*summary.null_fields.values()])

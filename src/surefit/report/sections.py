"""What the report says, in the order that it says it. The terminal and the page show the same sections."""

from collections.abc import Callable
from pathlib import PurePath

from surefit.ledger import Run
from surefit.report.advice import advise
from surefit.report.changes import changes
from surefit.report.rates import DAILY_CALLS, Rate, change
from surefit.report.summary import Spend, Summary
from surefit.report.text import Section, percent, rows_of

OUTCOMES, LATENCY = "Outcomes", "Latency of a row, retries included"
NO_ADVICE = "Nothing in these figures calls for a change."

_MOST_PROBLEMS = 15
_NAMES = {"first_pass": "first pass", "repaired": "  with a repair", "rescued": "rescued", "fallback": "fallback"}


def heading(summary: Summary) -> Section:
    title = f"Run {summary.run.id}: {rows_of(summary.total)}"
    return Section(title, notes=[" · ".join(filter(None, _facts(summary.run)))])


def listing(runs: list[Run]) -> Section:
    rows = [[str(run.id), f"{run.total:,}", *_facts(run)] for run in runs]
    return Section("Runs", [">run", ">rows", "input", "model", "started"], rows)


def _facts(run: Run) -> list[str]:
    source = "single calls" if run.kind == "calls" else PurePath(run.source).name
    return [source, ", ".join(model["name"] for model in run.job.models), f"{run.started[:16].replace('T', ' ')} UTC"]


def sections(summary: Summary, other: Summary | None) -> list[Section]:
    found = [
        _outcomes(summary),
        *([_comparison(other, summary)] if other else []),
        _problems(summary),
        _reasons(summary),
        _repairs(summary),
        _modes(summary),
        _spend(summary),
        _latency(summary),
        _null_fields(summary),
    ]
    return [section for section in found if section.rows or section.notes]


def advice(summary: Summary) -> Section:
    notes = [f"- {each.finding} {each.remedy}" for each in advise(summary)]
    return Section("Advice", notes=notes or [NO_ADVICE])


def seconds(amount: float) -> str:
    return f"{amount * 1000:.3g} ms" if amount < 0.9995 else f"{amount:.3g} s" if amount < 100 else f"{amount:,.0f} s"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}" if amount >= 0.001 else f"${amount:.6f}"


def daily(rate: Rate) -> str:
    share, low, high = (round(each * DAILY_CALLS) for each in rate)
    return f"{share:,} ({low:,} to {high:,})"


def _outcomes(summary: Summary) -> Section:
    header = ["", ">rows", ">share", ">95% interval", f">of {DAILY_CALLS:,} calls a day"]
    rows = [
        [_NAMES[name], f"{round(rate.share * summary.settled):,}", percent(rate.share), _interval(rate), daily(rate)]
        for name, rate in summary.rates.items()
        if summary.settled
    ]
    if summary.reviewed:
        rows.append(["  since reviewed", f"{summary.reviewed:,}", "", "", ""])
    if summary.pending:
        rows.append(["pending, in no share", f"{summary.pending:,}", "", "", ""])
    return Section(OUTCOMES, header, rows)


def _interval(rate: Rate) -> str:
    return f"{percent(rate.low)} to {percent(rate.high)}"


def _comparison(before: Summary, after: Summary) -> Section:
    rows = []
    for (name, old), new in zip(before.rates.items(), after.rates.values(), strict=True):
        if before.settled and after.settled:
            points, low, high = (each * 100 for each in change(old, new))
            verdict = "within chance" if low <= 0 <= high else "beyond chance"
            moved = f"{points:+.1f} points ({low:+.1f} to {high:+.1f})"
            rows.append([_NAMES[name], percent(old.share), percent(new.share), moved, verdict])
    measures: dict[str, Callable[[Summary], str]] = {
        "rows": lambda run: f"{run.settled:,}",
        "tokens a row": lambda run: (
            f"{run.spend.tokens / run.settled:,.0f}" if run.spend.tokens and run.settled else ""
        ),
        "cost a row": lambda run: dollars(run.spend.cost / run.settled) if run.spend.cost and run.settled else "",
        "spent on retries": lambda run: percent(run.retry_share),
        "median latency": lambda run: seconds(run.latency["p50"]) if run.latency else "",
    }
    rows += [[name, of(before), of(after), "", ""] for name, of in measures.items() if of(before) or of(after)]
    found = changes(before.run.job, after.run.job)
    notes = [f"Differs in the {part}: {line}" for part, lines in found.items() for line in lines]
    header = ["", f">run {before.run.id}", f">run {after.run.id}", ">change (95% interval)", ""]
    return Section(f"Beside run {before.run.id}", header, rows, notes or ["Same prompt, contract, model and settings."])


def _shares(title: str, name: str, counts: dict[str, int], total: int) -> Section:
    rows = [[key, f"{count:,}", percent(count / total)] for key, count in counts.items()]
    return Section(title, [name, ">rows", ">share"], rows, bars=list(counts.values()))


def _reasons(summary: Summary) -> Section:
    return _shares("Why rows fell back", "reason", summary.reasons, summary.settled)


def _repairs(summary: Summary) -> Section:
    return _shares("Repairs", "kind", summary.figures.repairs, summary.total)


def _problems(summary: Summary) -> Section:
    faults = summary.figures.faults
    shown = faults[:_MOST_PROBLEMS]
    return Section(
        "Problems, in any attempt",
        ["reason", "field", ">rows", ">not rescued", "for example"],
        [[each.reason, each.field, f"{each.rows:,}", f"{each.unrescued:,}", each.example] for each in shown],
        [f"These are the commonest {len(shown)}; the JSON report has more."] if len(faults) > len(shown) else [],
        [each.rows for each in shown],
    )


def _modes(summary: Summary) -> Section:
    rows = [[use.model, use.mode, *(f"{count:,}" for count in use[2:])] for use in summary.modes]
    return Section("Modes", ["model", "mode", ">requests", ">faulty", ">rejected", ">outages"], rows)


def _spend(summary: Summary) -> Section:
    if not summary.modes:
        return Section("")
    spend, retries = summary.spend, summary.retries
    rows = [
        [name.replace("_", " "), f"{whole:,}", f"{part:,}", percent(part / whole)]
        for name, whole, part in zip(Spend._fields, spend[:3], retries[:3], strict=False)
        if whole
    ]
    if spend.cost:
        rows.append(["cost", dollars(spend.cost), dollars(retries.cost or 0), percent(summary.retry_share)])
        daily_cost = dollars(spend.cost / max(summary.settled, 1) * DAILY_CALLS)
        note = f"At {DAILY_CALLS:,} calls a day: {daily_cost} a day."
    else:
        note = "No price is known for these requests." if spend.tokens else "The model gave no token counts."
    return Section("Tokens and cost", ["", ">all", ">retries", ">share"], rows, [note])


def _latency(summary: Summary) -> Section:
    row = [seconds(amount) for amount in summary.latency.values()]
    header = [">median", ">90% within", ">99% within", ">slowest"]
    return Section(LATENCY, header, [row] if summary.modes and row else [])


def _null_fields(summary: Summary) -> Section:
    rows = [[field, percent(share)] for field, share in summary.null_fields.items()]
    return Section("Nearly always null", ["field", ">null"], rows, bars=[*summary.null_fields.values()])

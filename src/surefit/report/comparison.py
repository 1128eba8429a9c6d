"""Two runs side by side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from surefit.base.jsontext import show
from surefit.base.rates import Rate
from surefit.ledger.figures import Overlap
from surefit.report.changes import changes
from surefit.report.phrases import say
from surefit.report.rates import change
from surefit.report.summary import Summary
from surefit.report.text import RATE_NAMES, Section, percent, seconds

_PARTS = {
    "prompt": say("prompt"),
    "contract": say("contract"),
    "model": say("model"),
    "settings": say("settings"),
    "input": say("input"),
}
# What a row takes is of all its replies, whoever paid, so that reusing them does not pass for a saving.
_MEASURES: dict[str, Callable[[Summary], str]] = {
    say("rows"): lambda run: f"{run.settled:,}",
    say("wrong in audits"): lambda run: percent(run.audit.wrong / run.audit.checked) if run.audit.checked else "",
    say("tokens a row"): lambda run: (
        f"{run.spend.tokens / run.settled:,.0f}" if run.spend.tokens and run.settled else ""
    ),
    say("cost a row"): lambda run: run.money(run.spend.cost / run.settled) if run.spend.cost and run.settled else "",
    say("requests paid for"): lambda run: f"{run.paid.requests:,}",
    say("requests reused"): lambda run: f"{run.reused.requests:,}",
    say("spent on retries"): lambda run: percent(run.retry_share),
    say("median latency"): lambda run: seconds(run.latency["p50"]) if run.latency else "",
}


@dataclass(frozen=True)
class Comparison:
    before: Summary
    after: Summary
    inputs: Overlap

    @property
    def differs(self) -> dict[str, list[str]]:
        found = changes(self.before.run.job, self.after.run.job)
        return found | {"input": lines} if (lines := list(self._input_changes())) else found

    @property
    def rates(self) -> dict[str, Rate]:
        """The change in each rate."""
        if not (self.before.rated and self.after.rated):
            return {}
        return {name: change(self.before.rates[name], rate) for name, rate in self.after.rates.items()}

    def section(self) -> Section:
        before, after, rows = self.before, self.after, []
        for name, moved in self.rates.items():
            points, low, high = (each * 100 for each in moved)
            shares = (percent(run.rates[name].share) for run in (before, after))
            verdict = say("within chance") if low <= 0 <= high else say("beyond chance")
            rows.append(
                [RATE_NAMES[name], *shares, say("{:+.1f} points ({:+.1f} to {:+.1f})", points, low, high), verdict]
            )
        rows += [[name, of(before), of(after), "", ""] for name, of in _MEASURES.items() if of(before) or of(after)]
        notes = [
            say("Differs in the {}: {}", _PARTS[part], line) for part, lines in self.differs.items() for line in lines
        ]
        header = ["", say(">run {}", before.run.id), say(">run {}", after.run.id), say(">change (95% interval)"), ""]
        same = say("Same prompt, contract, model, settings and input.")
        return Section(say("Beside run {}", before.run.id), header, rows, notes or [same])

    def _input_changes(self) -> Iterator[str]:
        old, new = self.before.run, self.after.run
        if old.source != new.source:
            names = PurePath(old.source).name, PurePath(new.source).name
            yield " → ".join(show(each, 400) for each in (names if names[0] != names[1] else (old.source, new.source)))
        if self.inputs.added or self.inputs.removed:
            yield say("{:,} new or changed, and {:,} gone", self.inputs.added, self.inputs.removed)
        elif old.total != new.total:
            yield say("{:,} rows → {:,}", old.total, new.total)

"""The report, and the three ways to read it."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from os import PathLike

from surefit.base.jsontext import Json
from surefit.ledger import Ledger
from surefit.ledger.figures import figures
from surefit.report import page, sections
from surefit.report.advice import Advice, advise
from surefit.report.changes import changes
from surefit.report.rates import DAILY_CALLS, change
from surefit.report.summary import Summary, summarize
from surefit.report.text import to_text

_COUNTS = ("total", "first_pass", "repaired", "rescued", "fallback", "reviewed", "pending")


@dataclass(frozen=True, repr=False)
class Report(Summary):
    """Print it, or take `to_json()` or `to_html()`. Its counts, such as `.fallback`, are attributes."""

    other: Report | None = None
    """The run that this one is compared with."""

    @property
    def advice(self) -> list[Advice]:
        return advise(self)

    def __repr__(self) -> str:
        return to_text([sections.heading(self), *sections.sections(self, self.other), sections.advice(self)])

    def to_html(self) -> str:
        """One whole page, which has no script and loads nothing."""
        return page.render(self, self.other)

    def _repr_html_(self) -> str:
        """For a notebook, in a frame that keeps the page's style to itself."""
        return f'<iframe sandbox srcdoc="{escape(self.to_html())}" style="width:100%;height:48em;border:0"></iframe>'

    def to_json(self) -> dict[str, Json]:
        run = self.run
        data = {
            "run": run.id,
            "source": run.source,
            "started": run.started,
            "models": [model["name"] for model in run.job.models],
            **{name: getattr(self, name) for name in _COUNTS},
            "rates": {
                name: rate._asdict() | {"per_10000": round(rate.share * DAILY_CALLS)}
                for name, rate in self.rates.items()
                if self.settled
            },
            "reasons": self.reasons,
            "problems": [fault._asdict() for fault in self.figures.faults],
            "repairs": self.figures.repairs,
            "modes": [use._asdict() for use in self.modes],
            "usage": self.spend._asdict(),
            "retries": self.retries._asdict() | {"share": self.retry_share},
            "latency": self.latency,
            "null_fields": self.null_fields,
            "advice": [each._asdict() for each in self.advice],
        }
        return data | {"comparison": self._beside(self.other)} if self.other else data

    def _beside(self, other: Report) -> Json:
        moved = {name: change(other.rates[name], rate)._asdict() for name, rate in self.rates.items()}
        return {
            "differs": changes(other.run.job, self.run.job),
            "rates": moved if self.settled and other.settled else {},
            "other": other.to_json(),
        }


def report(ledger: Ledger | str | PathLike[str], run: int | None = None, *, compare: int | None = None) -> Report:
    """The report on a run, by default the latest. `compare` is the number of a run to set beside it."""
    if not isinstance(ledger, Ledger):
        with Ledger(ledger, create=False) as opened:
            return report(opened, run, compare=compare)
    found = ledger.run(run)
    other = None if compare is None else report(ledger, compare)
    return Report(**summarize(found, figures(ledger, found.id)), other=other)

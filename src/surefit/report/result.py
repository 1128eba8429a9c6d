"""The report, and the three ways to read it."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from os import PathLike

from surefit.base.errors import ConfigError
from surefit.base.jsontext import Json
from surefit.ledger import Ledger, Run
from surefit.ledger.audits import audit
from surefit.ledger.statistics import Overlap, figures, overlap
from surefit.report import page, sections
from surefit.report.advice import Advice, advise
from surefit.report.comparison import Comparison
from surefit.report.summary import Summary
from surefit.report.text import DAILY_CALLS, LANGUAGES, Language, to_text
from surefit.tables.secrets import Secrets

_COUNTS = ("total", "first_pass", "repaired", "rescued", "fallback", "reviewed", "pending")


@dataclass(frozen=True, repr=False)
class Report(Summary):
    """Print it, or take `to_json()` or `to_html()`. Its counts, such as `.fallback`, are attributes."""

    other: Report | None = None
    """The run that this one is compared with."""
    inputs: Overlap | None = None
    """How this run's inputs differ from the other's."""

    @property
    def advice(self) -> list[Advice]:
        return advise(self)

    @property
    def comparison(self) -> Comparison | None:
        return Comparison(self.other, self, self.inputs) if self.other and self.inputs else None

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self, language: Language = "en") -> str:
        found = [sections.heading(self), *sections.sections(self, self.comparison), sections.advice(self)]
        return to_text(section.translated(_checked(language)) for section in found)

    def to_html(self, language: Language = "en") -> str:
        """One whole page, which has no script and loads nothing."""
        return page.render(self, self.comparison, _checked(language))

    def _repr_html_(self) -> str:
        """For a notebook, in a frame that keeps the page's style to itself."""
        return f'<iframe sandbox srcdoc="{escape(self.to_html())}" style="width:100%;height:48em;border:0"></iframe>'

    def to_json(self) -> dict[str, Json]:
        run = self.run
        data = {
            "run": run.id,
            "task": run.task,
            "source": run.source,
            "started": run.started,
            "models": [model.name for model in run.job.models],
            **{name: getattr(self, name) for name in _COUNTS},
            "rates": {
                name: rate._asdict() | {"per_10000": round(rate.share * DAILY_CALLS)}
                for name, rate in self.rates.items()
            },
            "rated": self.rated,
            "audit": self._audit() | self._items("audit"),
            "score": run.score and run.score._asdict() | self._items("score"),
            "calibration": self._calibration(),
            "reasons": self.reasons,
            "problems": [fault._asdict() | {"steps": list(fault.steps)} for fault in self.figures.faults],
            "repairs": self.figures.repairs,
            "by_model": [{"model": use.model, "answered": use.answered, **use.spend._asdict()} for use in self.models],
            "modes": [use._asdict() for use in self.modes],
            "currency": self.currency,
            "usage": self.spend._asdict(),
            "per_row": dict(zip(("tokens", "cost"), self.per_row, strict=True)),
            "paid": self.paid._asdict(),
            "reused": self.reused._asdict(),
            "saved": self.saved._asdict(),
            "retries": self.retries._asdict() | {"share": self.retry_share},
            "latency": self.latency,
            "null_fields": self.null_fields,
            "unread": [each._asdict() for each in self.figures.unread],
            "advice": [each._asdict() for each in self.advice],
        }
        if self.other and (comparison := self.comparison):
            data["comparison"] = {
                "differs": comparison.differs,
                "rates": {name: moved._asdict() for name, moved in comparison.rates.items()},
                "errors": {way: moved._asdict() for way, moved in comparison.errors.items()},
                "other": self.other.to_json(),
            }
        return data

    def _audit(self) -> dict[str, Json]:
        gaps = [name for name in ("unchecked", "waiting", "uncovered") if getattr(self.audit, name)]
        return {name: getattr(self.audit, name) for name in ("checked", "wrong", "low", "high", *gaps)}

    def _items(self, way: str) -> dict[str, int]:
        errors = self.accuracy.get(way)
        return {"items": errors.items, "wrong_items": errors.wrong_items} if errors and errors.items else {}

    def _calibration(self) -> Json:
        return self.tradeoff and dict(self.run.job.calibration or {}) | {
            "is_contradicted": self.contradicts_calibration
        }


def _checked(language: Language) -> Language:
    if language not in LANGUAGES:
        raise ConfigError(f"language must be {' or '.join(LANGUAGES)}, not {language!r}.")
    return language


def report(ledger: Ledger | str | PathLike[str], run: int | None = None, *, compare: int | None = None) -> Report:
    """The report on a run, by default the latest. `compare` is the number of a run to set beside it."""
    if not isinstance(ledger, Ledger):
        with Ledger(ledger, create=False) as opened:
            return report(opened, run, compare=compare)
    found = ledger.run(run)
    counted, secrets = figures(ledger, found.id), Secrets.of(found.job)
    counted.faults = [each._replace(example=secrets.masked(each.problem).message) for each in counted.faults]
    own = found, counted, audit(ledger, found.id), ledger.is_running(found), _neighbours(ledger, found)
    if compare is None:
        return Report(*own)
    return Report(*own, report(ledger, compare), overlap(ledger, compare, found.id))


def _neighbours(ledger: Ledger, run: Run) -> list[Run]:
    runs = ledger.runs() if run.kind == "calls" else []
    return [
        each for each in runs if each.kind == "calls" and each.started[:10] == run.started[:10] and each.id != run.id
    ]

"""One run's figures, as the report states them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from math import ceil
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.base.problems import Reason
from surefit.base.rates import Rate, rate
from surefit.contract import Contract
from surefit.exchange import Stop
from surefit.exchange.outcome import Status
from surefit.ledger import Run
from surefit.ledger.audits import Audit
from surefit.ledger.statistics import Figures, Requests
from surefit.report.text import RATE_NAMES, money, say
from surefit.schema import Field, field_tree
from surefit.scoring import Score, as_output

_NEARLY_ALL = 0.95
_FEWEST_VALUES = 20  # below this, an empty field may well be chance
_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


class Spend(NamedTuple):
    requests: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """None unless every request that used tokens has a price."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Saving(NamedTuple):
    """What a provider's cache or batch API took off the requests that a run paid for."""

    cached_tokens: int
    cost: float


class ModeUse(NamedTuple):
    model: str
    mode: str
    requests: int
    faulty: int
    rejected: int
    outages: int


class ModelUse(NamedTuple):
    model: str
    answered: int
    """Rows whose accepted value it gave."""
    spend: Spend


class Errors(NamedTuple):
    """The rows that were checked and found wrong, with the 95% interval of their share. Then the same of list items."""

    checked: int
    wrong: int
    low: float
    high: float
    items: int
    wrong_items: int

    @property
    def rate(self) -> Rate:
        return Rate(self.wrong / self.checked, self.low, self.high)


class Point(NamedTuple):
    """What one threshold did to a calibration's test rows, in shares."""

    threshold: float
    accepted: float
    wrong: float
    bound: float


class Tradeoff(NamedTuple):
    """A calibration, as its run recorded it."""

    max_error: float
    threshold: float
    rows: int
    points: list[Point]


def _rows_with(status: str) -> property:
    return property(lambda self: sum(rows.number for rows in self.figures.outcomes if rows.status == status))


@dataclass(frozen=True)
class Summary:
    run: Run
    figures: Figures
    audit: Audit
    is_running: bool
    neighbours: Sequence[Run] = ()
    """For a day of single calls, that day's other runs of them."""

    first_pass = _rows_with(Status.FIRST_PASS)
    rescued = _rows_with(Status.RESCUED)
    fallback = _rows_with(Status.FALLBACK)
    reviewed = _rows_with(Status.REVIEWED)
    pending = _rows_with("pending")

    @property
    def total(self) -> int:
        return sum(rows.number for rows in self.figures.outcomes)

    @property
    def pending_name(self) -> str:
        """No later run takes up a single call that has no outcome."""
        return say("cancelled or failed") if self.run.kind == "calls" else say("pending")

    @property
    def settled(self) -> int:
        return self.total - int(self.pending)

    @property
    def rated(self) -> int:
        """The rows that the rates are shares of: all settled ones, less those that a correction kept from the model."""
        return sum(rows.number for rows in self.figures.outcomes if rows.own_status)

    @property
    def unasked(self) -> int:
        return self.settled - self.rated

    @property
    def repaired(self) -> int:
        """Of the first pass."""
        return self.figures.repaired[Status.FIRST_PASS]

    @property
    def reasons(self) -> dict[str, int]:
        """Why rows fell back."""
        counts = Counter[str]()
        for rows in self.figures.outcomes:
            if rows.status == Status.FALLBACK:
                counts[str(rows.reason)] += rows.number
        return dict(counts.most_common())

    @property
    def disputed(self) -> int:
        """The fallbacks that are not the model's own: a comparison queued them, as the models differ."""
        return self.reasons.get(Reason.UNCERTAIN, 0) if self.run.job.queues_disputes else 0

    @property
    def rates(self) -> dict[str, Rate]:
        """How the model's own answers ended, whatever a reviewer has made of them since."""
        counts = Counter({"repaired": self.figures.repaired.total()})
        for rows in self.figures.outcomes:
            counts[str(rows.own_status)] += rows.number
        return {name: rate(counts[name], self.rated) for name in RATE_NAMES if self.rated}

    @cached_property
    def accuracy(self) -> dict[str, Errors]:
        """The wrong rows by each way in which they were checked, if any: `audit` and `score`."""
        audit, (checked, wrong) = self.audit, self.run.score or (0, 0)
        ways = {
            "audit": Errors(audit.checked, audit.wrong, audit.low, audit.high, *self._audited_items()),
            "score": Errors(checked, wrong, *rate(wrong, checked)[1:], *self.figures.items),
        }
        return {name: errors for name, errors in ways.items() if errors.checked}

    def _audited_items(self) -> tuple[int, int]:
        if not (self.audit.answers and any(field.item for field in self.fields.walk())):
            return 0, 0
        job = self.run.job  # a Python type takes "155" and 155 for one Decimal
        score = Score(contract := Contract(Decimal).for_part(job.schema) if job.code else Contract(job.schema))
        for label, answer in self.audit.answers:
            score.add(label, as_output(answer, contract, answer))
        return score.items, score.items - score.perfect_items

    @property
    def tradeoff(self) -> Tradeoff | None:
        if self.run.kind == "trial" or "tradeoff" not in (kept := self.run.job.calibration or {}):
            return None
        points = [
            Point(each["threshold"], each["accepted"] / kept["rows"], each["wrong"] / each["accepted"], each["bound"])
            for each in kept["tradeoff"]
        ]
        return Tradeoff(kept["max_error"], kept["threshold"], kept["rows"], points)

    @property
    def contradicts_calibration(self) -> bool:
        """Whether the audits show, beyond chance, more errors than the calibration allows."""
        return self.tradeoff is not None and self.audit.low > self.tradeoff.max_error

    @property
    def currency(self) -> str:
        return self.run.job.currency

    def money(self, amount: float | None) -> str:
        return money(amount or 0, self.currency)

    @property
    def spend(self) -> Spend:
        """All that stands behind the run's rows: `paid` and `reused` together."""
        return _spend(self.figures.requests)

    @property
    def per_row(self) -> tuple[float, float | None]:
        """The tokens and the cost of a row that was asked and has an outcome, whichever run paid."""
        spend, rows = _spend(self._requests(lambda kind: not kind.is_pending)), max(len(self.figures.seconds), 1)
        return spend.tokens / rows, spend.cost and spend.cost / rows

    @property
    def paid(self) -> Spend:
        return _spend(self._requests(lambda kind: kind.is_paid))

    @property
    def reused(self) -> Spend:
        """What earlier runs paid for."""
        return _spend(self._requests(lambda kind: not kind.is_paid))

    @property
    def retries(self) -> Spend:
        return _spend(self._requests(lambda kind: kind.is_retry))

    @property
    def retry_share(self) -> float:
        """Of the cost where it is known, else of the tokens, else of the requests."""
        for measure in ("cost", "tokens", "requests"):
            if whole := getattr(self.spend, measure):
                return float((getattr(self.retries, measure) or 0) / whole)
        return 0.0

    @property
    def saved(self) -> Saving:
        paid = self._requests(lambda kind: kind.is_paid)
        return Saving(sum(kind.cached_tokens for kind in paid), sum(kind.saved for kind in paid))

    @property
    def modes(self) -> list[ModeUse]:
        uses = []
        for pair in dict.fromkeys((kind.model, kind.mode) for kind in self.figures.requests if kind.model):
            own = [kind for kind in self.figures.requests if (kind.model, kind.mode) == pair]
            rejected = _sent(kind for kind in own if kind.stop == Stop.MODE_REJECTED)
            outages = _sent(kind for kind in own if Stop(kind.stop).is_outage)
            uses.append(ModeUse(*pair, _sent(own), sum(kind.faulty for kind in own), rejected, outages))
        return uses

    @property
    def models(self) -> list[ModelUse]:
        """In the order of the run's list."""
        requests, answered = self.figures.requests, self.figures.answered
        return [
            ModelUse(model.name, answered[rank], _spend([kind for kind in requests if kind.rank == rank]))
            for rank, model in enumerate(self.run.job.models)
        ]

    @property
    def latency(self) -> dict[str, float]:
        """Percentiles of a row's seconds in requests."""
        seconds = self.figures.seconds
        return {name: seconds[ceil(share * len(seconds)) - 1] for name, share in _PERCENTILES.items() if seconds}

    @cached_property
    def fields(self) -> Field:
        return field_tree(self.run.job.schema)

    @cached_property
    def null_fields(self) -> dict[str, float]:
        """Those that are null or left out in nearly every value, with that share."""
        return dict(_nulls(self.figures.values, self.fields))

    def count_requests(self, holds: Callable[[Requests], bool]) -> int:
        return _sent(self._requests(holds))

    def _requests(self, holds: Callable[[Requests], bool]) -> list[Requests]:
        return list(filter(holds, self.figures.requests))


def _sent(kinds: Iterable[Requests]) -> int:
    return sum(kind.sent for kind in kinds)


def _spend(kinds: list[Requests]) -> Spend:
    has_tokens = any(kind.input_tokens or kind.output_tokens for kind in kinds)
    is_priced = has_tokens and not any(kind.unpriced for kind in kinds)
    return Spend(
        _sent(kinds),
        sum(kind.input_tokens for kind in kinds),
        sum(kind.output_tokens for kind in kinds),
        sum(kind.cost or 0 for kind in kinds) if is_priced else None,
    )


def _nulls(values: list[Json], field: Field, is_variant: bool = False) -> Iterator[tuple[str, float]]:
    """`values` are all that stand at the field's path."""
    for variant in field.variants:
        yield from _nulls(values, variant, is_variant=True)
    if field.item and (items := [item for value in values if isinstance(value, list) for item in value]):
        yield from _nulls(items, field.item)
    for key, child in field.fields.items():
        # In a union, a key that is left out may belong to another variant.
        found = [each.get(key) for each in values if isinstance(each, dict) and (key in each or not is_variant)]
        if len(found) < _FEWEST_VALUES:
            continue
        if (share := found.count(None) / len(found)) >= _NEARLY_ALL:
            yield child.path, share
        else:
            yield from _nulls(found, child)

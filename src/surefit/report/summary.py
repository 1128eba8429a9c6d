"""One run's figures, as the report states them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from surefit.base.jsontext import Json, Schema
from surefit.exchange import Stop
from surefit.exchange.outcome import Status
from surefit.ledger import Run
from surefit.ledger.figures import Figures, Requests
from surefit.report.rates import Rate, rate
from surefit.schema import normalize, resolve

_NEARLY_ALL = 0.95
_FEWEST_VALUES = 20  # below this, an empty field may well be chance
_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


class Spend(NamedTuple):
    requests: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """In US dollars; None unless every request that used tokens has a price."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class ModeUse(NamedTuple):
    model: str
    mode: str
    requests: int
    faulty: int
    rejected: int
    outages: int


@dataclass(frozen=True)
class Summary:
    run: Run
    total: int
    first_pass: int
    repaired: int
    """Of the first pass."""
    rescued: int
    fallback: int
    reviewed: int
    pending: int
    reasons: dict[str, int]
    """Why rows fell back."""
    modes: list[ModeUse]
    spend: Spend
    retries: Spend
    latency: dict[str, float]
    """Percentiles of a row's seconds in requests."""
    null_fields: dict[str, float]
    """Those that are null or left out in nearly every value, with that share."""
    figures: Figures

    @property
    def settled(self) -> int:
        return self.total - self.pending

    @property
    def rates(self) -> dict[str, Rate]:
        """Shares of the settled rows. A reviewed row had fallen back, so it counts in that rate."""
        counts = {
            "first_pass": self.first_pass,
            "repaired": self.repaired,
            "rescued": self.rescued,
            "fallback": self.fallback + self.reviewed,
        }
        return {name: rate(count, self.settled) for name, count in counts.items()}

    @property
    def retry_share(self) -> float:
        """Of the cost where it is known, else of the tokens, else of the requests."""
        for measure in ("cost", "tokens", "requests"):
            if whole := getattr(self.spend, measure):
                return float((getattr(self.retries, measure) or 0) / whole)
        return 0.0

    def count_requests(self, holds: Callable[[Requests], bool]) -> int:
        return sum(kind.sent for kind in self.figures.requests if holds(kind))


def summarize(run: Run, figures: Figures) -> dict[str, Json]:
    """The fields of a `Summary`."""
    statuses: Counter[str] = Counter()
    for status, _, count in figures.outcomes:
        statuses[status] += count
    seconds = figures.seconds
    return {
        "run": run,
        "total": statuses.total(),
        **{status: statuses[status] for status in (*map(str, Status), "pending")},
        "repaired": sum(kind.repaired for kind in figures.requests),
        "reasons": {reason: count for status, reason, count in figures.outcomes if status == Status.FALLBACK},
        "modes": _modes(figures.requests),
        "spend": _spend(figures.requests),
        "retries": _spend([kind for kind in figures.requests if kind.is_retry]),
        "latency": {name: seconds[ceil(share * len(seconds)) - 1] for name, share in _PERCENTILES.items() if seconds},
        "null_fields": _null_fields(figures.values, normalize(run.job.schema)),
        "figures": figures,
    }


def _spend(kinds: list[Requests]) -> Spend:
    paid = [kind for kind in kinds if kind.input_tokens or kind.output_tokens]
    is_priced = paid and all(kind.priced == kind.sent for kind in paid)
    return Spend(
        sum(kind.sent for kind in kinds),
        sum(kind.input_tokens for kind in kinds),
        sum(kind.output_tokens for kind in kinds),
        sum(kind.cost or 0 for kind in kinds) if is_priced else None,
    )


def _modes(kinds: list[Requests]) -> list[ModeUse]:
    uses = []
    for pair in dict.fromkeys((kind.model, kind.mode) for kind in kinds if kind.model):
        own = [kind for kind in kinds if (kind.model, kind.mode) == pair]
        rejected = sum(kind.sent for kind in own if kind.stop == Stop.MODE_REJECTED)
        outages = sum(kind.sent for kind in own if Stop(kind.stop).is_outage)
        uses.append(ModeUse(*pair, sum(kind.sent for kind in own), sum(kind.faulty for kind in own), rejected, outages))
    return uses


def _null_fields(values: list[Json], outline: Schema) -> dict[str, float]:
    return dict(_nulls(values, [outline], outline, ""))


def _nulls(values: list[Json], nodes: list[Json], outline: Schema, path: str) -> Iterator[tuple[str, float]]:
    """`values` are all that stand at one path, and `nodes` the subschemas that speak of it."""
    nodes = list(_branches(nodes, outline))
    if items := [item for value in values if isinstance(value, list) for item in value]:
        yield from _nulls(items, [node.get("items") for node in nodes], outline, f"{path}[]")
    objects = [value for value in values if isinstance(value, dict)]
    if len(objects) < _FEWEST_VALUES:
        return
    shapes = [node["properties"] for node in nodes if "properties" in node]
    for key in dict.fromkeys(key for shape in shapes for key in shape):
        # In a union, a key that is left out may belong to another branch.
        found = [each.get(key) for each in objects if len(shapes) == 1 or key in each]
        field = f"{path}.{key}" if path else key
        if len(found) >= _FEWEST_VALUES and (share := found.count(None) / len(found)) >= _NEARLY_ALL:
            yield field, share
        else:
            yield from _nulls(found, [shape.get(key) for shape in shapes], outline, field)


def _branches(nodes: Iterable[Json], outline: Schema) -> Iterator[Schema]:
    seen = set()
    for node in (pending := list(nodes)):
        if isinstance(node, dict) and id(node) not in seen:
            seen.add(id(node))
            yield (node := resolve(node, outline))
            pending += [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in node.get(keyword, ())]

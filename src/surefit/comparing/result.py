"""How the contestants did: the table, the advice and the page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from surefit.base.jsontext import Json, show
from surefit.base.paths import FieldPath
from surefit.base.rates import Rate, rate
from surefit.base.wording import plural
from surefit.evaluation import chance_of_losing
from surefit.report import page
from surefit.report.text import Section, clip, money, paired_change, percent, seconds, to_text
from surefit.scoring import Score

RISK = 0.045
"""Of calling any of several equal models worse. It is under 5%, as the test is not exact."""
MARGIN = 0.05
"""A model is as good as the best once it is shown to be no further behind than this."""

_WHOLE = "(whole value)"
_ROWS_SHOWN = 20


class Trial(NamedTuple):
    name: str
    rights: Sequence[bool]
    """For each row that is scored."""
    score: Score
    fallback: float
    cost: float | None
    currency: str
    seconds: float
    wrongs: Sequence[bool] = ()
    """For each row that is scored, whether it has a value that is not right."""


class Standing(NamedTuple):
    """One contestant's line. Without labels, the shares of right rows and `behind` are None."""

    model: str
    rows_right: float | None
    """The share of labelled rows with every field right. `low` and `high` are its 95% interval."""
    low: float | None
    high: float | None
    fallback: float
    """The share of rows with no value."""
    cost: float | None
    """For 1,000 rows at today's prices, retries included. None where the prices or the tokens are not known."""
    currency: str
    seconds: float
    """The median that a row spent in requests."""
    is_worse: bool
    """Than the best, beyond chance."""
    behind: Rate | None
    """How far it is behind the best, with the 95% interval of that."""
    wrong: float | None = None
    """The share of labelled rows that got a wrong value, with no fallback to say so."""


class Disagreement(NamedTuple):
    id: Json
    fields: list[FieldPath]
    values: dict[str, Json]
    """By contestant, of those that gave one."""
    parts: dict[FieldPath, dict[str, Json]]
    """For each of the fields, what each contestant has there."""


def _are_priced(contestants: Sequence[Trial | Standing]) -> bool:
    currencies = {each.currency for each in contestants if each.cost}  # what is free is so in any
    return all(each.cost is not None for each in contestants) and len(currencies) <= 1


def _cost(model: Standing) -> str:
    return "unknown" if model.cost is None else money(model.cost, model.currency) if model.cost else "free"


class Comparison:
    """Print it. `models` has a `Standing` for each contestant, in the order given."""

    def __init__(self, trials: Sequence[Trial], rows: int, disagreements: list[Disagreement]) -> None:
        self._trials, self.rows, self.labelled, self.disagreements = trials, rows, len(trials[0].rights), disagreements
        self._is_priced = _are_priced(trials)
        best = max(trials, key=lambda each: (sum(each.rights), -(each.cost or 0) * self._is_priced))
        self.models = [self._standing(each, best) for each in trials]
        self._best = self.models[trials.index(best)]
        safest = min(trials, key=lambda each: sum(each.wrongs))
        is_safer = self._is_beyond_chance(Counter(zip(best.wrongs, safest.wrongs, strict=True)))
        self._safer = self.models[trials.index(safest)] if is_safer else None

    @property
    def advice(self) -> str:
        """One sentence."""
        if not (safer := self._safer):
            return self._choice()
        shares = f"{percent(safer.wrong or 0)} of rows against {percent(self._best.wrong or 0)} for {self._best.model}"
        return f"{self._choice()[:-1]}; but {safer.model} falls back more, and gives fewer wrong values: {shares}."

    def _choice(self) -> str:
        if not self.labelled:
            if all(each.fallback == 1 for each in self.models):
                return "No model gave a value for any row, so look at the rows and the contract first."
            if not self.disagreements:
                return "The models differ on no row, but they can share a mistake: only labels show who is right."
            return (
                f"The models differ on {len(self.disagreements):,} of {plural(self.rows, 'row')}; "
                "only labels show who is right, so add a column expected, or queue those rows for review."
            )
        best, fit = self._best, [each for each in self.models if not each.is_worse]
        if not best.rows_right:
            return "No model got a row wholly right, so look at the labels and the contract first."
        if len(fit) == 1:
            return f"Use {best.model}: it gets the most rows right, and every other is worse beyond chance."
        is_priced = _are_priced(fit)
        cheapest = min(fit, key=lambda each: (each.cost or 0, each is not best)) if is_priced else best
        rivals = [cheapest] if cheapest is not best else [each for each in fit if each is not best]
        gaps = [(each.behind, each) for each in rivals if each.behind]
        if is_obvious := is_priced and cheapest is best:  # all that could tell against it is a rival's lead
            gaps = [(Rate(-gap.share, -gap.high, -gap.low), each) for gap, each in gaps]
        gap, rival = max(gaps, key=lambda pair: pair[0].high)
        points = f"{ceil(gap.high * 1000) / 10:g} points {'ahead' if is_obvious else 'behind'}"
        if gap.high > MARGIN:
            # With more rows, the interval shrinks until it leaves out either the margin or zero.
            shrink = (gap.high - gap.low) / 2 / max(gap.share, MARGIN - gap.share)
            needed = ceil(self.labelled * max(shrink**2, 1.5) / 50) * 50
            return (
                f"The rows are too few to tell {best.model} from {rival.model}, which may be up to {points}: "
                f"label about {needed:,} in all."
            )
        if not is_priced:
            names = " and ".join(each.model for each in fit)
            unknown = " and ".join(each.model for each in fit if each.cost is None)
            remedy = f"{unknown} must have prices and report tokens" if unknown else "give prices in one currency"
            return f"{names} are within {MARGIN * 100:.0f} points of the best: to choose by cost, {remedy}."
        if is_obvious:
            return f"Use {best.model}: it gets the most rows right, and none that is as good costs less."
        return f"Use {cheapest.model}: it costs less than {best.model}, and is at most {points}."

    @property
    def fields(self) -> dict[str, Json]:
        """For each field on which they differ: in how many rows, and with labels each one's share of right values."""
        counts = Counter(name for row in self.disagreements for name in {each.field or _WHOLE for each in row.fields})

        def shares(name: str) -> dict[str, float]:
            scores = {each.name: each.score for each in self._trials if each.score.total[name]}
            return {model: score.right[name] / score.total[name] for model, score in scores.items()}

        return {name: {"rows": count, "right": shares(name)} for name, count in counts.most_common()}

    def to_json(self) -> dict[str, Json]:
        return {
            "rows": self.rows,
            "labelled": self.labelled,
            "models": [each._asdict() | {"behind": each.behind and each.behind._asdict()} for each in self.models],
            "fields": self.fields,
            "disagreements": [each._asdict() for each in self.disagreements],
            "advice": self.advice,
        }

    def to_html(self) -> str:
        """One file, with no script and nothing to fetch."""
        cards = [page.card(Section("Advice", notes=[self.advice]), is_wide=True), page.card(self._table())]
        if self.labelled:
            axis, chart = self._chart()
            cards.insert(1, page.card(Section(f"Rows right, against {axis}"), chart, is_wide=True))
        cards += [page.card(each, is_wide=True) for each in (self._fields(), self._rows()) if each.rows]
        return page.document(
            "Models compared", self._table().title, f"<main style='margin-top:1rem'>{''.join(cards)}</main>"
        )

    def __repr__(self) -> str:
        details = [self._fields(), *([] if self.labelled else [self._rows()])]
        return to_text([self._table(), *(each for each in details if each.rows), Section(self.advice)])

    def _standing(self, trial: Trial, best: Trial) -> Standing:
        rest = trial.fallback, trial.cost, trial.currency, trial.seconds
        if not self.labelled:
            return Standing(trial.name, None, None, None, *rest, False, None)
        pairs = Counter(zip(best.rights, trial.rights, strict=True))
        share, low, high = rate(sum(trial.rights), self.labelled)
        behind = (
            Rate(0, 0, 0) if trial is best else paired_change(pairs[True, False], pairs[False, True], self.labelled)
        )
        wrong = sum(trial.wrongs) / self.labelled
        return Standing(trial.name, share, low, high, *rest, self._is_beyond_chance(pairs), behind, wrong)

    def _is_beyond_chance(self, pairs: Counter[tuple[bool, bool]]) -> bool:
        """Whether the first of each pair is true more often than the second."""
        # The best was picked by these same rows, so the risk is shared by every pair that could have met.
        count = len(self._trials)
        return chance_of_losing(pairs[True, False], pairs[False, True]) <= RISK / (count * (count - 1))

    def _table(self) -> Section:
        def cells(each: Standing) -> Iterator[str]:
            yield each.model
            if self.labelled:
                yield from (percent(each.rows_right or 0), f"{percent(each.low or 0)} to {percent(each.high or 0)}")
                yield percent(each.wrong or 0)
            yield percent(each.fallback)
            yield _cost(each)
            yield seconds(each.seconds)
            verdict = "best" if each is self._best else "worse" if each.is_worse else "not shown worse"
            yield verdict if self.labelled else ""

        header = [">rows right", ">95% interval", ">wrong"] * bool(self.labelled)
        header += [">fallback", ">cost of 1,000", ">time a row", ""]
        labelled = "" if self.labelled == self.rows else f", {self.labelled or 'none'} of them scored"
        return Section(
            plural(self.rows, "row") + labelled, ["model", *header], [list(cells(each)) for each in self.models]
        )

    def _fields(self) -> Section:
        names = [each.model for each in self.models] * bool(self.labelled)
        rows = [
            [name, f"{each['rows']:,}", *(percent(each["right"][at]) if at in each["right"] else "" for at in names)]
            for name, each in self.fields.items()
            if each["right"] or name != _WHOLE or not names  # the table has the fallbacks
        ]
        title = "Fields on which they differ" + ", and how often each is right" * bool(names)
        return Section(title, ["field", ">rows that differ", *(f">{name}" for name in names)], rows)

    def _rows(self) -> Section:
        names = [each.model for each in self.models]
        rows = [
            [str(row.id), path or _WHOLE]
            + [show(row.parts[path][name], 40) if name in row.values else "no value" for name in names]
            for row in self.disagreements[:_ROWS_SHOWN]
            for path in row.fields[:3]
        ]
        more = len(self.disagreements) - _ROWS_SHOWN
        notes = [f"and {more:,} more, all in the JSON"] * (more > 0)
        return Section("Rows on which they differ", ["row", "field", *names], rows, notes)

    def _chart(self) -> tuple[str, str]:
        """Each model's interval, over its cost on a scale of powers. Without all prices, over its time."""
        sizes = [(each.cost or 0) if self._is_priced else each.seconds for each in self.models]
        least = min(filter(None, sizes), default=1) / (1 if all(sizes) else 10)  # what is free stands to the left
        span = log10(max(*sizes, least) / least)
        bottom = floor(min(each.low or 0 for each in self.models) * 4) / 4  # so that the grid is at round shares

        def y(share: float | None) -> str:
            return f"{14 + 220 * (1 - (share or 0)) / (1 - bottom):.1f}"

        parts, keys = [], {}
        for share in (bottom + (1 - bottom) * step / 5 for step in range(6)):
            parts.append(f'<line class="grid" x1="40" x2="100%" y1="{y(share)}" y2="{y(share)}"/>')
            parts.append(f'<text x="16" y="{y(share)}" dy="4">{share:.0%}</text>')
        right = -100.0
        for number, (size, each) in sorted(enumerate(zip(sizes, self.models, strict=True), 1), key=lambda at: at[1][0]):
            place = 20 + 62 * (log10(max(size, least) / least) / span if span else 0.5)
            is_apart, right = place - right > 14, max(place, right + 2.5)  # equal costs must not hide each other
            x, tone = (
                f"{right:.1f}%",
                "first_pass" if each is self._best else "fallback" if each.is_worse else "retries",
            )
            label = _cost(each) if self._is_priced else seconds(size)
            parts.append(
                f'<g class="{tone}"><line x1="{x}" x2="{x}" y1="{y(each.low)}" y2="{y(each.high)}"/>'
                f'<circle cx="{x}" cy="{y(each.rows_right)}" r="9"/>'
                f'<text class="inside" x="{x}" y="{y(each.rows_right)}" dy="4">{number}</text>'
                f'<text x="{x}" y="256">{page.escaped(label) * is_apart}</text></g>'
            )
            keys[number] = f'<li class="{tone}">{number} {page.escaped(clip(each.model))}</li>'
        chart = f'<svg style="height:262px" aria-hidden="true">{"".join(parts)}</svg>'
        legend = f'<ul class="keys">{"".join(keys[number] for number in sorted(keys))}</ul>'
        note = "<p>Each line is a 95% interval. Green is the best, and red is worse beyond chance.</p>"
        return "the cost of 1,000 rows" if self._is_priced else "the time for a row", chart + legend + note

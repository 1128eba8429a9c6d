"""The report's charts, as inline SVG."""

from bisect import bisect_right
from collections.abc import Mapping
from html import escape
from itertools import pairwise

from surefit.report.phrases import Language, say, translated
from surefit.report.summary import Summary, Tradeoff
from surefit.report.text import percent, seconds

_EDGES = [step * 10.0**power for power in range(-3, 4) for step in (1, 2, 5)]  # seconds


def outcome_bar(summary: Summary, language: Language) -> str:
    counts = {
        "first_pass": (say("first pass, as it came"), summary.first_pass - summary.repaired),
        "repaired": (say("repaired"), summary.repaired),
        "rescued": (say("rescued"), summary.rescued),
        "fallback": (say("fallback"), summary.fallback),
        "reviewed": (say("reviewed"), summary.reviewed),
        "pending": (say("pending"), summary.pending),
    }
    parts, keys, start = [], {}, 0.0
    for kind, (name, count) in counts.items():
        if count:
            width = 100 * count / summary.total
            parts.append(f'<rect class="{kind}" x="{start:.3f}%" width="{width:.3f}%" height="100%"/>')
            keys[kind] = f"{translated(name, language)} <b>{count:,}</b>"
            start += width
    return f'<svg class="stack" aria-hidden="true">{"".join(parts)}</svg>{_legend(keys, language)}'


def histogram(times: list[float], language: Language) -> str:
    """Rows by their time, on a scale that runs 1, 2, 5, 10."""
    ends = [0, *(bisect_right(times, edge) for edge in _EDGES[:-1]), len(times)]
    counts = [end - start for start, end in pairwise(ends)]
    if not (filled := [index for index, count in enumerate(counts) if count]):
        return ""
    shown = range(max(filled[0] - 1, 0), min(filled[-1] + 2, len(counts)))
    width, parts = 100 / len(shown), []
    for place, index in enumerate(shown):
        height, middle = 90 * counts[index] / max(counts), f"{(place + 0.5) * width:.2f}%"
        label = f"≤{seconds(_EDGES[index])}".replace(" ", "")
        parts.append(
            f'<rect x="{(place + 0.08) * width:.2f}%" width="{0.84 * width:.2f}%" y="{110 - height:.1f}" '
            f'height="{height:.1f}" rx="2"/><text x="{middle}" y="{104 - height:.1f}">{counts[index]:,}</text>'
        )
        if len(shown) <= 6 or place % 2:
            parts.append(f'<text x="{middle}" y="127">{label}</text>')
    name = translated(say("Rows by latency"), language)
    return f'<svg class="histogram" role="img" aria-label="{name}">{"".join(parts)}</svg>'


def tradeoff_curve(tradeoff: Tradeoff, language: Language) -> str:
    """The share that was wrong, and its bound, as more rows are accepted."""
    points = sorted(tradeoff.points, key=lambda point: point.accepted)
    top = 1.1 * max(tradeoff.max_error, *(point.bound for point in points))

    def at(accepted: float, wrong: float, suffix: str = "") -> str:
        return f'x{suffix}="{6 + 88 * accepted:.2f}%" y{suffix}="{150 - 140 * wrong / top:.1f}"'

    def line(kind: str, start: tuple[float, float], end: tuple[float, float]) -> str:
        return f'<line class="{kind}" {at(*start, "1")} {at(*end, "2")}/>'

    parts = [line("pending", (0, 0), (1, 0)), line("fallback limit", (0, tradeoff.max_error), (1, tradeoff.max_error))]
    parts += [f'<text {at(share, 0)} dy="16">{share:.0%}</text>' for share in (0, 0.25, 0.5, 0.75, 1)]
    parts.append(f'<text {at(0, tradeoff.max_error)} dy="-5">{escape(percent(tradeoff.max_error))}</text>')
    for left, right in pairwise(points):
        parts.append(line("repaired", (left.accepted, left.bound), (right.accepted, right.bound)))
        parts.append(line("retries", (left.accepted, left.wrong), (right.accepted, right.wrong)))
    for point in points:
        radius = 6 if point.threshold == tradeoff.threshold else 2.5
        parts.append(f'<svg class="retries" {at(point.accepted, point.wrong)}><circle r="{radius}"/></svg>')
    keys = {
        "retries": say("wrong, by the share of rows accepted"),
        "repaired": say("at most, with 95% confidence"),
        "fallback": say("allowed"),
    }
    return f'<svg class="curve" aria-hidden="true">{"".join(parts)}</svg>{_legend(keys, language)}'


def _legend(keys: Mapping[str, str], language: Language) -> str:
    items = (f'<li class="{kind}">{translated(name, language)}</li>' for kind, name in keys.items())
    return f'<ul class="keys">{"".join(items)}</ul>'


def bar(share: float) -> str:
    return f'<svg aria-hidden="true"><rect width="{max(100 * share, 1 if share else 0):.1f}%" height="100%"/></svg>'

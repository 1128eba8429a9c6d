"""The report's charts, as inline SVG."""

from bisect import bisect_right
from itertools import pairwise

from surefit.report.phrases import Language, say, translated
from surefit.report.summary import Summary
from surefit.report.text import seconds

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
    parts, keys, start = [], [], 0.0
    for kind, (name, count) in counts.items():
        if count:
            width = 100 * count / summary.total
            parts.append(f'<rect class="{kind}" x="{start:.3f}%" width="{width:.3f}%" height="100%"/>')
            keys.append(f'<li class="{kind}">{translated(name, language)} <b>{count:,}</b></li>')
            start += width
    return f'<svg class="stack" aria-hidden="true">{"".join(parts)}</svg><ul class="keys">{"".join(keys)}</ul>'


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


def bar(share: float) -> str:
    return f'<svg aria-hidden="true"><rect width="{max(100 * share, 1 if share else 0):.1f}%" height="100%"/></svg>'

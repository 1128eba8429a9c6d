"""The report as one HTML file. Charts are inline SVG, and every text passes through `_text`."""

from bisect import bisect_right
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from itertools import pairwise

from surefit.report import sections
from surefit.report.advice import advise
from surefit.report.rates import DAILY_CALLS
from surefit.report.summary import Summary
from surefit.report.text import Section, clip, percent, visible

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_EDGES = [step * 10.0**power for power in range(-3, 4) for step in (1, 2, 5)]  # seconds
_WIDE = 4  # a table of more columns than this takes the page's width


def render(summary: Summary, other: Summary | None) -> str:
    heading = sections.heading(summary)
    charts = {sections.OUTCOMES: _outcome_bar(summary), sections.LATENCY: _histogram(summary.figures.seconds)}
    cards = "\n".join(_card(each, charts.get(each.title, "")) for each in sections.sections(summary, other))
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>surefit report · {_text(heading.title)}</title>
<style>{files(__package__).joinpath("page.css").read_text("utf-8")}</style>
</head>
<body>
<header><h1>{_text(heading.title)}</h1><p>{_text(heading.notes[0])}</p></header>
<div class="tiles">{"".join(_tiles(summary))}</div>
<main>
{cards}
{_advice(summary)}
</main>
</body>
</html>
"""


def _text(text: str) -> str:
    return escape(clip(visible(text), 400))


def _tiles(summary: Summary) -> Iterator[str]:
    if not summary.settled:
        return
    rates = summary.rates
    tiles = [
        ("first_pass", "First pass", rates["first_pass"].share, f"{summary.repaired:,} after a local repair"),
        ("rescued", "Rescued", rates["rescued"].share, "valid after a retry"),
        ("fallback", "Fallback", rates["fallback"].share, f"{sections.daily(rates['fallback'])} in {DAILY_CALLS:,}"),
        ("retries", "Spent on retries", summary.retry_share, f"{summary.retries.requests:,} requests"),
    ]
    for kind, name, share, note in tiles:
        yield f'<div class="tile {kind}"><span>{name}</span><b>{_text(percent(share))}</b><small>{note}</small></div>'


def _outcome_bar(summary: Summary) -> str:
    counts = {
        "first_pass": summary.first_pass - summary.repaired,
        "repaired": summary.repaired,
        **{name: getattr(summary, name) for name in ("rescued", "fallback", "reviewed", "pending")},
    }
    parts, keys, start = [], [], 0.0
    for name, count in counts.items():
        if count:
            width, label = 100 * count / summary.total, name.replace("first_pass", "first pass, as it came")
            parts.append(f'<rect class="{name}" x="{start:.3f}%" width="{width:.3f}%" height="100%"/>')
            keys.append(f'<li class="{name}">{label} <b>{count:,}</b></li>')
            start += width
    bar = f'<svg class="stack" role="img" aria-label="Rows by outcome">{"".join(parts)}</svg>'
    return f'{bar}<ul class="keys">{"".join(keys)}</ul>'


def _histogram(seconds: list[float]) -> str:
    """Rows by their time, on a scale that runs 1, 2, 5, 10."""
    ends = [0, *(bisect_right(seconds, edge) for edge in _EDGES[:-1]), len(seconds)]
    counts = [end - start for start, end in pairwise(ends)]
    if not (filled := [index for index, count in enumerate(counts) if count]):
        return ""
    shown = range(max(filled[0] - 1, 0), min(filled[-1] + 2, len(counts)))
    width, parts = 100 / len(shown), []
    for place, index in enumerate(shown):
        height, middle = 90 * counts[index] / max(counts), f"{(place + 0.5) * width:.2f}%"
        label = f"≤{sections.seconds(_EDGES[index])}".replace(" ", "")
        parts.append(
            f'<rect x="{(place + 0.08) * width:.2f}%" width="{0.84 * width:.2f}%" y="{110 - height:.1f}" '
            f'height="{height:.1f}" rx="2"/><text x="{middle}" y="{104 - height:.1f}">{counts[index]:,}</text>'
        )
        if len(shown) <= 8 or place % 2:
            parts.append(f'<text x="{middle}" y="127">{label}</text>')
    chart = f'<svg class="histogram" role="img" aria-label="Rows by latency">{"".join(parts)}</svg>'
    return f'<div class="scroll">{chart}</div>'


def _card(section: Section, chart: str) -> str:
    width = ' class="wide"' if len(section.header) > _WIDE else ""
    notes = "".join(f"<p>{_text(note)}</p>" for note in section.notes)
    return f"<section{width}><h2>{_text(section.title)}</h2>{chart}{_table(section)}{notes}</section>"


def _table(section: Section) -> str:
    kinds = [' class="figure"' if name.startswith(">") else "" for name in section.header]
    names = (name.removeprefix(">") for name in section.header)
    head = [f"<th{kind}>{_text(name)}</th>" for kind, name in zip(kinds, names, strict=True)]
    rows = [[f"<td{kind}>{_text(cell)}</td>" for kind, cell in zip(kinds, row, strict=True)] for row in section.rows]
    if section.bars:
        at = kinds.index(' class="figure"')
        head.insert(at, "<th></th>")
        for row, size in zip(rows, section.bars, strict=True):
            width = max(100 * size / max(section.bars), 1)
            row.insert(
                at, f'<td class="bar"><svg aria-hidden="true"><rect width="{width:.1f}%" height="100%"/></svg></td>'
            )
    lines = "\n".join(f"<tr>{''.join(row)}</tr>" for row in (head, *rows))
    return f'<div class="scroll"><table>{lines}</table></div>'


def _advice(summary: Summary) -> str:
    items = "".join(f"<li><b>{_text(each.finding)}</b> {_text(each.remedy)}</li>" for each in advise(summary))
    body = f"<ol>{items}</ol>" if items else f"<p>{sections.NO_ADVICE}</p>"
    return f'<section class="wide advice"><h2>Advice</h2>{body}</section>'

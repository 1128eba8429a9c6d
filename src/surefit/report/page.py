"""The report as one HTML file. Every text passes through `escaped`."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from html import escape
from importlib.resources import files
from itertools import pairwise

from surefit.report import sections
from surefit.report.advice import advise
from surefit.report.comparison import Comparison
from surefit.report.summary import Summary, Tradeoff
from surefit.report.text import DAILY_CALLS, Language, Section, clip, percent, say, seconds, translated, visible

_EDGES = [step * 10.0**power for power in range(-3, 4) for step in (1, 2, 5)]  # seconds


def outcome_bar(summary: Summary, language: Language) -> str:
    counts = {
        "first_pass": (say("first pass, as it came"), summary.first_pass - summary.repaired),
        "repaired": (say("repaired"), summary.repaired),
        "rescued": (say("rescued"), summary.rescued),
        "fallback": (say("fallback"), summary.fallback),
        "reviewed": (say("reviewed"), summary.reviewed),
        "pending": (summary.pending_name, summary.pending),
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


_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_WIDE = 4  # a table of more columns than this takes the page's width


def render(summary: Summary, comparison: Comparison | None, language: Language) -> str:
    heading = sections.heading(summary).translated(language)
    drawn: dict[str, str] = {
        sections.OUTCOMES: outcome_bar(summary, language),
        sections.CALIBRATION: tradeoff_curve(summary.tradeoff, language) if summary.tradeoff else "",
        sections.LATENCY: histogram(summary.figures.seconds, language),
    }
    cards = (
        card(each.translated(language), drawn.get(each.title, "")) for each in sections.sections(summary, comparison)
    )
    body = f"""<div class="tiles">{"".join(_tiles(summary, language))}</div>
<main>
{_advice(summary, language)}
{"".join(cards)}</main>"""
    return document(heading.title, " · ".join(heading.notes), body, language)


def document(title: str, subtitle: str, body: str, language: Language = "en") -> str:
    """A whole page around `body`, which is HTML."""
    return f"""<!doctype html>
<html lang="{"zh-CN" if language == "zh" else "en"}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>surefit · {escaped(title)}</title>
<style>{files(__package__).joinpath("page.css").read_text("utf-8")}</style>
</head>
<body>
<header><h1>{escaped(title)}</h1><p>{escaped(subtitle)}</p></header>
{body}
</body>
</html>
"""


def escaped(text: str, language: Language = "en") -> str:
    return escape(clip(visible(translated(text, language)), 1000))


def _tiles(summary: Summary, language: Language) -> Iterator[str]:
    if not summary.rated:
        return
    rates, measure = summary.rates, next(iter(summary.accuracy.values()), None)
    wrong: str = say("Not measured")
    checked = say("valid is not right")
    if measure:
        wrong = percent(measure.rate.share)
        checked = say("{}, from {:,} checked", sections.interval(measure.low, measure.high), measure.checked)
    fallbacks = say("{} in {:,}", sections.daily(rates["fallback"]), DAILY_CALLS)
    repaired = say("{:,} after a local repair", summary.figures.repaired.total())
    tiles = {
        "first_pass": (say("First pass"), percent(rates["first_pass"].share), repaired),
        "rescued": (say("Rescued"), percent(rates["rescued"].share), say("valid after a retry")),
        "fallback": (say("Fallback"), percent(rates["fallback"].share), fallbacks),
        "wrong" if measure else "wrong unknown": (say("Wrong values"), wrong, checked),
        "retries": (
            say("Spent on retries"),
            percent(summary.retry_share),
            say("requests: {:,}", summary.retries.requests),
        ),
    }
    for kind, texts in tiles.items():
        name, figure, note = (escaped(text, language) for text in texts)
        yield f'<div class="tile {kind}"><span>{name}</span><b>{figure}</b><small>{note}</small></div>'


def card(section: Section, chart: str = "", is_wide: bool = False) -> str:
    width = ' class="wide"' if is_wide or len(section.header) > _WIDE else ""
    notes = "".join(f"<p>{escaped(note)}</p>" for note in section.notes)
    table = _table(section) if section.rows else ""
    return f"<section{width}><h2>{escaped(section.title)}</h2>{chart}{table}{notes}</section>\n"


def _table(section: Section) -> str:
    kinds = [' class="figure"' if name.startswith(">") else "" for name in section.header]
    columns = [(kind, escaped(name.removeprefix(">"))) for kind, name in zip(kinds, section.header, strict=True)]
    head = [f"<th{kind}>{name}</th>" for kind, name in columns]
    rows = [
        [f'<td{kind} data-name="{name}">{escaped(cell)}</td>' for (kind, name), cell in zip(columns, row, strict=True)]
        for row in section.rows
    ]
    if any(section.bars):
        at = kinds.index(' class="figure"')
        head.insert(at, "<th></th>")
        for row, size in zip(rows, section.bars, strict=True):
            row.insert(at, f'<td class="bar">{bar(size / max(section.bars))}</td>')
    lines = "\n".join(f"<tr>{''.join(row)}</tr>" for row in (head, *rows))
    return f'<div class="scroll"><table>{lines}</table></div>'


def _advice(summary: Summary, language: Language) -> str:
    items = "".join(
        f"<li><b>{escaped(each.finding, language)}</b> {escaped(each.remedy, language)}</li>"
        for each in advise(summary)
    )
    body = f"<ol>{items}</ol>" if items else f"<p>{escaped(sections.NO_ADVICE, language)}</p>"
    return f'<section class="wide advice"><h2>{escaped(say("Advice"), language)}</h2>{body}</section>'

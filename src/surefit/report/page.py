"""The report as one HTML file. Every text passes through `_text`."""

from collections.abc import Iterator
from html import escape
from importlib.resources import files

from surefit.report import charts, sections
from surefit.report.advice import advise
from surefit.report.comparison import Comparison
from surefit.report.phrases import Language, say, translated
from surefit.report.rates import DAILY_CALLS
from surefit.report.summary import Summary
from surefit.report.text import Section, clip, percent, visible

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_WIDE = 4  # a table of more columns than this takes the page's width


def render(summary: Summary, comparison: Comparison | None, language: Language) -> str:
    heading = sections.heading(summary).translated(language)
    drawn: dict[str, str] = {
        sections.OUTCOMES: charts.outcome_bar(summary, language),
        sections.CALIBRATION: charts.tradeoff_curve(summary.tradeoff, language) if summary.tradeoff else "",
        sections.LATENCY: charts.histogram(summary.figures.seconds, language),
    }
    cards = (
        _card(each.translated(language), drawn.get(each.title, "")) for each in sections.sections(summary, comparison)
    )
    return f"""<!doctype html>
<html lang="{"zh-CN" if language == "zh" else "en"}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>surefit · {_text(heading.title)}</title>
<style>{files(__package__).joinpath("page.css").read_text("utf-8")}</style>
</head>
<body>
<header><h1>{_text(heading.title)}</h1><p>{_text(heading.notes[0])}</p></header>
<div class="tiles">{"".join(_tiles(summary, language))}</div>
<main>
{_advice(summary, language)}
{"".join(cards)}</main>
</body>
</html>
"""


def _text(text: str, language: Language = "en") -> str:
    return escape(clip(visible(translated(text, language)), 1000))


def _tiles(summary: Summary, language: Language) -> Iterator[str]:
    if not summary.rated:
        return
    rates, measure = summary.rates, next(iter(summary.accuracy.values()), None)
    wrong: str = say("Not measured")
    checked = say("valid is not right")
    if measure:
        wrong = percent(measure.wrong / measure.checked)
        checked = say("{}, from {:,} checked", sections.interval(measure.low, measure.high), measure.checked)
    fallbacks = say("{} in {:,}", sections.daily(rates["fallback"]), DAILY_CALLS)
    repaired = say("{:,} after a local repair", summary.repaired)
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
        name, figure, note = (_text(text, language) for text in texts)
        yield f'<div class="tile {kind}"><span>{name}</span><b>{figure}</b><small>{note}</small></div>'


def _card(section: Section, chart: str) -> str:
    width = ' class="wide"' if len(section.header) > _WIDE else ""
    notes = "".join(f"<p>{_text(note)}</p>" for note in section.notes)
    table = _table(section) if section.rows else ""
    return f"<section{width}><h2>{_text(section.title)}</h2>{chart}{table}{notes}</section>\n"


def _table(section: Section) -> str:
    kinds = [' class="figure"' if name.startswith(">") else "" for name in section.header]
    columns = [(kind, _text(name.removeprefix(">"))) for kind, name in zip(kinds, section.header, strict=True)]
    head = [f"<th{kind}>{name}</th>" for kind, name in columns]
    rows = [
        [f'<td{kind} data-name="{name}">{_text(cell)}</td>' for (kind, name), cell in zip(columns, row, strict=True)]
        for row in section.rows
    ]
    if any(section.bars):
        at = kinds.index(' class="figure"')
        head.insert(at, "<th></th>")
        for row, size in zip(rows, section.bars, strict=True):
            row.insert(at, f'<td class="bar">{charts.bar(size / max(section.bars))}</td>')
    lines = "\n".join(f"<tr>{''.join(row)}</tr>" for row in (head, *rows))
    return f'<div class="scroll"><table>{lines}</table></div>'


def _advice(summary: Summary, language: Language) -> str:
    items = "".join(
        f"<li><b>{_text(each.finding, language)}</b> {_text(each.remedy, language)}</li>" for each in advise(summary)
    )
    body = f"<ol>{items}</ol>" if items else f"<p>{_text(sections.NO_ADVICE, language)}</p>"
    return f'<section class="wide advice"><h2>{_text(say("Advice"), language)}</h2>{body}</section>'

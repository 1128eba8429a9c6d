"""The report's words, rates and tables, and how a terminal shows them. Users' texts are never translated."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import hypot, sqrt
from typing import Literal, Self, TypeAlias, TypeVar, get_args

from surefit.base.rates import Rate
from surefit.base.wording import plural
from surefit.report.chinese import CHINESE

T = TypeVar("T")
Language: TypeAlias = Literal["en", "zh"]
LANGUAGES = get_args(Language)


class Phrase(str):
    """English text."""

    chinese: str


def say(template: str, *values: object) -> Phrase:
    """`template.format(*values)` in both languages."""
    chinese = CHINESE.get(template, template).format(*(translated(value, "zh") for value in values))
    return _phrase(template.format(*values), chinese)


def rows_of(count: int) -> Phrase:
    return _phrase(plural(count, "row"), f"{count:,} 行")


def translated(text: T, language: Language) -> T | str:
    return text.chinese if language == "zh" and isinstance(text, Phrase) else text


def _phrase(english: str, chinese: str) -> Phrase:
    phrase = Phrase(english)
    phrase.chinese = chinese
    return phrase


DAILY_CALLS = 10_000


def change(before: Rate, after: Rate) -> Rate:
    """Newcombe's interval for the difference of two independent rates."""
    difference = after.share - before.share
    below = hypot(after.share - after.low, before.high - before.share)
    above = hypot(after.high - after.share, before.share - before.low)
    return Rate(difference, difference - below, difference + above)


def paired_change(gained: int, lost: int, pairs: int) -> Rate:
    """Agresti and Min's interval for the change in a rate, where both runs had the same rows."""
    total = pairs + 2  # half a row is added to each of the four ways in which a pair can fall
    middle, reach = (gained - lost) / total, 1.96 * sqrt(gained + lost + 1 - (gained - lost) ** 2 / total) / total
    return Rate((gained - lost) / pairs, max(middle - reach, -1), min(middle + reach, 1))


RATE_NAMES = {
    "first_pass": say("first pass"),
    "repaired": say("  with a repair"),
    "rescued": say("rescued"),
    "fallback": say("fallback"),
}
MEASURED_BY = {"audit": say("a random sample of accepted rows"), "score": say("expected values")}
_WIDEST_CELL = 72


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    header: Sequence[str] = ()
    """A name that starts with > heads a column of figures."""
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    bars: Sequence[float] = ()
    """For a chart beside the table, each row's size."""

    def translated(self, language: Language) -> Self:
        def each(texts: Iterable[str]) -> list[str]:
            return [translated(text, language) for text in texts]

        title, rows = translated(self.title, language), list(map(each, self.rows))
        return replace(self, title=title, header=each(self.header), rows=rows, notes=each(self.notes))


def visible(text: str) -> str:
    """One line that cannot steer a terminal or turn the text beside it round."""
    return (
        text if text.isprintable() else "".join(c if c.isprintable() or c == "\u3000" else ascii(c)[1:-1] for c in text)
    )


def clip(text: str, width: int = _WIDEST_CELL) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def seconds(amount: float) -> str:
    return f"{amount * 1000:.3g} ms" if amount < 0.9995 else f"{amount:.3g} s" if amount < 100 else f"{amount:,.0f} s"


def money(amount: float, currency: str) -> str:
    digits = 2 if amount >= 1 or not amount else 4 if amount >= 0.001 else 6
    return f"${amount:,.{digits}f}" if currency == "USD" else f"{amount:,.{digits}f} {currency}"


def percent(share: float) -> str:
    """A rare failure must not round away to nothing, nor near-success up to everything."""
    margin = min(share, 1 - share)
    if 0 < margin < 0.0001:
        return "<0.01%" if share < 0.5 else ">99.99%"
    return f"{share:.2%}" if 0 < margin < 0.0095 else f"{share:.1%}"


def to_text(sections: Iterable[Section]) -> str:
    return "\n\n".join("\n".join(_lines(section)) for section in sections)


def _lines(section: Section) -> Iterator[str]:
    from rich.cells import cell_len

    yield visible(section.title)
    if section.rows:
        header = [name.removeprefix(">") for name in section.header]
        table = [[clip(visible(cell)) for cell in row] for row in (header, *section.rows) if any(row)]
        widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
        for row in table:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            columns = zip(section.header, row, gaps, strict=True)
            yield (
                "  " + "  ".join(gap + cell if name[:1] == ">" else cell + gap for name, cell, gap in columns).rstrip()
            )
    yield from (f"  {visible(note)}" for note in section.notes)

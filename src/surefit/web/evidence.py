"""A row's input: its text and its pictures, and the places where a form's values stand in them."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from surefit.base.jsontext import Json, Path, dumps, loads, show_path
from surefit.base.paths import leaves
from surefit.contract.outline import meaning
from surefit.decide.inputs import File, quotable, source_of
from surefit.documents import reader
from surefit.exchange import Image
from surefit.exchange.outcome import Span
from surefit.grounding import Sources, Value
from surefit.ledger import Ledger, documents
from surefit.review import Item
from surefit.schema import QUOTED, Field, field_tree
from surefit.web.form import title_of

_WORD = re.compile(r"[A-Z]?[a-zß-ÿ]+|[A-Z]+(?![a-z])|[^\W\d_a-zA-Z]+")
_IDEOGRAPH = re.compile(r"[\u3040-\u9fff]")
_FILLERS = frozenset({"a", "an", "and", "as", "at", "if", "in", "is", "it", "of", "on", "or", "the", "to"})
_LABEL_BREAK = re.compile(r"[\d|;；。\t\n]| {3}")
_LABEL_REACH = 80
_TABLE_REACH = 4000


def evidence(ledger: Ledger, item: Item) -> dict[str, Json]:
    has_roles = isinstance(item.input, list)
    turns = zip(item.messages, _texts(item), strict=True)
    return {
        "turns": [{"role": each.role if has_roles else "", "text": text} for each, text in turns],
        "pictures": _pictures(ledger, item),
    }


def picture(ledger: Ledger, item: Item, number: int) -> Image | None:
    """A document's page, or one of a chat's images, counted from 1."""
    if _is_file(item):
        return reader.page_image(ledger, item.input, number)
    return dict(enumerate(_images(item), 1)).get(number)


def boxes(ledger: Ledger, item: Item, start: int, end: int) -> list[Json]:
    """Where a stretch of a document's text is on its pages."""
    found = reader.boxes(ledger, item.input, start, end) if _is_file(item) else []
    return [{"page": page, **box._asdict()} for page, box in found]


class Places:
    """Where the values of a form stand in its row's input."""

    def __init__(self, ledger: Ledger, item: Item, value: Json) -> None:
        self._marks_all = _is_file(item)  # in a document of many pages, any value is worth marking
        self._turns = [turn for turn, each in enumerate(item.messages) if each.role in ("user", "tool")]
        reading = documents.reading(ledger, item.input["sha256"]) if _is_file(item) else None
        texts, schema = _texts(item), dumps(item.run.job.schema)
        self._sources = _sources(tuple(texts[turn] for turn in self._turns), tuple(reading.pages) if reading else ())
        self._found = _located(self._sources, schema, dumps(value))

    def marks(self) -> list[Json]:
        """The likeliest place of each quoted value."""
        return [
            self._place(span) | {"path": show_path(path)}
            for path, (field, _, span) in self._found.items()
            if span and (self._marks_all or _is_quoted(field))
        ]

    def of(self, path: str | None) -> dict[str, Json]:
        """Every place of one value, and which to start at. An item's value that stands nowhere gets its item's."""
        steps = next((each for each in self._found if show_path(each) == path), None)
        spans, first = [], None
        if steps is not None:
            field, value, first = self._found[steps]
            spans = self._sources.places([value])[value]
            if field and len(spans) > 1 and not any(isinstance(step, int) for step in steps):
                first = self._beside_label(spans, field) or first
        item = path and path[: path.rfind("]") + 1]
        others = (span for each, (_, _, span) in self._found.items() if item and show_path(each).startswith(item))
        near = None if spans else next(filter(None, others), None)
        return {
            "places": list(map(self._place, spans)),
            "first": spans.index(first) if first in spans else 0,
            "near": near and self._place(near),
            "isSought": steps is not None,
        }

    def _place(self, span: Span) -> dict[str, Json]:
        start, end = self._sources.within(span)
        return {"turn": self._turns[span.source], "start": start, "end": end, "page": span.page}

    def _beside_label(self, spans: Sequence[Span], field: Field) -> Span | None:
        """The place whose label has most of the field's name, then of its description, and the fewest other words."""
        name, description = _words(f"{title_of(field)} {field.key}"), _words(field.description)

        def score(span: Span) -> tuple[int, int]:
            labels = map(_words, _labels(self._sources.texts[span.source], self._sources.within(span)[0]))
            return max((2 * len(each & name) + len(each & description), -len(each - name)) for each in labels)

        return best if score(best := max(spans, key=score))[0] else None


@lru_cache(maxsize=4)
def _sources(texts: tuple[str, ...], pages: tuple[int, ...]) -> Sources:
    """Kept, as each field that is entered searches the same texts."""
    sources = Sources()
    for text in texts:
        sources.add(text, pages)
    sources.places([])  # so that no two threads build its list of indexes
    return sources


@lru_cache(maxsize=4)
def _located(sources: Sources, schema: str, value: str) -> dict[Path, tuple[Field | None, Value, Span | None]]:
    """All values are placed together, which keeps those of one item to one row."""
    field_at, sought = cache(field_tree(loads(schema)).at), {}
    for path, leaf in leaves(loads(value)):
        if leaf not in (None, "", [], {}) and not isinstance(leaf, bool):
            field = field_at(tuple(0 if isinstance(step, int) else step for step in path))
            sought[path] = field, meaning(leaf, field.options if field else [])
    spans = sources.locate([(path, each) for path, (_, each) in sought.items()])
    return {path: (*sought[path], span) for path, span in zip(sought, spans, strict=True)}


def _is_quoted(field: Field | None) -> bool:
    return field is not None and (bool(field.keyword(QUOTED)) or _is_quoted(field.parent))


def _labels(text: str, start: int) -> list[str]:
    """The words just before a place, and in a table the head of its column too."""
    before = _LABEL_BREAK.split(text[max(0, start - _LABEL_REACH) : start])
    labels = [next((each for each in reversed(before) if len(re.findall(r"[^\W\d]", each)) > 1), "")]
    *above, line = text[max(0, start - _TABLE_REACH) : start].split("\n")
    head = ""
    while line.startswith("|") and above and above[-1].startswith("|"):
        head = above.pop()
    return labels + head.split("|")[line.count("|") : line.count("|") + 1]


def _words(text: str) -> set[str]:
    """Chinese has no spaces, so each two neighbouring characters count as a word."""
    words = set()
    for word in _WORD.findall(text):
        is_unspaced = _IDEOGRAPH.search(word) and len(word) > 1
        words |= {word[at : at + 2] for at in range(len(word) - 1)} if is_unspaced else {word.lower()}
    return words - _FILLERS


def _texts(item: Item) -> list[str]:
    return [quotable(each.content) if each.role == "tool" else each.content for each in item.messages]


def _is_file(item: Item) -> bool:
    return isinstance(source_of(item.input), File)


def _pictures(ledger: Ledger, item: Item) -> list[int]:
    return reader.pictured_pages(ledger, item.input) if _is_file(item) else list(range(1, len(_images(item)) + 1))


def _images(item: Item) -> list[Image]:
    return [image for message in item.messages for image in message.images]

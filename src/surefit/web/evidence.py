"""A row's input: its text and its pictures, with the places where its quoted values stand."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from surefit.base.jsontext import Json
from surefit.contract import Contract
from surefit.decide.inputs import File, quotable, source_of
from surefit.documents import reader
from surefit.exchange import Image
from surefit.grounding import Sources
from surefit.ledger import Ledger, documents
from surefit.review import Item


def evidence(ledger: Ledger, item: Item, contract: Contract[Json]) -> dict[str, Json]:
    """The text is cut into pieces here, because a browser counts an emoji as two characters."""
    messages, has_file = item.messages, _is_file(item)
    texts = [quotable(each.content) if each.role == "tool" else each.content for each in messages]
    quoted_turns = [turn for turn, each in enumerate(messages) if each.role in ("user", "tool")]
    reading, sources = documents.reading(ledger, item.input["sha256"]) if has_file else None, Sources()
    for turn in quoted_turns:
        sources.add(texts[turn], reading.pages if reading else ())
    # In a document of many pages, any text is worth finding.
    spans = (contract.quoting() if has_file else contract).locate(item.draft, sources).spans
    by_turn: dict[int, dict[str, tuple[int, int]]] = defaultdict(dict)
    for path, span in spans.items():
        by_turn[quoted_turns[span.source]][path] = sources.within(span)
    return {
        "turns": [
            {"role": each.role if isinstance(item.input, list) else "", "pieces": list(_pieces(text, by_turn[turn]))}
            for turn, (each, text) in enumerate(zip(messages, texts, strict=True))
        ],
        "pictures": reader.page_count(ledger, item.input) if has_file else len(_images(item)),
        "places": [[path, span.to_json()] for path, span in spans.items() if span.page],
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


def _is_file(item: Item) -> bool:
    return isinstance(source_of(item.input), File)


def _images(item: Item) -> list[Image]:
    return [image for message in item.messages for image in message.images]


def _pieces(text: str, spans: Mapping[str, tuple[int, int]]) -> Iterator[Json]:
    """Each stretch of the text, with the paths of the values that cover it."""
    starting = defaultdict(list)
    for path, (start, _) in spans.items():
        starting[start].append(path)
    paths: list[str] = []
    for start, end in pairwise(sorted({0, len(text)}.union(*spans.values()))):
        paths = [path for path in paths + starting[start] if spans[path][1] > start]
        yield {"text": text[start:end], "paths": paths}

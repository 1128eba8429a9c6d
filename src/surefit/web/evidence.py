"""A row's input, with the places where its quoted values stand."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from surefit.base.jsontext import Json
from surefit.contract import Contract
from surefit.grounding import Sources
from surefit.review import Item


def turns(item: Item, contract: Contract[Json]) -> Iterator[Json]:
    """The input cut into pieces here, because a browser counts an emoji as two characters."""
    messages = item.messages
    quotable = [place for place, message in enumerate(messages) if message.role in ("user", "tool")]
    sources = Sources(messages[place].content for place in quotable)
    spans: dict[int, dict[str, tuple[int, int]]] = defaultdict(dict)
    for path, span in contract.locate(item.draft, sources).spans.items():
        spans[quotable[span.source]][path] = sources.within(span)
    for place, message in enumerate(messages):
        role = message.role if isinstance(item.input, list) else ""
        yield {"role": role, "pieces": list(_pieces(message.content, spans[place]))}


def _pieces(text: str, spans: Mapping[str, tuple[int, int]]) -> Iterator[Json]:
    """Each stretch of the text, with the paths of the values that cover it."""
    starting = defaultdict(list)
    for path, (start, _) in spans.items():
        starting[start].append(path)
    paths: list[str] = []
    for start, end in pairwise(sorted({0, len(text)}.union(*spans.values()))):
        paths = [path for path in paths + starting[start] if spans[path][1] > start]
        yield {"text": text[start:end], "paths": paths}

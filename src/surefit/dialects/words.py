"""Keywords as short sentences, for a model that reads what its decoder is not given."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from surefit.base.jsontext import Json, Schema, dumps, show
from surefit.schema import EVERY_ROW, FORMAT_HINTS, QUOTED, types_of

_NUMBERS = ("number", "integer")
_READ_FORMATS = ("decimal", "date", "time", "iso-time", "date-time", "iso-date-time")
_RULES = {
    "minimum": (_NUMBERS, "At least {}."),
    "exclusiveMinimum": (_NUMBERS, "More than {}."),
    "maximum": (_NUMBERS, "At most {}."),
    "exclusiveMaximum": (_NUMBERS, "Less than {}."),
    "multipleOf": (_NUMBERS, "A multiple of {}."),
    "minLength": (("string",), "At least {} character{s}."),
    "maxLength": (("string",), "At most {} character{s}."),
    "minItems": (("array",), "At least {} item{s}."),
    "maxItems": (("array",), "At most {} item{s}."),
    "uniqueItems": (("array",), "No item twice."),
    "contains": (("array",), "Holds items that match {}."),
    "minContains": (("array",), "At least {} such item{s}."),
    "maxContains": (("array",), "At most {} such item{s}."),
    "minProperties": (("object",), "At least {} key{s}."),
    "maxProperties": (("object",), "At most {} key{s}."),
    "patternProperties": (("object",), "Keys by pattern: {}."),
    "propertyNames": (("object",), "Each key matches {}."),
    "dependentRequired": (("object",), "Keys that need other keys: {}."),
    "dependentSchemas": (("object",), "With each of these keys, also match: {}."),
    "not": ((), "Must not match {}."),
    "if": ((), "Condition: {}."),
    "then": ((), "Where the condition holds: {}."),
    "else": ((), "Where the condition fails: {}."),
}
_LONGEST_RULE = 2_000


class Note(NamedTuple):
    keyword: str
    text: str
    kinds: tuple[str, ...] = ()
    """The types that it speaks of; all if empty."""
    limit: float | None = None

    @property
    def is_rule(self) -> bool:
        return self.keyword not in ("description", "title", "examples", "default", QUOTED, EVERY_ROW)

    def concerns(self, kind: str) -> bool:
        return kind != "null" and (not self.kinds or kind in self.kinds)


def annotations(node: Schema, key: str = "") -> Iterator[Note]:
    """What a node says of its value without constraining it. A title that only repeats `key` says nothing."""
    title = node.get("title")
    if description := node.get("description"):
        yield Note("description", str(description).strip())
    elif title and _letters(str(title)) != _letters(key):
        yield Note("title", str(title))
    if node.get(EVERY_ROW):
        yield Note(EVERY_ROW, "One item for every row of the table.")
    if node.get(QUOTED):
        # A number or a date is read: the value of 1.2万 is not a copy of its digits.
        branches = [each for each in (node, *node.get("anyOf", ())) if isinstance(each, dict)]
        is_read = any(each.get("format") in _READ_FORMATS or {*types_of(each)} & {*_NUMBERS} for each in branches)
        yield Note(QUOTED, "The full value that the input states." if is_read else "Copied exactly from the input.")
    if (examples := node.get("examples")) and isinstance(examples, list):
        yield Note("examples", f"For example: {', '.join(show(example, _LONGEST_RULE) for example in examples)}.")
    if node.get("default") not in (None, [], {}):
        yield Note("default", f"Default: {show(node['default'], _LONGEST_RULE)}.")


def rules(node: Schema) -> Iterator[Note]:
    """The constraints that no decoder is given."""
    for keyword, (kinds, sentence) in _RULES.items():
        is_idle = keyword in ("minLength", "minItems", "minProperties", "uniqueItems") and not node.get(keyword)
        if keyword in node and not is_idle:
            value = node[keyword]
            text = sentence.format(show(value, _LONGEST_RULE), s="" if value == 1 else "s")
            yield Note(keyword, text, kinds, value if isinstance(value, int | float) else None)
    if isinstance(name := node.get("format"), str):
        sentence = FORMAT_HINTS[name].sentence if name in FORMAT_HINTS else f"Format: {name}."
        yield Note("format", sentence, () if name == "decimal" else ("string",))
    if "pattern" in node:
        yield Note("pattern", f"Matches /{node['pattern']}/.", ("string",))
    if places := node.get("prefixItems"):
        yield Note("prefixItems", f"Items in order: {show(places, _LONGEST_RULE)}.", ("array",))


def union(keyword: str, branches: list[Json]) -> Note:
    amount = "exactly" if keyword == "oneOf" else "at least"
    return Note(keyword, f"Matches {amount} one of {show(branches, _LONGEST_RULE)}.")


def choice(values: Iterable[Json]) -> Note:
    return Note("enum", f"One of: {', '.join(map(dumps, values))}.")


def paragraph(notes: Iterable[Note]) -> str:
    *leading, last = [*dict.fromkeys(note.text for note in notes if note.text)] or [""]
    return " ".join([*(text if text[-1] in ".!?:;。！？：；" else text + "." for text in leading), last])


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))

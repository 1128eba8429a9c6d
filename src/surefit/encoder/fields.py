"""A contract as an encoder sees it: fields that are passages of the input, and fields that are choices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, Schema, show_path
from surefit.schema import EVERY_ROW, QUOTED, alternatives, implied_types, listed_values, resolve

TEXT, CHOICE, ABSTAINS = "text", "choice", "abstains"
_FORMATS = ("decimal", "date", "time", "date-time")
_DEEPEST = 8


@dataclass(frozen=True)
class Field:
    """Two are equal if a contract asks the same of them. The other parts are learned from the labels."""

    path: Path
    kind: str
    """TEXT, CHOICE, ABSTAINS, "number", "integer" or a string's format."""
    is_list: bool = False
    options: Sequence[Json] = ()
    """Of a choice."""
    blank: Sequence[Json] = field(default=(), compare=False)
    """The one value that says "nothing". Without one the field is left out."""
    repeats: bool = field(default=False, compare=False)
    """Whether a list may hold an item twice."""
    longest: int = field(default=16, compare=False)
    """The most words that a passage may have."""
    overlaps: Sequence[int] = field(default=(), compare=False)
    """The other passages that it may share words with, by their place among the passages."""
    styles: Mapping[str, int] = field(default_factory=dict, compare=False)
    """How often a number or a date was read in each way, such as day first."""
    cuts: Sequence[str] = field(default=(), compare=False)
    """What labels left out of the words at a passage's ends, such as "-based"."""

    @classmethod
    def from_json(cls, parts: Mapping[str, Json]) -> "Field":
        return cls(**{**parts, "path": tuple(parts["path"]), "options": tuple(parts["options"])})

    @property
    def is_passage(self) -> bool:
        return self.kind not in (CHOICE, ABSTAINS)

    @property
    def answers(self) -> list[Sequence[Json]]:
        """What a choice picks among, each as a value or none. It may always pick none, which may fail the contract."""
        return [*([option] for option in self.options), *([] if self.is_list else [[]])]


def fields_of(outline: Schema, is_quoted: bool = False) -> list[Field]:
    """Raises `ContractError` with the field that an encoder cannot answer, and why."""
    if not (fields := list(_fields(outline, outline, (), is_quoted))):
        raise _unfit((), "has no fields")
    return fields


def _fields(node: Json, root: Schema, path: Path, is_quoted: bool) -> Iterator[Field]:
    shapes, takes_null, is_quoted = _shapes(node, root, is_quoted)
    types = {name for shape in shapes for name in implied_types(shape)} - {"null"}
    if types == {"object"}:
        if takes_null or len(shapes) > 1 or len(path) > _DEEPEST:
            raise _unfit(path, "is an object that may be null, or has several shapes")
        if not shapes[0].get("properties") or isinstance(shapes[0].get("additionalProperties"), dict):
            raise _unfit(path, "is an object with keys of its own choosing")
        for key, child in shapes[0]["properties"].items():
            yield from _fields(child, root, (*path, key), is_quoted)
    elif types == {"array"} and len(shapes) == 1 and "prefixItems" not in shapes[0]:
        if shapes[0].get(EVERY_ROW) or node.get(EVERY_ROW):
            raise _unfit(path, "is a table's rows")
        items, _, is_quoted = _shapes(shapes[0].get("items"), root, is_quoted)
        kind, options = _kind(items, path, is_quoted)
        yield Field(path, kind, True, options, [[]])
    else:
        kind, options = _kind(shapes, path, is_quoted)
        yield Field(path, kind, False, options, [None] * takes_null)


def _shapes(node: Json, root: Schema, is_quoted: bool) -> tuple[list[Schema], bool, bool]:
    """A node's shapes other than null, whether it takes null, and whether it is quoted."""
    every = alternatives(node, root)
    shapes = [shape for shape in every if implied_types(shape) != {"null"}]
    takes_null = any("null" in implied_types(shape) for shape in every)
    is_marked = isinstance(node, dict) and resolve(node, root).get(QUOTED)
    return shapes, takes_null, bool(is_quoted or is_marked or all(shape.get(QUOTED) for shape in shapes))


def _kind(shapes: list[Schema], path: Path, is_quoted: bool) -> tuple[str, tuple[Json, ...]]:
    listed = [listed_values(each) or [False, True] * (implied_types(each) - {"null"} == {"boolean"}) for each in shapes]
    if all(listed):
        return CHOICE, tuple(option for options in listed for option in options if option is not None)
    types = {name for shape in shapes for name in implied_types(shape)} - {"null"}
    formats = {shape.get("format", "").removeprefix("iso-") for shape in shapes if "string" in implied_types(shape)}
    if types & {"object", "array"}:
        raise _unfit(path, "holds objects or lists")
    if formats == {"decimal"}:
        kind = "decimal"
    elif types == {"string"} and len(formats) == 1:
        kind = next((name for name in _FORMATS if name in formats), TEXT)
    elif types and types <= {"integer", "number"}:
        kind = max(types)
    else:
        raise _unfit(path, "may be of several types")
    if not is_quoted:
        raise _unfit(path, "is not quoted")
    return kind, ()


def _unfit(path: Path, why: str) -> ContractError:
    return ContractError(f"{show_path(path) if path else 'The answer'} {why}, so it needs a language model.")

"""Repairs that need the contract: each is made only where a part fits nowhere as it stands, and has one reading."""

from contextlib import suppress

from surefit.base.errors import ParseError
from surefit.base.jsontext import Json, Path, Schema, show_path
from surefit.base.problems import Repair
from surefit.contract.outline import Outline, is_required
from surefit.reader import Limits, read
from surefit.schema import children_of, implied_types, listed_values


class Mender:
    """Mends one value, and lists what it did."""

    def __init__(self, outline: Outline, exact: bool) -> None:
        self._outline, self._exact = outline, exact
        self.repairs: list[Repair] = []

    def mended(self, value: Json, declared: list[Schema], path: Path = ()) -> Json:
        if not isinstance(value, str | list | dict) or not declared or self._outline.fits_any(declared, value):
            return value
        nodes = self._outline.possible(declared)
        if isinstance(value, str):
            if any("string" in implied_types(node) for node in nodes):
                return self._recased(value, nodes, path)
            return self._unpacked(value, declared, path)
        if isinstance(value, list):
            return [self.mended(item, children_of(nodes, index), (*path, index)) for index, item in enumerate(value)]
        kept = {}
        for key, child in value.items():
            if child is None and self._null_means_absent(key, nodes):
                self._note("null_for_absent", (*path, key))
            else:
                kept[key] = self.mended(child, children_of(nodes, key), (*path, key))
        return kept

    def _null_means_absent(self, key: str, nodes: list[Schema]) -> bool:
        is_optional = any(key in node.get("properties", ()) for node in nodes) and not is_required(nodes, key)
        return is_optional and not self._outline.fits_any(children_of(nodes, key), None)

    def _recased(self, text: str, nodes: list[Schema], path: Path) -> str:
        listed = (value for node in nodes for value in listed_values(node) if isinstance(value, str))
        alike = {value for value in listed if value.casefold() == text.casefold()}
        if len(alike) != 1 or text in alike:
            return text
        self._note("letter_case", path)
        return alike.pop()

    def _unpacked(self, text: str, declared: list[Schema], path: Path) -> Json:
        """The list or object that a string holds, where no string is allowed."""
        kind = {"[": "array", "{": "object"}.get(text.lstrip()[:1])
        if not any(kind in implied_types(node) for node in self._outline.possible(declared)):
            return text
        limits = Limits(max_depth=max(Limits().max_depth - len(path), 1))
        with suppress(ParseError):
            inner = read(
                text, accepts=lambda data: self._outline.fits_any(declared, data), exact=self._exact, limits=limits
            )
            if all(repair.kind not in ("prose", "fence", "reasoning") for repair in inner.repairs):
                self._note("stringified", path)
                return self.mended(inner.data, declared, path)
        return text

    def _note(self, kind: str, path: Path) -> None:
        self.repairs.append(Repair(kind, 0, show_path(path)))

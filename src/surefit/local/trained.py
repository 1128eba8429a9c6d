"""What a trained folder remembers beside its weights."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema, dumps, loads
from surefit.exchange import Message
from surefit.nearest import plain
from surefit.schema import QUOTED, rewrite

FILE = "surefit.json"
MARK = "trained_by_surefit"
"""A key of the model's own config, which travels with the weights wherever they go."""
_FORMAT = 2
"""Format 1 lacks `fields` and `most_bytes`, as it knows only language models."""


@dataclass(frozen=True)
class Manifest:
    """What a model was trained from, and on."""

    base: str
    schema: Schema
    prompt: str
    """The system message."""
    inputs: list[str] = field(repr=False)
    """The `digest` of each text that was trained on."""
    weights: str = ""
    """A digest, which tells one training of a folder from the next."""
    vocabulary: Mapping[str, Mapping[str, int]] = field(default_factory=dict, repr=False)
    """Of those texts and their labels, for a calibration."""
    fields: Sequence[Json] = field(default=(), repr=False)
    """What an encoder's heads stand for. A language model has none."""
    most_bytes: int = 0
    """Of an input, for an encoder that learned from short texts alone. 0 for any length."""
    folder: str = field(default="", compare=False)
    """Where this was read from."""

    @staticmethod
    def read(folder: str) -> "Manifest | None":
        """None for a model that surefit did not train."""
        if not (path := Path(folder, FILE)).is_file():
            return None
        try:
            stored = loads(path.read_text("utf-8"))
            if stored.pop("format") not in (1, _FORMAT):
                raise ContractError(f"{folder} was trained by a newer surefit. Upgrade, or train it again.")
            return Manifest(**stored, folder=folder)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ContractError(f"{path} is damaged ({error}). Train the model again.") from None

    def write(self, folder: Path) -> None:
        parts = {name: part for name, part in asdict(self).items() if name != "folder"}
        (folder / FILE).write_text(dumps({"format": _FORMAT} | parts) + "\n", "utf-8", "backslashreplace")

    def opening(self, schema: Schema) -> tuple[Message, ...]:
        if how := self._difference(schema):
            raise ContractError(
                f"local:{self.folder} was trained for another contract: {how}. Train one for this. "
                "If it is the same, leave out split and existing=, which a trained model does not take."
            )
        return () if self.fields else (Message("system", self.prompt),)

    def covers(self, text: str) -> bool:
        return digest(text) in self._digests

    def _difference(self, schema: Schema) -> str | None:
        """How another contract differs. Quoting only checks an answer, so it may come or go."""
        own, other = (rewrite(loads(dumps(each)), _comparable) for each in (self.schema, schema))
        if own == other:
            return None
        own_fields, other_fields = (dict(each.get("properties", ())) for each in (own, other))
        changed = [key for key in own_fields | other_fields if own_fields.get(key) != other_fields.get(key)]
        return f"it differs in {', '.join(map(dumps, changed))}" if changed else f"its schema is in {FILE}"

    @cached_property
    def _digests(self) -> frozenset[str]:
        return frozenset(self.inputs)


def digest(text: str) -> str:
    return hashlib.sha256(plain(text).encode(errors="replace")).hexdigest()[:16]


def _comparable(node: Schema) -> Schema:
    """The order of the fields counts, since the mask holds the model to it."""
    kept = {keyword: value for keyword, value in node.items() if keyword not in (QUOTED, "title", "$schema")}
    if "properties" in node:
        kept |= {"properties": [*node["properties"].items()], "required": set(node.get("required") or ())}
    return kept

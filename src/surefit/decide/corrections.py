"""Carrying a reviewer's value over to a contract that has changed since."""

from typing import Protocol

from surefit.base.jsontext import Json, Path, Schema
from surefit.base.paths import FieldPath
from surefit.schema import field_tree


class Correction(Protocol):
    @property
    def value(self) -> Json: ...
    @property
    def schema(self) -> Schema:
        """The one that the reviewer worked under."""


class Change:
    """The fields that a contract has gained and lost, by paths such as `items[].price`."""

    def __init__(self, then: Schema, now: Schema) -> None:
        old, new = ({field.path for field in field_tree(schema).walk() if field.key} for schema in (then, now))
        self.gained, self._lost = new - old, old - new

    def is_gained(self, path: Path) -> bool:
        return any(FieldPath.of(path[:length]).field in self.gained for length in range(1, len(path) + 1))

    def merged(self, reviewed: Json, answered: Json, path: Path = ()) -> Json:
        """The reviewer's value, less the lost fields and with the gained ones from the model's answer."""
        if isinstance(reviewed, dict):
            answered = answered if isinstance(answered, dict) else {}
            kept = [key for key in reviewed if FieldPath.of((*path, key)).field not in self._lost]
            supplied = {key: child for key, child in answered.items() if self.is_gained((*path, key))}
            return supplied | {key: self.merged(reviewed[key], answered.get(key), (*path, key)) for key in kept}
        if isinstance(reviewed, list):
            items = answered if isinstance(answered, list) else []
            twins = [self._twin(item, items, (*path, index)) for index, item in enumerate(reviewed)]
            return [self.merged(item, twins[index], (*path, index)) for index, item in enumerate(reviewed)]
        return reviewed

    def _twin(self, item: Json, items: list[Json], path: Path) -> Json:
        """The model's item that has most in common with the reviewer's, who may have added, removed or moved some."""
        if not isinstance(item, dict):
            return None
        scores = [
            sum(key in other and other[key] == child for key, child in item.items() if child is not None)
            if isinstance(other, dict)
            else 0
            for other in items
        ]
        most = max(scores, default=0)
        best = [index for index, score in enumerate(scores) if score and score == most]
        if path[-1] in best:
            return items[int(path[-1])]
        return items[best[0]] if len(best) == 1 else None

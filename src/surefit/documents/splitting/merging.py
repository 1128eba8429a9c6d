"""The parts' answers as one: objects field by field, lists in order, and single values where they agree."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from surefit.base.jsontext import Path
from surefit.documents.splitting.contracts import is_joined
from surefit.documents.splitting.cutting import Part
from surefit.documents.splitting.found import Found, is_empty
from surefit.documents.splitting.joining import joined
from surefit.schema import Field

_NO_PART = Part(0, 0)


class Dispute(NamedTuple):
    path: Path
    field: Field
    rivals: Sequence[Found]


Choose: TypeAlias = Callable[[Dispute], Found]


def merged(field: Field, answers: Sequence[Found], choose: Choose, path: Path = ()) -> Found | None:
    """None where the field is to be left out."""
    given = [each for each in answers if each.value is not None]
    filled = [each for each in given if not is_empty(each.value)]
    if not filled and field.nullable and (len(given) < len(answers) or (field.required and not given)):
        return Found(None, _NO_PART, {})
    if not (given or field.required):
        return None
    if not is_joined(field):
        rivals = _distinct(filled)
        return choose(Dispute(path, field, rivals)) if len(rivals) > 1 else next(iter(rivals or given), None)
    part = given[-1].part if given else _NO_PART
    if item := field.item:
        items = joined(filled, lambda one, other: _united(item, one, other))
        return Found.array(_distinct(items) if field.keyword("uniqueItems") else items, part)
    other = Field(field.keyword("additionalProperties", True), field.outline, field, required=False)
    fields = {}
    for key in dict.fromkeys([*field.fields, *(key for each in given for key in each.value)]):
        children = [each.children[key] for each in given if key in each.value]
        if child := merged(field.fields.get(key) or _untyped(other, children), children, choose, (*path, key)):
            fields[key] = child
    return Found.object(fields, part)


def _untyped(field: Field, answers: Sequence[Found]) -> Field:
    """Under a pattern of keys, a value may have another shape than the other keys take."""
    shape = list if field.kind == "list" else dict
    return field if all(isinstance(each.value, shape) for each in answers) else replace(field, node=True)


def _distinct(values: Iterable[Found]) -> list[Found]:
    first: dict[Hashable, Found] = {}
    for each in values:
        first.setdefault(each.key, each)
    return list(first.values())


def _united(item: Field, one: Found, other: Found) -> Found:
    """Each fills the other's gaps. Where they differ, the part that saw more of the text around the item is right."""
    places = [*one.places.values(), *other.places.values()]
    before, after = min(places)[0] - other.part.start, one.part.end - max(end for _, end in places)
    better = one.part if after >= before else other.part

    def choose(dispute: Dispute) -> Found:
        return max(dispute.rivals, key=lambda rival: rival.part is better)

    return merged(item, [one, other], choose) or one

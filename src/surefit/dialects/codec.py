"""Values on their way into a plan's spelling and back."""

from contextlib import suppress

from surefit.dialects.layout import children_by_option
from surefit.dialects.plan import Option, Plan, Slot
from surefit.dialects.shapes import kind_of
from surefit.jsontext import Json


class MisfitError(Exception):
    """A value has no faithful translation."""


class Codec:
    def __init__(self, plan: Plan) -> None:
        self.root, self.entries_key = plan.root, plan.entries_key
        graph = children_by_option(plan.root)
        self.changes_values = any(option.absent or option.entry for option in graph)
        # Restoring visits only the fields under which something was respelt.
        respelt = _with_ancestors({o for o in graph if o.entry or len(o.absent) > len(o.nullable)}, graph)
        self.changes_replies = bool(respelt)
        self.visits = {
            option: {key: slot for key, slot in option.fields.items() if not respelt.isdisjoint(slot.options)}
            for option in graph
        }
        self.respelt = respelt

    def express(self, value: Json) -> Json:
        return self._express(self.root, value) if self.changes_values else value

    def restore(self, data: Json) -> Json:
        return self._restore(self.root, data) if self.changes_replies else data

    def _express(self, slot: Slot, value: Json) -> Json:
        kind = kind_of(value)
        for option in slot.options:
            if option.kind == kind or (option.kind, kind) == ("number", "integer"):
                with suppress(MisfitError):
                    return self._express_as(option, value)
        raise MisfitError

    def _express_as(self, option: Option, value: Json) -> Json:
        if option.items:
            return [self._express(option.items, item) for item in value]
        if option.kind != "object":
            if "enum" in option.keywords and not any(_is_same(value, member) for member in option.keywords["enum"]):
                raise MisfitError
            return value
        listed = {key: slot for key, slot in option.fields.items() if key != self.entries_key}
        unlisted = [key for key in value if key not in listed]
        is_missing = any(key in listed and key not in value and key not in option.absent for key in option.required)
        if is_missing or (unlisted and not option.entry) or not _has_tags(option, value):
            raise MisfitError
        sent = {
            key: self._express(slot, value[key]) if key in value else option.absent[key]
            for key, slot in listed.items()
            if key in value or key in option.absent
        }
        if option.entry:
            sent[self.entries_key] = [
                {"key": key, "value": self._express(option.entry, value[key])} for key in unlisted
            ]
        return sent

    def _restore(self, slot: Slot, data: Json) -> Json:
        if isinstance(data, list):
            for option in slot.options:
                if option.items and option in self.respelt:
                    return [self._restore(option.items, item) for item in data]
        elif isinstance(data, dict) and (found := _recognise(slot, data)) in self.respelt:
            return self._restore_object(found, data)
        return data

    def _restore_object(self, option: Option, data: dict[str, Json]) -> Json:
        visits, absent, restored = self.visits[option], option.absent, {}
        for key, value in data.items():
            if key == self.entries_key and option.entry:
                continue
            if key in absent and key not in option.nullable and _says_absent(value, absent[key]):
                continue
            restored[key] = self._restore(visits[key], value) if key in visits else value
        if option.entry and self.entries_key in data:
            for key, value in _pairs(data[self.entries_key]):
                if key in restored or (key in option.fields and key != self.entries_key):
                    raise MisfitError
                restored[key] = self._restore(option.entry, value)
        return restored


def _with_ancestors(options: set[Option], graph: dict[Option, list[Option]]) -> set[Option]:
    parents: dict[Option, list[Option]] = {option: [] for option in graph}
    for parent, children in graph.items():
        for child in children:
            parents[child].append(parent)
    pending = list(options)
    while pending:
        found = set(parents[pending.pop()]) - options
        options |= found
        pending += found
    return options


def _recognise(slot: Slot, data: dict[str, Json]) -> Option | None:
    """The branch that an object was written for. A server that enforces nothing may have left keys out."""
    options = [option for option in slot.options if option.kind == "object"]
    if len(options) > 1:
        tagged = [option for option in options if _has_tags(option, data)]
        near = [option for option in tagged if data.keys() <= option.fields.keys()]
        exact = [option for option in near if all(key in data for key in option.required)]
        options = exact or near or [option for option in tagged if option.entry]
    return options[0] if len(options) == 1 else None


def _has_tags(option: Option, data: dict[str, Json]) -> bool:
    return all(
        not isinstance(data.get(key), dict | list) and data.get(key) in tags for key, tags in option.tags.items()
    )


def _is_same(value: Json, member: Json) -> bool:
    return bool(value == member or str(value) == str(member))  # Decimal("0.1") is not equal to 0.1


def _says_absent(value: Json, spelling: Json) -> bool:
    return bool(value == spelling) and (value is None or all(flag is True for flag in value.values()))


def _pairs(entries: Json) -> list[tuple[str, Json]]:
    if not isinstance(entries, list) or not all(
        isinstance(pair, dict) and pair.keys() == {"key", "value"} and isinstance(pair["key"], str) for pair in entries
    ):
        raise MisfitError
    return [(pair["key"], pair["value"]) for pair in entries]

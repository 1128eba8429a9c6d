"""The schema of one part of a value, so that the part can be asked for alone."""

from collections.abc import Callable
from functools import lru_cache

import jsonschema_rs

from surefit.base.jsontext import Json, Path, Schema
from surefit.base.paths import part_at
from surefit.schema.walking import DEFS, QUOTED, implied_types, listed_values, resolve, subschemas


def schema_at(outline: Schema, value: Json, path: Path) -> Schema:
    """What a normalized schema asks of the part of `value` at `path`, which may be a key that is missing.

    A union on the way is narrowed to the branches that the value's type, tag and keys allow. A quoted list or object
    passes its mark on. Rules that tie the part to its siblings are left out, so validate the whole afterwards.
    References point into the outline's `$defs`: see `with_definitions`.
    """
    node = {keyword: held for keyword, held in outline.items() if keyword != "$defs"}
    for step in path:
        node = _child(node, outline, value, step, frozenset())
        value = part_at(value, (step,))
    return node


def with_definitions(schema: Schema, outline: Schema) -> Schema:
    """A schema that was built from parts of an outline, with those of the outline's `$defs` that it uses."""
    used: Schema = {}
    for top in (pending := [schema]):
        for node in subschemas(top):
            if (name := node.get("$ref", "").removeprefix(DEFS)) and name not in used:
                used[name] = outline["$defs"][name]
                pending.append(used[name])
    return schema | {"$defs": used} if used else schema


def _child(node: Json, root: Schema, value: Json, step: str | int, followed: frozenset[str]) -> Schema:
    if not isinstance(node, dict) or node.get("$ref") in followed:
        return {}
    followed |= {node["$ref"]} if "$ref" in node else set()
    node = resolve(node, root)
    rules = children_of([node], step) + [_child(each, root, value, step, followed) for each in node.get("allOf", ())]
    for keyword in ("anyOf", "oneOf"):
        branches = _likely([each for each in node.get(keyword, ()) if isinstance(each, dict)], root, value, step)
        options = [_child(branch, root, value, step, followed) for branch in branches]
        rules.append(_combined("anyOf", options))
    return _combined("allOf", rules) | ({QUOTED: True} if node.get(QUOTED) else {})


def children_of(nodes: list[Schema], step: str | int) -> list[Schema]:
    """The subschemas for one key or index."""
    found: list[Json] = []
    for node in nodes:
        if isinstance(step, int):
            found += node.get("prefixItems", [])[step : step + 1] or [node.get("items", False)]
            continue
        named = [child for pattern, child in node.get("patternProperties", {}).items() if _matcher(pattern)(step)]
        if step in node.get("properties", ()):
            named.append(node["properties"][step])
        found += named or [node.get("additionalProperties", False)]
    return [child for child in found if child is not False]


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    return jsonschema_rs.validator_for({"pattern": pattern}).is_valid


def _likely(branches: list[Schema], root: Schema, value: Json, step: str | int) -> list[Schema]:
    """The branches that the value is most like. What stands at `step` is to be replaced, so it is no evidence."""

    def distance(branch: Schema) -> tuple[bool, int, int]:
        node = resolve(branch, root)
        types, fields = implied_types(node), node.get("properties", {})
        is_other_type = bool(types) and ("array" if isinstance(step, int) else "object") not in types
        given = {key: child for key, child in value.items() if key != step} if isinstance(value, dict) else {}
        tags = {key: listed_values(resolve(fields[key], root)) for key in given if isinstance(fields.get(key), dict)}
        wrong_tags = sum(given[key] not in listed for key, listed in tags.items() if listed)
        return is_other_type, wrong_tags, len(given.keys() - fields.keys()) if fields else 0

    distances = list(map(distance, branches))
    return [branch for branch, each in zip(branches, distances, strict=True) if each == min(distances)]


def _combined(keyword: str, nodes: list[Json]) -> Schema:
    kept = [node for index, node in enumerate(nodes) if node and isinstance(node, dict) and node not in nodes[:index]]
    return {keyword: kept} if len(kept) > 1 else next(iter(kept), {})

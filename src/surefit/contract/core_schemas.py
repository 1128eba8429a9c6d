"""Walking and rewriting pydantic's core schemas."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

Part: TypeAlias = dict[str, Any]


def parts_of(core: object) -> Iterator[Part]:
    """Every dict in a core schema."""
    if isinstance(core, dict):
        yield core
    for child in core.values() if isinstance(core, dict) else core if isinstance(core, list | tuple) else ():
        yield from parts_of(child)


def rewritten(core: Any, change: Callable[[Part], Part]) -> Any:
    """A copy with `change` applied to every part that has a type, the innermost first."""
    if type(core) in (list, tuple):
        return type(core)(rewritten(child, change) for child in core)
    if type(core) is not dict:
        return core
    is_part = isinstance(core.get("type"), str)
    copy = {key: child if is_part and key == "default" else rewritten(child, change) for key, child in core.items()}
    return change(copy) if is_part else copy


def annotations_of(part: Part) -> list[object]:
    """What stood beside its type in `Annotated`, as far as it speaks of the JSON Schema."""
    metadata = part.get("metadata")
    hooks = metadata.get("pydantic_js_annotation_functions", ()) if isinstance(metadata, dict) else ()
    return [getattr(hook, "__self__", None) for hook in hooks]

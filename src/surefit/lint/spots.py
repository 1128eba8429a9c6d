"""The parts of a contract as a model is shown them: the shapes that each may take, and the words beside it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from surefit.dialects import words
from surefit.dialects.shapes import Node, Shape, Shapes


@dataclass(frozen=True, slots=True, eq=False)
class Spot:
    """One subschema, where it is first reached."""

    node: Node
    shapes: list[Shape]
    path: str = ""
    key: str = ""
    owner: Shape | None = None
    depth: int = 0
    """How many objects hold it."""

    @property
    def notes(self) -> list[words.Note]:
        own = words.annotations(self.node, self.key) if isinstance(self.node, dict) else ()
        return [*own, *(note for shape in self.shapes for note in shape.notes if note.concerns(shape.likely_kind))]

    @property
    def description(self) -> str:
        return words.paragraph(note for note in self.notes if note.keyword in ("description", "title"))

    @property
    def kinds(self) -> set[str]:
        return {shape.likely_kind for shape in self.shapes} - {"null"}


def spots_of(shapes: Shapes) -> list[Spot]:
    spots, seen = [], set()
    pending = deque([Spot(shapes.root, shapes.bare(shapes.root))])
    while pending:
        spots.append(spot := pending.popleft())
        for shape in spot.shapes:
            if shape not in seen:
                seen.add(shape)
                depth = spot.depth + (shape.likely_kind == "object")
                pending += (
                    Spot(node, shapes.bare(node), (spot.path + step).removeprefix("."), key, shape, depth)
                    for step, key, node in _parts(shape, shapes)
                )
    return spots


def _parts(shape: Shape, shapes: Shapes) -> Iterator[tuple[str, str, Node]]:
    if shape.likely_kind == "object":
        keys = [key for key in shape.keys if key in shape.properties or key in shape.required]
        yield from ((f".{key}", key, shapes.constraint(shape, key)) for key in keys)
        yield from ((".*", "", node) for node in shape.others if isinstance(node, dict))
    elif shape.likely_kind == "array":
        yield from ((f"[{index}]", "", node) for index, node in enumerate(shape.prefix))
        yield "[]", "", shape.items

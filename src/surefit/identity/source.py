"""What a function's code says: its source text, and the names that it reads and changes."""

import ast
import dis
import linecache
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

_GROWING = {"append", "extend"}
MUTATORS = _GROWING | {"add", "appendleft", "clear", "insert", "pop", "popleft", "remove", "setdefault", "update"}
"""Also part of how 0.2.0 knew a function, so it must not change."""
_ALL_MUTATORS = MUTATORS | {"discard", "extendleft", "move_to_end", "popitem"}
_CHANGE_THEIR_FIRST = {"heappush", "heappop", "insort"}


class Source(NamedTuple):
    text: str
    tree: ast.AST


def source_of(code: CodeType) -> Source | None:
    """None where there is none, or where the file has been edited since this code was loaded."""
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)
    nodes, compiled = _parsed("".join(lines))
    if code not in compiled:
        return None
    found = [node for node in nodes.get(code.co_firstlineno, ()) if _is_of(node, code)]
    if not found:
        return None
    node = found[-1]  # of lambdas inside one another, the innermost
    own = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]
    own[-1] = own[-1][: node.end_col_offset]
    return Source(b"".join(own)[node.col_offset :].decode(), node)


@lru_cache(maxsize=32)
def _parsed(text: str) -> tuple[dict[int, list[Any]], set[CodeType]]:
    """A file's functions by their first line, outermost first, and all the code that it compiles to."""
    nodes: dict[int, list[Any]] = {}
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        for node in ast.walk(tree := ast.parse(text)):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                nodes.setdefault([*getattr(node, "decorator_list", ()), node][0].lineno, []).append(node)
        return nodes, set(_nested(compile(tree, "", "exec", dont_inherit=True)))
    return {}, set()


def _is_of(node: Any, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        return bool(node.name == code.co_name)
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    places = [((line, column), (last, stop)) for line, last, column, stop in code.co_positions() if line and stop]
    return code.co_name == "<lambda>" and any(start <= first and last <= end for first, last in places)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@dataclass
class Names:
    """Those of a function and of the functions inside it."""

    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    imports: list[tuple[str, Any, int]] = field(default_factory=list)
    """Each as `__import__` takes it: the module, the names taken from it, and the number of leading dots."""
    assigned: set[str] = field(default_factory=set)
    grown: set[str] = field(default_factory=set)
    """What it appends to."""
    altered: set[str] = field(default_factory=set)
    """What it changes in place in any other way."""


@lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    names = Names()
    for part in _nested(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        # The instructions for `log.items.append` or `counts[key] =` all start where the expression does.
        chains: dict[object, set[str]] = {}
        for place, step in enumerate(steps):
            action, name, chain = step.opname, step.argval, chains.setdefault(start_of(step), set())
            if action in ("LOAD_GLOBAL", "LOAD_NAME") and not name.startswith("__"):
                names.globals.add(name)
            elif action in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
                names.attributes.add(name)
                if name in _ALL_MUTATORS:
                    (names.grown if name in _GROWING else names.altered).update(chain)
            elif action == "LOAD_CONST" and isinstance(name, str) and _is_to_import(steps[max(place - 2, 0) : place]):
                names.imports.append((name, ("__name__",), 0))
            elif action == "IMPORT_NAME":
                names.imports.append((name, steps[place - 1].argval, steps[place - 2].argval))
            elif action in ("STORE_GLOBAL", "STORE_ATTR") or (action == "STORE_DEREF" and name in code.co_freevars):
                names.assigned.add(name)
            elif action in ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"):
                names.altered.update(chain)
            if action.endswith(("_GLOBAL", "_DEREF", "_ATTR")):
                chain.add(name)
    return names


Changes = Mapping[str, str]
"""For each name, or `.attribute`, whether what it stands for is "grown" or "altered"."""


def changes_in(tree: ast.AST, changed_by: Callable[[str], tuple[tuple[str, ...], Changes]]) -> Changes:
    """What a function changes in place, also under another name: `log = CALLS`, or `note(CALLS)`.

    `changed_by` gives a helper's parameters and changes. A name that is bound again may be a copy, and is left out.
    """
    changes: dict[str, str] = {}
    bound: Counter[str] = Counter()
    aliases: list[tuple[str, ast.expr]] = []

    def note(target: ast.expr, change: str) -> None:
        while isinstance(target, ast.Subscript) and not isinstance(target.slice, ast.Slice):  # a slice is a copy
            target = target.value
        if isinstance(target, ast.Name | ast.Attribute):
            changes[target.id if isinstance(target, ast.Name) else f".{target.attr}"] = change

    for node in ast.walk(tree):
        match node:
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                bound[name] += 1
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Name() | ast.Attribute() as value):
                aliases.append((name, value))
            case ast.Attribute(value=target, attr=name) if name in _ALL_MUTATORS:
                note(target, "grown" if name in _GROWING else "altered")
            case ast.Subscript(value=target, ctx=ast.Store() | ast.Del()):
                note(target, "altered")
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), [target, *_]) if name in _CHANGE_THEIR_FIRST:
                note(target, "altered")
            case ast.Call(ast.Name(name), arguments, keywords):
                parameters, inner = changed_by(name)
                named = [(each.arg, each.value) for each in keywords if each.arg]
                for parameter, argument in (*zip(parameters, arguments, strict=False), *named):
                    if parameter in inner:
                        note(argument, inner[parameter])
    for name, aliased in reversed(aliases):
        if name in changes and bound[name] == 1:
            note(aliased, changes[name])
    return {name: change for name, change in changes.items() if bound[name] <= 1}


def _is_to_import(before: list[dis.Instruction]) -> bool:
    """Whether the constant that follows these instructions is the argument of `import_module`."""
    loads = [step for step in before if step.opname != "PUSH_NULL"]
    return bool(loads) and loads[-1].argval in ("import_module", "__import__")


def start_of(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)

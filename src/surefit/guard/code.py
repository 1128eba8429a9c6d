"""Telling versions of a user's function apart, so that a ledger never answers one from another's replies."""

import dis
import hashlib
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType

_PLAIN = str | bytes | int | float | Decimal | date | PurePath | Enum | None
_MUTATORS = {
    "append",
    "appendleft",
    "extend",
    "insert",
    "add",
    "update",
    "setdefault",
    "pop",
    "popleft",
    "remove",
    "clear",
}


def checksum(function: object) -> str:
    """Of a function's own code and the strings bound to it. Ledgers hold it in a model's name, so it cannot change."""
    return f"{zlib.crc32(repr(list(_own(function))).encode()):08x}"


def digest(function: object) -> str:
    """Of a function's code and of all that it reads: globals, bound values, and the helpers in its own module.

    What it changes itself, such as a counter or a log, is left out.
    """
    parts = repr(list(_Reader().read(function, frozenset())))
    return hashlib.sha256(parts.encode(errors="backslashreplace")).hexdigest()[:16]


class _Reader:
    def __init__(self) -> None:
        self._seen: dict[tuple[int, frozenset[str]], object] = {}
        self._module: str | None = None

    def read(self, value: object, attributes: frozenset[str]) -> Iterator[object]:
        """`attributes` are those that the code at hand reads of any object."""
        if isinstance(value, _PLAIN):
            yield value
        elif (id(value), attributes) not in self._seen:
            self._seen[id(value), attributes] = value  # held, so that no other value takes its id
            for part in self._parts(value, attributes):
                yield from self.read(*part)

    def _parts(self, value: object, attributes: frozenset[str]) -> Iterator[tuple[object, frozenset[str]]]:
        inner: Iterable[object] = ()
        match value:
            case FunctionType():
                yield from self._function(value)
            case MethodType(__func__=FunctionType() as function):
                yield from self._function(function, value.__self__)
            case CodeType():
                inner = (value.co_code, *value.co_names, *value.co_consts)
            case partial():
                inner = (value.func, *value.args, value.keywords)
            case dict():
                inner = [part for item in list(value.items()) for part in item]
            case list() | tuple():
                inner = list(value)
            case set() | frozenset():
                inner = sorted(repr(member) for member in value if isinstance(member, _PLAIN))
            case _ if callable(value) and isinstance(method := value.__call__, MethodType):
                inner = (method,)
            case _ if isinstance(fields := getattr(value, "__dict__", None), Mapping):
                # Of a module or a class, settings count and machinery does not.
                kinds = _PLAIN if isinstance(value, ModuleType | type) else object
                inner = [fields[name] for name in sorted(attributes & fields.keys()) if isinstance(fields[name], kinds)]
        yield from ((part, attributes) for part in inner)

    def _function(self, function: FunctionType, *owner: object) -> Iterator[tuple[object, frozenset[str]]]:
        self._module = self._module or function.__module__
        if hasattr(function, "__wrapped__"):
            self._module = function.__module__
        elif function.__module__ != self._module:
            return
        code = function.__code__
        loaded, changed = _names(code)
        attributes = frozenset(loaded - changed)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        values = {name: function.__globals__[name] for name in sorted(loaded) if name in function.__globals__}
        values |= {name: cell.cell_contents for name, cell in cells if cell != CellType()}
        # An object's other attributes still count when one of them is changed.
        kept = [value for name, value in values.items() if name not in changed or hasattr(value, "__dict__")]
        state = [
            getattr(each, name) for each in owner for name in sorted(attributes & set(getattr(each, "__dict__", ())))
        ]
        yield from (
            (part, attributes) for part in (code, function.__defaults__, function.__kwdefaults__, *kept, *state)
        )


def _names(code: CodeType) -> tuple[set[str], set[str]]:
    """The globals, bound names and attributes that the code loads, and those of them that it changes."""
    instructions = [each for each in dis.get_instructions(code) if each.positions]
    starts = [(each.positions.lineno, each.positions.col_offset) for each in instructions if each.positions]
    # The instructions for `log.items.append` or `counts[key] =` all start where the expression does.
    changing = {start for each, start in zip(instructions, starts, strict=True) if _is_change(each)}
    loaded, changed = set(), set()
    for each, start in zip(instructions, starts, strict=True):
        if each.opname.endswith(("_GLOBAL", "_DEREF", "_ATTR", "_METHOD")):
            loaded.add(each.argval)
            if start in changing:
                changed.add(each.argval)
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            more_loaded, more_changed = _names(nested)
            loaded, changed = loaded | more_loaded, changed | more_changed
    return loaded, changed


def _is_change(instruction: dis.Instruction) -> bool:
    if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return instruction.argval in _MUTATORS
    return instruction.opname.startswith(("STORE_", "DELETE_")) and "FAST" not in instruction.opname


def _own(part: object) -> Iterator[object]:
    inner: Sequence[object] = ()
    match part:
        case str() | int() | float():
            yield part
        case partial():
            inner = (part.func, *part.args, *part.keywords.values())
        case MethodType():
            inner = (part.__func__, *_strings(getattr(part.__self__, "__dict__", {}).values()))
        case FunctionType():
            bound = [cell.cell_contents for cell in part.__closure__ or () if cell != CellType()]
            bound += [*(part.__defaults__ or ()), *(part.__kwdefaults__ or {}).values()]
            inner = (part.__code__, *_strings(bound))
        case CodeType():
            yield part.co_code, part.co_names
            inner = part.co_consts
        case _ if callable(part) and isinstance(part.__call__, MethodType):
            inner = (part.__call__,)
    for each in inner:
        yield from _own(each)


def _strings(values: Iterable[object]) -> list[str]:
    return [value for value in values if isinstance(value, str)]

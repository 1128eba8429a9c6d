"""Functions as 0.2.0 knew them, by their bytecode. It only finds what that release stored, so it must not change."""

import dis
import hashlib
import inspect
import json
import re
import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType

from surefit.identity.source import MUTATORS, start_of
from surefit.identity.walk import FIELDS, attribute, is_empty

_PLAIN = (str, bytes, int, float, Decimal, date, PurePath, Enum, type(None))
_SECRET = re.compile(r"(^|_)(key|token|secret|password)$", re.IGNORECASE)
_YEAR = 365 * 86_400
_MOST_PARTS = 2000


def digest(function: object) -> str:
    walk = _Walk()
    while True:  # again if names were found, since a helper may read or change what came before it
        known = len(walk.loaded), len(walk.changed)
        parts = repr(list(walk.over(function)))
        if known == (len(walk.loaded), len(walk.changed)):
            return hashlib.sha256(parts.encode(errors="backslashreplace")).hexdigest()[:16]


class _Walk:
    def __init__(self) -> None:
        self.loaded: set[str] = {"__call__", "__wrapped__"}
        self.changed: set[str] = set()
        self._module: str | None = None

    def over(self, function: object) -> Iterator[object]:
        waiting = deque([function])
        seen: dict[int, object] = {}
        while waiting and len(seen) < _MOST_PARTS:
            value = waiting.popleft()
            if issubclass(type(value), _PLAIN):
                yield None if _is_moment(value) else value
            elif id(value) not in seen:
                seen[id(value)] = value  # held, so that no other value takes its id
                waiting += self._parts(value)

    def _parts(self, value: object) -> Iterable[object]:
        kind = type(value)
        if kind is FunctionType:
            return self._of_function(value)  # type: ignore[arg-type]
        if issubclass(kind, dict | list | tuple | set | frozenset):
            return _of_container(value)  # type: ignore[arg-type]
        if kind in FIELDS:
            return [getattr(value, name) for name in FIELDS[kind]]
        found = {name: attribute(value, name) for name in sorted(self.loaded) if self._counts(name)}
        found = {name: part for name, part in found.items() if part is not ...}
        owner = inspect.getattr_static(value, "__module__", None)
        if self._module in (None, owner):
            return found.values()
        # Of another package's object, settings count and machinery does not.
        return [part for name, part in found.items() if issubclass(type(part), _PLAIN) or name == "__wrapped__"]

    def _of_function(self, function: FunctionType) -> Iterable[object]:
        if wrapped := vars(function).get("__wrapped__"):
            return function.__code__, wrapped
        self._module = self._module or function.__module__
        if function.__module__ != self._module:
            return ()
        loaded = self._note_names(function.__code__)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        named = {name: function.__globals__[name] for name in sorted(loaded) if name in function.__globals__}
        named |= {name: cell.cell_contents for name, cell in cells if not is_empty(cell)}
        # An object's other attributes still count when one of them is changed.
        read = [value for name, value in named.items() if self._counts(name) or _has_attributes(value)]
        return function.__code__, function.__defaults__, function.__kwdefaults__, *read

    def _counts(self, name: str) -> bool:
        return name not in self.changed and not _SECRET.search(name)

    def _note_names(self, code: CodeType) -> set[str]:
        """Note the globals, bound names and attributes that the code loads, and which of them it changes."""
        instructions = list(dis.get_instructions(code))
        # The instructions for `log.items.append` or `counts[key] =` all start where the expression does.
        changing = {start_of(each) for each in instructions if _is_change(each)}
        naming = [each for each in instructions if each.opname.endswith(("_GLOBAL", "_DEREF", "_ATTR", "_METHOD"))]
        self.changed |= {each.argval for each in naming if start_of(each) in changing}
        nested = (self._note_names(each) for each in code.co_consts if isinstance(each, CodeType))
        loaded = {each.argval for each in naming}.union(*nested)
        self.loaded |= loaded
        return loaded


def _of_container(container: Iterable[object]) -> Iterable[object]:
    try:  # quick for a large table of plain data
        return [json.dumps(container, sort_keys=True)]
    except (TypeError, ValueError, RecursionError, RuntimeError):
        if isinstance(container, set | frozenset):
            return sorted(repr(member) for member in list(container) if issubclass(type(member), _PLAIN))
        return [part for item in list(container.items()) for part in item] if isinstance(container, dict) else container


def _is_moment(value: object) -> bool:
    """Such as when the program started, which would differ in every run."""
    return isinstance(value, datetime) or (isinstance(value, float) and abs(value - time.time()) < _YEAR)


def _has_attributes(value: object) -> bool:
    return not issubclass(type(value), (*_PLAIN, dict, list, set, deque))


def _is_change(instruction: dis.Instruction) -> bool:
    if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return instruction.argval in MUTATORS
    return instruction.opname.startswith(("STORE_", "DELETE_")) and "FAST" not in instruction.opname


def checksum(function: object) -> str:
    """Of a function's own code and the strings bound to it."""
    return f"{zlib.crc32(repr(list(_own(function))).encode()):08x}"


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
            bound = [cell.cell_contents for cell in part.__closure__ or () if not is_empty(cell)]
            bound += [*(part.__defaults__ or ()), *(part.__kwdefaults__ or {}).values()]
            inner = (part.__code__, *_strings(bound))
        case CodeType():
            yield part.co_code, part.co_names
            inner = part.co_consts
        case _ if callable(part) and isinstance(part.__call__, MethodType):
            inner = (part.__call__,)
    for each in inner:
        yield from _own(each)


def _strings(values: Iterable[object]) -> list[object]:
    return [value for value in values if issubclass(type(value), str)]

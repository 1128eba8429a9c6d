"""A function's digest: of its source, and of all that it reads and calls in the user's own modules.

Only source text and data go into it, so it is the same under every Python. Code with no source, as from `exec`, counts
by its bytecode.
"""

import hashlib
import inspect
import json
import re
import sys
import weakref
from collections import ChainMap, UserDict, UserList, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from configparser import RawConfigParser
from contextlib import suppress
from contextvars import ContextVar
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property, partial, singledispatchmethod
from importlib.util import find_spec
from pathlib import PurePath
from string import Template
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any
from uuid import UUID

from surefit.identity.source import Changes, Names, changes_in, names_in, source_of

_PLAIN = (str, bytes, int, float, complex, range, Decimal, Fraction, date, time, timedelta, UUID, PurePath, Enum)
_MAPPINGS = (dict, MappingProxyType, ChainMap, UserDict)  # not every Mapping: one may be a database, or the environment
_CONTAINERS = (*_MAPPINGS, list, tuple, set, frozenset, deque, UserList)
FIELDS = {
    CodeType: ("co_code", "co_names", "co_consts"),
    MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
}
_FIELDS = FIELDS | {
    cached_property: ("func",),
    singledispatchmethod: ("dispatcher",),
    re.Pattern: ("pattern", "flags"),
    Template: ("template",),
}
_BLANKS = (int, float, str, list, set, dict)
_WRAPPED = ("__wrapped__", "root_render_func")  # the second is a Jinja template's code
_BY_NAME = {"getattr", "vars", "globals"}
_CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")
_MOST_IN_A_PACKAGE = 200  # functions; past this, an installed function's package is taken for a library
_MOST_REMEMBERED = 1024


def digest(function: object) -> str:
    walk = _Walk(function)
    while True:  # again if names were found, since a helper may read or change what came before it
        known, hash = walk.known, hashlib.sha256()
        for leaf in walk.leaves():
            hash.update(f"{leaf!r}\n".encode(errors="backslashreplace"))
        if known == walk.known:
            return hash.hexdigest()[:16]


class _Walk:
    """It goes by each value's real type and its static attributes, so that no proxy or property runs."""

    def __init__(self, root: Any) -> None:
        self._root, self._names, self._logs = root, Names(), dict[int, str]()
        self._names.attributes |= {"__call__", "__wrapped__"}
        while type(root) is partial:
            root = root.func
        self._home, self._followed = str(getattr(root, "__module__", "")), set[CodeType]()
        self._changes: dict[FunctionType, Changes] = {}

    @property
    def known(self) -> int:
        return sum(map(len, vars(self._names).values()))

    @property
    def _is_dynamic(self) -> bool:
        """Whether the code looks things up by a name that it may compute."""
        return bool(self._names.globals) or "__dict__" in self._names.attributes

    def leaves(self) -> Iterator[object]:
        waiting = deque([self._root])
        seen: dict[int, tuple[int, object]] = {}
        while waiting:
            value = waiting.popleft()
            if _is_plain(value):
                yield value
            elif id(value) in seen:
                yield seen[id(value)][0]
            else:
                if not (type(value) is tuple and all(map(_is_plain, value))):  # the compiler may share equal ones
                    seen[id(value)] = len(seen), value  # held, so that no other value takes its id
                parts = list(self._parts(value))
                yield len(parts)
                waiting += parts

    def _parts(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if kind is FunctionType:
            return self._of_function(value)
        if issubclass(kind, _CONTAINERS):
            return self._of_container(value)
        if kind is partial and type(value.func) is FunctionType:
            return [value.func, *self._as_bound(value.func, value.args, value.keywords)]
        if kind in _FIELDS:
            return [getattr(value, name) for name in _FIELDS[kind]]
        if issubclass(kind, RawConfigParser):
            return self._read(value, ("_defaults", "_sections"))
        if kind is ContextVar:
            with suppress(LookupError):
                return [value.get()]
        if kind is BuiltinMethodType:
            return [value.__name__, value.__self__ if isinstance(value.__self__, str | re.Pattern) else None]
        if issubclass(kind, type):
            return self._of_class(value)
        if issubclass(kind, ModuleType):
            is_own = self._is_own(name := vars(value).get("__name__", ""))
            read = _without_dunders(vars(value)) if self._is_dynamic else self._names.attributes
            return self._read(value, read) if is_own else [name, *self._settings(value)]
        return self._of_object(value)

    def _of_function(self, function: FunctionType) -> Iterator[object]:
        code, scope = function.__code__, function.__globals__
        named = {*self._names.attributes, "registry"}  # singledispatch keeps its implementations there
        yield from self._read(function, vars(function).keys() & named)
        if not self._is_own(scope.get("__name__", "")):
            yield function.__name__
            return
        self._followed.add(code)
        names = names_in(code)
        self._names.attributes |= names.attributes
        self._names.globals |= names.globals & _BY_NAME
        if code.co_name not in _CONSTRUCTORS:
            for changes in ("assigned", "grown", "altered"):
                getattr(self._names, changes).update(getattr(names, changes))
            for name, change in self._changes_of(function).items():
                if name.startswith(".") or name in names.globals or name in code.co_freevars:
                    getattr(self._names, change).add(name.removeprefix("."))
        source, defaults = source_of(code), function.__defaults__
        yield source.text if source else code
        yield from self._as_bound(function, defaults, function.__kwdefaults__, code.co_argcount - len(defaults or ()))
        for name in sorted(_without_dunders(scope) if "globals" in names.globals else names.globals & scope.keys()):
            yield self._as_found(scope, name, scope[name])
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if not is_empty(cell):
                yield self._as_found(cell, name, cell.cell_contents)
        for module, taken, dots in names.imports:
            with suppress(Exception):  # the function will meet the same error
                top = module.partition(".")[0]
                if dots or self._is_own(top, find_spec(top).origin):  # type: ignore[union-attr]
                    yield __import__(module, scope, None, taken, dots)

    def _changes_of(self, function: FunctionType) -> Changes:
        def changed_by(name: str) -> tuple[tuple[str, ...], Changes]:
            helper = function.__globals__.get(name)
            return (_parameters(helper), self._changes_of(helper)) if type(helper) is FunctionType else ((), {})

        if function not in self._changes:
            self._changes[function] = {}  # it may call itself
            if self._is_own(function.__globals__.get("__name__", "")) and (source := source_of(function.__code__)):
                self._changes[function] = changes_in(source.tree, changed_by)
        return self._changes[function]

    def _as_bound(self, function: FunctionType, values: Any, keywords: Any, start: int = 0) -> list[object]:
        """Defaults, or a partial's arguments. One that the function changes counts as it was first found."""
        changes, names = self._changes_of(function), dict(enumerate(_parameters(function)[start:]))

        def as_found(name: str, value: Any) -> object:
            if name not in changes or type(value) not in (list, dict, set):
                return value
            if changes[name] == "grown" and type(value) is list:
                return value[: _first(value, "length", value.__len__)]
            return _first(value, "copy", value.copy)

        if changes.keys() & {*names.values(), *(keywords or ())}:
            values = values and tuple(as_found(names.get(place, ""), each) for place, each in enumerate(values))
            keywords = keywords and {name: as_found(name, each) for name, each in keywords.items()}
        return [values, keywords]

    def _of_class(self, kind: type) -> Iterator[object]:
        yield kind.__name__
        for base in (each for each in kind.__mro__ if self._is_own(each.__module__)):
            yield from vars(base).get("_field_defaults", {}).values()
            for name, field in _declared(base).items():
                about = getattr(field, "default", None), getattr(field, "description", None)
                yield from (name, *filter(_is_plain, about))
            for name, part in sorted(vars(base).items()):
                # Python calls a special method unnamed. Those that it wrote itself, as for a dataclass, do not count.
                is_written = type(part) is FunctionType and part.__code__.co_qualname.startswith(base.__qualname__)
                is_read = name in self._names.attributes or (is_written and self._is_dynamic)
                if is_written if name.startswith("__") else is_read:
                    yield self._as_found(base, name, part)

    def _of_object(self, value: object) -> Iterable[object]:
        kind = type(value)
        fields, held = _declared(kind), attribute(value, "__dict__", {})
        public = {name for name in held if not str(name).startswith("_")}
        if self._is_own(kind.__module__) or kind.__name__ in ("SimpleNamespace", "Namespace"):
            slots = {name for name in self._names.attributes if type(attribute(kind, name)) is MemberDescriptorType}
            settings = {name for name in public if self._is_dynamic or type(held[name]) is str}
            read = {*fields, *slots, *settings, *(held.keys() & self._names.attributes)}
            methods = (part.__code__ for part in vars(kind).values() if type(part) is FunctionType)
            stored = {name for code in methods if code.co_name not in _CONSTRUCTORS for name in names_in(code).assigned}
            if stored := stored & self._names.assigned:  # such as `self.last`, which only a call creates
                read -= stored - _first(value, "__dict__", lambda: {*held, *slots})
            return [kind, *self._read(value, read)]
        if kind.__module__.partition(".")[0] in (*sys.stdlib_module_names, "surefit"):
            return self._settings(value)
        for export in ("to_csv", "tobytes"):  # a frame or an array
            if attribute(kind, export) is not ... and callable(method := getattr(value, export)):
                with suppress(Exception):
                    return [method()]
        return [kind.__name__, *self._read(value, fields), *self._settings(value, public)]

    def _settings(self, value: object, also: Iterable[str] = ()) -> list[object]:
        """Of another package's object, settings count and machinery does not."""
        found = self._read(value, {*self._names.attributes, *also} - {"__call__", "__wrapped__"})
        return [*filter(_is_plain, found), *self._read(value, _WRAPPED)]

    def _read(self, owner: object, names: Iterable[str]) -> list[object]:
        found = ((name, attribute(owner, name)) for name in sorted(names))
        return [self._as_found(owner, name, part) for name, part in found if part is not ...]

    def _as_found(self, owner: object, name: str, value: object) -> object:
        """What the code changes itself, such as a counter or a log, counts as this process first found it."""
        if name in self._names.assigned:
            value = _first(owner, name, lambda: value)
        if name in self._names.altered or name in self._names.assigned:
            self._logs[id(value)] = "altered"
        elif name in self._names.grown:
            self._logs.setdefault(id(value), "grown")
        return value

    def _of_container(self, container: Any) -> list[object]:
        change = self._logs.get(id(container))
        if not change and type(container) is defaultdict and container.default_factory in _BLANKS:
            blank = container.default_factory  # merely to read a key adds an empty one of these
            return _members({key: each for key, each in list(container.items()) if type(each) is not blank or each})
        if change == "grown" and type(container) is list:
            return _members(container[: _first(container, "length", container.__len__)])
        return _first(container, "members", partial(_members, container)) if change else _members(container)

    def _is_own(self, module: str, file: str | None = None) -> bool:
        """Whether a module is the user's: of the function's own package, or not installed as a library."""
        package = str(module).partition(".")[0]
        file = file or attribute(sys.modules.get(module), "__file__", None) or ""
        if package == "surefit" or (package in sys.stdlib_module_names and not _may_shadow(file)):
            return False
        if module == self._home or not _INSTALLED.search(file):
            return True
        return package == self._home.partition(".")[0] and len(self._followed) < _MOST_IN_A_PACKAGE


def _parameters(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def _without_dunders(scope: Iterable[str]) -> list[str]:
    return [name for name in scope if not name.startswith("__")]


def _declared(kind: type) -> Any:
    """The fields of a dataclass or a pydantic model."""
    return attribute(kind, "__dataclass_fields__", {}) or attribute(kind, "__pydantic_fields__", {})


def _may_shadow(file: str) -> bool:
    """Whether a module that has the name of a standard one is a file of the user's."""
    return file.endswith(".py") and not file.startswith(str(PurePath(json.__file__).parents[1]))


def _members(container: Any) -> list[object]:
    with suppress(TypeError, ValueError, RecursionError, RuntimeError):
        return [json.dumps(container)]  # quick for a large table of plain data
    if isinstance(container, set | frozenset):
        return sorted(container, key=lambda member: repr(member) if isinstance(member, (*_PLAIN, tuple)) else "")
    if isinstance(container, _MAPPINGS):
        return [part for item in list(container.items()) for part in item]
    return [*container]


_remembered: dict[tuple[int, str], tuple[Any, object]] = {}


def _first(owner: object, name: str, find: Callable[[], object]) -> Any:
    """What `find` gave the first time that it was asked about this part of this object."""
    if (entry := _remembered.get(key := (id(owner), name))) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.pop(next(iter(_remembered)), None)
        with suppress(TypeError):  # where it cannot be watched it is held, so that nothing else takes its id
            owner = weakref.ref(owner, lambda _: _remembered.pop(key, None))
        _remembered[key] = entry = find(), owner
    return entry[0]


def _is_plain(value: object) -> bool:
    return value is None or issubclass(type(value), _PLAIN)


def attribute(value: object, name: str, default: Any = ...) -> Any:
    found = inspect.getattr_static(value, name, default)
    is_stored = type(found) is MemberDescriptorType or (name == "__dict__" and inspect.isgetsetdescriptor(found))
    return getattr(value, name, default) if is_stored and not issubclass(type(value), type) else found


def is_empty(cell: CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return True
    return False

"""A stream's list items, each as soon as it is whole and valid by itself."""

import dataclasses
import typing
from collections.abc import AsyncGenerator, Callable, Generator, Iterator, Sequence
from contextlib import aclosing, closing, suppress
from functools import cached_property
from types import UnionType
from typing import Any

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path
from surefit.base.paths import FieldPath
from surefit.contract import Context, Contract
from surefit.decide.inputs import Input
from surefit.decide.judge import judge_data
from surefit.exchange.outcome import Item, Outcome, Partial, Restart, Status
from surefit.grounding import Sources
from surefit.reader import same
from surefit.schema import schema_at, subschemas, with_definitions


class ItemStream:
    """Adds `Item` events to one call's. Only the outermost lists count."""

    input: Callable[[], Input]
    """Gives what the model was shown, which for a file is not known at first."""

    def __init__(self, contract: Contract[Any], context: Context, is_whole: bool) -> None:
        """`is_whole` tells whether the partials are of the answer itself."""
        self._contract, self._context = contract, context
        self._has_lists = any("array" in node.get("type", ()) for node in subschemas(contract.outline))
        self._reads_partials = is_whole
        self._contracts: dict[Path, Contract[Any]] = {}
        self._seen: dict[Path, int] = {}
        self._given: dict[Path, Json] = {}

    def events(self, events: Generator[Any]) -> Generator[Any]:
        with closing(events):
            for event in events:
                yield from self._with_items(event) if self._has_lists else (event,)

    async def aevents(self, events: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
        async with aclosing(events):
            async for event in events:
                for each in self._with_items(event) if self._has_lists else (event,):
                    yield each

    @cached_property
    def _sources(self) -> Sources:
        return self.input().sources()

    def _with_items(self, event: Any) -> Iterator[Any]:
        if isinstance(event, Outcome):
            yield from self._rest(event.data) if event.status is not Status.FALLBACK else ()
        elif isinstance(event, Restart):
            self._seen, self._given = {}, {}
        yield event
        if isinstance(event, Partial) and self._reads_partials:
            for path, items, is_open in _lists(data := event.data):
                for index in range(self._seen.get(path, 0), len(items) - is_open):
                    self._seen[path] = index + 1
                    yield from self._item(data, (*path, index), items[index], is_accepted=False)

    def _rest(self, data: Json) -> Iterator[Restart | Item]:
        """The accepted answer's other items. If a patch has changed or moved one that was given, all come again."""
        final = {(*path, index): item for path, items, _ in _lists(data) for index, item in enumerate(items)}
        if not all(path in final and same(final[path], item) for path, item in self._given.items()):
            self._given = {}
            yield Restart(())
        for path, item in final.items():
            if path not in self._given:
                yield from self._item(data, path, item, is_accepted=True)

    def _item(self, data: Json, path: Path, item: Json, is_accepted: bool) -> Iterator[Item]:
        if (key := path[:-1]) not in self._contracts:
            self._contracts[key] = self._contract_of(data, path)
        contract = self._contracts[key]
        item, _ = contract.mend(self._contract.reread(item))
        sources = None if is_accepted or not contract.has_quoted else self._sources
        verdict = judge_data(item, contract, sources, context=self._context)
        if not verdict.problems:
            self._given[path] = item
            yield Item(FieldPath.of(path), verdict.value)

    def _contract_of(self, data: Json, path: Path) -> Contract[Any]:
        with suppress(ContractError, NameError, TypeError):
            if item_type := _item_type(self._contract.spec, path[:-1]):
                return Contract(item_type).closed()
        outline = self._contract.outline
        return self._contract.for_part(with_definitions(schema_at(outline, data, path), outline))


def _lists(value: Json, path: Path = (), is_open: bool = True) -> Iterator[tuple[Path, list[Json], bool]]:
    """Each with whether its last item may still be growing."""
    if isinstance(value, list):
        yield path, value, is_open
    elif isinstance(value, dict):
        for place, (key, child) in enumerate(value.items(), 1):
            yield from _lists(child, (*path, key), is_open and place == len(value))


def _item_type(spec: Any, path: Path) -> Any:
    """The Python type of a list's items, where the annotations say it plainly."""
    origin, arguments = typing.get_origin(spec), [each for each in typing.get_args(spec) if each is not type(None)]
    if origin is typing.Annotated or (origin in (typing.Union, UnionType) and len(arguments) == 1):
        return _item_type(arguments[0], path)
    if not path:
        return arguments[0] if origin in (list, set, frozenset, Sequence) else None
    if fields := getattr(spec, "model_fields", None):
        hints = {each.alias or name: each.annotation for name, each in fields.items()}
    elif dataclasses.is_dataclass(spec) or hasattr(spec, "__required_keys__"):
        hints = typing.get_type_hints(spec, include_extras=True)
    else:
        hints = spec if isinstance(spec, dict) else {}
    return _item_type(hints[path[0]], path[1:]) if path[0] in hints else None

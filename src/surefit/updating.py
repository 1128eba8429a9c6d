"""Bringing a value that exists up to date: the model gives what changes, and the rest stays exactly."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from surefit.base.errors import ConfigError, InputError, ParseError
from surefit.base.jsontext import Json, Path, Schema, dumps, show, show_path
from surefit.base.paths import FieldPath, leaves, part_at
from surefit.base.problems import Code, Problem, Reason
from surefit.contract import Contract
from surefit.decide.call import CallState
from surefit.decide.conversation import Conversation, FollowUp, Turn
from surefit.decide.inputs import Input
from surefit.decide.judge import Verdict, checked, judge_data
from surefit.decide.plan import CallPlan
from surefit.decide.steps import Flow
from surefit.exchange import Message
from surefit.exchange.outcome import Question
from surefit.schema import QUOTED, Field, resolve, rewrite, with_definitions

_INSTRUCTIONS = (
    "You keep a record up to date. Give only what the input changes or adds, in its own words, and leave out every "
    'field that stays. To erase a field, name it in "{clear}". Null is not for a field that stays, as it may erase it. '
    "For a list, say what to add, change or remove."
)


class _AnyChanges(Contract[Any]):
    """Changes that are not in the form that was asked for may still be plain, and their result is judged whole."""

    def __init__(self, exact: bool) -> None:
        super().__init__({"type": ["object", "array"]}, may_abstain=False)
        self._exact = exact

    @property
    def exact(self) -> bool:
        return self._exact

    def fits(self, data: Json) -> bool:
        """So that a reply is always read in the dialect in which it was asked for."""
        return False


class Updater:
    """Asks under a contract of changes, and holds the changed value to the plan's own."""

    def __init__(self, plan: CallPlan[Any], follow_ups: Sequence[FollowUp]) -> None:
        self._contract, self._follow_ups = plan.contract, follow_ups
        self._outline = outline = rewrite(plan.contract.outline, lambda node: _without(node, QUOTED, "default"))
        root = _single(outline, outline)
        if not (_is_record(root) or "items" in root):
            raise ConfigError("existing= needs a contract for an object or a list.")
        self._clear = "_" * sum(name.lstrip("_") == "clear" for name in root.get("properties", ())) + "clear"
        self._clearable: list[str | None] = []
        """The fields' paths, and None if there is a map, whose keys are not known."""
        schema = self._changes(root, (), ())
        if clearable := self._clearable:
            names = {"type": "string"} if None in clearable else {"type": "string", "enum": clearable}
            schema["properties"] = schema.get("properties", {}) | {self._clear: {"type": "array", "items": names}}
        self._plan = CallPlan(
            _AnyChanges(plan.contract.exact),
            plan.models,
            asked=plan.contract.for_part(with_definitions(schema, outline)),
            instructions=f"{plan.instructions}\n\n{_INSTRUCTIONS.format(clear=self._clear)}".strip(),
            tools=plan.tools,
            max_steps=plan.max_steps,
            retries=plan.retries,
            max_tokens=plan.max_tokens,
            mode=plan.mode,
        )

    def __call__(self, existing: Json, input: Input, row: CallState) -> Flow[Verdict]:
        record = Message("user", f"The record as it stands:\n{dumps(existing)}\n\nThe input:")
        input = replace(input, messages=(record, *input.messages), question=Question.about("update", existing))
        if not row.earlier(input.question):
            self._refuse_unknown_keys(existing, row)
        follow_ups: list[FollowUp] = [*self._follow_ups, partial(self._apply, existing)]
        verdict = yield from Conversation(self._plan, input, row, follow_ups).flow()
        return replace(verdict, draft=existing if verdict.draft is None else verdict.draft)

    def _refuse_unknown_keys(self, existing: Json, row: CallState) -> None:
        """A missing or wrong value may be what the input mends, but no model can mend these."""
        try:
            self._contract.construct(self._contract.reread(existing), row.context)
        except ParseError as error:
            if unknown := [each.path for each in error.problems if each.code == Code.UNKNOWN_KEY]:
                raise InputError(f"existing= has keys that the contract does not: {', '.join(unknown)}.") from None

    def _changes(self, node: Schema, path: Path, within: tuple[int, ...]) -> Schema:
        """The schema of the changes to a part. Null is not offered: many models fill what they leave alone with it."""
        plain = _single(node, self._outline)
        notes = {"description": text} if (text := node.get("description") or plain.get("description")) else {}
        if "items" in plain and "prefixItems" not in plain:
            items = {"type": "array", "items": plain["items"]}
            pair = _record({"old": plain["items"], "new": plain["items"]}) | {"required": ["old", "new"]}
            return _record({"add": items, "change": {"type": "array", "items": pair}, "remove": items}) | notes
        if not _is_record(plain) or id(plain) in within:
            return plain | notes
        fields = {}
        for name, child in plain.get("properties", {}).items():
            fields[name] = self._changes(child, (*path, name), (*within, id(plain)))
            if name not in plain.get("required", ()) or Field(child, self._outline).nullable:
                self._clearable.append(show_path((*path, name)))
        if others := plain.get("additionalProperties"):
            self._clearable.append(None)
        return _record(fields) | {"additionalProperties": others or False} | notes

    def _apply(self, existing: Json, verdict: Verdict, turn: Turn) -> Flow[Verdict]:
        if verdict.problems:
            return replace(verdict, draft=None)
        changes, problems = verdict.data, list[Problem]()
        cleared = changes.get(self._clear) or [] if isinstance(changes, dict) else []
        if isinstance(changes, dict):
            changes = _without(changes, self._clear)
        known = {show_path(path): path for path in _fields(existing)}
        names = [*known, *filter(None, self._clearable)]
        if not (isinstance(cleared, list) and all(name in names for name in cleared)):
            message = f"expected a list of the record's fields, each by its path: {show(list(known), 400)}"
            cleared, problems = [], [Problem(Reason.SCHEMA, message, (self._clear,))]
        edit = _Edit(self._outline, {known[name] for name in cleared if name in known}, self._clear, problems)
        data, repairs = self._contract.mend(edit.applied(self._outline, self._contract.reread(existing), changes, ()))
        whole = judge_data(
            data, self._contract, turn.sources, repairs=verdict.repairs + repairs, context=turn.row.context
        )
        old = {(FieldPath.of(path).field, dumps(leaf)) for path, leaf in leaves(existing)}
        problems += (
            each
            for each in whole.problems
            if each.reason is not Reason.UNGROUNDED
            or (each.path.field, dumps(part_at(data, each.path.steps))) not in old
        )
        whole = yield from checked(replace(whole, problems=tuple(problems)), self._contract, turn.row.context)
        if verdict.attempt and whole.problems:
            turn.row.blame(verdict.attempt, whole.problems)
        return replace(whole, draft=data, attempt=turn.steps[-1])


class _Edit:
    """One reply's changes. Whatever could be meant in two ways is added to `problems`."""

    def __init__(self, outline: Schema, cleared: set[Path], clear: str, problems: list[Problem]) -> None:
        self._outline, self._cleared, self._clear, self._problems = outline, cleared, clear, problems

    def applied(self, node: Schema, old: Json, given: Json, path: Path) -> Json:
        plain = _single(node, self._outline)
        if "items" in plain and "prefixItems" not in plain:
            return self._list(plain["items"], old if isinstance(old, list) else [], given, path)
        if not (_is_record(plain) and isinstance(given, dict)):
            return given
        old, declared = old if isinstance(old, dict) else {}, plain.get("properties", {})
        new = dict(old)
        for name in old | given:
            here, others = (*path, name), plain.get("additionalProperties")
            child = declared.get(name, others if isinstance(others, dict) else {})
            erases = here in self._cleared
            if name in given and given[name] is None and old.get(name) is not None and not erases:
                erases = Field(child, self._outline).nullable and _nulls_erase(given, old.keys() | declared.keys())
                if not erases:
                    self._doubt(
                        f'null is unclear: leave this field out to keep it, or name it in "{self._clear}"', here
                    )
            if given.get(name) is not None:
                value = self.applied(child, None if erases else old.get(name), given[name], here)
                is_idle = isinstance(given[name], dict) and not value and old.get(name) is None  # no change in it
                new |= {} if is_idle else {name: value}
            elif erases and Field(child, self._outline).nullable:
                new[name] = None
            elif erases and isinstance(old[name], list):
                new[name] = []
            elif erases:
                del new[name]
            elif isinstance(old.get(name), dict):
                new[name] = self.applied(child, old[name], {}, here)
        return new

    def _list(self, node: Schema, old: list[Json], given: Json, path: Path) -> Json:
        if isinstance(given, list):
            if Counter(map(_key, old)) <= Counter(map(_key, given)):
                return given
            self._doubt('a list is unclear here: give {"add": [...]}, and "remove" the items that go', path)
            return old
        edits = {name: given.get(name) or [] for name in ("add", "change", "remove")} if isinstance(given, dict) else {}
        pairs = edits.get("change")
        if not (
            edits
            and given.keys() <= edits.keys()
            and all(isinstance(each, list) for each in edits.values())
            and all(isinstance(pair, dict) and pair.keys() == {"old", "new"} for pair in pairs or ())
        ):
            self._doubt('expected lists under "add", "remove" or "change", the last of {"old": ..., "new": ...}', path)
            return old
        places, new = defaultdict[Hashable, list[int]](list), [[item] for item in old]
        for place in reversed(range(len(old))):
            places[_key(old[place])].append(place)
        for item, after in [*((each, []) for each in edits["remove"]), *((p["old"], [p["new"]]) for p in pairs or ())]:
            if found := places[_key(item)]:
                place = found.pop()
                new[place] = [self._changed(node, old[place], each) for each in after]
            else:
                self._doubt(f"the list has no item {show(item)}: copy it exactly as it stands in the record", path)
        return [*(item for items in new for item in items), *edits["add"]]

    def _changed(self, node: Json, old: Json, new: Json) -> Json:
        """An item's new form, in which a field that is left out stays."""
        fields = _single(node, self._outline).get("properties") if isinstance(node, dict) else None
        if not (fields and isinstance(old, dict) and isinstance(new, dict)):
            return new
        return old | {name: self._changed(fields.get(name), old.get(name), each) for name, each in new.items()}

    def _doubt(self, message: str, path: Path) -> None:
        self._problems.append(Problem(Reason.AMBIGUOUS, message, path))


def _nulls_erase(given: dict[str, Json], fields: set[str]) -> bool:
    """A model that names every field, or most of them with several nulls, may write null for "no change"."""
    left_out, nulls = len(fields - given.keys()), sum(each is None for each in given.values())
    return left_out >= (1 if nulls == 1 else len(given))


def _single(node: Schema, outline: Schema) -> Schema:
    """A part's schema without its null, if that leaves one."""
    node = resolve(node, outline)
    options = [each for each in node.get("anyOf", ()) if each.get("type") != "null"]
    if isinstance(types := node.get("type"), list) and types != ["null"]:
        return node | {"type": [each for each in types if each != "null"]} if "null" in types else node
    return _single(options[0], outline) if len(options) == 1 else node | {"anyOf": options} if options else node


def _is_record(node: Schema) -> bool:
    return ("properties" in node or "object" in node.get("type", ())) and not node.keys() & {"anyOf", "oneOf"}


def _record(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _without(members: dict[str, Json], *names: str) -> dict[str, Json]:
    return {name: each for name, each in members.items() if name not in names}


def _key(item: Json) -> Hashable:
    """Equal for items that differ only in null fields, which a dialect may add or drop."""
    if isinstance(item, dict):
        return frozenset((name, _key(each)) for name, each in item.items() if each is not None)
    return tuple(map(_key, item)) if isinstance(item, list) else (isinstance(item, bool), item)


def _fields(value: Json, path: Path = ()) -> Iterator[Path]:
    for name, child in value.items() if isinstance(value, dict) else ():
        yield (*path, name)
        yield from _fields(child, (*path, name))

"""A Python type as a contract. Imported only for one, since pydantic is slow to import."""

import copy
import dataclasses
import functools
import math
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from jsonschema_rs import Validator
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails, PydanticOmit, SchemaError, core_schema

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Path, Schema, show, to_data
from surefit.base.paths import part_at
from surefit.base.problems import Code, Problem, Reason
from surefit.contract.checks import Context, paths_of
from surefit.contract.core_schemas import (
    LEGEND,
    keeping_marks,
    legend,
    parts_of,
    taking_written_choices,
    with_gated_branches,
)
from surefit.contract.hints import as_type
from surefit.contract.validation import UNROUNDED, compile_schema, miss, passes
from surefit.contract.writing import Writer, is_hidden, is_made_anew, is_secret, revealed, writer
from surefit.schema import listed_values, rewrite, subschemas

_OF_OTHER_BRANCHES = ("missing", "extra_forbidden")  # the gate has found the keys right for some branch
_EXACT_IN_FLOATS = {"exclusiveMinimum": -(2**53), "exclusiveMaximum": 2**53}
_KEY_SPELLINGS = {"int": {"pattern": r"^(0|-?[1-9]\d*)$"}, "bool": {"enum": ["true", "false"]}}
_FORMATS = {
    "date_from_datetime_parsing": "date",
    "datetime_from_date_parsing": "iso-date-time",
    "time_parsing": "iso-time",
    "time_delta_parsing": "duration",
    "url_parsing": "uri",
}
_LIMITS = {
    "ge": Code.MINIMUM,
    "le": Code.MAXIMUM,
    "gt": Code.EXCLUSIVE_MINIMUM,
    "lt": Code.EXCLUSIVE_MAXIMUM,
    "multiple_of": Code.MULTIPLE_OF,
    "pattern": Code.PATTERN,
}


class _Generator(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> Schema:
        return keeping_marks(super().generate_inner(schema), schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def enum_schema(self, schema: core_schema.EnumSchema) -> Schema:
        return super().enum_schema(schema) | {LEGEND: legend(schema["members"])}

    def literal_schema(self, schema: core_schema.LiteralSchema) -> Schema:
        return super().literal_schema(schema) | {LEGEND: legend(schema["expected"])}

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> Schema:
        is_aware = schema.get("tz_constraint") == "aware"
        return {"type": "string", "format": "date-time" if is_aware else "iso-date-time"}

    def time_schema(self, schema: core_schema.TimeSchema) -> Schema:
        return {"type": "string", "format": "iso-time"}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        number: Schema = super().decimal_schema(schema)["anyOf"][0]
        return number | {"type": ["number", "string"], "format": "decimal"}


class _GateGenerator(_Generator):
    """Leaves to pydantic what it judges differently: its `\\w` and its URLs take Chinese."""

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        text = super().str_schema(schema)
        return text | {"pattern": ""} if "pattern" in text else text  # matches all, yet shows that it is no free text

    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        return super().int_schema(schema) | {"if": _EXACT_IN_FLOATS, "else": {UNROUNDED: "int"}}

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        return super().float_schema(schema) | {"if": _EXACT_IN_FLOATS, "else": {UNROUNDED: "float"}}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        return _Generator().decimal_schema(schema)  # pydantic makes it from a float's, whose limit it does not share

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        mapping = super().dict_schema(schema)
        kind = schema.get("keys_schema", {"type": "any"})["type"]
        if kind in _KEY_SPELLINGS:  # or "1" and "01" would become one key
            mapping["propertyNames"] = _KEY_SPELLINGS[kind]
        return mapping

    def url_schema(self, schema: core_schema.UrlSchema) -> Schema:
        return {"type": "string", "pattern": ""}

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> Schema:
        return {"type": "string", "pattern": "^-?P"}


class _SecretsGenerator(_Generator):
    """Marks each secret or excluded field `writeOnly`, also one that is hidden from the model."""

    def generate_inner(self, schema: Any) -> Schema:
        try:
            generated = super().generate_inner(schema)
        except PydanticOmit:
            if not any(map(is_secret, parts_of(schema))):
                raise
            return {"writeOnly": True}
        return generated | {"writeOnly": True} if is_secret(schema) else generated


class PythonType:
    def __init__(self, spec: object) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(as_type(spec))
            self._adapter.rebuild()  # raises for a name that is still undefined
            core = taking_written_choices(self._adapter.core_schema)
            self.schema = _generate(_Generator, core)
            self.gate = _generate(_GateGenerator, core)
            """What data must pass before pydantic, which would coerce, sees it."""
        except (PydanticUserError, SchemaError, NameError, TypeError) as error:
            raise ContractError(f"{spec!r} cannot be a contract: {error}") from error
        parts = list(parts_of(core))
        kinds = {part["type"] for part in parts if isinstance(part.get("type"), str)}
        if any(isinstance(path := part.get("validation_alias"), list) and isinstance(path[0], str) for part in parts):
            raise ContractError(f"{spec!r} has an AliasPath, which no JSON Schema can show to a model.")
        self._has_raw_validator = any(map(_is_raw_validator, parts))
        self.takes_context = any(map(_may_read_context, parts))
        self.aliases: dict[str, list[str]] = {}
        """For the name of a field, the keys that it has in any of the classes."""
        for name, alias in (pair for part in parts for pair in _aliases(part)):
            self.aliases.setdefault(name, []).append(alias)
        self._validator = self._adapter.validator
        nodes = list(subschemas(self.gate))
        has_optional_tag = "tagged-union" in kinds and any("default" in node and listed_values(node) for node in nodes)
        if "union" in kinds or has_optional_tag or core is not self._adapter.core_schema:
            self._validator = with_gated_branches(core, functools.partial(_generate, _GateGenerator))
        allows_extras = any("properties" in node and node["additionalProperties"] is not False for node in nodes)
        self._extra: typing.Literal["forbid"] | None = "forbid" if "union" in kinds and not allows_extras else None

    def build(
        self, data: Json, context: Context | None = None, misses: Sequence[Problem] = ()
    ) -> tuple[Any, list[Problem]]:
        """The value of data, or else what is wrong with it: the gate's `misses`, and pydantic's in other parts."""
        details = []
        try:
            own = copy.deepcopy(data) if self._has_raw_validator else data  # it may change what it is given
            # Not strict, since a date comes as text.
            value = self._validator.validate_python(own, strict=False, extra=self._extra, context=context or None)
            if not misses:
                return value, []
        except ValidationError as error:
            details = error.errors(include_url=False)
        except Exception:
            if not misses:  # a validator may well crash on data of the wrong shape
                raise
        meant = [each for each in details if each["type"] not in _OF_OTHER_BRANCHES] or ([] if misses else details)
        faulted = {problem.path.steps for problem in misses}
        around = {path[:length] for path in faulted for length in range(len(path))}
        problems = list(misses)
        for detail in meant:
            path, scope = _path_of(detail, data, self.aliases)
            if scope not in around and not any(path[:length] in faulted for length in range(len(path) + 1)):
                problems += _word(detail, path, part_at(data, path))
        return None, problems

    @functools.cached_property
    def marked(self) -> Schema:
        """The schema with its secret and excluded fields marked. Models are not shown it."""
        return _generate(_SecretsGenerator, taking_written_choices(self._adapter.core_schema))

    @functools.cached_property
    def dump(self) -> Writer:
        return writer(self._adapter.core_schema)

    def as_answer(self, instance: object) -> Json:
        """The data that builds this instance again. If no data is valid, the first that was tried."""
        lasting, gate, writers = self._for_answers
        tried = [write(instance) for write in writers]
        built = [(data, *self.build(data)) for data in tried if passes(gate, data)]
        valid = [(data, value) for data, value, problems in built if not problems]
        for data, value in valid:
            if value == instance or lasting(value) == lasting(instance):
                return data
        if valid:
            raise ValueError(
                f"this {type(instance).__name__} changes when it is written as JSON and read again, as a validator "
                "converts it or a hidden field is set. Give it as plain JSON data, the way a model would answer"
            )
        return tried[0]

    @functools.cached_property
    def _for_answers(self) -> tuple[Writer, Validator, list[Writer]]:
        """A serializer of the user's may undo a validator, or only be for show, so both ways of writing are tried."""
        core = self._adapter.core_schema
        writers = [writer(core, is_hidden), writer(core, is_hidden, plain=True)]
        return writer(core, is_made_anew), compile_schema(self.gate), writers


_type_of_class: Callable[[Any], PythonType] = functools.lru_cache(maxsize=128)(PythonType)


def as_answer(given: object) -> Json:
    """Python values as the JSON data that a model would give for them."""
    if isinstance(given, BaseModel) or dataclasses.is_dataclass(given):
        return _type_of_class(type(given)).as_answer(given)
    if isinstance(given, dict):
        return to_data({key: as_answer(child) for key, child in given.items()})
    if isinstance(given, list | tuple | set | frozenset):
        return [as_answer(child) for child in given]
    return to_data(revealed(given))


def _generate(generator: type[GenerateJsonSchema], core: Any) -> Schema:
    return rewrite(generator().generate(core), _finish)


def _finish(node: Schema) -> Schema:
    if names := node.pop(LEGEND, ""):
        node["description"] = f"{node.get('description', '')}\n{names}".strip()
    if isinstance(node.get("default"), float) and not math.isfinite(node["default"]):
        del node["default"]  # JSON cannot say it
    return node | {"additionalProperties": False} | node if "properties" in node else node


def _is_raw_validator(part: dict[str, Any]) -> bool:
    """Whether this is a validator of the user's that sees data before pydantic does."""
    if part.get("type") not in ("function-before", "function-wrap", "function-plain"):
        return False
    function = part["function"]  # a serializer has the same types, and holds its function bare
    return isinstance(function, dict) and "pydantic." not in str(getattr(function["function"], "__module__", ""))


def _may_read_context(part: dict[str, Any]) -> bool:
    """Whether this is a validator of the user's that takes `info`, and not plainly for something else."""
    function = part.get("function")
    if not isinstance(function, dict) or function.get("type") != "with-info":
        return False
    if "pydantic" in str(getattr(function["function"], "__module__", "")).split(".")[0]:
        return False
    names = getattr(getattr(function["function"], "__code__", None), "co_names", ())
    return "context" in names or {"data", "field_name"}.isdisjoint(names)


def _aliases(part: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each field's name with a key that it is read from, if the part is a class."""
    fields = part.get("fields") if part.get("type") in ("model-fields", "typed-dict", "dataclass-args") else None
    named = fields if isinstance(fields, dict) else {field["name"]: field for field in fields or ()}
    for name, field in named.items():
        alias = field.get("validation_alias") or []
        yield from ((name, key) for key in ([alias] if isinstance(alias, str) else [path[0] for path in alias]))


def _path_of(detail: ErrorDetails, data: Json, aliases: Mapping[str, list[str]]) -> tuple[Path, Path]:
    """Where an error is, and where the outermost union around it is. With no union, the second is the first."""
    path: Path = ()
    unions = []
    for step in detail["loc"]:  # it also names union branches, which are no part of the data
        if isinstance(data, dict):
            step = next((key for key in (step, *aliases.get(str(step), ())) if key in data), step)
        if step in data if isinstance(data, dict) else isinstance(data, list) and step in range(len(data)):
            path, data = (*path, step), data[step]
        else:
            unions.append(path)
    return path, next(iter(unions), path)


def _word(detail: ErrorDetails, path: Path, given: Json) -> list[Problem]:
    kind, context = detail["type"], detail.get("ctx", {})
    if kind in ("value_error", "assertion_error") and "error" in context:
        message = detail["msg"].partition(", ")[2]
        return [Problem(Reason.CHECK, message, path + inner.steps) for inner in paths_of(context["error"])]
    message = f"{detail['msg']}, got {show(given)}"
    if kind in _FORMATS or "valid email address" in detail["msg"]:
        return [miss(path, message, Code.FORMAT, _FORMATS.get(kind, "email"))]
    if limits := [(code, to_data(context[name])) for name, code in _LIMITS.items() if name in context]:
        return [miss(path, message, *limits[0])]
    numbers = [each for each in context.values() if isinstance(each, int)]
    return [miss(path, message, kind, next(iter(numbers), None))]

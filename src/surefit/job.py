"""A job: all that shapes an extractor's outcomes, as plain data and without secrets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from functools import cached_property
from hashlib import sha256 as _sha256
from typing import Any, NamedTuple, Self

from surefit.base.jsontext import Json, Schema, dumps, sha256
from surefit.exchange.outcome import Example

DISPUTES = "disputes"
"""Marks the calibration of a run by which `compare` queues rows."""


class ModelId(NamedTuple):
    name: str
    base_url: str | None = None


class ToolSpec(NamedTuple):
    name: str
    description: str
    parameters: Schema


class Changes(Enum):
    """What a setting has a say in, and so which stored work it makes stale."""

    REQUEST = auto()
    """Every request, so that no stored reply serves."""
    VERDICT = auto()
    """Which questions are asked, or which answers pass. Stored replies are judged again."""
    NOTHING = auto()
    """Neither: the stored outcomes stand."""


def _setting(changes: Changes, default: Any, *, always: bool = False) -> Any:
    """Unless it is `always` stored, it is left out at its default, so that a new setting changes no old digest."""
    return field(default=default, metadata={"changes": changes, "always": always})


@dataclass(frozen=True)
class JobSpec:
    """The one definition of "the same job". The settings are stored, and digested, in this order."""

    schema: Schema
    models: Sequence[ModelId] = ()
    """Empty where the replies were at hand."""
    code: list[str] = field(default_factory=list)
    """The names of the contract's Python type and checks. With any, its schema alone cannot vouch for a value."""
    name: str = ""
    """The task's. Corrections belong to it, whatever the prompt and the model."""
    traits: Sequence[str] = ()
    """Digests of what else shapes the replies, such as parameters and code: the tools', and then each model's."""

    origin: str = field(default="", compare=False)
    """Where the contract was defined, unless the task was given a name. It tells two of one default name apart."""
    former: "JobSpec | None" = field(default=None, compare=False, repr=False)
    """The same job as 0.2.0 named its functions, by which its stored replies are found."""

    instructions: str = _setting(Changes.REQUEST, "", always=True)
    examples: Sequence[Example] = _setting(Changes.REQUEST, (), always=True)
    may_abstain: bool = _setting(Changes.REQUEST, True, always=True)
    tools: Sequence[ToolSpec] = _setting(Changes.REQUEST, ())
    own_instructions: bool = _setting(Changes.REQUEST, False)
    """Whether each call's instructions are made from its context."""
    nearest: int | None = _setting(Changes.REQUEST, None)

    retries: int = _setting(Changes.NOTHING, 0, always=True)
    max_tokens: int | None = _setting(Changes.NOTHING, None, always=True)
    mode: str | None = _setting(Changes.VERDICT, None, always=True)
    """It is in the fingerprint too."""
    max_steps: int | None = _setting(Changes.NOTHING, None)
    token_caps: Sequence[int] = _setting(Changes.NOTHING, ())
    checks: Sequence[str] = _setting(Changes.VERDICT, ())
    """A digest of each."""
    takes_context: bool = _setting(Changes.NOTHING, False)
    tools_take_context: bool = _setting(Changes.NOTHING, False)
    """Whether a row's cells can shape its tools' results, and so its stored replies."""
    split: int | None = _setting(Changes.VERDICT, None)
    calibration: Mapping[str, Json] | None = _setting(Changes.VERDICT, None)
    trial: bool = _setting(Changes.NOTHING, False)
    currency: str = _setting(Changes.NOTHING, "USD")
    ocr: bool = _setting(Changes.VERDICT, False)
    scan: bool = _setting(Changes.VERDICT, False)
    share_corrections: bool = _setting(Changes.NOTHING, False)
    second_opinion: bool = _setting(Changes.VERDICT, False)
    """Whether the last of the models is there to check the others."""
    marked: Mapping[str, Json] | None = _setting(Changes.NOTHING, None)
    """The contract's outline with its secret fields marked, where the schema does not show them all."""

    @cached_property
    def prompt(self) -> dict[str, Json]:
        """The settings that change every request, as they are stored."""
        return self._stored(Changes.REQUEST) if self.models else {}

    @cached_property
    def settings(self) -> dict[str, Json]:
        """The others, as they are stored."""
        return self._stored(Changes.VERDICT, Changes.NOTHING)

    @cached_property
    def fingerprint(self) -> str:
        """Jobs share stored replies if this and `traits` are equal."""
        parts = [self.schema, self.prompt, _plain(self.models), self.mode]
        return "sha256:" + _sha256(dumps(parts).encode(errors="surrogatepass")).hexdigest()

    @property
    def verdict_digest(self) -> str:
        """Equal for jobs that accept the same stored replies. Empty where the user's code has a say in that."""
        return "" if self.code else sha256([self.fingerprint, self._stored(Changes.VERDICT)])

    @property
    def answer_digests(self) -> dict[str, str]:
        """All that decides which answers it gives, by the name that a user knows it under. Calibrations hold them."""
        reading = {name: True for name in ("ocr", "scan") if getattr(self, name)}
        parts = {
            "contract": [self.schema, self.code, self.checks or None],
            "prompt": [self.prompt | reading, self.mode, self.split],
            "model": [_plain(self.models), self.traits],
            "number of retries": self.retries,
        }
        return {name: sha256(part)[:16] for name, part in parts.items()}

    @property
    def queues_disputes(self) -> bool:
        """Whether it holds back the rows on which compared models differ. Its own model was in no doubt."""
        return DISPUTES in (self.calibration or ())

    def options(self) -> dict[str, Any]:
        """The extractor's options that it holds in full."""
        names = "instructions", "examples", "nearest", "retries", "max_tokens", "mode", "split", "ocr", "scan"
        return {name: getattr(self, name) for name in names}

    def to_json(self) -> dict[str, Json]:
        parts = "schema", "prompt", "models", "settings", "code", "name", "traits"
        return {name: _plain(getattr(self, name)) for name in parts}

    @classmethod
    def from_json(cls, data: Mapping[str, Json]) -> Self:
        stored = {**data, **data["prompt"], **data["settings"]}
        given = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
        for name, record in (("models", ModelId), ("examples", Example), ("tools", ToolSpec)):
            if given.get(name):
                given[name] = [record(*map(each.get, record._fields)) for each in given[name]]
        return cls(**given)

    def _stored(self, *changes: Changes) -> dict[str, Json]:
        settings = (
            (each, getattr(self, each.name)) for each in fields(self) if each.metadata.get("changes") in changes
        )
        return {
            each.name: _plain(value)
            for each, value in settings
            if each.metadata["always"] or (value and value != each.default)
        }


def _plain(value: Json) -> Json:
    """With a list's records as objects."""
    if isinstance(value, list | tuple):
        return [each._asdict() if isinstance(each, tuple) else each for each in value]  # type: ignore[attr-defined]
    return value

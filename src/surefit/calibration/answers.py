"""A model's answers, as confidence is worked out from them and as labels mark them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from surefit.base.jsontext import Json, Path
from surefit.calibration.fields import Fields, fields_of
from surefit.exchange.messages import Reply
from surefit.exchange.outcome import Example


@dataclass(frozen=True)
class Evidence:
    """A valid answer, with all that its confidence may depend on."""

    data: Json
    reply: Reply
    text: str
    """The input."""
    readings: Sequence[Json] = ()
    """The data of each further reading; None for one that failed."""

    @classmethod
    def of(cls, data: Json, reply: Reply, texts: Sequence[str], readings: Sequence[Json], keys: Sequence[str]) -> Self:
        """With null for each of the contract's `keys` that was left out, since that too can be wrong."""

        def whole(data: Json) -> Json:
            return dict.fromkeys(keys) | data if isinstance(data, dict) else data

        return cls(whole(data), reply, "\n".join(texts), [whole(reading) for reading in readings])

    @cached_property
    def fields(self) -> Fields:
        return fields_of(self.data)


class MarkedAnswer(NamedTuple):
    answer: Evidence
    wrong: Sequence[Path]
    """Where it differs from its label."""


class MarkedRow(NamedTuple):
    """A labelled row. Models go by their place in the list."""

    label: Example
    answers: dict[int, MarkedAnswer]
    """The valid ones."""
    ended_by: set[int]
    """The models that refused, after which a call goes no further."""

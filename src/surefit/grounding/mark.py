"""The mark on a field whose value must stand in the input."""

from collections.abc import Callable

from surefit.base.jsontext import Schema
from surefit.schema import QUOTED


class Quoted:
    """Marks a field whose value must stand in the input: `Annotated[str, Quoted]`."""

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: object, handler: Callable[[object], Schema]) -> Schema:
        return handler(schema) | {QUOTED: True}

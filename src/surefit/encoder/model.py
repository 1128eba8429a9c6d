"""A trained encoder as a `Model`."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from surefit.base.errors import ConfigError, ContractError
from surefit.base.jsontext import Schema
from surefit.decide.prompt import ABSTENTION_SCHEMA
from surefit.encoder.fields import Field, fields_of
from surefit.exchange import Form, Mode, Reply, Request, Stop
from surefit.local.model import InProcess
from surefit.model import Tell
from surefit.schema import normalize, places

if TYPE_CHECKING:
    from surefit.encoder.engine import Engine

_Meaning = tuple[list[Field], set[tuple[str, str]]]
"""A schema's fields, and what it says of each."""


class EncoderModel(InProcess):
    """A folder in which `train` left an encoder. `device` is torch's name; left out, a GPU if there is one."""

    modes = (Mode.SCHEMA,)
    takes_images = False

    def __init__(self, folder: str | os.PathLike[str], *, device: str | None = None) -> None:
        super().__init__(folder, device=device)
        if not (self.trained and self.trained.fields):
            raise ConfigError(f"{self.source} holds no encoder that surefit trained.")

    @cached_property
    def fields(self) -> list[Field]:
        assert self.trained
        return [Field.from_json(each) for each in self.trained.fields]

    def form(self, mode: Mode, schema: Schema) -> Form:
        return Form(mode, schema)

    def answering(self, request: Request, tell: Tell) -> AbstractContextManager[object]:
        """What the encoder did not learn goes on to the next model. A gateway's client may ask for anything."""
        assert self.trained
        if _asked(request.answer.form) != self._learned:
            tell(Reply(stop=Stop.MODE_REJECTED, detail="it answers only for the schema that it was trained for"))
        elif 0 < self.trained.most_bytes < len(text_of(request).encode(errors="replace")):
            tell(Reply(stop=Stop.INPUT_TOO_LONG, detail="this encoder learned from short texts. Train it on long ones"))
        else:
            return super().answering(request, tell)
        return nullcontext()

    @cached_property
    def _learned(self) -> _Meaning | None:
        assert self.trained
        return _asked(Form(Mode.SCHEMA, normalize(self.trained.schema)))

    def _engine(self) -> "Engine":
        from surefit.encoder.engine import Engine
        from surefit.encoder.network import Network

        network = Network(self.source, self.fields, self.device)
        network.quantize()
        return Engine(network)


def text_of(request: Request) -> str:
    """What a value may be quoted from. Instructions and the assistant's own turns are no part of it."""
    return "\n".join(request.sources or (each.content for each in request.messages if each.role in ("user", "tool")))


@lru_cache(64)
def _asked(form: Form) -> _Meaning | None:
    schema = form.schema
    if len(choices := schema.get("anyOf", ())) == 2 and choices[1] == ABSTENTION_SCHEMA:
        schema = choices[0] | {"$defs": schema.get("$defs", {})}
    said = {(each.path, str(words)) for each in places(schema) if each.path and (words := each.node.get("description"))}
    try:
        return fields_of(schema, is_quoted=True), said
    except ContractError:
        return None

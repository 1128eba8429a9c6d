"""A trained encoder as a `Model`."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from surefit.base.errors import ConfigError, ContractError
from surefit.base.jsontext import Schema
from surefit.decide.prompt import ABSTENTION_SCHEMA
from surefit.encoder.fields import ABSTAINS, Field, fields_of
from surefit.exchange import Form, Mode, Reply, Request, Stop
from surefit.local.model import InProcess
from surefit.model import Tell

if TYPE_CHECKING:
    from surefit.encoder.engine import Engine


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
        """A gateway's client may ask for anything. What the encoder did not learn goes on to the next model."""
        if _asked(request.answer.form) == [field for field in self.fields if field.kind != ABSTAINS]:
            return super().answering(request, tell)
        tell(Reply(stop=Stop.MODE_REJECTED, detail="it answers only for the schema that it was trained for"))
        return nullcontext()

    def _engine(self) -> "Engine":
        from surefit.encoder.engine import Engine
        from surefit.encoder.network import Network

        network = Network(self.source, self.fields, self.device)
        network.quantize()
        return Engine(network)


@lru_cache(64)
def _asked(form: Form) -> list[Field] | None:
    schema = form.schema
    if len(choices := schema.get("anyOf", ())) == 2 and choices[1] == ABSTENTION_SCHEMA:
        schema = choices[0] | {"$defs": schema.get("$defs", {})}
    try:
        return fields_of(schema, is_quoted=True)
    except ContractError:
        return None

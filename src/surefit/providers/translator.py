"""A request as one endpoint's body, and that endpoint's body as a reply. No I/O, and nothing is remembered."""

from dataclasses import replace
from typing import NamedTuple

from surefit.base.jsontext import dumps
from surefit.exchange import Reply, Request, Stop, ToolCall, Usage
from surefit.providers import prices
from surefit.providers.profiles import WIRES, Profile
from surefit.providers.tuning import Tuning
from surefit.providers.wire import Body, Settings, argument_text


class Asked(NamedTuple):
    """What reading a reply needs to know of its request. Plain JSON, as a batch's replies come to a later process."""

    wire: str
    limit: int
    answer: str
    """The name of the answer's tool."""
    turns: int


class Translator:
    def __init__(self, model: str, profile: Profile) -> None:
        self._model, self._profile = model, profile

    def encode(self, request: Request, tuning: Tuning, stream: bool = False) -> tuple[Body, Asked]:
        profile, limit = self._profile, tuning.limit(request.max_tokens)
        parameters = {**profile.mode_parameters.get(request.mode, {}), **profile.parameters}
        parameters = {name: value for name, value in parameters.items() if name not in tuning.dropped}
        settings = Settings(
            self._model, limit, tuning.limit_field, parameters, stream, tuning.context, profile.needs_reasoning
        )
        body = WIRES[profile.wire].encode(_without_system(request) if "system" in tuning.dropped else request, settings)
        if "stream_options" in tuning.dropped:
            body.pop("stream_options", None)
        return body, Asked(profile.wire, limit, request.answer.name, len(request.messages))

    def decode(self, body: Body, asked: Asked) -> Reply:
        wire = WIRES[asked.wire]
        turn, counts = wire.decode(body, asked.limit), wire.counts(body)
        calls = []
        for index, (call_id, name, arguments) in enumerate(turn.calls):
            # No arguments at all is how some servers write a call to a tool that takes none.
            text = argument_text(arguments) or ("" if name == asked.answer else "{}")
            calls.append(ToolCall(str(call_id or f"call_{asked.turns}_{index}"), str(name), text))
        usage = Usage(counts.input, counts.output, prices.cost(self._profile.price_list, self._model, counts))
        if turn.stop is not Stop.COMPLETE:
            return Reply(turn.text, turn.stop, tuple(calls), usage, detail=turn.detail)
        # Kept as text, so that its digits and repeated keys survive the ledger.
        return Reply(turn.text, turn.stop, tuple(calls), usage, dumps(turn.native) if turn.native else None)


def as_bytes(body: Body) -> bytes:
    return dumps(body).encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def _without_system(request: Request) -> Request:
    system, *rest = request.messages
    if system.role != "system":
        return request
    if rest and rest[0].role == "user":
        system = replace(system, content=f"{system.content}\n\n{rest.pop(0).content}")
    return replace(request, messages=(replace(system, role="user"), *rest))

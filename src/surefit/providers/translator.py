"""A request as one endpoint's body, and that endpoint's body as a reply. No I/O, and nothing is remembered."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from pydantic_core import to_json

from surefit.base.jsontext import Json, dumps
from surefit.exchange import Controls, Form, Message, Mode, Reply, Request, Stop, Tool, ToolCall
from surefit.providers.negotiation import CACHING, LOGPROBS, PARALLEL_CALLS, TOOL_CHOICE, Tuning
from surefit.providers.prices import Tariff
from surefit.providers.profiles import WIRES, Profile
from surefit.providers.wire import (
    HINTS,
    MALFORMED,
    NO_CONTROLS,
    UNREADABLE,
    Body,
    Settings,
    argument_text,
    covering,
    loads,
    merged,
    offered,
)


class Asked(NamedTuple):
    """What reading a reply needs to know of its request. Plain JSON, as a batch's replies come to a later process."""

    wire: str
    mode: str
    limit: int
    answer: str
    """The name of the answer's tool."""
    turns: int
    logprobs: bool


class Translator:
    """`has_own_parameters` tells a user's parameters, which every request gets, from surefit's defaults."""

    def __init__(self, model: str, profile: Profile, has_own_parameters: bool = False) -> None:
        self._model, self._profile = model, profile
        self._tariff = Tariff(model, profile.price_list, profile.prices)
        needed = {mode: merged(profile.switches, profile.mode_parameters.get(mode, {})) for mode in Mode}
        self._parameters = {mode: merged(needed[mode], profile.parameters) for mode in Mode}
        self._are_plain = _is_plain(self._parameters)
        self._under_controls = self._parameters if has_own_parameters else needed

    def encode(self, request: Request, tuning: Tuning, stream: bool = False) -> tuple[Body, Asked]:
        profile, limit, extras = self._profile, tuning.limit(request.max_tokens), self.extras(request) - tuning.dropped
        wire = "responses" if tuning.tools_on_responses and offered(request) else profile.wire
        usual = (self._under_controls if request.controls else self._parameters)[request.mode]
        parameters = {name: value for name, value in usual.items() if name not in tuning.dropped}
        parameters = _warmed(parameters, request.temperature)
        controls = _within(request.controls, tuning.dropped) if request.controls else NO_CONTROLS
        if controls.settings:
            parameters = merged(parameters, WIRES[wire].spelled(controls.settings))
            if "random_seed" in profile.parameters and "seed" in parameters:  # Mistral's name for it
                parameters["random_seed"] = parameters.pop("seed")
        if tuning.needs_top_p and parameters.get("temperature") == 0:
            parameters = {"top_p": 1, **parameters}
        settings = Settings(
            model=self._model,
            limit=limit,
            limit_field=tuning.limit_field,
            parameters=parameters,
            stream=stream,
            context=tuning.context,
            needs_reasoning=profile.needs_reasoning,
            logprobs=LOGPROBS in extras,
            caching=profile.caching if CACHING in extras else None,
            controls=controls,
        )
        asked = Asked(wire, request.mode, limit, request.answer.name, len(request.messages), settings.logprobs)
        if not profile.takes_foreign_calls and any(message.tool_calls for message in request.messages):
            request = replace(request, messages=tuple(_with_foreign_calls_in_words(request)))
        if request.controls and wire != "chat":
            request = replace(request, messages=tuple(map(_with_name_in_words, request.messages)))
        if "system" in tuning.dropped:
            request = _without_system(request)
        if tuning.is_loose:
            request = replace(request, answer=_loosened(request.answer), tools=tuple(map(_loosened, request.tools)))
        body = WIRES[wire].encode(request, settings)
        if "stream_options" in tuning.dropped:
            body.pop("stream_options", None)
        return body, asked

    def written(self, body: Body, request: Request) -> bytes:
        """As `as_bytes`, but for most requests in a quarter of the time. The fast encoder would quote a Decimal."""
        has_history = any(message.tool_calls or message.native for message in request.messages)
        is_usual = self._are_plain and not (has_history or request.tools or request.controls)
        if is_usual and _has_plain_schema(request.answer.form):
            with suppress(ValueError):  # a lone surrogate
                return to_json(body)
        return as_bytes(body)

    def extras(self, request: Request) -> set[str]:
        """What would go with `request` that its answer can do without."""
        caching, extras = self._profile.caching, set()
        if request.logprobs and WIRES[self._profile.wire].has_logprobs:
            extras.add(LOGPROBS)
        if caching == "breakpoint" or (caching and (request.shared or request.tools)):
            extras.add(CACHING)
        return extras

    def decode(self, body: Body, asked: Asked, is_batched: bool = False, has_controls: bool = False) -> Reply:
        wire = WIRES[asked.wire]
        turn, usage = wire.decode(body, asked.limit), self._tariff.usage(wire.counts(body), is_batched)
        calls, reasoning = [], turn.thought if has_controls else ""
        if turn.at_stop_word and has_controls:
            turn = turn._replace(stop=Stop.COMPLETE)
        for index, (call_id, name, arguments) in enumerate(turn.calls):
            # No arguments at all is how some servers write a call to a tool that takes none.
            text = argument_text(arguments) or ("" if name == asked.answer else "{}")
            own = os.urandom(12).hex() if has_controls else f"{asked.turns}_{index}"  # a gateway has many chats
            calls.append(ToolCall(str(call_id or f"call_{own}"), str(name), text))
        if turn.stop is not Stop.COMPLETE:
            said = turn.text, turn.stop, tuple(calls), usage
            return Reply(*said, detail=turn.detail, invalid=turn.invalid, reasoning=reasoning)
        is_masked = asked.mode in (Mode.SCHEMA, Mode.JSON) and asked.wire in ("chat", "ollama")
        if is_masked and not (turn.text.strip() or calls) and _is_json(turn.thought):
            # The mask allowed no end of thinking, so the server filed the whole output as reasoning.
            turn, reasoning = turn._replace(text=turn.thought, native=None), ""
        # Kept as text, so that its digits and repeated keys survive the ledger.
        native = dumps(turn.native) if turn.native else None
        reply = Reply(turn.text, turn.stop, tuple(calls), usage, native, reasoning=reasoning)
        if asked.logprobs:
            with suppress(*MALFORMED):  # odd ones must not cost the answer
                return replace(reply, tokens=covering(reply.raw, wire.logprobs(body)))
        return reply


def as_bytes(body: Body) -> bytes:
    return dumps(body).encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def _is_plain(data: Json) -> bool:
    with suppress(TypeError, ValueError):
        return bool(json.dumps(data, allow_nan=False))
    return False


@lru_cache(maxsize=256)
def _has_plain_schema(form: Form) -> bool:
    return _is_plain(form.schema)


def _within(controls: Controls, dropped: frozenset[str]) -> Controls:
    """Without what the provider has refused and a request can spare."""
    if not dropped:
        return controls
    settings = {name: value for name, value in controls.settings.items() if name not in HINTS or name not in dropped}
    if TOOL_CHOICE in dropped:
        controls = replace(controls, tool_choice="auto", forced_tool="")
    return replace(
        controls, settings=settings, parallel_calls=None if PARALLEL_CALLS in dropped else controls.parallel_calls
    )


def _with_name_in_words(message: Message) -> Message:
    """Only Chat Completions has a field for who speaks."""
    return _led_by(f"{message.name}: ", message) if message.name and message.role == "user" else message


def _led_by(lead: str, message: Message) -> Message:
    """An image amid the text keeps its place there."""
    images = tuple(replace(image, offset=image.offset and image.offset + len(lead)) for image in message.images)
    return replace(message, content=lead + message.content, images=images)


def _warmed(parameters: Body, temperature: float | None) -> Body:
    """A model that is sent no temperature samples anyway. A seed would make all further readings one."""
    if temperature is None:
        return parameters
    unseeded = {name: value for name, value in parameters.items() if name not in ("seed", "random_seed")}
    return unseeded | {"temperature": temperature} if "temperature" in parameters else unseeded


def _is_json(text: str) -> bool:
    with suppress(*UNREADABLE):
        return isinstance(loads(text), dict | list)
    return False


def _loosened(tool: Tool) -> Tool:
    return replace(tool, form=replace(tool.form, strict=False))


def _without_system(request: Request) -> Request:
    system, *rest = request.messages
    if system.role != "system":
        return request
    if not rest or rest[0].role != "user":
        return replace(request, messages=(replace(system, role="user"), *rest))
    first = _led_by(f"{system.content}\n\n", rest[0])
    return replace(request, messages=(first, *rest[1:]), shared=max(request.shared - 1, 0))


def _with_foreign_calls_in_words(request: Request) -> list[Message]:
    """A history's calls to tools that are not on offer, and their results, as part of the user's turn."""
    names, foreign = {tool.name for tool in offered(request)}, set[ToolCall]()
    turns: list[Message] = []
    for message in request.messages:
        is_ours = (names and message.native) or names.issuperset(call.name for call in message.tool_calls)
        if not is_ours:
            foreign.update(message.tool_calls)
            if not message.content.strip():
                continue
            message = Message("assistant", message.content)
        elif (call := message.answers) and call in foreign:
            message = Message("user", f"Result of {call.name}({call.arguments}):\n{message.content}")
        if turns and turns[-1].role == message.role == "user":  # many chat templates take no two in a row
            last = turns.pop()
            message = _led_by(f"{last.content}\n\n", message)
            message = Message("user", message.content, images=last.images + message.images)
        turns.append(message)
    return turns

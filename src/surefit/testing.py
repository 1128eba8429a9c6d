"""Models for tests: one that follows a script, and one that spoils another's replies."""

import json
import random
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json, Schema, dumps
from surefit.exchange import Form, Mode, Reply, Request, Stop, ToolCall
from surefit.model import Model
from surefit.runtime.models import ModelLike, Wrapper, resolve_model

__all__ = ["FAULTS", "REPAIRABLE", "Faulty", "Reply", "Scripted", "Stop", "calls"]


class Scripted(Model):
    """Gives its replies in order: text, JSON data or a `Reply`. `requests` keeps what it was asked."""

    name = "testing:scripted"
    modes = (Mode.PROMPT, Mode.AGENT)
    takes_images = True

    def __init__(self, *replies: object) -> None:
        self.requests: list[Request] = []
        self._replies = [_as_reply(reply) for reply in replies]
        self.traits = [[reply.raw, reply.stop, *(call.name for call in reply.tool_calls)] for reply in self._replies]

    def send(self, request: Request) -> Reply:
        self.requests.append(request)
        if not self._replies:
            raise AssertionError(f"The script has no reply for request {len(self.requests)}.")
        return self._replies.pop(0)

    def stream(self, request: Request) -> Generator[str | Reply]:
        reply = self.send(request)
        yield from (*reply.text, reply)


def calls(*uses: tuple[str, object]) -> Reply:
    """A reply that calls tools, each given as its name and its arguments."""
    made = (ToolCall(f"call_{number}", name, _as_reply(given).text) for number, (name, given) in enumerate(uses))
    return Reply(tool_calls=tuple(made))


def _as_reply(given: object) -> Reply:
    return given if isinstance(given, Reply) else Reply(given if isinstance(given, str) else dumps(given))


class _Digits(str):
    """A number, kept as the model wrote it."""


def _write(
    data: Json,
    comma: str = ", ",
    colon: str = ": ",
    last: str = "",
    key: Callable[[str], str] = dumps,
    scalar: Callable[[Json], str] = dumps,
) -> str:
    def write(value: Json) -> str:
        if isinstance(value, dict):
            members = comma.join(key(name) + colon + write(item) for name, item in value.items())
            return "{" + (members and members + last) + "}"
        if isinstance(value, list):
            items = ", ".join(map(write, value))
            return "[" + (items and items + last) + "]"
        return str(value) if isinstance(value, _Digits) else scalar(value)

    return write(data)


def _quoted_with(opening: str, closing: str) -> Callable[[Json], str]:
    def quote(value: Json) -> str:
        is_plain = isinstance(value, str) and not set(dumps(value)) & {opening, closing, "\\"}
        return f"{opening}{value}{closing}" if is_plain else dumps(value)

    return quote


def _drift(data: Json) -> Json:
    """Numbers and booleans as text, as in "23"."""
    if isinstance(data, dict):
        return {name: _drift(item) for name, item in data.items()}
    if isinstance(data, list):
        return [_drift(item) for item in data]
    return str(data) if isinstance(data, _Digits | bool) else data


_REWRITES: dict[str, Callable[[Json], str]] = {
    "fence": lambda data: f"```json\n{_write(data)}\n```",
    "prose": lambda data: f"Sure, here it is: {_write(data)} Anything else?",
    "reasoning": lambda data: f'<think>Perhaps {{"draft": 1}}?</think>{_write(data)}',
    "invisible": lambda data: "\ufeff" + _write(data, colon=":\u200b"),
    "double_encoding": lambda data: dumps(_write(data)),
    "trailing_comma": lambda data: _write(data, last=","),
    "missing_comma": lambda data: _write(data, comma="\n"),
    "full_width": lambda data: _write(data, comma="，", colon="："),
    "comment": lambda data: _write(data, colon=": /* note */ "),
    "single_quotes": lambda data: _write(data, key=_quoted_with("'", "'"), scalar=_quoted_with("'", "'")),
    "curly_quotes": lambda data: _write(data, key=_quoted_with("“", "”"), scalar=_quoted_with("“", "”")),
    "bare_keys": lambda data: _write(data, key=lambda name: name if name.isidentifier() else dumps(name)),
    "python_literals": lambda data: _write(data, scalar=lambda it: dumps(it) if isinstance(it, str) else repr(it)),
    "type_drift": lambda data: _write(_drift(data)),
}
REPAIRABLE = tuple(fault for fault in _REWRITES if fault != "type_drift")
FAULTS = (*_REWRITES, "truncation", "refusal", "rate_limit")


class Faulty(Wrapper):
    """Spoils a share `rate` of another model's replies. `injected` counts the faults by kind.

    The seed, the request and how often it has been seen pick the fault, so the order of calls does not matter.
    """

    def __init__(self, model: ModelLike, rate: float, seed: int = 0, faults: Iterable[str] = FAULTS) -> None:
        self.model, self.rate, self.seed, self.faults = resolve_model(model), rate, seed, tuple(faults)
        if not (0 <= rate <= 1 and self.faults and set(self.faults) <= set(FAULTS)):
            raise ContractError(f"rate must be from 0 to 1, and faults some of: {', '.join(FAULTS)}.")
        self.name = f"{self.model.name} with faults at {rate}, seed {seed}"
        self.base_url, self.modes, self.concurrency = self.model.base_url, self.model.modes, self.model.concurrency
        self.max_output_tokens, self.thinking_tokens = self.model.max_output_tokens, self.model.thinking_tokens
        self.takes_images, self.own_traits = self.model.takes_images, self.faults
        self.trained = self.model.trained
        self.injected: Counter[str] = Counter()
        self._seen: Counter[int] = Counter()

    def form(self, mode: Mode, schema: Schema) -> Form | None:
        return self.model.form(mode, schema)

    def has_rejected(self, form: Form) -> bool:
        return self.model.has_rejected(form)

    def send(self, request: Request) -> Reply:
        return self._spoil(request, self.model.send(request))

    async def asend(self, request: Request) -> Reply:
        return self._spoil(request, await self.model.asend(request))

    def _spoil(self, request: Request, reply: Reply) -> Reply:
        asked = zlib.crc32(repr([message.content for message in request.messages]).encode())
        with _counting:
            self._seen[asked] += 1
            dice = random.Random(f"{self.seed} {asked} {self._seen[asked]}")
            if reply.stop is Stop.COMPLETE and dice.random() < self.rate:
                for fault in dice.sample(self.faults, len(self.faults)):
                    if spoiled := _inject(fault, reply, dice):
                        self.injected[fault] += 1
                        return spoiled
        return reply


_counting = threading.Lock()


def _inject(fault: str, reply: Reply, dice: random.Random) -> Reply | None:
    """The reply with the fault, or None where the fault would change nothing."""
    if fault == "refusal":
        return Reply("I can't help with that.", Stop.REFUSED, usage=reply.usage)
    if fault == "rate_limit":
        return Reply(stop=Stop.RATE_LIMITED, detail="429, injected", wait=0.001)
    text = reply.tool_calls[0].arguments if reply.tool_calls else reply.text
    if fault == "truncation":
        return Reply(text[: dice.randrange(len(text) or 1)], Stop.LENGTH, usage=reply.usage)
    try:
        data = json.loads(text, parse_int=_Digits, parse_float=_Digits)
    except ValueError:
        return None
    if not isinstance(data, dict | list) or (text := _REWRITES[fault](data)) == _write(data):
        return None
    if reply.tool_calls:
        first, *others = reply.tool_calls
        return replace(reply, tool_calls=(replace(first, arguments=text), *others), tokens=())
    return replace(reply, text=text, tokens=())

"""A streamed response. Plain text goes out as it comes; an answer or a tool call, only once it is valid."""

import re
import time
from collections.abc import Hashable
from contextlib import aclosing

from aiohttp import web

from surefit.decide.steps import Send
from surefit.exchange import Reply, Stop, Thought, Usage
from surefit.exchange.outcome import Attempt
from surefit.gateway.limits import Refusal
from surefit.gateway.protocol import Protocol
from surefit.gateway.turn import Turn
from surefit.runtime.senders import Sender

STATUS_HEADER = "x-surefit-status"

_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_OPENING = re.compile(r"[<{\[`]")
_CALL_AS_TEXT = re.compile(
    r"""<[|｜]?\s*(tool|function|invoke|minimax|python_tag|dsml)|\[tool|(```\w*)?[\s\[]*\{\s*["']\w+["']\s*:""", re.I
)
_LOOKAHEAD = 32


class Stream(Sender):
    """The last of a request's senders: it takes the model's reply as a stream, and passes on what may go at once."""

    def __init__(self, http: web.BaseRequest, protocol: Protocol, turn: Turn) -> None:
        self._http, self._protocol, self._turn = http, protocol, turn
        self.response = web.StreamResponse(headers=_HEADERS)
        self._has_thought = False

    async def send(self, send: Send, endpoint: Hashable) -> Attempt:
        turn, model, started = self._turn, self._turn.models[send.rank], time.perf_counter()
        is_live = turn.plan.takes_text and not send.request.answer.name and not turn.has_spoken
        screen = _Screen() if turn.plan.callable else None
        reply = Reply(stop=Stop.BROKEN)
        async with aclosing(model.astream(send.request)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Reply):
                    reply = piece
                elif is_live and piece:
                    for passed in screen.passed(piece) if screen else [piece]:
                        self._protocol.model = self._protocol.model if turn.has_spoken else model.name
                        await self._write(self._piece(passed))
        return send.attempt(reply, time.perf_counter() - started)

    async def end(self, usage: Usage) -> web.StreamResponse:
        answer, sent, data = self._turn.answer, "".join(self._turn.said), b""
        if answer.reasoning and not self._has_thought:
            data += self._piece(Thought(answer.reasoning))
        rest = answer.text.removeprefix(sent)
        if rest or not (sent or answer.calls or answer.refusal):
            data += self._piece(rest)
        await self._write(data + self._begun() + b"".join(self._protocol.end(answer, usage)), is_last=True)
        return self.response

    async def fail(self, refusal: Refusal) -> web.StreamResponse:
        await self._write(self._protocol.failure(refusal), is_last=True)
        return self.response

    def _begun(self) -> bytes:
        if self._turn.has_spoken:
            return b""
        self._turn.has_spoken = True
        self.response.headers[STATUS_HEADER] = self._turn.status
        return self._protocol.begin()

    def _piece(self, text: str) -> bytes:
        if isinstance(text, Thought):
            self._has_thought = True
        else:
            self._turn.said.append(text)
        return self._begun() + self._protocol.piece(text)

    async def _write(self, data: bytes, is_last: bool = False) -> None:
        await self.response.prepare(self._http)
        await (self.response.write_eof(data) if is_last else self.response.write(data))


class _Screen:
    """Where tools are on offer: holds back reasoning until there are words, and all from what looks like a call."""

    def __init__(self) -> None:
        self._thoughts: list[str] = []
        self._held = ""
        self._has_words = self._is_shut = False

    def passed(self, piece: str) -> list[str]:
        if isinstance(piece, Thought):
            self._thoughts.append(piece)
            return []
        if self._is_shut:
            return []
        held, end = self._held + piece, None
        for opening in _OPENING.finditer(held):
            self._is_shut = bool(_CALL_AS_TEXT.match(held, opening.start(), opening.start() + _LOOKAHEAD))
            if self._is_shut or len(held) - opening.start() < _LOOKAHEAD:
                end = opening.start()
                break
        text = held[:end]
        self._has_words = self._has_words or bool(text.strip())
        if not (self._has_words and text):
            self._held = held
            return []
        self._held, thought, self._thoughts = held[len(text) :], "".join(self._thoughts), []
        return [Thought(thought), text] if thought else [text]

"""A loopback server that plays a script in whichever wire format it is asked, and enforces that format's rules."""

import json
import selectors
import sys
import threading
import time
import traceback
from collections import deque
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from typing import NamedTuple

from tests.providers import formats
from tests.providers.formats import Refusal, Say


@dataclass
class Raw:
    """A response as bytes. `end` is "clean", "drop" (the connection breaks) or "hang" (until the client leaves)."""

    data: bytes
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})
    end: str = "clean"


@dataclass
class Cut:
    """A streamed reply of which only `events[:keep]` arrive, then the events `then`."""

    say: Say
    keep: int
    then: tuple = ()
    end: str = "clean"


class Received(NamedTuple):
    path: str
    headers: dict
    body: dict
    data: bytes
    port: int


def error(status, body, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Raw(json.dumps(body).encode(), status, {"Content-Type": "application/json", **headers})


def openai_error(status, message, **fields):
    return error(status, {"error": {"message": message, "type": "invalid_request_error", **fields}})


class Fake(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.refusals = [], []
        self.vendor = "openai"
        self.intercept = lambda body: None
        """May return a response to give instead of the script's next."""
        self.capabilities = ["completion", "vision"]
        self.cuts = ()
        """Where to split a response, as fractions of its length."""
        self.left = threading.Event()
        self.script()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *steps):
        """The next responses; the last one repeats. A string is the answer, given in whichever way it was asked for."""
        self._steps = deque(steps)

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def respond(self, request):
        if request.path.endswith("/api/show"):
            return error(200, {"capabilities": self.capabilities})
        self.requests.append(request)
        wire = formats.by_path(request.path)
        if not (step := self.intercept(request.body)):
            try:
                wire.check(request, self.vendor)
            except Refusal as refusal:
                self.refusals.append(str(refusal))
                return error(400, wire.error(str(refusal)))
            step = self._steps.popleft() if len(self._steps) > 1 else self._steps[0]
        step = step(request.body) if callable(step) else step
        if isinstance(step, Raw):
            return step
        if isinstance(step, str):
            step = Say(calls=[("final_answer", step)]) if request.body.get("tools") else Say(step)
        if isinstance(step, Cut):
            return replace(stream(wire, [*wire.events(step.say)[: step.keep], *step.then], False), end=step.end)
        if request.body.get("stream") or "alt=sse" in request.path:
            return stream(wire, wire.events(step), True)
        return Raw(formats.write(wire.body(step)))

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a client may leave whenever it likes
            self.refusals.append(traceback.format_exc())


def stream(wire, events, whole):
    if wire is formats.Ollama:
        return Raw(b"".join(formats.write(e) + b"\n" for e in events), headers={"Content-Type": "application/x-ndjson"})
    if wire is formats.Anthropic:
        events = [{"type": "ping"}, *events]
    names = [f"event: {event['type']}\r\n".encode() if "type" in event else b"" for event in events]
    lines = [b"%bdata: %b\r\n\r\n" % (name, formats.write(e)) for name, e in zip(names, events, strict=True)]
    done = [b"data: [DONE]\n\n"] if whole and wire is formats.Chat else []
    return Raw(b"".join([b": keep-alive\n\n", *lines, *done]), headers={"Content-Type": "text/event-stream"})


def _hears_from(connection):
    with selectors.DefaultSelector() as selector:  # select() takes no descriptor above 1,023
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(20))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond(Received(self.path, headers, json.loads(data), data, self.client_address[1]))
        self.send_response(response.status)
        for name, value in {**response.headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        size = len(response.data)
        for start, end in pairwise(sorted({0, size, *(int(size * cut) for cut in self.server.cuts)})):
            if start:
                time.sleep(0.001)  # so that the client reads the chunks apart
            self.wfile.write(b"%x\r\n%b\r\n" % (end - start, response.data[start:end]))
        self.close_connection = response.end != "clean"
        if response.end == "clean":
            self.wfile.write(b"0\r\n\r\n")
        elif response.end == "hang" and _hears_from(self.connection):
            self.server.left.set()

    def log_message(self, *args):
        pass

"""A gateway on loopback, and what its tests ask of it."""

import asyncio
import http.client
import json
import queue
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import openai

from surefit.gateway import Gateway, listening
from surefit.ledger import Ledger
from surefit.providers import transport

KEY = "the-gateway-key"
CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"

WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "temperature": {"type": "number"}},
    "required": ["city", "temperature"],
}
REFUND = {
    "type": "object",
    "properties": {"order": {"type": "string", "pattern": "^A-[0-9]+$"}, "amount": {"type": "number"}},
    "required": ["order", "amount"],
    "additionalProperties": False,
}
GOOD_CALL, BAD_CALL = ("refund", '{"order": "A-1", "amount": 19.90}'), ("refund", '{"order": "1", "amount": 5}')
ASKED = [{"role": "user", "content": "杭州今天多云，23度"}]


def schema_format(schema=WEATHER, name="weather"):
    return {"type": "json_schema", "json_schema": {"name": name, "schema": schema}}


def tool(name="refund", parameters=REFUND):
    return {"type": "function", "function": {"name": name, "description": "Does it.", "parameters": parameters}}


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def error(self):
        return self.json["error"]

    @property
    def message(self):
        assert self.status == 200, self.data
        return self.json["choices"][0]["message"]

    @property
    def events(self):
        lines = (line.removeprefix("data: ") for line in self.data.decode().split("\n") if line.startswith("data: "))
        return [json.loads(line) for line in lines if line != "[DONE]"]

    @property
    def streamed_text(self):
        return "".join(choice["delta"].get("content", "") for each in self.events for choice in each.get("choices", ()))


class Client:
    def __init__(self, port, key=KEY, gateway=None):
        self.port, self.key, self.gateway = port, key, gateway

    @cached_property
    def sdk(self):
        return openai.OpenAI(base_url=f"http://127.0.0.1:{self.port}/v1", api_key=self.key)

    def begin(self, path, body=None, headers=None, method=None):
        """The connection, with the request sent."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        headers = {"Authorization": f"Bearer {self.key}", **(headers or {})}
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        return connection

    def send(self, *arguments, **options):
        return self.finish(self.begin(*arguments, **options))

    @staticmethod
    def finish(connection):
        response = connection.getresponse()
        try:
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def chat(self, headers=None, **fields):
        return self.send(CHAT, {"model": "auto", "messages": ASKED, **fields}, headers)

    def respond(self, **fields):
        return self.send(RESPONSES, {"model": "auto", "input": ASKED, **fields})

    def metrics(self):
        lines = (line.rpartition(" ") for line in self.send("/metrics").data.decode().splitlines() if line[0] != "#")
        return {name: float(value) for name, _, value in lines}


@contextmanager
def serving(models, path, **options):
    with Ledger(path) as ledger:
        gateway, ports, stop = Gateway(models, ledger, KEY, **options), queue.Queue(), asyncio.Event()

        async def serve():
            async with listening(gateway, "127.0.0.1", 0) as port:
                ports.put(port)
                await stop.wait()

        async def stop_serving():
            stop.set()

        def end():
            """Drain the gateway, so that its ledger is complete."""
            transport.wait(stop_serving())
            served.result()

        served = transport.start(serve())
        client = Client(ports.get(timeout=10), gateway=gateway)
        client.stop = end
        try:
            yield client
        finally:
            end()

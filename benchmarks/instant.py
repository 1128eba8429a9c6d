"""An OpenAI-compatible server on loopback that answers at once, and the job that the benchmarks give it."""

import asyncio
import csv
import json
import multiprocessing
import re
import socket
from contextlib import contextmanager
from functools import cache

from pydantic import BaseModel, Field

WEATHER = {"city": "杭州", "weather": "多云", "temperature": 23.5}
USAGE = {"prompt_tokens": 150, "completion_tokens": 25, "total_tokens": 175}
PIECE = 4  # characters of a streamed answer, about a token


class Weather(BaseModel):
    city: str = Field(description="City name")
    weather: str = Field(description="The sky, in a word")
    temperature: float = Field(gt=-100, lt=100, description="Degrees Celsius")


def text(number):
    return f"第{number}条：杭州今天多云，23.5度，东南风三级，傍晚可能有小雨。"


def write_rows(path, count):
    rows = ({"id": f"r{number}", "text": text(number)} for number in range(count))
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.DictWriter(file, ["id", "text"])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return path


@cache
def response(items, as_call, streamed):
    """One `Weather`, or a list of so many `items`."""
    answer = json.dumps({"days": [WEATHER] * int(items)} if items else WEATHER, ensure_ascii=False)
    head = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    if streamed:
        choices = [{"delta": {"content": answer[at : at + PIECE]}} for at in range(0, len(answer), PIECE)]
        events = [*(head | {"choices": [each]} for each in [*choices, {"delta": {}, "finish_reason": "stop"}])]
        kind, body = "text/event-stream", "".join(f"data: {each}\n\n" for each in [*map(json.dumps, events), "[DONE]"])
    else:
        call = {"id": "1", "type": "function", "function": {"name": "Weather", "arguments": answer}}
        message = {"role": "assistant"} | ({"content": None, "tool_calls": [call]} if as_call else {"content": answer})
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        kind, body = "application/json", json.dumps(head | {"choices": [choice], "usage": USAGE})
    return f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


class Server(asyncio.Protocol):
    """As little as can answer, so that the clients are what is measured. Under URL/N, it answers with N items."""

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, found, body = self.received.partition(b"\r\n\r\n")
        if found and len(body) == int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            self.received, items = b"", re.match(rb"POST /v1/(\d*)", head)[1]
            self.transport.write(response(items, b'"tools"' in body, b'"stream"' in body))


def serve(listener):
    async def forever():
        server = await asyncio.get_running_loop().create_server(Server, sock=listener)
        await server.serve_forever()

    asyncio.run(forever())


@contextmanager
def server():
    """Its URL. It is a process of its own, so its CPU is not counted."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=serve, args=(listener,), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.terminate()

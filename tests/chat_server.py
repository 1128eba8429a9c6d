"""A Chat Completions server on loopback that answers as a test tells it to."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()
"""Close the connection with no response."""


@dataclass
class Response:
    body: dict
    status: int = 200
    headers: dict = field(default_factory=dict)


def completion(content=None, finish_reason="stop", tool_arguments=(), **message):
    calls = [
        {"id": f"call_{number}", "type": "function", "function": {"name": "final_answer", "arguments": arguments}}
        for number, arguments in enumerate(tool_arguments)
    ]
    message |= {"role": "assistant", "content": content} | ({"tool_calls": calls} if calls else {})
    usage = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Response(
        {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    )


def error(status, message, headers=None, **details):
    return Response({"error": {"message": message, **details}}, status, headers or {})


class ChatServer(ThreadingHTTPServer):
    """An answer is text, JSON data, a `Response` or `DROP`. Give them to `script`, or set `answer` to a function."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.keys = set()
        self.script()

    def script(self, *answers):
        remaining = list(answers)
        self.answer = lambda body: remaining.pop(0) if remaining else error(401, "the script has run out")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up when they are cancelled or killed."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.keys.add(self.headers["Authorization"])
        answer = self.server.answer(body)
        if answer is DROP:
            self.close_connection = True
            return
        if not isinstance(answer, Response):
            answer = completion(answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False))
        payload = json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(payload),
            **answer.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass

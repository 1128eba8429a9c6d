"""A Chat Completions server whose model refunds an order, gives a receipt, and garbles every third reply."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle

REFUND = {"order": "A-1042", "amount": 19.9}
RECEIPT = {"order": "A-1042", "refunded": True, "city": "杭州"}
RESULT = "refund R-77 made"
WORDS = "Your refund is on its way."

GARBLES = (
    lambda value: json.dumps(dict(list(value.items())[1:])),
    lambda value: json.dumps(value)[:-9],
    lambda value: json.dumps(value | {"order": 1042}),
    lambda value: "Let me think about that order.",
)


class Garbler(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.garbled = {"call": 0, "answer": 0}
        self._replies, self._garbles = count(), cycle(GARBLES)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def message(self, body):
        names = [tool["function"]["name"] for tool in body.get("tools", ())]
        others = [name for name in names if name != "refund"]  # how a client or the gateway asks for the answer
        is_bad, message = next(self._replies) % 3 == 0, {"role": "assistant", "reasoning_content": "Hm."}
        if "refund" in names and RESULT not in json.dumps(body["messages"]):
            kind, name, value, message["content"] = "call", "refund", REFUND, "One moment."
        elif others or "response_format" in body:
            kind, name, value = "answer", next(iter(others), None), RECEIPT
        else:
            return message | {"content": WORDS}
        self.garbled[kind] += is_bad
        text = next(self._garbles)(value) if is_bad else json.dumps(value, ensure_ascii=False)
        call = {"index": 0, "id": "call_0", "type": "function", "function": {"name": name, "arguments": text}}
        return message | ({"tool_calls": [call]} if name else {"content": text})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = self.server.message(body)
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        head = {"id": "1", "created": 1, "model": "m", "object": "chat.completion"}
        head["usage"] = {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}
        if body.get("stream"):
            data = f"data: {json.dumps(head | {'choices': [choice | {'delta': message}]})}\n\ndata: [DONE]\n\n"
        else:
            data = json.dumps(head | {"choices": [choice | {"message": message}]})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if body.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write(data.encode())

    def log_message(self, *arguments):
        pass

"""The three batch APIs on loopback. They enforce the documented rules, and speak in the SDKs' own types."""

import email
import itertools
import json
import re
import sys
import threading
import traceback
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from anthropic.types import messages as anthropic
from google.genai import batches as gemini_batches
from google.genai import types as gemini
from openai import types as openai

from tests.providers import formats, sdk_types
from tests.providers.formats import FORMATS, Say, require

PAGE = 2
"""So short that every search has to turn pages."""


@dataclass
class Batch:
    id: str
    wire: str
    lines: dict
    """Each request's body by its id."""
    more: dict
    polls: int = 0
    state: str = "running"
    is_deleted: bool = False
    results: list = field(default_factory=list)
    """Each line's id, status and body, not in the input's order. No status means that it was not processed."""


class Provider(ThreadingHTTPServer):
    """`answer(body)` gives a text, a `Say`, a status with an error's message, or None to leave the line unprocessed."""

    daemon_threads = True

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer, self.vendor, self.key = answer, "openai", "sk-secret-key"
        self.reply = lambda wire, body, say: FORMATS[wire].body(say)
        self.files, self.batches, self.billed, self.faults, self.live = {}, {}, [], [], []
        self.polls_needed, self.ending, self.most_waiting = 2, "completed", 50_000
        self.before = self.after = lambda method, path: None
        """Either may give a status and a body to answer with instead."""
        self._numbers = itertools.count()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def respond(self, method, target, headers, data):
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        if not any(self.key in value for value in headers.values()):
            return (200, {"data": []}) if path.endswith("batches") else (404, {"error": {"message": "Not yours"}})
        routes = {
            r"POST .*/files": self.upload,
            r"GET .*/files": lambda _: self.page([self.file(id) for id in self.files], query),
            r"GET .*/files/(.+)/content": lambda _, id: self.files[id][1],
            r"DELETE .*/files/(.+)": lambda _, id: self.files.pop(id) and {"id": id, "deleted": True},
            r"POST .*/messages/batches": self.make_anthropic,
            r"POST .*/batches": self.make_openai,
            r"POST .*/v1beta/models/[^/]+:batchGenerateContent": self.make_gemini,
            r"GET .*/batches": lambda _: self.page([self.polled(id) for id in self.listed()], query, "v1beta" in path),
            r"DELETE .*/(?:messages|v1beta)/batches/(.+)": self.delete,
            r"GET .*/messages/batches/(.+)/results": self.anthropic_results,
            r"GET .*/batches/([^/]+)": lambda _, id: self.polled(id),
            r"POST .*/chat/completions": self.answer_now,
        }
        route, found = next((each, m) for key, each in routes.items() if (m := re.fullmatch(key, f"{method} {path}")))
        if found.groups() and found[1] not in (*self.files, *self.listed()):
            return 404, {"error": {"message": "No such thing"}}
        return 200, route(SimpleNamespace(headers=headers, data=data), *found.groups())

    def listed(self):
        return [id for id, batch in self.batches.items() if not batch.is_deleted]

    def held(self):
        """The ids of all that still holds a user's text."""
        return [*self.files, *(id for id in self.listed() if self.batches[id].wire in ("anthropic", "gemini"))]

    def delete(self, request, id):
        require(self.batches[id].state != "running", "only a batch that has ended can be deleted")
        self.batches[id].is_deleted = True
        return {}

    def answer_now(self, request):
        self.live.append(body := json.loads(request.data))
        return FORMATS["chat"].body(Say(self.answer(body)))

    def page(self, items, query, is_gemini=False):
        items, after = items[::-1], query.get("after") or query.get("after_id") or query.get("pageToken")
        ids = [item.get("id") or item["name"] for item in items]
        start = ids.index(after) + 1 if after else 0
        end = start + min(PAGE, int(query.get("limit", PAGE)))
        if is_gemini:
            return {"operations": items[start:end]} | ({"nextPageToken": ids[end - 1]} if items[end:] else {})
        return {"data": items[start:end], "has_more": bool(items[end:])}

    def make(self, wire, lines, request, **more):
        require(0 < len(lines) == len(dict(lines)) <= 50_000, "ids must be unique")
        for _, body in lines:
            require(not body.get("stream"), "a batch cannot stream")
            FORMATS[wire].check(SimpleNamespace(body=body, headers=request.headers), self.vendor)
        waiting = sum(len(each.lines) for each in self.batches.values() if each.state == "running")
        number = next(self._numbers)
        batch = self.batches[f"b{number}"] = Batch(f"b{number}", wire, dict(lines), more | {"number": number})
        if waiting + len(lines) > self.most_waiting:
            batch.state, batch.more["errors"] = (
                "failed",
                {"data": [{"code": "token_limit_exceeded", "message": "Full"}]},
            )
            return self.shown(batch)
        for id, body in reversed(lines):
            match self.answer(body):
                case None:
                    batch.results.append((id, None, None))
                case (status, message):
                    batch.results.append((id, status, FORMATS[wire].error(message)))
                case said:
                    self.billed.append(body)
                    say = said if isinstance(said, Say) else Say(said)
                    batch.results.append((id, 200, json.loads(formats.write(self.reply(wire, body, say)))))
        return self.shown(batch)

    def polled(self, id):
        batch = self.batches[id]
        batch.polls += 1
        if batch.state == "running" and batch.polls >= self.polls_needed:
            batch.state = self.ending
            if batch.wire in ("chat", "responses"):
                self.write_files(batch)
        return self.shown(batch)

    def shown(self, batch):
        return {"anthropic": self.as_anthropic, "gemini": self.as_gemini}.get(batch.wire, self.as_openai)(batch)

    def upload(self, request):
        form = email.message_from_bytes(f"Content-Type: {request.headers['content-type']}\n\n".encode() + request.data)
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        require(parts["purpose"].get_payload() == "batch", "the purpose must be batch")
        require(parts["file"].get_filename().endswith(".jsonl"), "the file must be .jsonl")
        return self.file(self.store(parts["file"].get_filename(), parts["file"].get_payload(decode=True)))

    def store(self, name, data):
        self.files[id := f"file-{next(self._numbers)}"] = name, data
        return id

    def file(self, id):
        name, data = self.files[id]
        shown = {"id": id, "filename": name, "bytes": len(data), "created_at": 1}
        return typed(openai.FileObject, shown | {"object": "file", "purpose": "batch", "status": "processed"})

    def make_openai(self, request):
        sdk_types.check_against(openai.BatchCreateParams, asked := json.loads(request.data))
        lines = [json.loads(line) for line in self.files[asked["input_file_id"]][1].splitlines()]
        require({(line["method"], line["url"]) for line in lines} == {("POST", asked["endpoint"])}, "mismatched url")
        require(len({line["body"]["model"] for line in lines}) == 1, "one model a file")
        wire = "responses" if asked["endpoint"] == "/v1/responses" else "chat"
        return self.make(wire, [(line["custom_id"], line["body"]) for line in lines], request, **asked)

    def write_files(self, batch):
        for key, is_good in ("output_file_id", True), ("error_file_id", False):
            lines = [
                {"custom_id": id, "response": status and {"status_code": status, "body": body}}
                | {"error": None if status else {"code": "batch_expired", "message": "It could not be executed."}}
                for id, status, body in batch.results
                if (status == 200) is is_good
            ]
            if lines:
                batch.more[key] = self.store("output.jsonl", json_lines(lines))

    def as_openai(self, batch):
        status = "in_progress" if batch.state == "running" else batch.state
        paid = sum(each == 200 for _, each, _ in batch.results)
        counts = {"total": len(batch.lines), "completed": paid, "failed": len(batch.results) - paid}
        shown = {"id": batch.id, "object": "batch", "created_at": 1, "status": status, "request_counts": counts}
        return typed(openai.Batch, batch.more | shown)

    def make_anthropic(self, request):
        sdk_types.check_against(anthropic.BatchCreateParams, asked := json.loads(request.data))
        lines = [(line["custom_id"], line["params"]) for line in asked["requests"]]
        require(all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", id) for id, _ in lines), "custom_id: invalid")
        return self.make("anthropic", lines, request)

    def as_anthropic(self, batch):
        is_running = batch.state == "running"
        made = (datetime(2001, 1, 1, tzinfo=UTC) + timedelta(seconds=batch.more["number"])).isoformat()
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        shown = {
            "id": batch.id,
            "type": "message_batch",
            "created_at": made,
            "expires_at": made,
            "processing_status": "in_progress" if is_running else "ended",
            "request_counts": counts | {"processing" if is_running else "succeeded": len(batch.lines)},
            "results_url": None if is_running else f"{self.url}/v1/messages/batches/{batch.id}/results",
        }
        return typed(anthropic.MessageBatch, shown)

    def anthropic_results(self, request, id):
        def result(status, body):
            if status == 200:
                return {"type": "succeeded", "message": body}
            kind = "invalid_request_error" if status == 400 else "api_error"
            return status and {"type": "errored", "error": body | {"error": body["error"] | {"type": kind}}}

        require(self.batches[id].state != "running", "it has no results yet")
        lines = [
            {"custom_id": i, "result": result(*rest) or {"type": "expired"}} for i, *rest in self.batches[id].results
        ]
        return json_lines(typed(anthropic.MessageBatchIndividualResponse, line) for line in lines)

    def make_gemini(self, request):
        require(len(request.data) < 20_000_000, "an inline batch must be under 20 MB")
        asked = json.loads(request.data)["batch"]
        lines = [(line["metadata"]["key"], line["request"]) for line in asked["inputConfig"]["requests"]["requests"]]
        return self.make("gemini", lines, request, displayName=asked["displayName"])

    def as_gemini(self, batch):
        state = batch.state.replace("completed", "succeeded").upper()
        metadata = {"displayName": batch.more["displayName"], "state": f"BATCH_STATE_{state}"}
        if batch.state != "running":
            lines = [
                {"metadata": {"key": id}}
                | (
                    {"response": body}
                    if status == 200
                    else {"error": {"code": 3 if status == 400 else 13, "message": body["error"]["message"]}}
                )
                for id, status, body in batch.results
                if status
            ]
            metadata["output"] = {"inlinedResponses": {"inlinedResponses": lines}}
        shown = {"name": f"batches/{batch.id}", "metadata": metadata}
        job = gemini.BatchJob.model_validate(gemini_batches._BatchJob_from_mldev(shown))
        require(job.display_name and job.state, "the SDK cannot read this")
        return shown

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            self.faults.append(traceback.format_exc())


def typed(kind, data):
    kind.model_validate(data)
    return data


def json_lines(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        data, server = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        if not (response := server.before(self.command, self.path)):
            response = server.respond(self.command, self.path, headers, data)
            response = server.after(self.command, self.path) or response
        status, body = response
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *args):
        pass

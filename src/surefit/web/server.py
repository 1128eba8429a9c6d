"""The page's routes."""

import re
import secrets
import socket
from itertools import islice
from typing import Literal

import pydantic
from flask import Flask, Response, abort, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from surefit.base.errors import ContractError, SurefitError
from surefit.base.jsontext import Json
from surefit.report import report
from surefit.review import Conflict, InvalidCorrection, Item, Queue
from surefit.web import access, views
from surefit.web.form import from_form

PAGE_ROWS = 50
_LOOPBACK = "127.0.0.1"
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; sandbox; frame-ancestors 'self'"


class _Decision(pydantic.BaseModel):
    action: Literal["resolve", "dismiss", "reopen"]
    version: pydantic.NonNegativeInt
    reviewer: str = ""
    note: str = ""
    value: Json = "null"


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


def listen(queue: Queue, port: int = 0) -> tuple[BaseWSGIServer, str]:
    """A server on loopback, ready for `serve_forever`, and its address with a new token."""
    token = secrets.token_hex(24)
    try:
        with socket.create_server((_LOOPBACK, port)) as bound:  # werkzeug would exit the process on a port in use
            app = create_app(queue, token)
            server = make_server(_LOOPBACK, port, app, True, request_handler=_QuietHandler, fd=bound.fileno())
    except OSError as error:
        raise ContractError(f"Cannot listen on port {port}: {error.strerror}. Name another with --port.") from None
    return server, f"http://{_LOOPBACK}:{server.port}/?token={token}"


def create_app(queue: Queue, token: str) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 16_000_000
    app.before_request(lambda: access.refuse_strangers(token))
    app.after_request(access.add_headers)
    for kind in (SurefitError, HTTPException, pydantic.ValidationError):
        app.register_error_handler(kind, _refusal)

    def item_at(row: int, version: int | None = None) -> Item:
        return queue.at(row, version) or abort(404, "There is no such row to review.")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/report")
    def report_page() -> ResponseReturnValue:
        html = report(queue.ledger, _number("run")).to_html()
        return html, {"Content-Security-Policy": _REPORT_POLICY}

    @app.get("/api/overview")
    def overview() -> ResponseReturnValue:
        return views.overview(queue)

    @app.get("/api/rows")
    def rows() -> ResponseReturnValue:
        reason, field = (request.args.get(name) or None for name in ("reason", "field"))
        items = list(islice(queue.items(reason=reason, field=field, after=_number("after") or 0), PAGE_ROWS + 1))
        return {"rows": list(map(views.summary, items[:PAGE_ROWS])), "more": len(items) > PAGE_ROWS}

    @app.get("/api/rows/<int(max=999999999999):row>")
    def detail(row: int) -> ResponseReturnValue:
        return views.detail(queue, item_at(row))

    @app.post("/api/rows/<int(max=999999999999):row>")
    def decide(row: int) -> ResponseReturnValue:
        asked = _Decision.model_validate(request.get_json())
        item, reviewer = item_at(row, asked.version), asked.reviewer.strip()
        if asked.action == "resolve":
            is_new = queue.resolve(item, from_form(asked.value), reviewer=reviewer)
        elif asked.action == "dismiss":
            is_new = queue.dismiss(item, asked.note, reviewer=reviewer)
        else:
            is_new = queue.reopen(item, reviewer=reviewer)
        return {"version": asked.version + is_new, "isNew": is_new}

    return app


def _number(name: str) -> int | None:
    if not re.fullmatch("[0-9]{0,12}", text := request.args.get(name, "")):
        abort(400, f"{name} must be a number.")
    return int(text) if text else None


def _refusal(error: Exception) -> ResponseReturnValue:
    match error:
        case InvalidCorrection():
            return {"message": "Not saved yet.", "problems": views.problems(error.problems)}, 422
        case Conflict():
            return {"message": "Someone else decided on this row first.", "standing": views.standing(error.item)}, 409
        case HTTPException():
            return {"message": error.description}, error.code or 500
    return {"message": str(error)}, 400 if isinstance(error, ContractError | pydantic.ValidationError) else 500

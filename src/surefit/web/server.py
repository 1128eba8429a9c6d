"""The page's routes, and who may use them."""

import re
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
from surefit.web import views
from surefit.web.form import from_form

PAGE_ROWS = 50
_LOOPBACK = "127.0.0.1"
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, so that a tunnel works
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; sandbox; frame-ancestors 'self'"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _Decision(pydantic.BaseModel):
    action: Literal["resolve", "dismiss", "reopen"]
    version: pydantic.NonNegativeInt
    reviewer: str = ""
    note: str = ""
    value: Json = "null"


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


def listen(queue: Queue, port: int = 0) -> BaseWSGIServer:
    """A server on loopback, ready for `serve_forever`."""
    try:
        with socket.create_server((_LOOPBACK, port)) as bound:  # werkzeug would exit the process on a port in use
            app = create_app(queue)
            return make_server(_LOOPBACK, port, app, True, request_handler=_QuietHandler, fd=bound.fileno())
    except OSError as error:
        raise ContractError(f"Cannot listen on port {port}: {error.strerror}. Name another with --port.") from None


def create_app(queue: Queue) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 16_000_000
    app.before_request(_refuse_strangers)
    app.after_request(_add_headers)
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


def _refuse_strangers() -> None:
    """Another site can make a browser call this server, or point its own name at it, but not fake these headers."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not _OWN_HOST.fullmatch(host):
        abort(403, "This page answers only at 127.0.0.1 and localhost.")
    if origin != f"http://{host}" and (origin is not None or request.method not in ("GET", "HEAD")):
        abort(403, "This page takes requests only from itself.")


def _add_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _refusal(error: Exception) -> ResponseReturnValue:
    match error:
        case InvalidCorrection():
            return {"message": "Not saved yet.", "problems": views.problems(error.problems)}, 422
        case Conflict():
            return {"message": "Someone else decided on this row first.", "standing": views.standing(error.item)}, 409
        case HTTPException():
            return {"message": error.description}, error.code or 500
    return {"message": str(error)}, 400 if isinstance(error, ContractError | pydantic.ValidationError) else 500

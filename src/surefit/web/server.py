"""The page's routes."""

import hmac
import re
import secrets
import socket
from itertools import islice
from typing import Annotated, Literal

import pydantic
from flask import Flask, Response, abort, current_app, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from surefit.base.errors import ContractError, SurefitError
from surefit.base.jsontext import Json
from surefit.report import report
from surefit.report.text import Language
from surefit.review import Conflict, InvalidCorrection, Item, Queue
from surefit.schema import field_tree
from surefit.web import evidence, views
from surefit.web.form import from_form, readings, to_form

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, so that a tunnel works
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NO_TOKEN = """Open the whole address that `surefit ui` printed. Its token is new at each start.
请打开 `surefit ui` 输出的完整地址。每次启动都会生成新的令牌。
"""


def refuse_strangers(token: str) -> Response | None:
    """The token travels in each address. A cookie would also go to other users' servers on this machine."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not _OWN_HOST.fullmatch(host):
        abort(403, "This page answers only at 127.0.0.1 and localhost.")
    if origin != f"http://{host}" and (origin is not None or request.method not in ("GET", "HEAD")):
        abort(403, "This page takes requests only from itself.")
    is_data = request.endpoint != "static"
    if is_data and not hmac.compare_digest(request.args.get("token", "").encode(), token.encode()):
        return Response(_NO_TOKEN, 403, mimetype="text/plain")
    return None


def add_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


PAGE_ROWS = 50
_LOOPBACK = "127.0.0.1"
_ROW = "/api/rows/<int(max=999999999999):key>"
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; sandbox; frame-ancestors 'self'"
_Number = Annotated[int, pydantic.Field(ge=0, lt=2**63)]


class _Filters(pydantic.BaseModel):
    state: Literal["waiting", "resolved", "dismissed", "accepted"] = "waiting"
    task: str | None = None
    file: str | None = None
    reason: str | None = None
    field: str | None = None
    search: str | None = None


class _Query(_Filters):
    after: _Number = 0
    start: _Number = 0
    end: _Number = 0
    run: _Number | None = None
    compare: _Number | None = None
    language: Language = "en"

    @property
    def filters(self) -> dict[str, Json]:
        return self.model_dump(include=set(_Filters.model_fields), exclude_none=True)


class _Decision(pydantic.BaseModel):
    action: Literal["check", "resolve", "dismiss", "reopen"]
    version: _Number
    reviewer: str = ""
    note: str = ""
    value: Json = "null"


class _Typed(pydantic.BaseModel):
    value: str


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
        remedy = "Name another (port= or --port)"
        raise ContractError(f"Cannot listen on port {port}: {error.strerror}. {remedy}.") from None
    return server, f"http://{_LOOPBACK}:{server.port}/?token={token}"


def create_app(queue: Queue, token: str) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 16_000_000
    app.before_request(lambda: refuse_strangers(token))
    app.after_request(add_headers)
    for kind in (SurefitError, HTTPException, pydantic.ValidationError):
        app.register_error_handler(kind, _refusal)

    def item_at(key: int, version: int | None = None) -> Item:
        return queue.current(key, version) or abort(404, "There is no such row.")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/report")
    def report_page() -> ResponseReturnValue:
        query = _query()
        html = report(queue.ledger, query.run, compare=query.compare).to_html(query.language)
        return html, {"Content-Security-Policy": _REPORT_POLICY}

    @app.get("/api/overview")
    def overview() -> ResponseReturnValue:
        return views.overview(queue, _query().filters)

    @app.get("/api/rows")
    def rows() -> ResponseReturnValue:
        query = _query()
        found = queue.items(**query.filters, after=query.after, by_confidence=query.state == "waiting")
        items = list(islice(found, PAGE_ROWS))
        return {"rows": list(map(views.summary, items)), "rest": items[-1].row if next(found, None) else None}

    @app.get(_ROW)
    def detail(key: int) -> ResponseReturnValue:
        return views.detail(queue, item_at(key))

    @app.get(f"{_ROW}/pictures/<int:number>")
    def picture(key: int, number: int) -> Response:
        image = evidence.picture(queue.ledger, item_at(key), number) or abort(404, "There is no such picture.")
        return Response(image.data, mimetype=image.media_type)

    @app.get(f"{_ROW}/boxes")
    def boxes(key: int) -> ResponseReturnValue:
        query = _query()
        return evidence.boxes(queue.ledger, item_at(key), query.start, query.end)

    @app.post(_ROW)
    def decide(key: int) -> ResponseReturnValue:
        asked = _Decision.model_validate(request.get_json())
        item = item_at(key, asked.version)
        try:
            is_new = _decide(queue, item, asked)
        except InvalidCorrection as error:
            problems = views.problems(error.problems, field_tree(item.run.job.schema))
            return {"message": str(error), "problems": problems}, 422
        except SurefitError:
            raise
        except Exception as error:  # the user's own checks and validators ran
            current_app.logger.exception("A check crashed on row %r", item.id)
            return {"message": "A check crashed.", "crash": f"{type(error).__name__}: {error}"}, 500
        return {"version": asked.version + is_new, "isNew": is_new}

    @app.post("/api/read")
    def read() -> ResponseReturnValue:
        found = readings(_Typed.model_validate(request.get_json()).value) or []
        return {"value": to_form(found[0]) if len(found) == 1 else None}

    return app


def _query() -> _Query:
    return _Query.model_validate(request.args.to_dict())


def _decide(queue: Queue, item: Item, asked: _Decision) -> bool:
    """Whether a decision was recorded."""
    reviewer = asked.reviewer.strip()
    match asked.action:
        case "check":
            queue.check(item, from_form(asked.value))
            return False
        case "resolve":
            return queue.resolve(item, from_form(asked.value), reviewer=reviewer)
        case "dismiss":
            return queue.dismiss(item, asked.note, reviewer=reviewer)
        case "reopen":
            return queue.reopen(item, reviewer=reviewer)


def _refusal(error: Exception) -> ResponseReturnValue:
    match error:
        case Conflict():
            return {"message": str(error), "standing": views.standing(error.item)}, 409
        case HTTPException():
            return {"message": error.description}, error.code or 500
    return {"message": str(error)}, 400 if isinstance(error, ContractError | pydantic.ValidationError) else 500

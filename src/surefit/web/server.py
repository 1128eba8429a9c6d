"""The page's routes."""

import secrets
import socket
import zlib
from itertools import islice
from typing import Annotated, Literal

import pydantic
from flask import Flask, Response, abort, current_app, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, WSGIRequestHandler, make_server

from surefit.base.errors import ConfigError, ContractError, SurefitError
from surefit.base.jsontext import Json
from surefit.base.problems import Problem, Reason
from surefit.documents import Encrypted, Unreadable
from surefit.providers.address import is_loopback
from surefit.report import report
from surefit.report.text import Language
from surefit.review import Conflict, InvalidCorrection, Item, Queue
from surefit.schema import field_tree
from surefit.web import evidence, views
from surefit.web.access import Access, add_headers
from surefit.web.values import from_form, readings, to_form, with_defaults

PAGE_ROWS = 50
_USUAL_PORTS = range(20_000, 30_000)  # below those that systems hand out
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


class _Sought(pydantic.BaseModel):
    value: Json
    path: str | None = None
    has_changed: bool = False


class _Typed(pydantic.BaseModel):
    value: str


class _Kept(pydantic.BaseModel):
    stamps: list[str]


class _Unseen(InvalidCorrection):
    """A default factory would add what the reviewer has not seen."""

    filled: Json


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


def listen(queue: Queue, port: int = 0, host: str = "127.0.0.1") -> tuple[BaseWSGIServer, str]:
    """A server, ready for `serve_forever`, and its address. On loopback that holds a new token.

    With no port, a ledger gets the same one each time if it is free, since a browser keeps typing for each port.
    """
    token = secrets.token_hex(24)
    app = create_app(queue, token, host)
    usual = _USUAL_PORTS[zlib.crc32(ascii(queue.ledger.path).encode()) % len(_USUAL_PORTS)]
    with _bound(host, [port] if port else [usual, 0]) as bound:  # werkzeug would exit the process on a port in use
        server = make_server(host, 0, app, True, request_handler=_QuietHandler, fd=bound.fileno())
    name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return server, f"http://{name}:{server.port}/" + f"?token={token}" * is_loopback(host)


def _bound(host: str, ports: list[int]) -> socket.socket:
    try:
        return socket.create_server((host, ports[0]), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if ports[1:]:
            return _bound(host, ports[1:])
        remedy = "Name another (--host or --port)"
        raise ConfigError(f"Cannot listen on {host}, port {ports[0]}: {error.strerror}. {remedy}.") from None


def create_app(queue: Queue, token: str, host: str = "127.0.0.1") -> Flask:
    app = Flask(__name__)
    app.json.sort_keys = False  # type: ignore[attr-defined]  # a value's keys keep their order
    app.config["MAX_CONTENT_LENGTH"] = 16_000_000
    app.before_request(Access.of(token, host).refuse_strangers)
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

    @app.get("/api/revision")
    def revision() -> ResponseReturnValue:
        return {"revision": queue.revision()}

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

    @app.get(f"{_ROW}/standing")
    def standing(key: int) -> ResponseReturnValue:
        return views.standing(item_at(key))

    @app.post(f"{_ROW}/places")
    def places(key: int) -> ResponseReturnValue:
        asked = _Sought.model_validate(request.get_json())
        found = evidence.Places(queue.ledger, item_at(key), from_form(asked.value)[0])
        return found.of(asked.path) | ({"marks": found.marks()} if asked.has_changed else {})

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
            filled = {"filled": to_form(error.filled)} if isinstance(error, _Unseen) else {}
            return {"message": str(error), "problems": problems, **filled}, 422
        except SurefitError:
            raise
        except Exception as error:  # the user's own checks and validators ran
            current_app.logger.exception("A check crashed on row %r", item.id)
            return {"message": "A check crashed.", "crash": f"{type(error).__name__}: {error}"}, 500
        return {"version": asked.version + is_new, "isNew": is_new}

    @app.post("/api/forgotten")
    def forgotten() -> ResponseReturnValue:
        return {"stamps": views.forgotten(queue, _Kept.model_validate(request.get_json()).stamps)}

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
            queue.check(item, _read(queue, item, asked.value))
            return False
        case "resolve":
            return queue.resolve(item, _read(queue, item, asked.value), reviewer=reviewer)
        case "dismiss":
            return queue.dismiss(item, asked.note, reviewer=reviewer)
        case "reopen":
            return queue.reopen(item, reviewer=reviewer)


def _read(queue: Queue, item: Item, tree: Json) -> Json:
    """A form's value, if all of it can be read and it shows all that would be stored."""
    value, problems = from_form(tree)
    if problems:
        try:
            queue.check(item, value)
        except InvalidCorrection as error:
            unread = {each.path for each in problems}
            problems += [each for each in error.problems if each.path not in unread]
        raise InvalidCorrection(problems)
    if defaults := views.defaults_of(item, queue.contract(item.run), value):
        unseen = _Unseen([Problem(Reason.UNCERTAIN, "it gets a default", path, code="filled") for path in defaults])
        unseen.filled = with_defaults(value, defaults)
        raise unseen
    return value


def _refusal(error: Exception) -> ResponseReturnValue:
    match error:
        case Conflict():
            return {"message": str(error), "standing": views.standing(error.item)}, 409
        case Unreadable():
            return {"message": str(error), "isEncrypted": isinstance(error, Encrypted)}, 404
        case HTTPException():
            return {"message": error.description}, error.code or 500
    return {"message": str(error)}, 400 if isinstance(error, ContractError | pydantic.ValidationError) else 500

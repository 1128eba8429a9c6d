"""Who may use the page: whoever holds the address that was printed."""

import hmac
import re

from flask import Response, abort, request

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

"""Who may use the page: whoever holds the address that was printed, or the key that the user set."""

import hmac
import os
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Self
from urllib.parse import urlencode

from flask import Response, abort, redirect, request
from flask.typing import ResponseReturnValue

from surefit.base.errors import ConfigError
from surefit.providers.address import is_loopback

KEY_VARIABLE = "SUREFIT_UI_KEY"
_SHORTEST_KEY = 16
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'"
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


@dataclass(frozen=True)
class Access:
    token: str = field(repr=False)
    """New at each start. It travels in each address, as a cookie would also go to other users' servers on the host."""
    key: str = field(default="", repr=False)
    """The user's own, which a reviewer exchanges for the token."""
    is_remote: bool = False

    @classmethod
    def of(cls, token: str, host: str) -> Self:
        key, is_remote = os.environ.get(KEY_VARIABLE, "").strip(), not is_loopback(host)
        if (is_remote or key) and len(key) < _SHORTEST_KEY:
            why = f"On {host or 'every address'} other machines can reach the page. " * is_remote
            raise ConfigError(f"{why}Set {KEY_VARIABLE} to a key of your own, of {_SHORTEST_KEY} characters or more.")
        if key and key == os.environ.get("SUREFIT_SERVE_KEY", "").strip():
            raise ConfigError(
                f"{KEY_VARIABLE} must differ from the gateway's key, whose holders may not read all rows."
            )
        return cls(token, key, is_remote)

    def refuse_strangers(self) -> ResponseReturnValue | None:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        name = host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]  # a tunnel has its own port
        if not (self.is_remote or is_loopback(name.strip("[]"))):
            abort(403, "This page answers only at 127.0.0.1 and localhost.")
        own = [f"http://{host}", *[f"https://{host}"] * self.is_remote]  # behind a proxy that adds TLS
        if origin not in own and (origin is not None or request.method not in ("GET", "HEAD")):
            abort(403, "This page takes requests only from itself.")
        if request.endpoint == "static" or self._opens(request.args.get("token", "")):
            return None
        if not self.key or request.path != "/":
            return Response(_NO_TOKEN, 403, mimetype="text/plain")
        if self._opens(request.form.get("key", "").strip()):
            return redirect("?" + urlencode(request.args.to_dict() | {"token": self.token}), 303)
        page = files("surefit.web").joinpath("static/login.html").read_text("utf-8")
        return page.replace(" hidden", "") if request.form else page, 403

    def _opens(self, given: str) -> bool:
        return any(hmac.compare_digest(given.encode(), each.encode()) for each in (self.token, self.key) if each)


def add_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response

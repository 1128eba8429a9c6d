"""Where an endpoint's requests go, and the secrets that go with them."""

import os
from base64 import b64encode
from ipaddress import ip_address
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from surefit.base.errors import ContractError
from surefit.providers.profiles import Profile

_SHORTEST_SECRET = 6  # hiding a placeholder key such as "x" would garble every message


class Address:
    def __init__(self, spec: str, profile: Profile, base_url: str | None, api_key: str | None) -> None:
        url = _parse(spec, base_url or profile.base_url)
        self._origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._query = url.query
        self.path = url.path.rstrip("/") or profile.bare_path
        self.public = self._origin + self.path
        """The base URL without its password and its query."""
        self.proxy = _proxy(url)
        self.headers = {"Content-Type": "application/json", "User-Agent": "surefit"}
        key, login = _key(spec, profile, api_key), ""
        if url.username:
            login = b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
            self.headers["Authorization"] = f"Basic {login}"
        if key:
            if login and profile.key_header == "Authorization":
                raise ContractError(f"{spec} has both a key and a password in base_url. Only one can be sent.")
            self.headers[profile.key_header] = f"Bearer {key}" if profile.key_header == "Authorization" else key
        self.headers |= profile.headers
        secrets = [key, login, unquote(url.password or ""), url.query, *dict(parse_qsl(url.query)).values()]
        secrets += [*profile.headers.values(), (self.proxy or "").rpartition("@")[0]]
        self._secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
        if not all(value.isascii() and value.isprintable() for value in self.headers.values()):
            raise ContractError(f"The key or a header for {spec} holds a line break or a character outside ASCII.")

    def url(self, path: str) -> str:
        separator = "&" if "?" in path else "?"
        return self._origin + path + (separator + self._query if self._query else "")

    def redact(self, text: str) -> str:
        """A server's words, fit for a log: no secret that it echoed, no control character, and short."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return "".join(char if char.isprintable() else " " for char in text[:600])


def _parse(spec: str, base_url: str | None) -> SplitResult:
    if not base_url:
        remedy = "Set AWS_REGION, or pass" if spec.startswith("bedrock:") else "Pass"
        raise ContractError(f"{spec} has no address of its own. {remedy} base_url= (on the command line, --base-url).")
    try:
        url = urlsplit(base_url.strip())
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and " " not in url.netloc:
            return url
    except ValueError:
        pass
    raise ContractError(f"The base_url of {spec} is no HTTP address. Write it as http://HOST:PORT/PATH or https://...")


def _key(spec: str, profile: Profile, api_key: str | None) -> str:
    if api_key is None:
        api_key = next(filter(None, map(os.environ.get, profile.key_variables)), "")
    key = api_key.strip()
    if not key and profile.needs_key:
        names = " or ".join(profile.key_variables)
        raise ContractError(f"{spec} needs a key. Set {names}, or pass api_key= or --key-variable.")
    return key


def _proxy(url: SplitResult) -> str | None:
    """The environment's proxy for `url`. aiohttp could find it, but would then also send what ~/.netrc holds."""
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    speaks_http = proxy.startswith(("http://", "https://"))
    if is_loopback(url.hostname) and not (speaks_http and is_loopback(urlsplit(proxy).hostname)):
        return None  # a proxy on another machine cannot reach this one's loopback, and should not see the text
    if not speaks_http:
        raise ContractError(f"Only HTTP proxies are supported. Set {url.scheme.upper()}_PROXY to one, or set NO_PROXY.")
    return proxy


def is_loopback(host: str | None) -> bool:
    try:
        return ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"

"""What a batch API must do. None takes an idempotency key, so each says how a lost batch is found again."""

import asyncio
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeAlias
from urllib.parse import quote, urlencode

from surefit.base.jsontext import Json
from surefit.providers import transport
from surefit.providers.client import Client, Collector
from surefit.providers.failures import ErrorResponse
from surefit.providers.profiles import WIRES
from surefit.providers.translator import as_bytes
from surefit.providers.wire import UNREADABLE, Body, loads

Result: TypeAlias = Body | ErrorResponse

NO_RESULTS = "a batch has ended, but its results did not arrive"
_MOST_RESULT_BYTES = 2**31


@dataclass
class BatchTicket:
    """All that is known of one batch. It is saved after each step, so that another process can take the next."""

    key: str
    """Our own name for it. Its lines' ids are `key-0`, `key-1` and so on."""
    size: int
    id: str | None = None
    """The provider's."""
    files: list[str] = field(default_factory=list)
    """To delete afterwards."""
    newest_before: str = ""
    """When the account's latest other batch was made, by the provider's clock."""

    @property
    def name(self) -> str:
        return f"surefit-{self.key}"


class Ended(NamedTuple):
    results: dict[str, Result]
    """By line. One that expired or was cancelled is missing."""
    state: str
    is_over_quota: bool = False
    """It failed whole, as the account may not have so much waiting at once."""


def by_line(results: Iterable[tuple[object, Result]]) -> dict[str, Result]:
    """Results come in any order, so one with no id, or with an id that a different one has too, is nobody's."""
    found: dict[str, Result] = {}
    disputed = set()
    for id, result in results:
        if isinstance(id, str) and (first := found.setdefault(id, result)) != result:
            if isinstance(first, ErrorResponse):
                found[id] = result
            elif not isinstance(result, ErrorResponse):
                disputed.add(id)
    return {id: result for id, result in found.items() if id not in disputed}


class Undecided(Exception):
    """A batch that may be ours has not ended yet, and only its results can tell."""


class BatchApi(ABC):
    """Its methods raise `ErrorResponse`, and `ConnectionLost` where no whole response came."""

    most_bytes: ClassVar[int]

    def __init__(self, client: Client) -> None:
        self.client = client
        self._route = WIRES[client.profile.wire].path(client.address.path, client.model, False)
        self.account = hashlib.sha256(as_bytes(client.address.headers)).hexdigest()[:8]
        """Tells one key from another, and nothing of either."""

    @abstractmethod
    def line(self, id: str, body: Body) -> Body: ...

    @abstractmethod
    def prepare(self, ticket: BatchTicket, lines: list[bytes]) -> Callable[[], str]:
        """Do all that costs nothing. Gives the one step that does, which gives the batch's id."""

    @abstractmethod
    def find(self, ticket: BatchTicket, known: Collection[str | None]) -> str | None:
        """The id of a batch whose making was never confirmed, if it was made. The `known` ones are others."""

    @abstractmethod
    def ended(self, ticket: BatchTicket) -> Ended | None:
        """None while it is running."""

    @abstractmethod
    def clean_up(self, ticket: BatchTicket) -> None:
        """Delete what the provider holds of its requests and replies."""

    def _delete(self, path: str) -> None:
        try:
            self._call("DELETE", path).content()
        except ErrorResponse as error:
            if error.status != 404:
                raise

    def _call(
        self, method: str, path: str, data: bytes = b"", media_type: str = "application/json", **query: Json
    ) -> Collector:
        client, response = self.client, Collector()
        query = {name: value for name, value in query.items() if value}
        url = client.address.url(f"{path}?{urlencode(query)}" if query else path)
        headers = client.headers | {"Content-Type": media_type}

        async def exchange() -> None:
            try:
                async with asyncio.timeout(client.timeout):
                    await transport.send(method, url, headers, data, client.address.proxy, response, _MOST_RESULT_BYTES)
            except TimeoutError:
                raise transport.ConnectionLost(f"no whole response within {client.timeout:g} s") from None

        transport.wait(exchange())
        return response

    def _listed(self, path: str, cursor: str, **query: Json) -> Iterator[Body]:
        """Newest first."""
        last = None
        while True:
            paging: dict[str, Json] = {"limit": 100, **query, cursor: last}
            page = self._call("GET", path, **paging).json()
            yield from page["data"] or ()
            if not (page.get("has_more") and page["data"]):
                return
            last = page["data"][-1]["id"]

    def _json_lines(self, path: str) -> list[Body]:
        """One damaged line must not cost the rest. But a gateway's page or a cut file is worth another try."""
        *lines, unended = self._call("GET", path).content().split(b"\n")
        found = [each for line in (*lines, unended) if (each := _object_in(line))]
        if (any(map(bytes.strip, lines)) and not found) or (unended.strip() and not _object_in(unended)):
            raise transport.ConnectionLost(NO_RESULTS)
        return found


def _object_in(line: bytes) -> Body | None:
    with suppress(*UNREADABLE):
        if isinstance(data := loads(line.decode()), dict):
            return data
    return None


def path_step(id: str | None) -> str:
    return quote(str(id), safe="")

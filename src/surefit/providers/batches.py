"""The providers' half-price batch APIs. None takes an idempotency key, so each says how a lost batch is found again."""

from __future__ import annotations

import asyncio
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from io import BytesIO
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote, urlencode

from surefit.base.errors import ContractError
from surefit.base.jsontext import Json
from surefit.providers import transport
from surefit.providers.client import Client
from surefit.providers.failures import ErrorResponse
from surefit.providers.profiles import WIRES
from surefit.providers.receiver import Collector
from surefit.providers.translator import as_bytes
from surefit.providers.verbatim import UNREADABLE, loads
from surefit.providers.wire import Body

_MOST_RESULT_BYTES = 2**31


@dataclass
class Ticket:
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


class Ended(NamedTuple):
    results: dict[str, Body | ErrorResponse]
    """By line. One that expired or was cancelled is missing."""
    state: str
    is_over_quota: bool = False
    """It failed whole, as the account may not have so much waiting at once."""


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
    def prepare(self, ticket: Ticket, lines: list[bytes]) -> Callable[[], str]:
        """Do all that costs nothing. Gives the one step that does, which gives the batch's id."""

    @abstractmethod
    def find(self, ticket: Ticket, known: Collection[str | None]) -> str | None:
        """The id of a batch whose making was never confirmed, if it was made. The `known` ones are others."""

    @abstractmethod
    def ended(self, ticket: Ticket) -> Ended | None:
        """None while it is running."""

    def clean_up(self, ticket: Ticket) -> None:  # noqa: B027
        """Delete what was uploaded for it."""

    def _call(self, method: str, path: str, data: Any = None, **query: Json) -> Collector:
        client, response = self.client, Collector()
        query = {name: value for name, value in query.items() if value}
        url = client.address.url(f"{path}?{urlencode(query)}" if query else path)
        headers = {name: v for name, v in client.headers.items() if name != "Content-Type" or isinstance(data, bytes)}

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
            page = self._call("GET", path, limit=100, **query, **{cursor: last}).json()
            yield from page["data"] or ()
            if not (page.get("has_more") and page["data"]):
                return
            last = page["data"][-1]["id"]

    def _json_lines(self, path: str) -> Iterator[Body]:
        for line in self._call("GET", path).content().split(b"\n"):
            with suppress(*UNREADABLE):  # a blank one; and a damaged one must not cost the rest
                yield loads(line.decode())


class _OpenAi(BatchApi):
    """Qwen speaks it too."""

    most_bytes = 100_000_000

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        tail = "/responses" if client.profile.wire == "responses" else "/chat/completions"
        self._root, self._endpoint = self._route.removesuffix(tail), f"/v1{tail}"

    def line(self, id: str, body: Body) -> Body:
        return {"custom_id": id, "method": "POST", "url": self._endpoint, "body": body}

    def prepare(self, ticket: Ticket, lines: list[bytes]) -> Callable[[], str]:
        import aiohttp

        form = aiohttp.FormData({"purpose": "batch"})
        form.add_field("file", BytesIO(b"\n".join([*lines, b""])), filename=_name(ticket) + ".jsonl")
        ticket.files = [self._call("POST", f"{self._root}/files", form).json()["id"]]
        batch = {"input_file_id": ticket.files[0], "endpoint": self._endpoint, "completion_window": "24h"}
        data = as_bytes(batch | {"metadata": {"surefit": ticket.key}})
        return lambda: self._call("POST", f"{self._root}/batches", data).json()["id"]

    def find(self, ticket: Ticket, known: Collection[str | None]) -> str | None:
        batches = self._listed(f"{self._root}/batches", "after")
        return next((batch["id"] for batch in batches if batch["input_file_id"] in ticket.files), None)

    def ended(self, ticket: Ticket) -> Ended | None:
        batch = self._call("GET", f"{self._root}/batches/{_step(ticket.id)}").json()
        if batch["status"] not in ("completed", "failed", "expired", "cancelled"):
            return None
        files = [batch[key] for key in ("output_file_id", "error_file_id") if batch.get(key)]
        ticket.files = [batch["input_file_id"], *files]
        results: dict[str, Body | ErrorResponse] = {}
        for line in (line for file in files for line in self._json_lines(f"{self._root}/files/{_step(file)}/content")):
            match line:
                case {"response": {"status_code": 200, "body": body}}:
                    results[line["custom_id"]] = body
                case {"response": {"status_code": int(status), "body": body}}:
                    results[line["custom_id"]] = ErrorResponse(status, body, {})
                case {"error": dict() as error}:
                    results[line["custom_id"]] = ErrorResponse(200, error, {})
        errors = (batch.get("errors") or {}).get("data") or []
        state = ": ".join([batch["status"], *(str(error.get("message")) for error in errors[:1])])
        return Ended(results, state, any(error.get("code") == "token_limit_exceeded" for error in errors))

    def clean_up(self, ticket: Ticket) -> None:
        files = self._listed(f"{self._root}/files", "after", purpose="batch")  # for an upload that was never confirmed
        for file in ticket.files or [each["id"] for each in files if each["filename"] == _name(ticket) + ".jsonl"]:
            try:
                self._call("DELETE", f"{self._root}/files/{_step(file)}").content()
            except ErrorResponse as error:
                if error.status != 404:
                    raise


class _Anthropic(BatchApi):
    """A batch has no name and no metadata, so it is known by its size and then by its lines' ids."""

    most_bytes = 100_000_000

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._batches = f"{self._route}/batches"
        self._owners: dict[str, set[str]] = {}

    def line(self, id: str, body: Body) -> Body:
        return {"custom_id": id, "params": body}

    def prepare(self, ticket: Ticket, lines: list[bytes]) -> Callable[[], str]:
        newest = self._call("GET", self._batches, limit=1).json()["data"]
        ticket.newest_before = newest[0]["created_at"] if newest else ""
        return lambda: self._call("POST", self._batches, b'{"requests": [%b]}' % b", ".join(lines)).json()["id"]

    def find(self, ticket: Ticket, known: Collection[str | None]) -> str | None:
        is_undecided = False
        for batch in self._listed(self._batches, "after_id"):
            if ticket.newest_before and datetime.fromisoformat(batch["created_at"]) < datetime.fromisoformat(
                ticket.newest_before
            ):
                break
            if batch["id"] in known or batch.get("archived_at") or sum(batch["request_counts"].values()) != ticket.size:
                continue
            if batch["processing_status"] != "ended":
                is_undecided = True
                continue
            if batch["id"] not in self._owners:
                self._owners[batch["id"]] = {line["custom_id"].rpartition("-")[0] for line in self._results(batch)}
            if ticket.key in self._owners[batch["id"]]:
                return str(batch["id"])
        if is_undecided:
            raise Undecided
        return None

    def ended(self, ticket: Ticket) -> Ended | None:
        batch = self._call("GET", f"{self._batches}/{_step(ticket.id)}").json()
        if batch["processing_status"] != "ended":
            return None
        results: dict[str, Body | ErrorResponse] = {}
        for line in self._results(batch):
            match line["result"]:
                case {"type": "succeeded", "message": message}:
                    results[line["custom_id"]] = message
                case {"type": "errored", "error": error}:
                    results[line["custom_id"]] = ErrorResponse(200, error, {})
        return Ended(results, "cancelled" if batch.get("cancel_initiated_at") else "expired")

    def _results(self, batch: Body) -> Iterator[Body]:
        """From our own address whichever host `results_url` names, as the key goes with the request."""
        return self._json_lines(f"{self._batches}/{_step(batch['id'])}/results")


class _Gemini(BatchApi):
    """Requests go inline, so nothing is uploaded."""

    most_bytes = 19_000_000
    _STATUSES: ClassVar = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 16: 401}  # of google.rpc.Code

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._root = self._route.rpartition("/models/")[0]

    def line(self, id: str, body: Body) -> Body:
        return {"request": body, "metadata": {"key": id}}

    def prepare(self, ticket: Ticket, lines: list[bytes]) -> Callable[[], str]:
        frame = b'{"batch": {"displayName": "%b", "inputConfig": {"requests": {"requests": [%b]}}}}'
        path = self._route.removesuffix(":generateContent") + ":batchGenerateContent"
        return lambda: self._call("POST", path, frame % (_name(ticket).encode(), b", ".join(lines))).json()["name"]

    def find(self, ticket: Ticket, known: Collection[str | None]) -> str | None:
        token = None
        while True:
            page = self._call("GET", f"{self._root}/batches", pageSize=100, pageToken=token).json()
            for batch in page.get("operations", ()):
                if batch["metadata"].get("displayName") == _name(ticket):
                    return str(batch["name"])
            if not (token := page.get("nextPageToken")):
                return None

    def ended(self, ticket: Ticket) -> Ended | None:
        batch = self._call("GET", f"{self._root}/batches/{_step(str(ticket.id).removeprefix('batches/'))}").json()
        state = batch["metadata"]["state"].rpartition("_")[2].lower()
        if state not in ("succeeded", "failed", "cancelled", "expired"):
            return None
        output = batch["metadata"].get("output") or batch.get("response") or {}
        results: dict[str, Body | ErrorResponse] = {}
        for place, line in enumerate((output.get("inlinedResponses") or {}).get("inlinedResponses", ())):
            id = (line.get("metadata") or {}).get("key") or f"{ticket.key}-{place}"  # they come in the input's order
            if error := line.get("error"):
                results[id] = ErrorResponse(self._STATUSES.get(error.get("code"), 200), error, {})
            elif "response" in line:
                results[id] = line["response"]
        return Ended(results, ": ".join(filter(None, [state, (batch.get("error") or {}).get("message")])))


_APIS: dict[str, type[BatchApi]] = {"openai": _OpenAi, "anthropic": _Anthropic, "gemini": _Gemini}


def batch_api(client: Client) -> BatchApi | None:
    if (name := client.profile.batch_api) and name not in _APIS:
        raise ContractError(f"batch_api must be None or one of: {', '.join(_APIS)}.")
    return _APIS[name](client) if name else None


def _name(ticket: Ticket) -> str:
    return f"surefit-{ticket.key}"


def _step(id: str | None) -> str:
    return quote(str(id), safe="")

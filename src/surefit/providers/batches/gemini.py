"""Gemini's batchGenerateContent."""

from collections.abc import Callable, Collection
from typing import ClassVar

from surefit.providers.batches.api import NO_RESULTS, BatchApi, BatchTicket, Ended, path_step
from surefit.providers.client import Client
from surefit.providers.failures import ErrorResponse
from surefit.providers.transport import ConnectionLost
from surefit.providers.wire import Body


class GeminiBatches(BatchApi):
    """Requests go inline, so the batch itself holds them."""

    most_bytes = 19_000_000
    _STATUSES: ClassVar = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 16: 401}  # of google.rpc.Code

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._root = self._route.rpartition("/models/")[0]

    def line(self, id: str, body: Body) -> Body:
        return {"request": body, "metadata": {"key": id}}

    def prepare(self, ticket: BatchTicket, lines: list[bytes]) -> Callable[[], str]:
        frame = b'{"batch": {"displayName": "%b", "inputConfig": {"requests": {"requests": [%b]}}}}'
        path = self._route.removesuffix(":generateContent") + ":batchGenerateContent"
        return lambda: self._call("POST", path, frame % (ticket.name.encode(), b", ".join(lines))).json()["name"]

    def find(self, ticket: BatchTicket, known: Collection[str | None]) -> str | None:
        token = None
        while True:
            page = self._call("GET", f"{self._root}/batches", pageSize=100, pageToken=token).json()
            for batch in page.get("operations", ()):
                if batch["metadata"].get("displayName") == ticket.name:
                    return str(batch["name"])
            if not (token := page.get("nextPageToken")):
                return None

    def ended(self, ticket: BatchTicket) -> Ended | None:
        batch = self._call("GET", self._path(ticket)).json()
        state = batch["metadata"]["state"].rpartition("_")[2].lower()
        if state not in ("succeeded", "failed", "cancelled", "expired"):
            return None
        output = batch["metadata"].get("output") or batch.get("response") or {}
        lines = (output.get("inlinedResponses") or {}).get("inlinedResponses", ())
        if state == "succeeded" and not lines:
            raise ConnectionLost(NO_RESULTS)
        results: dict[str, Body | ErrorResponse] = {}
        for place, line in enumerate(lines):
            # They come in the input's order, which tells whose a line is only where none is missing.
            id = (line.get("metadata") or {}).get("key") or (len(lines) == ticket.size and f"{ticket.key}-{place}")
            if not id:
                continue
            if error := line.get("error"):
                results[id] = ErrorResponse(self._STATUSES.get(error.get("code"), 200), error, {})
            elif "response" in line:
                results[id] = line["response"]
        return Ended(results, ": ".join(filter(None, [state, (batch.get("error") or {}).get("message")])))

    def clean_up(self, ticket: BatchTicket) -> None:
        if ticket.id:
            self._delete(self._path(ticket))

    def _path(self, ticket: BatchTicket) -> str:
        return f"{self._root}/batches/{path_step(str(ticket.id).removeprefix('batches/'))}"

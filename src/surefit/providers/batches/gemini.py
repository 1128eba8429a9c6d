"""Gemini's batchGenerateContent."""

from collections.abc import Callable, Collection
from typing import ClassVar

from surefit.providers.batches.api import BatchApi, BatchTicket, Ended, path_step
from surefit.providers.client import Client
from surefit.providers.failures import ErrorResponse
from surefit.providers.wire import Body


class GeminiBatches(BatchApi):
    """Requests go inline, so nothing is uploaded."""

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
        batch = self._call("GET", f"{self._root}/batches/{path_step(str(ticket.id).removeprefix('batches/'))}").json()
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

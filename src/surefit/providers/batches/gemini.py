"""Gemini's batchGenerateContent."""

from collections.abc import Callable, Collection
from typing import ClassVar

from surefit.providers.batches.api import NO_RESULTS, BatchApi, BatchTicket, Ended, Result, by_line, path_step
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
        # In a batch this field has given nulls that pass the schema, which the prompt holds too.
        # See github.com/crmne/ruby_llm/issues/894, of August 2026.
        config = {name: value for name, value in body["generationConfig"].items() if name != "responseJsonSchema"}
        return {"request": body | {"generationConfig": config}, "metadata": {"key": id}}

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
        results: list[tuple[object, Result]] = []
        for line in lines:
            id = (line.get("metadata") or {}).get("key") or (ticket.size == 1 and f"{ticket.key}-0")
            if error := line.get("error"):
                results.append((id, ErrorResponse(self._STATUSES.get(error.get("code"), 200), error, {})))
            elif "response" in line:
                results.append((id, line["response"]))
        failure = batch.get("error") or {}
        is_over_quota = not lines and self._STATUSES.get(failure.get("code", 0)) == 429
        return Ended(by_line(results), ": ".join(filter(None, [state, failure.get("message")])), is_over_quota)

    def clean_up(self, ticket: BatchTicket) -> None:
        if ticket.id:
            self._delete(self._path(ticket))

    def _path(self, ticket: BatchTicket) -> str:
        return f"{self._root}/batches/{path_step(str(ticket.id).removeprefix('batches/'))}"

"""Anthropic's Message Batches."""

from collections.abc import Callable, Collection
from datetime import datetime

from surefit.providers.batches.api import (
    NO_RESULTS,
    BatchApi,
    BatchTicket,
    Ended,
    Result,
    Undecided,
    by_line,
    path_step,
)
from surefit.providers.client import Client
from surefit.providers.failures import ErrorResponse
from surefit.providers.transport import ConnectionLost
from surefit.providers.wire import Body


class AnthropicBatches(BatchApi):
    """A batch has no name and no metadata, so it is known by its size and then by its lines' ids."""

    most_bytes = 100_000_000

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._batches = f"{self._route}/batches"
        self._owners: dict[str, set[str]] = {}

    def line(self, id: str, body: Body) -> Body:
        return {"custom_id": id, "params": body}

    def prepare(self, ticket: BatchTicket, lines: list[bytes]) -> Callable[[], str]:
        newest = self._call("GET", self._batches, limit=1).json()["data"]
        ticket.newest_before = newest[0]["created_at"] if newest else ""
        return lambda: self._call("POST", self._batches, b'{"requests": [%b]}' % b", ".join(lines)).json()["id"]

    def find(self, ticket: BatchTicket, known: Collection[str | None]) -> str | None:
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
                self._owners[batch["id"]] = {
                    str(line.get("custom_id")).rpartition("-")[0] for line in self._results(batch)
                }
            if ticket.key in self._owners[batch["id"]]:
                return str(batch["id"])
        if is_undecided:
            raise Undecided
        return None

    def ended(self, ticket: BatchTicket) -> Ended | None:
        batch = self._call("GET", f"{self._batches}/{path_step(ticket.id)}").json()
        if batch["processing_status"] != "ended":
            return None
        results: list[tuple[object, Result]] = []
        for line in self._results(batch):
            match line.get("result"):
                case {"type": "succeeded", "message": message}:
                    results.append((line.get("custom_id"), message))
                case {"type": "errored", "error": error}:
                    results.append((line.get("custom_id"), ErrorResponse(200, error, {})))
        return Ended(by_line(results), "cancelled" if batch.get("cancel_initiated_at") else "expired")

    def clean_up(self, ticket: BatchTicket) -> None:
        if ticket.id:
            self._delete(f"{self._batches}/{path_step(ticket.id)}")

    def _results(self, batch: Body) -> list[Body]:
        """From our own address whichever host `results_url` names, as the key goes with the request."""
        if not (lines := self._json_lines(f"{self._batches}/{path_step(batch['id'])}/results")):
            raise ConnectionLost(NO_RESULTS)  # even a request that expired has its line
        return lines

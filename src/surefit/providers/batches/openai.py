"""OpenAI's files and batches."""

from collections.abc import Callable, Collection

from surefit.providers.batches.api import NO_RESULTS, BatchApi, BatchTicket, Ended, Result, by_line, path_step
from surefit.providers.client import Client
from surefit.providers.failures import ErrorResponse
from surefit.providers.translator import as_bytes
from surefit.providers.transport import ConnectionLost
from surefit.providers.wire import Body, count


class OpenAiBatches(BatchApi):
    """Qwen speaks it too."""

    most_bytes = 100_000_000

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        tail = "/responses" if client.profile.wire == "responses" else "/chat/completions"
        self._root, self._endpoint = self._route.removesuffix(tail), f"/v1{tail}"

    def line(self, id: str, body: Body) -> Body:
        return {"custom_id": id, "method": "POST", "url": self._endpoint, "body": body}

    def prepare(self, ticket: BatchTicket, lines: list[bytes]) -> Callable[[], str]:
        # No line starts with the boundary, as each is a JSON object.
        part = f"--{ticket.key}\r\nContent-Disposition: form-data; name="
        head = f'{part}"purpose"\r\n\r\nbatch\r\n{part}"file"; filename="{ticket.name}.jsonl"\r\n'
        head += "Content-Type: application/octet-stream\r\n\r\n"
        form = b"".join([head.encode(), b"\n".join(lines), f"\n\r\n--{ticket.key}--\r\n".encode()])
        upload = self._call("POST", f"{self._root}/files", form, f"multipart/form-data; boundary={ticket.key}")
        ticket.files = [upload.json()["id"]]
        batch = {"input_file_id": ticket.files[0], "endpoint": self._endpoint, "completion_window": "24h"}
        data = as_bytes(batch | {"metadata": {"surefit": ticket.key}})
        return lambda: self._call("POST", f"{self._root}/batches", data).json()["id"]

    def find(self, ticket: BatchTicket, known: Collection[str | None]) -> str | None:
        batches = self._listed(f"{self._root}/batches", "after")
        return next((batch["id"] for batch in batches if batch["input_file_id"] in ticket.files), None)

    def ended(self, ticket: BatchTicket) -> Ended | None:
        batch = self._call("GET", f"{self._root}/batches/{path_step(ticket.id)}").json()
        if batch["status"] not in ("completed", "failed", "expired", "cancelled"):
            return None
        files = [batch[key] for key in ("output_file_id", "error_file_id") if batch.get(key)]
        ticket.files = [batch["input_file_id"], *files]
        results: list[tuple[object, Result]] = []
        for line in (
            line for file in files for line in self._json_lines(f"{self._root}/files/{path_step(file)}/content")
        ):
            match line:
                case {"response": {"status_code": 200, "body": body}}:
                    results.append((line.get("custom_id"), body))
                case {"response": {"status_code": int(status), "body": body}}:
                    results.append((line.get("custom_id"), ErrorResponse(status, body, {})))
                case {"error": dict() as error}:
                    results.append((line.get("custom_id"), ErrorResponse(200, error, {})))
        if count(batch, "request_counts", "completed") and not any(isinstance(each, dict) for _, each in results):
            raise ConnectionLost(NO_RESULTS)
        errors = (batch.get("errors") or {}).get("data") or []
        state = ": ".join([batch["status"], *(str(error.get("message")) for error in errors[:1])])
        return Ended(by_line(results), state, any(error.get("code") == "token_limit_exceeded" for error in errors))

    def clean_up(self, ticket: BatchTicket) -> None:
        files = self._listed(f"{self._root}/files", "after", purpose="batch")  # for an upload that was never confirmed
        for file in ticket.files or [each["id"] for each in files if each["filename"] == f"{ticket.name}.jsonl"]:
            self._delete(f"{self._root}/files/{path_step(file)}")

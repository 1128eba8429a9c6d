"""Cuts a stream of bytes into the JSON texts of its events, wherever the network split it."""

from collections.abc import Iterator


class Events:
    """Server-sent events, or with `bare_lines` one event a line."""

    def __init__(self, bare_lines: bool) -> None:
        self._bare_lines = bare_lines
        self._line = bytearray()
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> Iterator[str]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line = (self._line + end).decode().removesuffix("\r")
            self._line.clear()
            if self._bare_lines or line.startswith("data:"):
                self._data.append(line.removeprefix("data:"))
            if self._bare_lines or not line:
                data = "\n".join(self._data).strip()
                self._data.clear()
                if data.startswith("{"):  # not `[DONE]`, nor a keep-alive that a gateway wrapped as data
                    yield data
        self._line += rest

    def finish(self) -> Iterator[str]:
        """The last event, where nothing closed it."""
        return self.feed(b"\n\n")

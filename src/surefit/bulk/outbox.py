"""Requests that wait to be submitted. They lie on disk, so that memory does not grow with their texts."""

import os
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from surefit.bulk.lines import Sent
from surefit.providers.batches import BatchApi
from surefit.providers.translator import as_bytes
from surefit.providers.wire import Body

MOST_LINES = 20_000
"""Well under every provider's limit, as a batch's results are held in memory together."""


class Parcel(NamedTuple):
    """What becomes one batch."""

    key: str
    rank: int
    sent: list[Sent]
    lines: list[bytes]


class Outbox:
    """For one model."""

    def __init__(self, rank: int, api: BatchApi) -> None:
        self._rank, self._api = rank, api
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._parcels: list[tuple[str, list[Sent]]] = []
        self._bytes = 0

    def add(self, sent: Sent, body: Body) -> None:
        """A line that is too large by itself goes alone, and is refused alone."""
        if not (self._parcels and len(self._parcels[-1][1]) < MOST_LINES):
            self._begin()
        line = self._line(body)
        if self._bytes and self._bytes + len(line) > self._api.most_bytes:
            self._begin()
            line = self._line(body)
        self._bytes += self._file.write(line + b"\n") + 1
        self._parcels[-1][1].append(sent)

    def parcels(self) -> Iterator[Parcel]:
        self._file.seek(0)
        for key, sent in self._parcels:
            yield Parcel(key, self._rank, sent, [self._file.readline().rstrip() for _ in sent])

    def close(self) -> None:
        self._file.close()

    def _begin(self) -> None:
        self._parcels.append((os.urandom(8).hex(), []))
        self._bytes = 0

    def _line(self, body: Body) -> bytes:
        key, sent = self._parcels[-1]
        return as_bytes(self._api.line(f"{key}-{len(sent)}", body))

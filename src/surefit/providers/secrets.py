"""Keys that reach a worker process, but no pickle that could be saved."""

from __future__ import annotations

import os
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field
from multiprocessing.reduction import ForkingPickler
from typing import Any

_tickets: dict[str, str] = {}
"""What a pickle holds in place of each secret. Only this process and its later forks can redeem it."""


@dataclass(frozen=True)
class Secret:
    text: str | None = field(repr=False)
    """None once a pickle has left it behind."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _redeem, (self.text and _tickets.setdefault(self.text, os.urandom(16).hex()),)


def _redeem(ticket: str | None) -> Secret:
    return Secret(ticket and next((text for text, issued in _tickets.copy().items() if issued == ticket), None))


def _reveal(secret: Secret) -> tuple[Any, ...]:
    return Secret, (secret.text,)


def trust(reducers: MutableMapping[type, Callable[[Any], Any]]) -> None:
    """Let secrets through the pickler that has this table of reducers. Only for one that feeds workers."""
    reducers[Secret] = _reveal


ForkingPickler.register(Secret, _reveal)

"""A server's log-probabilities, laid over the bytes of the reply."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from surefit.base.jsontext import Json
from surefit.exchange import Token

ALTERNATIVES = 2
"""How many of the likeliest tokens to ask for: one of them is not the chosen one."""

_LOST_BYTE = "\ufffd".encode()  # Ollama writes this for each byte of a token that is part of a character
_NAMED_BYTE = re.compile(rb"<0x([0-9A-F]{2})>")  # and Gemini this
_BEYOND_ASCII = bytes(range(128)) + b"\x80" * 128


class ScoredToken(NamedTuple):
    data: bytes
    logprob: float
    rival: float | None


def scored(chosen: Json, likeliest: Iterable[Json], key: str = "logprob") -> ScoredToken:
    def spelling(entry: Json) -> bytes:
        return bytes(entry.get("bytes") or (entry.get("token") or "").encode(errors="replace"))

    logprob, data = float(chosen.get(key) or 0), spelling(chosen)
    others = [(float(other.get(key) or 0), spelling(other)) for other in likeliest]
    # Parts of characters may be spelt alike, so of the entries spelt as it is, only the nearest is the chosen one.
    if alike := [other for other in others if other[1] == data]:
        others.remove(min(alike, key=lambda other: abs(other[0] - logprob)))
    return ScoredToken(data, logprob, max(others)[0] if others else None)


def in_openai_form(entries: Iterable[Json] | None) -> list[ScoredToken]:
    return [scored(entry, entry.get("top_logprobs") or ()) for entry in entries or ()]


def covering(text: str, tokens: Sequence[ScoredToken]) -> tuple[Token, ...]:
    """The tokens that spell `text`, without the reasoning before it or the end mark after. None if they do not."""
    wanted = text.encode(errors="surrogatepass").translate(_BEYOND_ASCII)
    for pieces in [token.data for token in tokens], [_with_bytes_restored(token.data) for token in tokens]:
        if (start := b"".join(pieces).translate(_BEYOND_ASCII).rfind(wanted)) >= 0:
            break
    else:
        return ()
    found, at, end = [], 0, start + len(wanted)
    for piece, token in zip(pieces, tokens, strict=True):
        if (size := min(at + len(piece), end) - max(at, start)) > 0:
            found.append(Token(size, token.logprob, token.rival))
        at += len(piece)
    return tuple(found)


def _with_bytes_restored(data: bytes) -> bytes:
    return _NAMED_BYTE.sub(lambda named: bytes.fromhex(named[1].decode()), data.replace(_LOST_BYTE, b"\x80"))

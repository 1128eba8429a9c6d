"""Guessing an answer's next tokens. One pass checks them all, and the model still chooses each."""

from collections.abc import Iterator, Sequence

from llguidance import LLMatcher, LLTokenizer

_MOST_TOKENS = 24
"""Each costs a little, and is wasted once an earlier guess has failed."""
_MOST_CHOICES = 8
_LOOK_AHEAD = 24  # characters, more than a token takes


def open_string(written: bytes) -> bytes | None:
    """What some JSON has so far of a string that it leaves open, less any escaped quotes and backslashes."""
    pieces = written.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')
    return None if len(pieces) % 2 else pieces[-1]


def guesses(
    matcher: LLMatcher, vocabulary: LLTokenizer, tokens: list[int], sources: Sequence[str], null: int
) -> Iterator[list[int]]:
    """Each is a token, and those that the grammar then forces. A string goes on as the input does, and else is null."""
    matcher, written, room = matcher.deep_copy(), vocabulary.decode_bytes(tokens), _MOST_TOKENS
    for _ in range(_MOST_CHOICES):
        begun = open_string(written)
        guess = [null] if begun is None else vocabulary.tokenize_str(_following(begun, sources))[:1]
        if not matcher.try_consume_tokens(guess):
            return
        matcher.consume_tokens(forced := matcher.compute_ff_tokens())
        if matcher.is_stopped() or (room := room - 1 - len(forced)) < 0:
            return
        yield guess + forced
        written += vocabulary.decode_bytes(guess + forced)


def _following(begun: bytes, sources: Sequence[str]) -> str:
    """What follows it in the input, on one line. If it spans lines there, its last word must do."""
    words = begun.decode(errors="ignore")
    for tail in filter(None, (words, words.rpartition(" ")[2])):
        for source in sources:
            if (at := source.find(tail)) >= 0:
                ahead = source[at + len(tail) : at + len(tail) + _LOOK_AHEAD]
                return ahead.replace("\n", " ").encode(errors="replace").decode()
    return ""

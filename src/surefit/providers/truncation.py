"""Catching a server that cuts a long input to fit its context, and answers as if it had read it all."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from surefit.exchange import Message, Reply, Request, Stop
from surefit.model import guess_tokens
from surefit.providers.failures import Cause, ErrorResponse
from surefit.providers.transport import ConnectionLost

_SHORTEST_INPUT = 1024  # in guessed tokens; no context is smaller
_SMALLEST_COUNT = 128  # stand-in servers make up small ones
_CONTEXT_STEP = 2048
_PADDING = "0 " * 32
_NOISE = 8
_TINY = Message("user", "Reply with an empty JSON object.")


class TruncationCheck:
    """For one server. A reply's count of input tokens raises the suspicion, and one more request settles it.

    Tokenizers and caches differ too much for a count to prove anything. But a server that reads all of an input
    counts more when words are added to its start, and one that cuts it does not.
    """

    def __init__(self, is_known_to_cut: bool = False) -> None:
        self._smallest_count = 1 if is_known_to_cut else _SMALLEST_COUNT
        self._share = 1.0
        """Of `_fewest_tokens`, the lowest that the server has counted for an input that it read whole."""
        self._counts_truly: bool | None = is_known_to_cut or None

    async def checked(self, request: Request, reply: Reply, ask: Callable[[Request], Awaitable[Reply]]) -> Reply:
        """`reply`, or `INPUT_TOO_LONG` if it rests on part of the input. Its usage includes what finding out took."""
        count = reply.usage.input_tokens
        if count < self._smallest_count or self._counts_truly is False or not reply.stop.is_answer:
            return reply
        fewest = _fewest_tokens(request)
        is_too_few = count < self._share * fewest
        if not (is_too_few or (fewest and _fills_a_context(count))):
            return reply
        usage = reply.usage

        async def counts_alike(other: Request) -> bool:
            nonlocal usage
            try:
                spent = (await ask(other)).usage
            except ErrorResponse as error:
                if error.cause(False) is not Cause.OVERFLOW:
                    raise
                return False  # it refuses what does not fit
            if not spent.input_tokens:
                raise ConnectionLost("the server did not say whether it had read the whole input")
            usage += spent
            return abs(spent.input_tokens - count) < _NOISE

        if await counts_alike(_padded(request)):
            if self._counts_truly is None:  # some servers give every input the same count
                self._counts_truly = not await counts_alike(replace(request, messages=(_TINY,), shared=0))
            if self._counts_truly:
                return Reply(stop=Stop.INPUT_TOO_LONG, usage=usage, detail=f"the server cut it to {count:,} tokens")
        elif is_too_few:
            self._share = min(self._share, 0.9 * count / fewest)
        return replace(reply, usage=usage)


def _fewest_tokens(request: Request) -> int:
    """What a thrifty tokenizer would make of its text, or 0 if that is too short to be cut."""
    guess = sum(guess_tokens(message.content) for message in request.messages)
    if guess < _SHORTEST_INPUT:
        return 0
    return max(guess // 3, sum(len(message.content.split()) for message in request.messages))


def _fills_a_context(count: int) -> bool:
    """Servers keep a token or two more or less than the size that they cut to."""
    return (count + 2) % _CONTEXT_STEP <= 4


def _padded(request: Request) -> Request:
    """In the input's first turn, as servers drop the oldest. Some proxies do not count the cached prefix before it."""
    messages = list(request.messages)
    first = next((place for place in range(request.shared, len(messages)) if messages[place].role == "user"), -1)
    messages[first] = replace(messages[first], content=_PADDING + messages[first].content)
    return replace(request, messages=tuple(messages))

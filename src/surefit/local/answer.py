"""Choosing one answer's tokens: the likeliest that the grammar allows."""

import codecs
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import torch
from llguidance import LLMatcher
from torch import Tensor

from surefit.base.jsontext import Path, Schema
from surefit.contract.outline import is_free_text
from surefit.exchange import Reply, Stop, Token
from surefit.local.chat import ChatCodec
from surefit.local.network import Context, Feed, Network
from surefit.local.speculation import guesses, open_string
from surefit.reader import locate, read
from surefit.schema import field_tree

Steps = Generator[Feed, Tensor, Reply]
"""An answer in progress: it yields what the network is to read next, and is sent the logits that follow."""

_LOOP_TOKENS, _LOOP_ROUNDS, _LONGEST_PERIOD = 256, 8, 128
_LOOPING = "it kept repeating itself"
_OVERRULED = 20
"""Where a forbidden token is so many times likelier than all the allowed ones, the choice is not the model's."""


@dataclass
class _Doubt:
    """A string that was begun where null would have done, and the way back.

    A model that opens a string to write what the mask forbids would be steered into some other value. So the string's
    lead over null shrinks by whatever probability the mask cuts from it, and if the lead is lost, null it is.
    """

    context: Context
    matcher: LLMatcher
    length: int
    lead: float
    """How many times likelier than null the string still is."""
    logits: Tensor


class Answer:
    def __init__(
        self,
        network: Network,
        chat: ChatCodec,
        limit: int,
        tell: Callable[[str], None],
        logprobs: bool = False,
        temperature: float | None = None,
    ) -> None:
        self.network, self.chat, self.limit, self.tell = network, chat, limit, tell
        self.logprobs, self.temperature = logprobs, temperature
        self.tokens: list[int] = []
        self._odds: dict[int, tuple[float, float]] = {}
        """By position, the log-probabilities of a chosen token and of its rival."""
        self._text, self._told = "", 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._null = chat.vocabulary.tokenize_str(" null")[0]
        self._matcher: LLMatcher | None = None
        self._overruled: dict[int, int] = {}
        """By position, the model's wish where the mask chose for it, with no null to go back to."""

    def bent_quote(self, schema: Schema) -> Path | None:
        """A quoted string of the whole answer that the model never meant: it set out to write something else."""
        bent = [
            len(self._bytes(self.tokens[:at]).decode(errors="ignore"))
            for at, wish in self._overruled.items()
            if not self._bytes(self.tokens[at:]).lower().lstrip().startswith(self._bytes([wish]).lower().strip())
        ]  # to change only a wish's case or spaces is not to bend it
        if not bent:
            return None
        fields = field_tree(schema)
        for path, (start, end) in locate(self._text, read(self._text, accepts=lambda data: True, exact=True)).items():
            is_bent = self._text[start] == '"' and any(start < offset < end for offset in bent)
            if is_bent and (field := fields.at(path)) and field.is_quoted and any(map(is_free_text, field.options)):
                return path
        return None

    def guesses(self, sources: Sequence[str]) -> list[list[int]]:
        """What it may ask the network to read after the tokens that it now waits on."""
        if self._matcher is None:
            return []
        return [*guesses(self._matcher, self.chat.vocabulary, self.tokens, sources, self._null)]

    def write_freely(self, context: Context, unread: list[int]) -> Steps:
        while len(self.tokens) < self.limit:
            logits = yield context, unread
            unread = [self._choose(logits.float().softmax(0))]
            if unread[0] in self.chat.stops:
                return self._end(Stop.COMPLETE)
            self._note_odds(logits, unread[0])
            self.tokens += unread
            self._flush()
            if self._is_looping():
                return self._end(Stop.BROKEN, _LOOPING)
        return self._end(Stop.LENGTH)

    def write_masked(self, context: Context, unread: list[int], matcher: LLMatcher) -> Steps:
        doubt = None
        while True:
            matcher.consume_tokens(forced := matcher.compute_ff_tokens()[: self.limit - len(self.tokens)])
            self.tokens += forced
            if matcher.is_error():
                return self._end(Stop.BROKEN, matcher.get_error().partition("\n")[0])
            if matcher.is_stopped() or len(self.tokens) >= self.limit:
                return self._end(Stop.COMPLETE if matcher.is_stopped() else Stop.LENGTH)
            if self._is_looping():
                return self._end(Stop.BROKEN, _LOOPING)
            if doubt is None or not self._is_in_string(doubt.length):
                doubt = None
                self._flush()
            self._matcher = matcher
            logits = yield context, unread + forced
            scores = self._allowed(logits, matcher)
            if matcher.is_error():  # it would now take the end of the text as if all were well
                continue
            token, kept = self._choose(scores), float(scores.clamp(min=0).sum())
            if not (doubt or self.temperature) and _OVERRULED * kept < logits.float().softmax(0).max():
                self._overruled[len(self.tokens)] = int(logits.argmax())
            if doubt:
                doubt.lead *= kept
                if doubt.lead < 1:
                    del self.tokens[doubt.length :]
                    self._odds = {at: odds for at, odds in self._odds.items() if at < doubt.length}
                    context, matcher, logits = doubt.context, doubt.matcher, doubt.logits
                    token, doubt = self._null, None
            elif scores[self._null] > 0 and self._opens_string(token):
                lead = float(scores[token] / scores[self._null])
                doubt = _Doubt(self.network.fork(context), matcher.deep_copy(), len(self.tokens), lead, logits)
            self._note_odds(logits, token)
            matcher.consume_token(token)
            unread = [] if token in self.chat.stops else [token]
            self.tokens += unread

    def _choose(self, chances: Tensor) -> int:
        if not self.temperature:
            return int(chances.argmax())
        return int(torch.multinomial((chances.clamp(min=0) / chances.max()) ** (1 / self.temperature), 1))

    def _note_odds(self, logits: Tensor, token: int) -> None:
        if self.logprobs:
            logprobs = logits.double().log_softmax(0)
            (first, second), (likeliest, _) = (each.tolist() for each in logprobs.topk(2))
            self._odds[len(self.tokens)] = float(logprobs[token]), second if token == likeliest else first

    def _allowed(self, logits: Tensor, matcher: LLMatcher) -> Tensor:
        """Each token's probability before the mask, or -1 where the mask forbids it.

        If the model's first wish is forbidden only for its spelling, the allowed spelling gets its probability.
        """
        chances = logits.double().softmax(0)
        mask = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
        scores, wish = chances.masked_fill(mask[: len(chances)] == 0, -1), int(chances.argmax())
        if scores[wish] < 0 and not matcher.is_error():
            text, best = self._bytes([wish]).decode(errors="replace"), int(scores.argmax())
            if text.startswith('"') and self._bytes([best]).startswith(b'"'):  # the same end, with other punctuation
                scores[best] += chances[wish]
            elif text.strip().isalpha():
                cases = map(self.chat.vocabulary.tokenize_str, (text.lower(), text.title(), text.upper()))
                if tokens := next((each for each in cases if matcher.validate_tokens(each) == len(each)), None):
                    scores[tokens[0]] = chances[tokens[0]] + chances[wish]
        return scores

    def _is_looping(self) -> bool:
        """Greedy decoding does not leave a loop, and each higher limit would only spend more minutes in it."""
        tokens = self.tokens
        periods = range(1, min(_LONGEST_PERIOD, len(tokens) - _LOOP_TOKENS) + 1)
        windows = {each: max(_LOOP_TOKENS, _LOOP_ROUNDS * each) for each in periods if tokens[-1] == tokens[-1 - each]}
        return any(tokens[-window:] == tokens[-window - period : -period] for period, window in windows.items())

    def _opens_string(self, token: int) -> bool:
        return self._bytes([token]).startswith(b' "') and not self._is_in_string(0)

    def _is_in_string(self, start: int) -> bool:
        """Whether the tokens from `start` on leave a string open."""
        return open_string(self._bytes(self.tokens[start:])) is not None

    def _bytes(self, tokens: list[int]) -> bytes:
        return self.chat.vocabulary.decode_bytes(tokens)

    def _flush(self) -> None:
        """Tell the caller the tokens that can no longer be taken back."""
        if piece := self._decoder.decode(self._bytes(self.tokens[self._told :])):
            self._text += piece
            self.tell(piece)
        self._told = len(self.tokens)

    def _end(self, stop: Stop, detail: str = "") -> Reply:
        self._flush()
        return Reply(self._text, stop, detail=detail, tokens=self._scored() if self.logprobs else ())

    def _scored(self) -> tuple[Token, ...]:
        """A token that the mask forced was never weighed, and counts as certain."""
        pieces = [self._bytes([token]) for token in self.tokens]
        if b"".join(pieces) != self._text.encode():  # not whole characters
            return ()
        return tuple(Token(len(piece), *self._odds.get(at, (0.0, None))) for at, piece in enumerate(pieces))

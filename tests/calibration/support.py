"""A made-up task, and models that are wrong on known rows."""

import json
import zlib

from surefit.exchange import Reply, Stop
from surefit.exchange.messages import Token
from surefit.model import Model

SPEC = {"city": str, "count": int}
CITIES = ["杭州", "苏州", "Oslo", "Lima"]


def rows(count, start=0):
    texts = [f"{CITIES[n % 4]} {n}" for n in range(start, start + count)]
    return [{"text": text, "expected": right(text)} for text in texts]


def right(text):
    """The count does not stand in the text, so that the input cannot give a wrong one away."""
    city, number = text.split()
    return {"city": city, "count": int(number) + 5000}


def is_hard(text, share=0.3):
    return zlib.crc32(text.encode()) % 100 < share * 100


class Guesser(Model):
    """Gives a wrong count on hard rows. It shows that in its tokens if it has any, and by wavering."""

    def __init__(self, name="test:guesser", share=0.3, has_tokens=True, stop=None):
        self.name, self.share, self.has_tokens, self.stop = name, share, has_tokens, stop
        self.requests = []

    def send(self, request):
        self.requests.append(request)
        text = request.messages[-1].content
        city, count = right(text).values()
        if hard := is_hard(text, self.share):
            if self.stop:
                return Reply(stop=self.stop, wait=1000.0 if self.stop is Stop.UNAVAILABLE else None)
            count = count + 10_000 * (len(self.requests) + 1 if request.temperature else 1)
        head, tail = f'{{"city": {json.dumps(city, ensure_ascii=False)}, "count": ', f"{count}}}"
        jitter = zlib.adler32(text.encode()) % 97 / 1e5
        tokens = Token(len(head.encode()), -1e-4), Token(len(tail), (-1.0 if hard else -1e-4) - jitter)
        return Reply(head + tail, tokens=tokens if request.logprobs and self.has_tokens else ())

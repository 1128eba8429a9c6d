import json

from surefit.exchange import Reply, Stop, Usage
from surefit.model import Model

SPEC = {"n": int, "odd": bool}


def rows(count):
    return [{"id": f"r{n}", "text": str(n), "expected": {"n": n, "odd": bool(n % 2)}} for n in range(count)]


class Counting(Model):
    """Reads a number back, but for those that it gets `wrong`, is `silent` on, or is `down` for."""

    def __init__(self, name, wrong=(), silent=(), down=(), price=None):
        self.name, self.wrong, self.silent, self.down, self._price, self.asked = name, wrong, silent, down, price, 0

    def price(self, *tokens):
        return self._price

    def send(self, request):
        self.asked += 1
        if (n := int(request.sources[0])) in self.down:
            return Reply(stop=Stop.UNAVAILABLE, wait=0.001)
        text = "Hm." if n in self.silent else json.dumps({"n": -1 if n in self.wrong else n, "odd": bool(n % 2)})
        return Reply(text, usage=Usage(10, 5, cost=self._price))

    async def asend(self, request):
        return self.send(request)

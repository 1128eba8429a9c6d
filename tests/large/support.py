"""Models that know the right answer, and read requests by their own means."""

import json
import random
import re

from surefit.dialects import OPENAI, adapt
from surefit.exchange import Mode, Reply, Stop, ToolCall, Usage
from surefit.model import Model

ITEM = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "count": {"type": "integer", "minimum": 0}},
    "required": ["name", "count"],
}
ORDER = {
    "type": "object",
    "properties": {"shop": {"type": "string"}, "items": {"type": "array", "items": ITEM}, "total": {"type": "integer"}},
    "required": ["shop", "items", "total"],
}


def order(size):
    items = [{"name": f'货品 {number}, "[x]"', "count": number % 7} for number in range(size)]
    return {"shop": "小店", "items": items, "total": sum(item["count"] for item in items)}


class Clerk(Model):
    """Spoils items by `spoils(index)`, and is cut after `cut()` characters. `slip()` moves where it goes on."""

    name = "clerk"

    def __init__(self, right, spoils=lambda index: False, cut=lambda: None, slip=lambda: 0, mode=Mode.PROMPT):
        self.right, self.spoils, self.cut, self.slip, self.modes = right, spoils, cut, slip, (mode,)
        self.written, self.requests = 0, []

    def form(self, mode, schema):
        return super().form(mode, schema) if mode is Mode.PROMPT else adapt(schema, OPENAI, mode)

    def send(self, request):
        self.requests.append(request)
        asked = request.messages[-1].content
        if keys := re.findall(r'^"([\w.]+)" was ', asked, re.MULTILINE):
            answer = {key: self._part(key) for key in keys}
        else:
            number = re.search(r"its number (\d+)", asked)
            start = max(int(number[1]) - 1 + self.slip(), 0) if number else 0
            answer = self.right | {"items": [self._item(at) for at in range(start, len(self.right["items"]))]}
        return self.reply(request, answer)

    def reply(self, request, answer):
        whole = json.dumps(request.answer.form.express(answer), ensure_ascii=False)
        text = whole[: self.cut()]
        self.written += len(text)
        stop, usage = Stop.COMPLETE if text == whole else Stop.LENGTH, Usage(0, len(text))
        if request.mode is Mode.TOOL:
            return Reply("", stop, (ToolCall("1", request.answer.name, text),), usage)
        return Reply(text, stop, usage=usage)

    def _part(self, key):
        name, _, index = key.partition(".")
        return self._item(int(index)) if index else self.right[name]

    def _item(self, index):
        return self.right["items"][index] | ({"count": -1} if self.spoils(index) else {})


def once(*indexes):
    """Spoils each of these items the first time that it is written."""
    left = set(indexes)
    return lambda index: index in left and not left.remove(index)


def dice(seed):
    return random.Random(seed)

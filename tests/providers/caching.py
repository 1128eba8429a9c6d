"""The documented rules of prompt caching, for a simulated server. A token is four characters of a block's text."""

import json

from tests.providers.formats import FORMATS, Say, without

SHORTEST = {"anthropic": 4096, "chat": 1024, "responses": 1024}
MARKS = ("cache_control", "prompt_cache_breakpoint")


class Cache:
    """What a request writes is not there yet for the `in_flight` requests beside it."""

    def __init__(self, in_flight=1):
        self._prefixes, self._in_flight, self._writing = set(), in_flight, []

    def billed(self, wire, request, say):
        """The body that answers `request` with `say`, with the usage that the provider would report."""
        blocks = list(_blocks(request))
        marks = [at for at, block in enumerate(blocks, 1) if block.keys() & set(MARKS)]
        is_implicit = wire != "anthropic" and request.get("prompt_cache_options", {}).get("mode") != "explicit"
        if "cache_control" in request or (is_implicit and "gpt" in request["model"]):
            marks.append(len(blocks))
        assert len(marks) <= 4
        marks = [at for at in marks if _tokens(blocks[:at]) >= SHORTEST[wire]]
        hits = [at for at in range(max(marks, default=0) + 1) if _key(request, blocks[:at]) in self._prefixes]
        self._writing.append({_key(request, blocks[:at]) for at in marks})
        if len(self._writing) >= self._in_flight:
            self._prefixes |= self._writing.pop(0)
        total, read = _tokens(blocks), _tokens(blocks[: max(hits, default=0)])
        written = _tokens(blocks[: max(marks, default=0)]) - read
        body = FORMATS[wire].body(say if isinstance(say, Say) else Say(say))
        details = {"cached_tokens": read, "cache_write_tokens": written}
        body["usage"] |= {
            "anthropic": {
                "input_tokens": total - read - written,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": written,
            },
            "chat": {"prompt_tokens": total, "total_tokens": total + 20, "prompt_tokens_details": details},
            "responses": {"input_tokens": total, "total_tokens": total + 20, "input_tokens_details": details},
        }[wire]
        return body


def _blocks(request):
    yield from request.get("tools", ())
    for turn in [{"content": request.get("system", [])}, *request.get("messages", request.get("input"))]:
        content = turn.get("content") or [{"text": json.dumps(turn)}]
        yield from [{"text": content}] if isinstance(content, str) else content


def _tokens(blocks):
    return sum(len(block.get("text") or json.dumps(without(MARKS[0], block))) for block in blocks) // 4


def _key(request, blocks):
    texts = [block.get("text") or without(MARKS[0], block) for block in blocks]
    return json.dumps([request["model"], request.get("output_config"), texts])

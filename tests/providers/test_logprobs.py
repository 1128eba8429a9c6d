"""Log-probabilities on each wire that has them, laid over the reply's bytes."""

from dataclasses import replace

import pytest

from surefit.exchange import Stop, Token
from tests.providers.cases import GOOD, WIRES, request
from tests.providers.fake import Raw, openai_error, stream
from tests.providers.formats import FORMATS, Say, write

TEXT = '["杭州"]'
PIECES = [b'["', b"\xe6\x9d", b"\xad", "州".encode(), b'"]']
EXPECTED = tuple(Token(len(piece), -number, -9.0) for number, piece in enumerate(PIECES))


def entries(spell):
    chosen = [spell(piece) | {"logprob": -number} for number, piece in enumerate(PIECES)]
    return [entry | {"top_logprobs": [entry, spell(b"\xe4") | {"logprob": -9}]} for entry in chosen]


def exact(piece):
    return {"token": piece.decode(errors="backslashreplace"), "bytes": list(piece)}


def as_ollama(piece):
    token = "".join("\ufffd" if "\udc80" <= c <= "\udcff" else c for c in piece.decode(errors="surrogateescape"))
    return {"token": token, "bytes": list(token.encode())}


def as_gemini(entry):
    data = bytes(entry["bytes"])
    token = data.decode(errors="ignore") or "".join(f"<0x{byte:02X}>" for byte in data)
    return {"token": token, "logProbability": entry["logprob"]}


def add_scores(wire, body, part=slice(None)):
    """Reasoning comes before the answer's tokens on Ollama, and an end mark after them on Chat."""
    match wire:
        case "chat":
            content = [*entries(exact), {"token": "<|end|>", "logprob": 0}]
            body["choices"][0]["logprobs"] = {"content": content[part]}
        case "responses":
            body.get("response", body)["output"][-1]["content"][0]["logprobs"] = entries(exact)
        case "gemini":
            steps = entries(exact)[part]
            top = [{"candidates": [*map(as_gemini, step["top_logprobs"])]} for step in steps]
            body["candidates"][0]["logprobsResult"] = {
                "chosenCandidates": [*map(as_gemini, steps)],
                "topCandidates": top,
            }
        case "ollama":
            body["logprobs"] = [{"token": "Hmm", "logprob": -5}, *entries(as_ollama)][part]


def asking(endpoint):
    return replace(request(endpoint), logprobs=True)


@pytest.mark.parametrize("wire", ["chat", "responses", "gemini", "ollama"])
def test_tokens_cover_the_reply_streamed_or_not(fake, connect, wire):
    body, events = FORMATS[wire].body(Say(TEXT)), FORMATS[wire].events(Say(TEXT))
    add_scores(wire, body)
    if wire == "responses":
        add_scores(wire, events[-1])
    else:
        add_scores(wire, events[1], slice(2))
        add_scores(wire, events[2], slice(2, None))
    fake.script(Raw(write(body)), stream(FORMATS[wire], events, whole=True), Raw(write(body)))
    endpoint = connect(WIRES[wire])
    assert endpoint.send(asking(endpoint)).tokens == list(endpoint.stream(asking(endpoint)))[-1].tokens == EXPECTED
    assert endpoint.send(request(endpoint)).tokens == ()
    assert [b"ogprobs" in received.data for received in fake.requests] == [True, True, False]


@pytest.mark.parametrize("content", [entries(exact)[1:], [{"logprob": "low"}], 7])
def test_tokens_that_do_not_spell_the_reply_are_left_out(fake, connect, content):
    body = FORMATS["chat"].body(Say(TEXT))
    body["choices"][0]["logprobs"] = {"content": content}
    fake.script(Raw(write(body)))
    endpoint = connect("compatible:m")
    reply = endpoint.send(asking(endpoint))
    assert (reply.text, reply.stop, reply.tokens) == (TEXT, Stop.COMPLETE, ())


@pytest.mark.parametrize(
    ("prefix", "status", "message"),
    [
        ("mistral", 400, "Logprobs are not enabled for this model"),
        ("gemini", 400, "Request contains an invalid argument"),
        ("openai-responses", 403, "You are not allowed to request logprobs from this model"),
        ("openrouter", 404, "No endpoints found that can handle the requested parameters."),
    ],
)
def test_a_refusal_is_no_failure_and_is_remembered(fake, connect, prefix, status, message):
    fake.script(GOOD)
    fake.intercept = lambda body: openai_error(status, message) if "ogprobs" in str(body) else None
    endpoint = connect(f"{prefix}:m")
    assert [endpoint.send(asking(endpoint)).text for _ in range(2)] == [GOOD] * 2
    assert (
        len(fake.requests),
        "temperature" in str(fake.bodies[-1].get("generationConfig") or [*fake.bodies[-1]]),
    ) == (3, True)


def test_claude_is_not_asked(fake, connect):
    fake.script(GOOD)
    endpoint = connect("anthropic:m")
    assert (endpoint.send(asking(endpoint)).tokens, b"logprobs" in fake.requests[0].data) == ((), False)

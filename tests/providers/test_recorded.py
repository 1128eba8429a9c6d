"""Responses that real providers gave, played through the transport."""

import gzip
import json
from dataclasses import replace

from surefit import ProviderError
from surefit.exchange import Mode, Stop
from surefit.providers import PROFILES, Endpoint
from tests.providers.cases import request
from tests.providers.fake import Raw


def played(fake, number, line, **changes):
    fake.intercept = lambda body: Raw(line["body"].encode(), line["status"], line["headers"])
    prefix = line["provider"] if line["provider"] in PROFILES else "compatible"
    endpoint = Endpoint(f"{prefix}:m{number}", base_url=fake.url, api_key="key", wire=line["wire"])
    asked = replace(request(endpoint, Mode.TOOL, max_tokens=line["limit"] or 30_000), **changes)
    return endpoint, asked, list(endpoint.stream(asked))[-1] if line["stream"] else endpoint.send(asked)


def reading(fake, number, line):
    try:
        endpoint, asked, reply = played(fake, number, line)
    except ProviderError:
        return {"stop": "fatal"}
    if reply.stop is Stop.MODE_REJECTED:  # told apart by how widely it is remembered
        if endpoint.has_rejected(endpoint.form(Mode.TOOL, {"type": "string"})):
            return {"stop": "mode_rejected"}
        return {"stop": "schema_rejected" if endpoint.has_rejected(asked.answer.form) else "bad_request"}
    return {
        "stop": reply.stop,
        "text": reply.text,
        "calls": [{"name": call.name, "arguments": parsed(call.arguments)} for call in reply.tool_calls],
        "input_tokens": reply.usage.input_tokens,
        "output_tokens": reply.usage.output_tokens,
        "cost": reply.usage.cost,
        "wait": reply.wait,
    }


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments


def lines(shared):
    with gzip.open(shared / "recorded.jsonl.gz") as file:
        return list(enumerate(map(json.loads, file)))


def test_every_recording_is_read_as_expected(fake, shared):
    recorded, misread = lines(shared), {}
    for number, line in recorded:
        found, expected = reading(fake, number, line), line["expected"]
        if "broken is also defensible" in line.get("note", "") and found["stop"] == "broken":
            expected = expected | {"stop": "broken"}
        if (
            "calls" in expected
        ):  # one line's label takes Snowflake's blank `function_call` for a call; the others do not
            expected = expected | {"calls": [call for call in expected["calls"] if call["name"]]}
        if wrong := {key: (found.get(key), value) for key, value in expected.items() if found.get(key) != value}:
            misread[number] = wrong
    assert (misread, len(recorded) > 400) == ({}, True)


def test_recorded_log_probabilities_cover_their_text(fake, shared):
    scored = [(number, line) for number, line in lines(shared) if line["expected"]["stop"] == "complete"]
    scored = [(n, line) for n, line in scored if '"logprob"' in line["body"] or "logProbability" in line["body"]]
    replies = [played(fake, number, line, logprobs=True)[2] for number, line in scored]
    texts = [reply for reply in replies if not reply.tool_calls]
    assert [sum(token.size for token in reply.tokens) for reply in texts] == [len(r.text.encode()) for r in texts]
    assert {line["wire"] for _, line in scored} == {"chat", "responses", "gemini"}

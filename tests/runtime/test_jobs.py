"""What makes another job, so that no run is answered from stale replies and none pays twice."""

import pytest

from surefit import Agent, ConfigError, Extractor, run_batch
from surefit.providers import Endpoint
from surefit.testing import Reply, Scripted, Stop

N = {"n": int}
MODULE = """
import json, types
FACTOR, TABLE, SETTINGS = 1, {"x": 1}, types.SimpleNamespace(offset=0, hits=0)
sent, counts, total = [], {"calls": 0}, 0

def helper(text):
    return TABLE[text] * FACTOR + SETTINGS.offset

def model(messages):
    global total
    total += 1
    counts["calls"] += 1
    SETTINGS.hits += 1
    sent.append(messages)
    return json.dumps({"n": helper(messages[-1]["content"])})
"""


def value(extractor, ledger):
    (outcome,) = run_batch(extractor, ["x"], ledger=ledger)
    return outcome.value["n"]


@pytest.mark.parametrize(
    ("change", "then"),
    [("", 1), ("FACTOR = 2", 2), ("TABLE['x'] = 3", 3), ("SETTINGS.offset = 3", 4), ("def helper(text): return 5", 5)],
)
def test_a_function_is_known_by_what_it_reads_and_not_by_what_it_counts(ledger, change, then):
    module = {"__name__": "users_module"}
    exec(MODULE, module)
    extractor = Extractor(N, module["model"])
    assert value(extractor, ledger) == 1
    exec(change, module)
    assert (value(extractor, ledger), module["total"]) == (then, 2 if change else 1)


def test_another_script_is_another_model(ledger):
    assert [value(Extractor(N, Scripted({"n": n})), ledger) for n in (1, 2)] == [1, 2]


def test_other_parameters_are_another_model(server, ledger):
    server.script({"n": 1}, {"n": 2})
    models = [Endpoint("compatible:m", base_url=server.url, parameters={"top_p": p}) for p in (0.1, 0.9, 0.1)]
    assert [value(Extractor(N, model), ledger) for model in models] == [1, 2, 1]


def test_another_body_is_another_tool(ledger):
    def model(messages):
        result = messages[-1]["content"][-1]
        return f'{{"n": {result}}}' if result.isdigit() else '{"use_tool": "count"}'

    for number in (1, 2):
        module = {}
        exec(f"def count() -> int: return {number}", module)
        assert value(Agent(N, model, tools=[module["count"]]), ledger) == number


def test_a_higher_token_limit_sends_the_cut_rows_again(ledger):
    model = Scripted(*[Reply('{"n": 1', Stop.LENGTH)] * 3, {"n": 12})
    for _ in range(2):
        assert run_batch(Extractor(N, model, max_tokens=1), ["x"], ledger=ledger).failures[0].reason == "truncated"
    assert [value(Extractor(N, model, max_tokens=500), ledger) for _ in range(2)] == [12, 12]
    assert [request.max_tokens for request in model.requests] == [1, 4, 16, 500]


def test_the_fingerprint_is_that_of_the_first_release():
    def look(n: int) -> str:
        """Look."""

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    options = {"instructions": "数一数", "examples": [("two", {"n": 2})], "mode": "prompt"}
    assert (
        Agent(schema, Scripted(), tools=[look], **options).job.fingerprint
        == "sha256:3835ea94a6f02c5e7aef5973519367c98b1d7a7fb8c8a0cd4740dc845a7bc59b"
    )


CLASSY = """
import dataclasses, functools, flask
API_KEY = "first"
NAMES = {"a", "b", "c"}

@dataclasses.dataclass(slots=True)
class Settings:
    model: str = "small"
    link: object = None

chain = Settings()
for _ in range(2000):
    chain = Settings(link=chain)

@functools.lru_cache
def prompt():
    return "Be brief."

class Client:
    suffix = "!"
    def __init__(self):
        self.settings, self.calls = Settings(), 0
    def _text(self):
        self.calls += 1
        return prompt() + self.suffix + self.settings.model
    def __call__(self, messages):
        return self._text(), API_KEY, NAMES, flask.request.path, chain.link

client = Client()
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("first", "second", False),
        ('{"a", "b", "c"}', '{"c", "b", "a"}', True),
        ("brief", "kind", False),
        ('"!"', '"?"', False),
        ("small", "large", False),
    ],
)
def test_objects_decorators_and_proxies(old, new, is_same):
    def traits(source):
        module = {"__name__": __name__}
        exec(source, module)
        return Extractor(N, module["client"]).job.traits

    assert (traits(CLASSY) == traits(CLASSY.replace(old, new))) == is_same


def test_adding_ocr_pays_for_no_text_again(tmp_path, server, ledger):
    pytest.importorskip("rapidocr")
    (file := tmp_path / "note.txt").write_text("one")
    server.script({"n": 1}, {"n": 1})
    for ocr in (False, True):
        extract = Extractor({"n": int}, "compatible:m", base_url=server.url, ocr=ocr)
        for rows in (["one"], [file]):
            assert [outcome.value for outcome in run_batch(extract, rows, ledger=ledger)] == [{"n": 1}]
    assert len(server.requests) == 2


def test_a_files_history_serves_the_next_call(tmp_path):
    (file := tmp_path / "note.txt").write_text("one")
    extract = Extractor({"n": int}, model := Scripted({"n": 1}, {"n": 2}))
    assert extract([*extract(file).messages, {"role": "user", "content": "Add one."}]).value == {"n": 2}
    assert [each.content for each in model.requests[1].messages[-3:]] == ["one", '{"n": 1}', "Add one."]


def test_a_copy_may_have_another_address_or_key(server):
    server.script({"n": 1})
    extract = Extractor({"n": int}, "compatible:m", base_url="http://127.0.0.1:1/v1", api_key="old")
    assert extract.replace(base_url=server.url).replace(api_key="new")("one").value == {"n": 1}
    assert server.keys == {"Bearer new"}
    with pytest.raises(ConfigError, match="go with a served model"):
        Extractor({"n": int}, Scripted()).replace(base_url=server.url)

"""A function is known by its source and by what it reads, in whichever of the user's modules."""

import importlib
import logging
import sys

import pytest

from surefit import Agent, Contract, Extractor, identity, run_batch
from surefit.testing import Faulty

N = {"n": int}
FILES = {
    "prices.py": """
RATE = 1
def convert(amount):
    return amount * RATE
def unused():
    return "never called"
""",
    "late.py": "def fee():\n    return 0\n",
    "shop.py": """
import dataclasses, enum, functools, json, re, string, typing
from datetime import datetime
import prices

PRICE_KEY, SINCE, WORD = "net", datetime(2026, 1, 1), re.compile("[a-z]+")
GREETING = string.Template("Dear $name")
HISTORY, COUNTS, calls = ["be brief"], {"calls": 0}, 0
UNRELATED = "nobody reads this"

class Tone(enum.Enum):
    KIND = "kind"

class Point(typing.NamedTuple):
    x: int = 3

@dataclasses.dataclass(slots=True)
class Settings:
    model: str = "small"
    hits: int = 0

class Base:
    def text(self):
        return "base"

class Client(Base):
    def __init__(self):
        self.settings, self.suffix = Settings(), "!"
    def text(self):
        self.settings.hits += 1
        return super().text() + self.suffix + f"{self.settings}"

@functools.lru_cache
def opening():
    return "Hello"

client = Client()
first, second = (lambda m: m + 1), (lambda m: lambda k: [k + m for _ in range(2)])

def model(messages):
    global calls
    from late import fee
    calls += 1
    COUNTS["calls"] += 1
    HISTORY.append(messages)
    used = [each for each in (PRICE_KEY, SINCE, WORD, GREETING, Tone.KIND, Point().x) if each]
    return json.dumps({"n": prices.convert(len([*used, client.text(), opening(), second(1)(2)])) + fee()})
""",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes the files with one edit, and imports them as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def unload():
        for name in FILES:
            sys.modules.pop(name.removesuffix(".py"), None)

    def load(old="", new=""):
        assert any(old in text for text in FILES.values())
        for name, text in FILES.items():
            (tmp_path / name).write_text(text.replace(old, new, 1) if old else text)
        unload()
        importlib.invalidate_caches()
        return importlib.import_module("shop")

    yield load
    unload()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("amount * RATE", "amount * RATE * 10"),
        ("RATE = 1", "RATE = 20"),
        ("return 0", "return 50"),
        ('"net"', '"gross"'),
        ("2026, 1, 1", "2026, 12, 1"),
        ("[a-z]+", "[a-zA-Z]+"),
        ("Dear", "Hi"),
        ("be brief", "be long"),
        ('"kind"', '"curt one"'),
        ("int = 3", "int = 30"),
        ("small", "larger"),
        ('"base"', '"other"'),
        ('"!"', '"?!"'),
        ("Hello", "Hey"),
        ("k + m", "k ** m"),
    ],
)
def test_whatever_it_reads_or_calls_counts(load, old, new):
    assert identity.digest(load().model) != identity.digest(load(old, new).model)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("nobody reads this", "nor this"),
        ("never called", "no"),
        ("m + 1", "m + 100"),
        ("import prices", "\n\nimport prices"),
    ],
)
def test_the_rest_of_its_files_does_not(load, old, new):
    assert identity.digest(load().model) == identity.digest(load(old, new).model)


@pytest.mark.parametrize(
    ("use", "made"),
    [
        ("getattr(prices, 'g' + 'o')()", "def go():\n    return 'A'"),
        ("prices.pick('go')", "def go():\n    return 'A'\ndef pick(name):\n    return globals()[name]()"),
        ("getattr(prices.T(), 'go')()", "class T:\n    def go(self):\n        return 'A'"),
        ("importlib.import_module('prices').go()", "def go():\n    return 'A'"),
        ("prices.go(1)", "@functools.singledispatch\ndef go(x): ...\n@go.register\ndef _(x: int):\n    return 'A'"),
        ("prices.T['k']", "T = types.MappingProxyType({'k': 'A'})"),
        ("prices.T['k']", "T = collections.ChainMap({'k': 'A'})"),
        ("prices.T['k']", "class Table(collections.UserDict): ...\nT = Table(k='A')"),
        ("prices.T['s']['k']", "T = configparser.ConfigParser()\nT.read_dict({'s': {'k': 'A'}})"),
        ("prices.T.get()", "T = contextvars.ContextVar('t', default='A')"),
        ("prices.T.render()", "T = jinja2.Template('A')"),
    ],
)
def test_what_is_reached_by_name_or_held_in_a_library_counts(load, monkeypatch, use, made):
    monkeypatch.setitem(FILES, "shop.py", f"import importlib, prices\ndef model(messages):\n    return {use}")
    monkeypatch.setitem(
        FILES, "prices.py", f"import collections, configparser, contextvars, functools, jinja2, types\n{made}"
    )
    before, again, edited = (identity.digest(load(*edit).model) for edit in ((), (), ("'A'", "'B'")))
    assert before == again != edited and load().model([]) == "A"


def test_the_digest_is_the_same_under_every_python(load):
    assert identity.digest(load().model) == "5cd0884ad57ff4d8"


def test_its_own_counters_and_logs_do_not_count_but_an_edit_of_them_does(load):
    shop = load()
    before = identity.digest(shop.model)
    shop.model([])
    assert identity.digest(shop.model) == before
    shop.HISTORY[0] = "be long"
    assert identity.digest(shop.model) != before


def test_lambdas_on_one_line_differ(load):
    shop = load()
    assert len({identity.digest(each) for each in (shop.first, shop.second, shop.second(1), shop.second(2))}) == 4


def test_a_file_edited_after_its_import_does_not_lend_its_identity_to_the_old_code(load, tmp_path):
    old = load()
    (tmp_path / "prices.py").write_text(FILES["prices.py"].replace("* RATE", "* RATE * 10"))
    assert identity.digest(old.model) != identity.digest(load("* RATE", "* RATE * 10").model)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: Faulty(model, 0)], ids=["plain", "faulty"])
def test_a_version_stands_for_the_code_and_reuse_is_logged(load, ledger, caplog, wrap):
    def run(*edit, **options):
        caplog.clear()
        [outcome] = run_batch(Extractor(N, wrap(load(*edit).model), **options), ["x"], ledger=ledger)
        return outcome.value["n"], "Reusing the stored replies of 1 row" in caplog.text

    caplog.set_level(logging.INFO, "surefit")
    edit = "RATE = 1", "RATE = 10"
    assert [run(), run(), run(*edit)] == [(9, False), (9, True), (90, False)]
    assert [run(version="1"), run(*edit, version="1"), run(*edit, version="2")] == [(9, False), (9, True), (90, False)]


def test_a_new_version_asks_a_served_model_again(server, ledger):
    server.script({"n": 1}, {"n": 2})
    extractors = [Extractor(N, "compatible:m", base_url=server.url, version=version) for version in "aab"]
    assert [next(iter(run_batch(each, ["x"], ledger=ledger))).value["n"] for each in extractors] == [1, 1, 2]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="0.2.0's digests depend on the version of Python")
def test_the_former_job_is_what_the_release_stored(load):
    shop = load()
    former = Agent(Contract(N, checks=[shop.first]), shop.model, tools=[shop.opening]).job.former
    assert (former.models[0].name, *former.traits, *former.checks) == (
        "function:model-c74917d0",
        "9867acb6f7649e21",
        "fd5644bb38002d5d",
        "1a3e2c9d",
    )


GROWING = """
import collections, functools, heapq
LOG, TABLE, SEEN = ["first"], {"first": 1}, collections.defaultdict(int, first=1)
def note(entry, log):
    log.append(entry)
def note_twice(log, entry):
    note(entry, log=log)
def store(table, key):
    table[key] = 1
def on_a_copy(table):
    table = dict(table)
    table["more"] = 1
"""


@pytest.mark.parametrize(
    "model",
    [
        "def model(text):\n    log = LOG\n    log.append(text)",
        "def model(text):\n    note_twice(LOG, text)",
        "def model(text):\n    store(TABLE, text)",
        "def model(text):\n    heapq.heappush(LOG, text)",
        "def model(text):\n    return SEEN[text]",
        "def model(text, log=LOG):\n    log.append(text)",
        "model = functools.partial(store, TABLE)",
        "class Model:\n    def __call__(self, text):\n        self.last = text + LOG[0]\nmodel = Model()",
    ],
)
def test_what_it_grows_under_another_name_counts_as_it_was_at_first(load, monkeypatch, model):
    monkeypatch.setitem(FILES, "shop.py", GROWING + model)
    shop = load()
    before = identity.digest(shop.model)
    shop.model("hello")
    assert identity.digest(shop.model) == before == identity.digest(load().model)
    assert identity.digest(load(GROWING, GROWING.replace("first", "other")).model) != before


@pytest.mark.parametrize("body", ["on_a_copy(TABLE)", "store(dict(TABLE), text)", "store({}, len(TABLE))"])
def test_what_it_only_reads_counts_as_it_is_now(load, monkeypatch, body):
    monkeypatch.setitem(FILES, "shop.py", f"{GROWING}def model(text):\n    {body}")
    shop = load()
    before = identity.digest(shop.model)
    shop.TABLE["second"] = 2
    assert identity.digest(shop.model) != before

import logging
import time

from surefit.base import waiting
from tests.command import run_surefit

SLOW_CONTRACT = """
import time
from surefit.base import waiting

waiting.PATIENCE = 0
with waiting.waiting("Loading 100% of it"):
    time.sleep(0.5)
City = {"city": str}
"""


def test_a_short_wait_says_nothing(caplog, monkeypatch):
    monkeypatch.setattr(waiting, "PATIENCE", 0.2)
    caplog.set_level(logging.INFO, "surefit")
    with waiting.waiting("Reading"):
        pass
    time.sleep(0.3)
    assert not caplog.records


def test_ask_says_what_a_long_wait_is_for(server, tmp_path):
    (tmp_path / "c.py").write_text(SLOW_CONTRACT)
    server.script({"city": "Oslo"})
    model = ["--model", "compatible:m", "--base-url", server.url]
    done = run_surefit("ask", "x", "--schema", "c.py:City", *model, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ('{"city": "Oslo"}\n', "Loading 100% of it ...\n")

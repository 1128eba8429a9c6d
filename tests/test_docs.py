"""The docs' Python examples run, and their links lead somewhere."""

import json
import re
import subprocess
import sys
from pathlib import Path

import openai
import pytest

from tests.chat_server import completion

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page)), "utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", prose)):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_guarded_openai_loop(server):
    names = {}
    exec(next(block for block in blocks(ROOT / "docs/reference/agents.md") if "def own_loop" in block), names)
    refunded = []
    names["refund"] = lambda cents: refunded.append(cents) or "done"
    server.script(
        completion(tool_arguments=['{"cents": 12}'], finish_reason="length"),
        completion(tool_arguments=['{"cents": "1250"}'], finish_reason="tool_calls"),
        completion(tool_arguments=["{cents: 1250,}"], finish_reason="tool_calls"),
        "Refunded!",
        '```json\n{"refunded": true}\n```',
    )
    with openai.OpenAI(base_url=server.url, api_key="unused") as client:
        assert names["own_loop"](client, "Refund $12.50") == {"refunded": True}
    assert refunded == [1250]
    assert "expected integer" in json.dumps(server.requests[2])

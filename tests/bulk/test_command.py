"""`surefit run --engine batch`."""

import json

from tests.bulk.job import paid_for
from tests.command import run_surefit


def test_the_command_writes_its_table_and_sends_nothing_the_second_time(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANTHROPIC_API_KEY", provider.key)
    (tmp_path / "rows.txt").write_text("order #1\norder #3\n")
    (tmp_path / "schema.json").write_text(json.dumps({"properties": {"order": {"type": "integer"}}, "type": "object"}))
    model = "--model", "anthropic:claude-haiku-4-5", "--base-url", provider.url
    for _ in range(2):
        ran = run_surefit(
            "run", "rows.txt", "--schema", "schema.json", *model, "--out", "out.jsonl", "--engine", "batch"
        )
        assert ran.returncode == 0, ran.stderr
    table = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert ([row["value"]["order"] for row in table], paid_for(provider)) == ([1, 3], [1, 3, 3])

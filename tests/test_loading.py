import pytest

from surefit import ContractError, Extractor
from surefit.loading import load_contract
from surefit.testing import Scripted


def write(folder, name, text, encoding="utf-8"):
    (folder / name).write_text(text, encoding)
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_editors_save_it(tmp_path, encoding):
    contract = load_contract(write(tmp_path, "s.json", '{"enum": ["多云"]}', encoding))
    assert contract.schema == {"enum": ["多云"]}


def test_yaml_keeps_text_as_text(tmp_path):
    text = "type: [string, null]\nenum: [no, on, 007, 12:30, 2026-01-01, null]\nmaximum: 1e3\nminimum: -2\n"
    assert load_contract(write(tmp_path, "s.yaml", text)).schema == {
        "type": ["string", "null"],
        "enum": ["no", "on", "007", "12:30", "2026-01-01", None],
        "maximum": 1000,
        "minimum": -2,
    }


def test_a_python_file_names_a_type_or_a_contract(tmp_path):
    source = """from __future__ import annotations
from dataclasses import dataclass
from surefit import Contract
@dataclass
class Point:
    x: int
positive = Contract(Point, checks=[lambda point: point.x > 0])
"""
    file = write(tmp_path, "points.py", source)
    assert load_contract(f"{file}:Point").validate({"x": -1}) == []
    assert load_contract(f"{file}:positive").validate({"x": -1})[0].reason == "check"


@pytest.mark.parametrize(
    ("name", "text", "suffix", "says"),
    [
        ("s.json", '{"type":\n}', "", "line 2"),
        ("s.json", "[]", "", "object at its root"),
        ("s.yaml", "a: [", "", "not valid YAML"),
        ("s.py", "", "", "s.py:Name"),
        ("s.py", "", ":Weather", "defines no Weather"),
        ("s.py", "1/0", ":Weather", "ZeroDivisionError"),
    ],
)
def test_a_wrong_file_names_the_cause(tmp_path, name, text, suffix, says):
    with pytest.raises(ContractError, match=says):
        load_contract(f"{write(tmp_path, name, text)}{suffix}")


def test_field_types_in_yaml_are_no_schema(tmp_path):
    with pytest.raises(ContractError, match="constrains nothing"):
        Extractor(load_contract(write(tmp_path, "s.yaml", "price: float")), Scripted())

import pytest
import xlsxwriter

from surefit import ContractError, Extractor
from surefit.loading import load_contract, load_examples
from surefit.testing import Scripted

LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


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


def test_yaml_keys_are_text_and_its_words_may_be_capitals(tmp_path):
    text = """
additionalProperties: FALSE
required: [2024, true]
properties:
  2024: &year {type: NULL}
  true: {<<: *year, type: number}
  1.50: *year
"""
    assert load_contract(write(tmp_path, "s.yaml", text)).schema == {
        "additionalProperties": False,
        "required": ["2024", "true"],
        "properties": {"2024": {"type": "null"}, "true": {"type": "number"}, "1.50": {"type": "null"}},
    }


def test_a_contract_is_named_by_its_title_or_its_file(tmp_path):
    assert load_contract(write(tmp_path, "order.yaml", "type: object")).name == "order"
    assert load_contract(write(tmp_path, "order.yaml", "title: 订单")).name == "订单"
    assert load_contract(f"{write(tmp_path, 'specs.py', 'Price = dict(total=float)')}:Price").name == "Price"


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
    ids=lambda part: part[:20],
    argvalues=[
        ("s.json", '{"type":\n}', "", "line 2"),
        ("s.json", "[]", "", "object at its root"),
        ("s.yaml", "a: [", "", "not valid YAML"),
        ("s.json", '{"maximum": 1, "maximum": 2}', "", '"maximum" has two values'),
        ("s.json", '{"maximum": NaN}', "", "NaN is not JSON"),
        ("s.yaml", "properties:\n  a: {}\n  a: {}", "", "line 3: the key a is repeated"),
        ("s.yaml", "properties:\n  1: {}\n  '1': {}", "", "line 3: the key 1 is repeated"),
        ("s.yaml", "&self\nproperties:\n  child: *self", "", r"line 1: .* holds itself.*\$ref"),
        ("s.yaml", "[a]: 1", "", "line 1: a key must be text"),
        ("s.yaml", "const: !!binary aGk=", "", "line 1: JSON has no"),
        ("s.yaml", "a: " + "[" * 5000, "", "too deeply"),
        ("s.yaml", LAUGHS, "", "aliases"),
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


def write_workbook(path, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.jsonl", '{"text": "很好", "expected": {"mood": "good"}}\n{"text": "12", "expected": null}'),
        ("e.csv", 'Text,Expected\n很好,"{""mood"": ""good""}"\n12,null'),
        ("e.tsv", "id\ttext\texpected\n1\t很好\tgood\n2\t12\tnull"),
        ("e.xlsx", [["text", "expected"], ["很好", "good"], [12, "null"]]),
    ],
)
def test_examples_come_in_any_table(tmp_path, name, text):
    path = write_workbook(tmp_path / name, text) if name == "e.xlsx" else write(tmp_path, name, text)
    assert load_examples(path, {"mood": str}) == [
        {"text": "很好", "expected": {"mood": "good"}},
        {"text": "12", "expected": None},
    ]


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("e.jsonl", "", "no rows"),
        ("e.csv", "text,expected\n", "no rows"),
        ("e.csv", "text,label\na,1", "line 2: there is no expected"),
        ("e.csv", "text,expected\na,1\nb,", "line 3: there is no expected"),
        ("e.csv", "text,expected\n,1", "line 2: an example needs"),
        ("e.xlsx", [["text", "expected"], ["a", 1], ["b"]], "line 3: there is no expected"),
        ("e.csv", "text,expected\na,many", "line 2: expected is neither"),
    ],
)
def test_missing_examples_are_refused(tmp_path, name, text, says):
    path = write_workbook(tmp_path / name, text) if name == "e.xlsx" else write(tmp_path, name, text)
    with pytest.raises(ContractError, match=says):
        load_examples(path, {"count": int})

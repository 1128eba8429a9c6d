import json
from dataclasses import dataclass
from typing import Annotated
from zipfile import ZipFile, is_zipfile

import pytest
from pydantic import BaseModel, Field, Secret, SecretStr
from pydantic.json_schema import SkipJsonSchema

from surefit import Extractor, run_batch


@dataclass
class Card:
    bank: str
    pin: Secret[int]


class Account(BaseModel):
    name: str
    token: SecretStr | None
    parent: "Account | None" = None


class Login(BaseModel):
    user: str
    password: Annotated[SecretStr, Field(min_length=5, alias="口令")]
    margin: str = Field(exclude=True)
    codes: dict[str, list[SecretStr]]
    accounts: list[Account]
    payment: Card | str
    age: int = 1
    key: SkipJsonSchema[SecretStr] = SecretStr("hush-default")


REPLY = {
    "user": "lin",
    "口令": "hush-1",
    "margin": "hush-2",
    "codes": {"mail": ["hush-3"]},
    "accounts": [{"name": "main", "token": "hush-4", "parent": {"name": "old", "token": "hush-5"}}],
    "payment": {"bank": "ABC", "pin": 907531},
}
SHOWN = {
    "user": "lin",
    "accounts": [{"name": "main", "parent": {"name": "old", "parent": None}}],
    "payment": {"bank": "ABC"},
    "age": 1,
}


def batch_of(contract, *replies):
    def model(messages):
        return json.dumps(replies[int(messages[-1]["content"])])

    return run_batch(Extractor(contract, model, retries=0), [str(at) for at in range(len(replies))])


def written(folder):
    files = [each for each in folder.iterdir() if each.name.startswith("out")]
    unpacked = (ZipFile(each).read(name) for each in filter(is_zipfile, files) for name in ZipFile(each).namelist())
    return b"".join([*unpacked, *(each.read_bytes() for each in files)])


@pytest.mark.parametrize("explode", [None, "accounts"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx", "sqlite"])
def test_no_format_holds_a_secret(tmp_path, caplog, suffix, explode):
    batch = batch_of(Login, REPLY, REPLY | {"口令": "hush", "age": "old"}, REPLY | {"payment": {"pin": 907531}})
    batch.write(tmp_path / f"out.{suffix}", explode=explode)
    content = written(tmp_path)
    assert b"main" in content and b"old" in content
    assert b"hush" not in content and b"907531" not in content
    assert "口令, margin, codes, key, accounts[].token" in caplog.text and "--include-secrets" in caplog.text


def test_all_else_is_kept(tmp_path):
    batch = batch_of(Login, REPLY, REPLY | {"age": "old"})
    batch.write(tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text())["value"] == SHOWN
    assert '"old"' in json.loads((tmp_path / "out.failures.jsonl").read_text())["problems"][0]["message"]
    assert list(batch.to_frame().columns) == ["id", "text", *SHOWN, "status"]


def test_a_json_schema_marks_its_own(tmp_path):
    fields = {"user": {"type": "string"}, "a": {"writeOnly": True}, "b": {"type": "string", "format": "password"}}
    frame = batch_of({"type": "object", "properties": fields}, {"user": "lin", "a": 1, "b": "hush"}).to_frame()
    assert list(frame.columns) == ["id", "text", "user", "status"]


def test_a_value_that_is_all_secret_is_left_out(tmp_path):
    batch_of(list[SecretStr], ["hush"]).write(tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text())["value"] is None


@pytest.mark.parametrize(
    "unlisted",
    [{"patternProperties": {"^key_": {"writeOnly": True}}}, {"additionalProperties": {"format": "password"}}],
)
def test_keys_that_are_not_listed_may_be_the_only_secrets(tmp_path, unlisted):
    schema = {"type": "object", "properties": {"user": {"type": "string"}}} | unlisted
    batch_of(schema, {"user": "lin", "key_1": "hush"}).write(tmp_path / "out.csv")
    assert b"lin" in written(tmp_path) and b"hush" not in written(tmp_path)

"""Secret and excluded fields in what the queue exports."""

import csv
import json
from pathlib import Path

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from surefit import ContractError, Extractor, Review, parse_batch, run_batch
from surefit.report import report
from surefit.review import Queue, export_labelled, export_sheet, import_sheet


class Card(BaseModel):
    pin: SecretStr


class Account(BaseModel):
    age: int = Field(ge=0)
    password: SecretStr
    token: str = Field(exclude=True)
    cards: list[Card]

    @field_validator("token")
    @classmethod
    def known(cls, token):
        if token.endswith("!"):
            raise ValueError(f"{token} is unknown")
        return token


ANSWER = {"age": -1, "password": "ZZ1", "token": "ZZ2", "cards": [{"pin": "ZZ3"}]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(answer, contract=Account, **options):
    model = lambda messages: json.dumps(answer)  # noqa: E731
    return Extractor(contract, model, ledger="surefit.db", fallback=Review(), retries=0, **options)(f"{len(answer)}")


def edit(change):
    rows = list(csv.DictReader(Path("q.csv").read_text("utf-8-sig").splitlines()))
    with Path("q.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | change(row) for row in rows)


def test_a_sheet_leaves_secrets_out_and_a_correction_keeps_them(caplog):
    id = call(ANSWER).id
    export_sheet(Queue(), "q.csv")
    assert ("ZZ" in Path("q.csv").read_text(), "password, token" in caplog.text) == (False, True)
    edit(lambda row: {"age": "7"})
    with Queue("surefit.db", Account) as queue:
        assert import_sheet(queue, "q.csv").resolved == 1
        assert queue.find(id).correction.value == ANSWER | {"age": 7}
        with pytest.raises(ContractError, match="include_secrets"):
            export_labelled(queue, "labels.jsonl")
        assert export_labelled(queue, "labels.jsonl", include_secrets=True).rows == 1


def test_a_secret_is_mended_in_a_sheet_that_was_asked_to_show_it():
    id = call(ANSWER | {"age": 7, "token": "ZZ2!"}).id
    with Queue("surefit.db", Account) as queue:
        export_sheet(queue, "q.csv")
        assert "ZZ" not in Path("q.csv").read_text()
        export_sheet(queue, "q.csv", include_secrets=True)
        edit(lambda row: {"token": row["token"].rstrip("!")})
        import_sheet(queue, "q.csv")
        assert queue.find(id).correction.value == ANSWER | {"age": 7}


def test_one_days_calls_each_have_the_columns_of_their_own_schema():
    for field in ("a", "b"):
        schema = {"type": "object", "properties": {field: {"type": "integer"}}, "required": [field]}
        call(dict.fromkeys(field + "z" * (field == "b"), "x"), schema, name="t")
    export_sheet(Queue(), "q.csv")
    edit(lambda row: {field: "1" for field in "ab" if row[field]})
    assert import_sheet(Queue(), "q.csv").resolved == 2


def test_the_report_quotes_no_secret():
    call(ANSWER | {"age": 7, "token": "ZZ2!"})
    found = report("surefit.db")
    assert [each.field for each in found.figures.faults] == ["token"]
    assert "ZZ" not in f"{found}{found.to_html()}{found.to_json()}"


@pytest.mark.parametrize("written", [json.dumps, dict])
def test_a_column_of_replies_is_not_copied_beside_the_fields(written):
    rows = [{"reply": written(ANSWER | {"age": age}), "shop": "North"} for age in (7, -1)]
    parse_batch(rows, Account, column="reply").write("out.csv")
    extract = Extractor(Account, lambda messages: "No.", retries=0)
    run_batch(extract, rows, column="shop", reply_column="reply").write("run.csv")
    for name in ("out.csv", "out.failures.csv", "run.csv", "run.failures.csv"):
        assert ("North" in (text := Path(name).read_text()), "ZZ" in text) == (True, False)

import dataclasses
import datetime
import math
import pickle
import uuid
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, PlainSerializer, Secret, SecretStr
from pydantic.json_schema import SkipJsonSchema

from surefit import Contract, ContractError
from surefit.base.jsontext import dumps


class Account(BaseModel):
    name: str = Field(validation_alias="姓名", serialization_alias="fullName")
    town: str = Field(validation_alias=AliasChoices("city", "town"))
    note: str = Field(exclude=True)
    password: SecretStr
    pin: Secret[int] | None


ACCOUNT = {"姓名": "林青", "city": "杭州", "note": "vip", "password": "hunter2", "pin": 1234}


class Lead(BaseModel):
    name: str
    source: SkipJsonSchema[str] = "inbox"
    key: SkipJsonSchema[uuid.UUID] = Field(default_factory=uuid.uuid4)
    score: float = math.nan


class HotLead(Lead):
    pass


class Visit(BaseModel):
    model_config = ConfigDict(validate_by_alias=False, validate_by_name=True)
    day: Annotated[datetime.date, PlainSerializer(lambda day: f"{day:%d/%m/%Y}")] = Field(alias="Day")
    guests: int = None
    bill: Decimal = Decimal("NaN")


class Fee(BaseModel):
    cents: Annotated[int, AfterValidator(lambda yuan: yuan * 100), PlainSerializer(lambda cents: cents // 100)]


@dataclasses.dataclass
class Price:
    cents: Annotated[int, AfterValidator(lambda yuan: yuan * 100)]


def test_output_holds_every_field_under_the_schemas_name():
    contract = Contract(list[Account])
    assert contract.dump(contract.build([ACCOUNT])) == [ACCOUNT]
    assert Account(**ACCOUNT).model_dump(mode="json")["password"] == "**********"


def test_output_has_no_number_that_json_lacks():
    contract = Contract({"rates": [Annotated[float, AfterValidator(lambda _: math.inf)]]})
    assert contract.dump(contract.build({"rates": [1]})) == {"rates": [None]}
    assert Contract(Lead).dump(Lead(name="a")).keys() == {"name", "source", "key"}
    assert Contract(Visit).dump(Visit(day="2026-03-04")) == {"day": "04/03/2026", "guests": None}


@pytest.mark.parametrize(
    ("spec", "given", "data"),
    [
        (Account, Account(**ACCOUNT), ACCOUNT),
        ({"who": [Account]}, {"who": [Account(**ACCOUNT)]}, {"who": [ACCOUNT]}),
        ({"key": SecretStr}, {"key": SecretStr("k")}, {"key": "k"}),
        (Lead, Lead(name="a"), {"name": "a"}),
        (Lead, HotLead(name="a"), {"name": "a"}),
        (Visit, Visit(day="2026-03-04"), {"day": "2026-03-04"}),
        (Fee, Fee(cents=2), {"cents": 2}),
        (Price, {"cents": 2}, {"cents": 2}),
        ({"day": datetime.date}, {"day": datetime.date(2026, 3, 4)}, {"day": "2026-03-04"}),
        ({"total": Decimal}, {"total": Decimal("1.50")}, {"total": Decimal("1.50")}),
    ],
)
def test_a_given_value_becomes_the_data_of_an_answer(spec, given, data):
    assert Contract(spec).accept(given, "It")[0] == data


@pytest.mark.parametrize(
    ("spec", "given"),
    [(Price, Price(200)), ({"a": [Price]}, {"a": [Price(200)]}), (Lead, Lead(name="a", source="phone"))],
)
def test_an_instance_that_would_come_back_changed_is_refused(spec, given):
    with pytest.raises(ContractError, match="plain JSON data"):
        Contract(spec).as_data(given)


@pytest.mark.parametrize("given", [math.nan, Decimal("1e999"), object()])
def test_what_json_cannot_hold_is_refused(given):
    with pytest.raises(ContractError, match="The value cannot be taken as JSON"):
        Contract(float).as_data(given)


@pytest.mark.parametrize(
    ("contract", "name"),
    [
        (Contract(Lead), "Lead"),
        (Contract(list[Annotated[Lead, "x"] | None]), "list[Lead | None]"),
        (Contract({"title": "订单", "type": "object"}).named("file"), "订单"),
        (Contract({"type": "object"}).named("file"), "file"),
        (Contract({"title": str}), ""),
    ],
)
def test_a_contract_keeps_its_name(contract, name):
    assert contract.closed().quoting().name == pickle.loads(pickle.dumps(contract)).name == name


def test_a_key_is_text_beside_a_decimal_too():
    assert dumps({7: Decimal("2.50"), None: 1}) == '{"7": 2.50, "null": 1}'
    with pytest.raises(TypeError):
        dumps({(1, 2): Decimal(2)})

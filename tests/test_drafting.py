import pytest

from surefit import Contract, ContractError
from surefit.lint import lint
from surefit.scaffold import from_fields, from_labels, sample_inputs
from surefit.tables import read_inputs

TEXT, MAYBE = {"type": "string"}, {"type": ["string", "null"]}
TEXTS = {"type": "array", "items": TEXT}
MOOD = {"type": "string", "enum": ["好", "坏"]}


def fields_of(schema):
    assert lint(schema) == []
    return {name: {k: v for k, v in node.items() if k != "description"} for name, node in schema["properties"].items()}


def drafted(labels):
    schema = from_labels(read_inputs([{"text": "x", "expected": label} for label in labels]), "expected")
    assert all(Contract(schema).fits(label) for label in labels if isinstance(label, dict))
    return fields_of(schema)


@pytest.mark.parametrize(
    ("typed", "fields"),
    [
        (" order id : String , temperature:float, ", {"order id": TEXT, "temperature": {"type": "number"}}),
        ("城市：文本，心情：好｜坏；金额：金额", {"城市": TEXT, "心情": MOOD, "金额": {"type": "number"}}),
        ("城市、心情：好/坏", {"城市": TEXT, "心情": MOOD}),
        ("city:str age:int", {"city": TEXT, "age": {"type": "integer"}}),
        ("age (int), paid: true|false", {"age": {"type": "integer"}, "paid": {"type": "boolean"}}),
        ("a?, b:str?, c:Optional[str], d:str | None, e（可选）, f: optional text", dict.fromkeys("abcdef", MAYBE)),
        ("a:list, b:list[str], c:str[], d:[str], e:文本列表, f:list of strings", dict.fromkeys("abcdef", TEXTS)),
        ("a:list[好|坏], b:enum(好, 坏)", {"a": {"type": "array", "items": MOOD}, "b": MOOD}),
        ("mood:好|坏?", {"mood": {"type": ["string", "null"], "enum": ["好", "坏", None]}}),
        ("due:date (when it is due, not sent: see below)", {"due": {"type": "string", "format": "date"}}),
        ("stars:1-5", {"stars": {"type": "integer", "minimum": 1, "maximum": 5}}),
        ("zone:01|02", {"zone": {"type": "string", "enum": ["01", "02"]}}),
    ],
)
def test_field_lists_as_people_type_them(typed, fields):
    assert fields_of(from_fields(typed)) == fields


def test_a_time_needs_no_offset():
    contract = Contract(from_fields("at:datetime"))
    assert contract.fits({"at": "2026-09-08T15:30"}) and not contract.fits({"at": "tomorrow"})


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ("price:flaot", "Did you mean float"),
        ("mood:good,bad", "good|bad"),
        ("a,a", "twice"),
        (" , ", "empty"),
        ("a:int|str", "one type"),
        ("age int", "name:type"),
        ("a:list[str", "bracket"),
        ("mood:[good,bad]", "or several"),
    ],
)
def test_unclear_field_lists_are_refused(typed, says):
    with pytest.raises(ContractError) as refusal:
        from_fields(typed)
    assert says in str(refusal.value)


def test_few_labels_close_nothing():
    labels = [{"mood": "好", "price": 3}, {"mood": "坏", "price": 4}] * 5
    assert drafted(labels) == {"mood": MAYBE, "price": {"type": ["number", "null"]}}


def test_many_labels_close_what_they_all_agree_on():
    labels = [{"mood": "好坏"[n % 2], "city": "ab"[n % 2] if n else "c", "day": "2026-01-02"} for n in range(40)]
    labels[0]["tags"] = ["x"]
    assert drafted([*labels, None]) == {
        "mood": {"type": "string", "enum": ["坏", "好"]},
        "city": TEXT,
        "day": {"type": "string", "format": "date"},
        "tags": TEXTS | {"type": ["array", "null"]},
    }


def test_labels_in_cells():
    assert drafted(["{'city': '杭州'}", '{"city": null}', ""]) == {"city": MAYBE}
    assert drafted(["1", "2"] * 15) == {"label": {"type": "integer"}}
    assert drafted([{"city": "a"}, {"shop": {"name": "b"}}]).keys() == {"city", "shop"}


def test_the_text_column_is_found_or_asked_for():
    row = {"no": "2026-01-02 10:00:00", "by": "Ann", "said": "The parcel came late and wet"}
    assert sample_inputs([row], "expected")[1] == "said"
    with pytest.raises(ContractError, match='"said", "reply"'):
        sample_inputs([row | {"reply": "We are sorry to hear that"}], "expected")


def test_documents_are_not_taken_for_texts(tmp_path):
    (tmp_path / "a.pdf").touch()
    [row], column = sample_inputs(tmp_path, "expected")
    assert (row.text, column) == (tmp_path / "a.pdf", None)
    with pytest.raises(ContractError, match="file_column"):
        sample_inputs([{"id": 1, "scan": "a.pdf"}], "expected")


def test_a_comparison_is_no_bracket_and_a_dates_picture_no_choice():
    fields = from_fields("age:int (<18), score:int (must be >0), tags:list<a, b>, day:yyyy/mm/dd")["properties"]
    assert [field["description"] for field in fields.values()][:2] == ["Age (<18).", "Score (must be >0)."]
    assert (fields["tags"]["items"]["enum"], fields["day"]["format"]) == (["a", "b"], "date")

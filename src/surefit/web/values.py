"""Values on their way to the page and back.

A browser would round long numbers, so each scalar travels as its own JSON text: `{"price": "12.50"}`. A number or date
that is written in another way comes back behind its field's kind: `{"price": "number:1.2万"}`.
"""

from surefit.base.jsontext import Json, Path, dumps, loads
from surefit.base.problems import Problem, Reason
from surefit.grounding import date_readings, number_readings
from surefit.review import InvalidCorrection


def to_form(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: to_form(each) for key, each in value.items()}
    return list(map(to_form, value)) if isinstance(value, list) else dumps(value)


def from_form(tree: Json, path: Path = ()) -> Json:
    if isinstance(tree, dict):
        return {key: from_form(each, (*path, key)) for key, each in tree.items()}
    if isinstance(tree, list):
        return [from_form(each, (*path, index)) for index, each in enumerate(tree)]
    return _leaf(tree, path) if isinstance(tree, str) else tree


def readings(leaf: str) -> list[Json] | None:
    """All that a written number or date may mean. None for a leaf that is JSON."""
    kind, _, typed = leaf.partition(":")
    if kind == "date":
        return [day.isoformat() for day in sorted(date_readings(typed))]
    if kind not in ("number", "integer", "decimal"):
        return None
    numbers = sorted(number_readings(typed))
    if kind == "integer":
        return [int(number) for number in numbers if number == int(number)]
    return [f"{number:f}" if kind == "decimal" else loads(f"{number:f}") for number in numbers]


def _leaf(leaf: str, path: Path) -> Json:
    match readings(leaf):
        case None:
            try:
                return loads(leaf)
            except ValueError as error:
                problem = Problem(Reason.SYNTAX, f"this is not valid JSON: {error}", path, code="typed_json")
        case []:
            return leaf.partition(":")[2]  # for the contract to refuse, along with whatever else is wrong
        case [only]:
            return only
        case several:
            problem = Problem(Reason.AMBIGUOUS, "this has several readings", path, code="readings", expected=several)
    raise InvalidCorrection([problem])

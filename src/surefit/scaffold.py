"""A first schema for a job, from a list of fields or from labelled rows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import date
from difflib import get_close_matches
from itertools import islice
from typing import Any, TypeAlias

from surefit.base.errors import ContractError, ParseError
from surefit.base.jsontext import Json, loads, show
from surefit.reader import read
from surefit.tables import InputRow, Source, read_inputs, read_rows
from surefit.tables.header import fold

__all__ = ["from_fields", "from_labels", "sample_inputs"]


Node: TypeAlias = dict[str, Any]

_FORMS = {
    "string": "as the text gives it",
    "integer": "as a whole number, in the text's own unit if it has one",
    "number": "as a number, in the text's own unit if it has one",
    "boolean": "true or false",
    "array": "every one that the text gives",
    "date": "as YYYY-MM-DD",
}


def record(properties: dict[str, Node], required: Collection[str]) -> Node:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def kinds_of(node: Node) -> list[str]:
    return node["type"] if isinstance(node["type"], list) else [node["type"]]


def nullable(node: Node) -> Node:
    return node | {"type": [*kinds_of(node), "null"]} | ({"enum": [*node["enum"], None]} if "enum" in node else {})


def described(name: str, node: Node, note: str = "") -> Node:
    """The user's own `note` takes the place of what can be said from the type alone."""
    kinds = kinds_of(node)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_+", " ", name).strip() or name
    form = note or ("" if "enum" in node else _FORMS.get(node.get("format", kinds[0]), ""))
    text = words[0].upper() + words[1:] + (f" ({form})." if form else ".")
    return {"description": text + " Null if the text does not say." * ("null" in kinds)} | node


_SAMPLE = 100
_MOST_ROWS = 10_000
_LEAD = 3
"""How many times the letters of any other column the texts must have."""
_FILE_NAME = re.compile(r"\w\.[A-Za-z]{2,4}\s*$")


def sample_inputs(source: Source, labels: str, **reading: Any) -> tuple[list[InputRow], str | None]:
    """The first rows as a run will read them, and the column of texts if that had to be found."""
    column = None
    if not any(reading.get(name) for name in ("column", "template", "file_column")):
        others = {fold(labels), fold(reading.get("id") or "id")}
        reading["column"] = column = _text_column(source, others, reading.get("encoding"), reading.get("sheet"))
    return list(islice(read_inputs(source, also=[labels], **reading), _MOST_ROWS)), column


def _text_column(source: Source, others: set[str], encoding: str | None, sheet: str | None) -> str | None:
    rows = list(islice(read_rows(source, encoding=encoding, sheet=sheet, wanted=["text"]), _SAMPLE))
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    if len(names) < 2 or "text" in names:
        return None
    texts = {name: " ".join(row.shown(name) for row in rows) for name in names if fold(name) not in others}
    letters = Counter({name: sum(map(str.isalpha, text)) for name, text in texts.items()})
    (best, most), (_, next_most), *_ = [*letters.most_common(2), ("", 0), ("", 0)]
    if most and most >= _LEAD * next_most and not _FILE_NAME.search(texts[best]):
        return best
    raise ContractError(
        f"Which column holds the texts? There are {show(names, 300)}. Name it (column= or --column), "
        "or a column of paths to documents (file_column= or --file-column), "
        "or join several (template= or --template '{title}: {body}')."
    )


_TYPES: dict[str, Node] = {
    "str string text 文本 字符串 文字 字串": {"type": "string"},
    "int integer 整数 整數": {"type": "integer"},
    "float number double decimal numeric 数字 数值 小数 浮点数 數字 數值": {"type": "number"},
    "money amount price 金额 金額 价格": {"type": "number"},
    "bool boolean 布尔 布尔值 是否": {"type": "boolean"},
    "date 日期 yyyy-mm-dd yyyy/mm/dd dd/mm/yyyy mm/dd/yyyy 年/月/日": {"type": "string", "format": "date"},
    # JSON Schema's own formats demand an offset, which a model would have to invent.
    "time 时间 時間": {"type": "string", "pattern": r"^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$"},
    "datetime 日期时间": {
        "type": "string",
        "pattern": r"^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])T([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$",
    },
    "email 邮箱": {"type": "string", "format": "email"},
    "url 网址": {"type": "string", "format": "uri"},
    "list array 列表 数组": {"type": "array", "items": {"type": "string"}},
}
_MEANT = {word: words.split()[0] for words in _TYPES for word in words.split()}
_NODES = {words.split()[0]: node for words, node in _TYPES.items()}
_NOTES = {
    "money": "as a number, with no currency symbol",
    "time": "as HH:MM",
    "datetime": "as YYYY-MM-DDTHH:MM",
}
_ONLY_TYPES = ("str", "int", "float", "bool")
"""Words that can only be meant as types."""
_FORM = "Write name:type, such as city:str, price:money, day:date?, tags:list or mood:good|bad"

_PUNCTUATION = str.maketrans("：｜？（）【】［］／～\u3000“”‘’", ":|?()[][]/~ \"\"''")
_SEPARATORS = ",;\n，；、"
_OPTIONAL = re.compile(
    r"\?|\((optional|可选|选填|可空)\)|^optional\s+|\s+optional$|^可选的?|可选$|\|\s*(None|null)$", re.IGNORECASE
)
_WRAPPERS = "optional|list|array|列表|数组|enum|literal|枚举"
_WRAPPED = re.compile(rf"({_WRAPPERS}|)\s*[\[<](.+)[\]>]", re.IGNORECASE)
_RANGE = re.compile(r"(-?\d+)\s*(?:-|~|\.\.)\s*(-?\d+)")
_WHOLE = re.compile(r"0|-?[1-9][0-9]*")


def from_fields(text: str) -> Node:
    fields: dict[str, Node] = {}
    for piece in _pieces(text.translate(_PUNCTUATION)):
        name, node = _field(piece)
        if name in fields:
            raise ContractError(f"The field {name} is listed twice.")
        fields[name] = node
    if not fields:
        raise ContractError(f"The list of fields is empty. {_FORM}.")
    return record(fields, fields)


def _pieces(text: str) -> list[str]:
    """Split at separators outside brackets, and at a space before the next `name:`."""
    pieces, depth, angles = [""], 0, 0
    for place, character in enumerate(text):
        # As in list<a, b>. Elsewhere these compare, as in (must be >0).
        opens = character == "<" and bool(re.search(f"(?i)(?:{_WRAPPERS})$", pieces[-1]))
        closes = character == ">" and angles > 0
        angles += opens - closes
        depth += (opens or character in "([") - (closes or character in ")]")
        starts_next = character == " " and re.search(r":\s*\S", pieces[-1]) and re.match(r" \w+\??:", text[place:])
        if not depth and (character in _SEPARATORS or starts_next):
            pieces.append("")
        else:
            pieces[-1] += character
    if depth:
        raise ContractError(f"A bracket has no partner in {show(pieces[-1].strip())}.")
    return [piece.strip() for piece in pieces if piece.strip()]


def _field(piece: str) -> tuple[str, Node]:
    piece = re.sub(r"(?i)(:\s*(?:list|enum|列表|枚举))\((.*?)\)", r"\1[\2]", piece)  # these brackets hold no note
    notes = re.findall(r"\(([^()]*)\)", piece)
    is_optional = any(_OPTIONAL.fullmatch(f"({note})") for note in notes)
    notes = [note.strip() for note in notes if not _OPTIONAL.fullmatch(f"({note})")]
    name, colon, kind = (part.strip() for part in re.sub(r"\([^()]*\)", "", piece).partition(":"))
    if not colon and notes and (notes[0].rstrip("?").lower() in _MEANT or "|" in notes[0]):  # as in `age (int)`
        kind = notes.pop(0)
    is_optional |= name.endswith("?") or bool(_OPTIONAL.search(kind))
    name, kind = name.rstrip("? ").strip("\"'"), _OPTIONAL.sub("", kind).strip()
    last_word = name.rpartition(" ")[2]
    if not name or re.search(r"[|=\[]", name) or (not colon and last_word != name and last_word in _ONLY_TYPES):
        raise ContractError(f"Cannot read the field {show(piece)}. {_FORM}.")
    node = _node(kind or "str", name)
    node = nullable(node) if is_optional and "null" not in node["type"] else node
    note = "; ".join(filter(None, [*notes, _NOTES.get(_MEANT.get(kind.lower(), ""))]))
    return name, described(name, node, note)


def _node(kind: str, name: str) -> Node:
    if meant := _MEANT.get(kind.lower()):
        return _NODES[meant]
    if listed := re.fullmatch(r"(?i)(?:(.+?)\s*(?:\[\]|列表| list)|list of (.+?)s?)", kind):
        return {"type": "array", "items": _node(listed[1] or listed[2], name)}
    if wrapped := _WRAPPED.fullmatch(kind):
        wrapper, inner = wrapped[1].lower(), wrapped[2].strip()
        if wrapper == "optional":
            return nullable(_node(inner, name))
        if wrapper in ("enum", "literal", "枚举"):
            return _choice(re.split(f"[|{_SEPARATORS}]", inner), name)
        if not wrapper and re.search(f"[{_SEPARATORS}]", inner):
            raise ContractError(f"Is {name} one of these, or several? Write a|b for one, and list[a|b] for several.")
        return {"type": "array", "items": _node(re.sub(f"[{_SEPARATORS}]", "|", inner), name)}
    if (bounds := _RANGE.fullmatch(kind)) and int(bounds[1]) < int(bounds[2]):
        return {"type": "integer", "minimum": int(bounds[1]), "maximum": int(bounds[2])}
    if "|" in kind or "/" in kind:
        return _choice(kind.split("|" if "|" in kind else "/"), name)
    nearest = "".join(f" Did you mean {word}?" for word in get_close_matches(kind.lower(), _MEANT, 1))
    raise ContractError(
        f"The type of {name}, {show(kind)}, is not known.{nearest} "
        f"The types are {', '.join(_NODES)}, a range such as 1-5, and choices such as good|bad."
    )


def _choice(written: list[str], name: str) -> Node:
    choices = list(dict.fromkeys(filter(None, (each.strip().strip("\"'") for each in written))))
    if len(choices) < 2 or set(choices) & set(_ONLY_TYPES):
        raise ContractError(f"Give {name} one type, or two or more choices such as good|bad.")
    if {each.lower() for each in choices} == {"true", "false"}:
        return _NODES["bool"]
    if all(map(_WHOLE.fullmatch, choices)):
        return {"type": "integer", "enum": list(map(int, choices))}
    return {"type": "string", "enum": choices}


ENOUGH = 30
"""What thirty labels never show is likely to be in under a tenth of the rows."""
_MOST_CHOICES = 20
_LEAST_EACH = 3
_KINDS = {str: "string", bool: "boolean", int: "integer", list: "array", dict: "object"}


def from_labels(rows: Iterable[InputRow], column: str) -> Node:
    """A label is a JSON object, or the plain value of a single field. Blank and null labels say nothing of the form."""
    labels = [label for row in rows if (label := _label(row, column)) is not None]
    if not labels:
        raise ContractError(f"No row has a label in a column {show(column)}.")
    objects = [label for label in labels if isinstance(label, dict)]
    if not objects:
        objects = [{"label" if column == "expected" else column: label} for label in _typed(labels)]
    elif len(objects) < len(labels):
        raise ContractError(f"Some labels in {show(column)} are JSON objects and some are not. Write them in one way.")
    if not any(objects):
        raise ContractError(f"The labels in {show(column)} name no field.")
    return _record(objects)


def _label(row: InputRow, column: str) -> Json:
    cell = row.cells.get(column)
    if not isinstance(cell, str):
        return cell
    if (cell := cell.strip()).startswith(("{", "[")):
        try:
            return read(cell, accepts=lambda data: True).data
        except ParseError as error:
            raise ContractError(f"The label on line {row.line} is not JSON ({error}).") from None
    return None if cell in ("", "null") else cell


def _typed(labels: list[Any]) -> list[Any]:
    """A CSV file's cells are all text, even where every one is a number."""
    with suppress(ValueError):
        return [loads(label, float) if isinstance(label, str) else label for label in labels]
    return labels


def _record(objects: list[dict[str, Any]]) -> Node:
    fields, always = {}, []
    for name in dict.fromkeys(name for each in objects for name in each):
        values = [each[name] for each in objects if name in each]
        filled = [value for value in values if value is not None]
        node, note = _node_of_labels(filled)
        is_needed = len(filled) == len(objects) >= ENOUGH
        fields[name] = described(name, node if is_needed else nullable(node), note)
        always += [name] * (len(values) == len(objects))
    return record(fields, always) | ({"minProperties": 1} if all(objects) and not always else {})


def _node_of_labels(values: list[Any]) -> tuple[Node, str]:
    """The values' schema, and what to tell the model of them."""
    kinds = {_KINDS.get(type(value), "number") for value in values} or {"string"}
    if "integer" in kinds and ("number" in kinds or len(values) < ENOUGH):
        kinds = kinds - {"integer"} | {"number"}
    if kinds == {"string"} and values:
        return _text(values)
    node: Node = {}
    note = ""
    if "object" in kinds:
        objects = [value for value in values if isinstance(value, dict)]
        node |= _record(objects) if any(objects) else {}
    if "array" in kinds:
        items = [item for value in values if isinstance(value, list) for item in value]
        inner, note = _node_of_labels([item for item in items if item is not None])
        node["items"] = nullable(inner) if None in items else inner
    return node | {"type": sorted(kinds) if len(kinds) > 1 else kinds.pop()}, note


def _text(values: list[str]) -> tuple[Node, str]:
    if all(map(_is_date, values)):
        return {"type": "string", "format": "date"}, ""
    counts = Counter(values)
    if len(counts) > min(_MOST_CHOICES, len(values) / 2):
        return {"type": "string"}, ""
    # A value that was seen only once or twice suggests others that were not seen at all.
    if len(values) >= ENOUGH and len(counts) > 1 and min(counts.values()) >= _LEAST_EACH:
        return {"type": "string", "enum": sorted(counts)}, ""
    return {"type": "string"}, "such as " + ", ".join(show(value, 40) for value, _ in counts.most_common())


def _is_date(text: str) -> bool:
    try:
        return date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False

"""A schema from a list such as `city:str, temperature:float (°C), mood:good|bad, tags:list?`."""

import re
from difflib import get_close_matches

from surefit.base.errors import ContractError
from surefit.base.jsontext import show
from surefit.drafting.parts import Node, described, nullable, record

_TYPES: dict[str, Node] = {
    "str string text 文本 字符串 文字 字串": {"type": "string"},
    "int integer 整数 整數": {"type": "integer"},
    "float number double decimal numeric 数字 数值 小数 浮点数 數字 數值": {"type": "number"},
    "money amount price 金额 金額 价格": {"type": "number"},
    "bool boolean 布尔 布尔值 是否": {"type": "boolean"},
    "date 日期": {"type": "string", "format": "date"},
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
_WRAPPED = re.compile(r"(optional|list|array|列表|数组|enum|literal|枚举|)\s*[\[<](.+)[\]>]", re.IGNORECASE)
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
    pieces, depth = [""], 0
    for place, character in enumerate(text):
        depth += (character in "([<") - (character in ")]>")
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

"""A schema as an llguidance grammar, in which a quoted string can only be a stretch of the sources.

llguidance compiles JSON Schema itself, but a substring cannot be said in JSON Schema. So the objects, arrays and
unions on the way to a quoted string become Lark rules here, and all the rest is left to llguidance.
Schemas come from `dialects.adapt`, so a reference or a union stands alone.
"""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from llguidance import LLMatcher, LLParserLimits, LLTokenizer

from surefit.base.jsontext import Json, Schema, dumps
from surefit.grounding.source import Boundaries, Source
from surefit.grounding.typesetting import spellings
from surefit.schema import DEFS, QUOTED, subschemas, types_of

# One spelling, the one that the prompt's examples use: white space cannot run away, and most punctuation is forced.
_OPTIONS = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}
_LIMITS = LLParserLimits(initial_lexer_fuel=50_000_000, step_lexer_fuel=50_000_000, verbose_errors=False)
_DECIMAL = r'/"-?[0-9]+(\.[0-9]+)?"/'
_QUOTE = r"""
QUOTE: "\"" (STRETCH & TRIMMED) "\""
TRIMMED: INK (/[^\\]|\\./* INK)?
INK: /[^\s\\]|\\["\\b]|\\u00(0[^b]|1[^c-f])/
ANYTHING: /[^"\\\x00-\x1f]*/
UNMIXED: /\P{L}*|\D*/
"""


def compiles(schema: Schema) -> bool:
    try:
        rules, _ = _translate(dumps(schema))
    except RecursionError:  # a very long chain of references
        return False
    return not LLMatcher.validate_grammar(rules + _quote_rules([]), limits=_LIMITS)


def matcher_for(schema: Schema, sources: Sequence[str], vocabulary: LLTokenizer) -> LLMatcher:
    rules, quotes = _translate(dumps(schema))
    if quotes:
        return LLMatcher(vocabulary, rules + _quote_rules(sources), log_level=0, limits=_LIMITS)
    return _compile(rules, vocabulary).deep_copy()


@lru_cache(16)
def _compile(rules: str, vocabulary: LLTokenizer) -> LLMatcher:
    return LLMatcher(vocabulary, rules, log_level=0, limits=_LIMITS)


@lru_cache(64)
def _translate(schema: str) -> tuple[str, bool]:
    """The rules for a schema, and whether they use QUOTE."""
    translator = _Translator(json.loads(schema))
    return "\n".join(translator.rules), translator.quotes


def _quote_rules(sources: Sequence[str]) -> str:
    # A lone surrogate cannot be generated, so the text is quotable on either side of one.
    texts = list(filter(str.strip, re.split("[\ud800-\udfff]", "\ud800".join(sources))))
    stretches = [each for text in texts for spelling in filter(None, spellings(text)) for each in _stretches(spelling)]
    # With nothing to quote, the model is left free, and grounding refuses whatever it writes.
    stretch = " | ".join(stretches) or "ANYTHING"
    if misread := Source("\n".join(texts)).misreadings():
        stretch = f"({stretch}) & ~({' | '.join(map(dumps, misread))})"
    return f"{_QUOTE}STRETCH: {stretch}\n"


def _stretches(text: str) -> list[str]:
    """Terminals that match, as JSON spells it, any stretch of `text` whose ends grounding takes for boundaries."""
    boundaries = Boundaries(text)
    words, parts = boundaries.all(is_mixed=True), boundaries.all(is_mixed=False)
    whole = _substrings(text, words)
    return [whole] if parts == words else [whole, f"({_substrings(text, parts)} & UNMIXED)"]


def _substrings(text: str, cuts: list[int]) -> str:
    return "%regex " + dumps({"substring_chunks": [dumps(text[start:end])[1:-1] for start, end in pairwise(cuts)]})


class _Translator:
    def __init__(self, root: Schema) -> None:
        self.definitions: Schema = root.pop("$defs", {})
        self.rules: list[str] = []
        self.names: dict[tuple[str, bool], str] = {}
        self.quotes = False
        self.rules.append(f"start: {self.rule(root, False)}")

    def rule(self, node: Json, quoted: bool) -> str:
        """The name of the rule for a node, beneath a quoted one or not."""
        key = (dumps(node), quoted)
        if key not in self.names:
            self.names[key] = f"value{len(self.names)}"
            self.rules.append(f"{self.names[key]}: {self.expansion(node, quoted) or self.delegated(node)}")
        return self.names[key]

    def delegated(self, node: Json) -> str:
        definitions = {name: self.definitions[name] for name in self.reachable(node)}
        schema = node if isinstance(node, dict) else {"allOf": [node]}
        return "%json " + dumps(schema | {"$defs": definitions, "x-guidance": _OPTIONS})

    def reachable(self, node: Json) -> list[str]:
        """The definitions that a node needs."""
        names: list[str] = []
        pending = [node]
        while pending:
            for each in subschemas(top) if isinstance(top := pending.pop(), dict) else ():
                if (name := each.get("$ref", "").removeprefix(DEFS)) and name not in names:
                    names.append(name)
                    pending.append(self.definitions[name])
        return names

    def holds_quote(self, node: Schema) -> bool:
        tops = [node, *(self.definitions[name] for name in self.reachable(node))]
        return any(each.get(QUOTED) for top in tops if isinstance(top, dict) for each in subschemas(top))

    def expansion(self, node: Json, quoted: bool) -> str | None:
        """A node in Lark, or None where it holds no quoted string or only llguidance can work it out."""
        if not isinstance(node, dict) or not (quoted or self.holds_quote(node)):
            return None
        quoted = quoted or bool(node.get(QUOTED))
        if "$ref" in node:
            return self.rule(self.definitions[node["$ref"].removeprefix(DEFS)], quoted)
        if "anyOf" in node:
            return " | ".join(self.rule(branch, quoted) for branch in node["anyOf"])
        match types_of(node):
            case ["string"] if quoted and not node.keys() & {"enum", "format", "pattern"}:
                self.quotes = True
                return "QUOTE"
            case ["array"]:
                return self.array(node, quoted)
            case ["object"]:
                return self.object(node, quoted)
            case [_, _, *_] as types:
                branches = [self.rule(node | {"type": each}, quoted) for each in types]
                # A Decimal may come as a string, and "12000" is no stretch of 1.2万.
                return " | ".join(branches + [_DECIMAL] * (quoted and {"number", "string"} <= set(types)))
        return None

    def array(self, node: Schema, quoted: bool) -> str:
        places = [self.rule(place, quoted) for place in node.get("prefixItems", ())]
        rest = f'(", " {(item := self.rule(node.get("items", True), quoted))})*'
        for place in reversed(places[1:]):
            rest = f'(", " {place} {rest})?'
        return f'"[" ({places[0] if places else item} {rest})? "]"'

    def object(self, node: Schema, quoted: bool) -> str | None:
        """The declared keys in their order, then any others. One that is not required may be left out."""
        properties, required = node.get("properties", {}), set(node.get("required", ()))
        if not required <= properties.keys():
            return None
        first = rest = ""  # what may follow the brace, and what may follow an entry
        if (others := node.get("additionalProperties", True)) is not False:
            other = f'{self.rule({"type": "string"}, False)} ": " {self.rule(others, quoted)}'
            rest = f'(", " {other})*'
            first = f"({other} {rest})?"
        for key, value in reversed(properties.items()):
            entry = f"{dumps(dumps(key) + ': ')} {self.rule(value, quoted)} {rest}"
            if key in required:
                first, rest = entry, f'", " {entry}'
            else:
                first, rest = self.either(entry, first), self.either(f'", " {entry}', rest)
        return f'"{{" {first} "}}"'

    def either(self, one: str, other: str) -> str:
        """A rule of its own, so that the grammar grows only by a line for each optional key."""
        name = f"choice{len(self.rules)}"
        self.rules.append(f"{name}: {one} | {other}" if other else f"{name}: ({one})?")
        return name

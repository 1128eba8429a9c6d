"""The pieces of JSON as models write it, as regular expressions to build on.

Repeats are possessive (`*+`), so nothing backtracks and time stays linear.
"""

from surefit.reader.patterns import pattern

OPEN = r"[\[{［｛]"
CLOSE = r"[\]}］｝]"
BRACKETS = r"\[\]{}［］｛｝"
COMMA = "[,，]"
COLON = "[:：]"
QUOTE = "[\"'“‘]"
END_QUOTE = "[\"'”’]"

INVISIBLE = r"\u00ad\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufe00-\ufe0f\ufeff"
SPACE = rf"[\s{INVISIBLE}]"
BREAKS = r"\n\r\u2028\u2029"
COMMENT = rf"(?:(?://|#)[^{BREAKS}]*+|/\*(?s:.*?)(?:\*/|\Z))"
GAP = rf"{SPACE}*+(?:{COMMENT}{SPACE}*+)*+"
SEPARATOR = f"(?P<gap>{GAP})(?:(?P<comma>{COMMA}){GAP})?+"
BLANK = pattern(f"{SPACE}*+")
LINE_BREAK = pattern(f"[{BREAKS}]")


def _until(quotes: str) -> str:
    return rf"[^{quotes}\\]*+(?:\\[\s\S][^{quotes}\\]*+)*+"


# A second opening quote inside curly quotes may mean nesting or a lost closing quote, so it ends the match.
_DOUBLE, _SINGLE, _CURLY, _CURLY_SINGLE = '"' + _until('"'), "'" + _until("'"), "“" + _until("“”"), "‘" + _until("‘’")
STRING = f"(?:{_DOUBLE}\"|{_SINGLE}'|{_CURLY}”|{_CURLY_SINGLE}’)"
CUT_STRING = rf"(?:{_DOUBLE}|{_SINGLE}|{_CURLY}|{_CURLY_SINGLE})\\?\Z"

# \w lacks the vowel signs of Hindi and Thai, so add all of Unicode but its spaces and punctuation.
_LETTERS = r"\w$@\u00b0\u0300-\u060b\u0610-\u061a\u0620-\u167f\u1681-\u180d\u180f-\u1fff\u20a0-\u214f\u3099\u309a\u30fb"
BARE_KEY = rf"[{_LETTERS}][{_LETTERS}.·（）-]*+(?:[\u200c\u200d][{_LETTERS}]++)*+"
KEY = f"(?:{STRING}|{BARE_KEY})"

NUMBER = r"-?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+"
THOUSANDS = "-?[1-9][0-9]{0,2}+，[0-9]{3}(?![0-9])"
"""In an array, 12，500 is one number or two."""
LITERALS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
LITERAL = f"(?:{'|'.join(LITERALS)})"
NOT_JSON = "(?:undefined|NaN|nan|[-+]?Infinity|-?inf)"

_STEMS = "|".join(word[:length] for word in LITERALS for length in range(1, len(word)))
CUT_SCALAR = rf"(?:{_STEMS}|-|{NUMBER}(?:\.|[eE][-+]?))"

"""Tell a line break or a tab from a backslash that the model forgot to double, in LaTeX or a Windows path."""

from surefit.reader.patterns import pattern

_DOUBLED = "\0\0"
"""Stands in for an escaped backslash, so that every backslash left starts an escape."""

# Without its first letter, none of these is a word that a line or a column would start with.
_PLAIN_COMMAND = (
    r"(?:(?:theta|times|tilde|tfrac|therefore|triangle(?:left|right|q)?|text(?:bf|it|rm|tt|sf|style|color)"
    r"|nabla|notin|nonumber|noindent|newcommand|newline|nexists|n[lg]eq|nsubseteq"
    r"|rho|right(?:arrow|leftharpoons)?|rangle|rceil|rfloor|rbrace|r[vV]ert|renewcommand)(?![a-zA-Z])"
    r"|(?:text|tag|title|ref|rm)\{)"
)
# These could as well be a tab before "an", or a line that starts with "u", so their place must say that they are maths.
_SHORT_COMMAND = r"(?:tau|tanh?|top?|nu|ne[qg]?|not|nmid|rm)(?![a-zA-Z]|\.[a-zA-Z])"
_LATEX = pattern(rf"\\{_PLAIN_COMMAND}|(?:^|(?<= )(?=\\t|\\neq))\\{_SHORT_COMMAND}")
_SHORT = pattern(rf"\\{_SHORT_COMMAND}")
# Prices have dollar signs too, but before digits. A formula on lines of its own has real line breaks.
_MATHS = pattern(rf"\$[^$]++(?<!\\n)\$(?![0-9a-zA-Z{{(])|{_DOUBLED}\([^\0]*+{_DOUBLED}\)")

_T_OR_R_NAME = r"\\(?:t(?:[aeiouy]|[hrw][aeiouy]|mp|xt)|r[aeiou])"
_N_NAME = r"\\n(?:[aeiou][a-z]|pm|ginx)"
_DRIVE = r"(?:(?<![0-9a-zA-Z_])|(?<=\\n))[a-zA-Z]:"
_SEGMENT = r"[\w.$~-]"
_PATH = pattern(
    # A second sign of a path: more of it, or a file's extension.
    rf"(?:{_DRIVE}|^\.\.?|%\w++%)(?=\\[tnr][a-z][\w-]*+(?:{_T_OR_R_NAME}|{_DOUBLED}|\.[a-z]{{2,4}}\b))"
    # "A:" and "Option C:" are labels, and a line may follow them.
    rf"|(?:(?<![0-9a-zA-Z_])(?<!tion )(?<!lan )(?<!选项)(?<!方案)[C-PR-Z]:|^[c-h]:|^\.\.?|%\w++%)(?={_N_NAME})"
    rf"|(?:(?:{_DRIVE}|^\.\.?|%\w++%)(?:{_DOUBLED}{_SEGMENT}++)*+|^(?:{_DOUBLED}){{1,2}}{_SEGMENT}++)(?={_T_OR_R_NAME})"
)

_AFTER_ROOT = r'(?<=[:.%]\\)(?<![a-mo-zA-Z][a-zA-Z]:\\)(?<![^".]\.\\)[tnr][a-z]'
SUSPECT = pattern(
    rf"\\(?:(?=[tnr][a-zV])(?:{_PLAIN_COMMAND}|{_SHORT_COMMAND}|{_AFTER_ROOT})|\\{_SEGMENT}++\\[tr][a-z])"
)
"""A text in which this finds nothing has lost no backslash. It starts with one, which makes the search quick."""


def lost_backslash(body: str) -> int | None:
    """Where a \\t, \\n or \\r in the body of a string is plainly the start of a command or of a file's name."""
    if not SUSPECT.search(body):
        return None
    body = body.replace("\\\\", _DOUBLED)
    if found := _LATEX.search(body):
        return found.start()
    if found := _PATH.search(body):
        return found.end()
    in_maths = (_SHORT.search(body, *maths.span()) for maths in _MATHS.finditer(body))
    return next((found.start() for found in in_maths if found), None)

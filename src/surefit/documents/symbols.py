"""Fonts whose codes stand for other characters than Unicode's: in Symbol, `m` is μ, and in Wingdings `þ` is ☒."""

UNKNOWN = "\ufffd"

_SYMBOL = (
    " !∀#∃%&∋()*+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}~",
    "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…|—↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑",
)


def _table(codes: dict[str, tuple[int, ...]], digits: dict[int, str]) -> dict[int, str]:
    runs = {code: each for first, run in digits.items() for code, each in enumerate(run, first)}
    return {0x20: " "} | {code: character for character, own in codes.items() for code in own} | runs


_FONTS = {
    "symbol": _table({"〉": (0xF1,), "∫": (0xF2,)}, {0x20: _SYMBOL[0], 0xA0: _SYMBOL[1]}),
    "wingdings": _table(
        {
            "☒": (0x78, 0xFD, 0xFE),
            "☐": (0x6F, 0x70, 0x71, 0x72, 0xA8),
            "✓": (0xFC,),
            "✗": (0xFB,),
            "○": (0x6D, 0xA1, 0xA2, 0xA3),
            "●": (0x6C,),
            "◉": (0xA4, 0xA5),
            "■": (0x6E,),
            "•": (0x73, 0x74, 0x75, 0x76, 0x77, 0x9E, 0x9F, 0xA0, 0xA7, 0xB2, 0xD8),
            "★": (0xAB,),
            "☎": (0x28, 0x29),
            "✉": (0x2A, 0x2B),
            "☞": (0x46,),
            "←": (0xDF, 0xE7, 0xEF),
            "→": (0xE0, 0xE8, 0xF0),
            "↑": (0xE1, 0xE9, 0xF1),
            "↓": (0xE2, 0xEA, 0xF2),
        },
        {0x4A: "☺😐☹", 0x80: "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿"},
    ),
    "wingdings2": _table(
        {
            "☒": (0x51, 0x52, 0x53, 0x54),
            "☐": (0x2A, 0x30, 0x35, 0xA3, 0xA4),
            "✓": (0x50,),
            "✗": (0x4F, 0xCD, 0xCE, 0xCF, 0xD0, 0xD1, 0xD2),
            "⊗": (0x55, 0x56),
            "○": (0x81, 0x99, 0x9A),
            "●": (0x98,),
            "◉": (0x9C, 0x9D, 0x9E),
            "■": (0xA2,),
            "•": (0x95, 0x96, 0x97, 0x9F, 0xA0, 0xA1),
            "☎": (0x27,),
        },
        {0x69: "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿"},
    ),
    "webdings": _table({"✓": (0x61,), "✗": (0x72,), "☐": (0x63,), "■": (0x67,), "●": (0x6E,)}, {}),
    "wingdings3": _table({}, {}),
}


def printed(text: str, font: str) -> str:
    """The characters that `text` prints as in `font`. A code may have F000 added to it, as Windows has it."""
    if not (table := _FONTS.get(_name(font))):
        return text
    codes = (ord(each) - 0xF000 if "\uf020" <= each <= "\uf0ff" else ord(each) for each in text)
    return "".join(table.get(code, UNKNOWN) if 0x20 <= code <= 0xFF else chr(code) for code in codes)


def _name(font: str) -> str:
    return font.lower().replace(" ", "").removesuffix("-regular").removesuffix("mt")

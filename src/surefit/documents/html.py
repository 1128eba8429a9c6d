"""HTML, as a browser shows it with no script run and nothing fetched."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError
from tinycss2.color3 import parse_color

from surefit.base.richtext import Run, Shift, paragraph
from surefit.documents import symbols
from surefit.documents.archive import refusing_damage
from surefit.documents.blocks import MOST_CELLS, Cell, counted, link_lines, table
from surefit.documents.limits import Unreadable, refuse_over, spend
from surefit.documents.pages import Document
from surefit.documents.plain import text_of
from surefit.documents.word_numbering import spelt

Css = dict[str, str]
Colour = tuple[float, ...] | None
"""None where it is not known."""

_MOST_CHARACTERS = 20_000_000
_DEEPEST = 2_000  # the parser's time grows with the square of the depth
_MOST_MATCHING = 200_000_000
"""Rules that may hide text, times elements."""

_BROWSER = """
    address, article, aside, blockquote, body, caption, center, dd, details, div, dl, dt, fieldset, figcaption, figure,
    footer, form, h1, h2, h3, h4, h5, h6, header, hr, legend, main, menu, nav, ol, p, pre, section, summary, ul
        {display: block}
    button, input, select, textarea {display: inline-block}
    area, datalist, dialog:not([open]), head, noembed, noframes, rp, rt, script, style, template, title, xml, [hidden],
    input[type=hidden i], input[type=password i] {display: none}
    table {display: table} tr {display: table-row} td, th {display: table-cell} li {display: list-item}
    del, s, strike {text-decoration: line-through} sup {vertical-align: super} sub {vertical-align: sub}
    pre, textarea {white-space: pre} a[href] {color: blue}
    ol {list-style-type: decimal} ul, menu {list-style-type: disc}
"""
_PROPERTIES = {"display", "visibility", "opacity", "overflow", "height", "max-height", "font-size", "font-family"}
_PROPERTIES |= {"text-decoration", "vertical-align", "white-space", "list-style-type", "left", "text-indent"}
_PROPERTIES |= {"color", "background", "background-image", "position", "content", "top", "float"}
_PROPERTIES |= {"margin-left", "margin-right", "padding-left", "padding-right"}
_SYNONYMS = {"text-decoration-line": "text-decoration", "list-style": "list-style-type", "overflow-y": "overflow"}
_SYNONYMS |= {"background-color": "background"}
_UNREAD = {"img": "picture", "svg": "picture", "canvas": "picture", "iframe": "frame", "frame": "frame"}
_UNREAD |= {"object": "embedded object", "embed": "embedded object", "video": "video", "audio": "recording"}
_LISTS = {"decimal": "decimal", "1": "decimal", "decimal-leading-zero": "decimalZero", "i": "lowerRoman"}
_LISTS |= {"I": "upperRoman", "lower-roman": "lowerRoman", "upper-roman": "upperRoman", "a": "lowerLetter"}
_LISTS |= {"A": "upperLetter", "lower-alpha": "lowerLetter", "lower-latin": "lowerLetter", "upper-alpha": "upperLetter"}
_LISTS |= {
    "upper-latin": "upperLetter",
    "cjk-ideographic": "chineseCounting",
    "simp-chinese-informal": "chineseCounting",
}
_SHIFTS: dict[str, Shift] = {"super": "up", "sub": "down"}

_CHARSET = re.compile(rb"""(?i)<(?:meta[^>]{0,200}charset|\?xml[^>]{0,50}encoding)\s*=\s*["']?([\w-]+)""")
_TAG = re.compile(r"<(/?)([a-z][^\s/<>]{0,30})", re.IGNORECASE)
_NEVER_NESTED = re.compile(
    "a|area|base|br|col|embed|hr|img|input|link|meta|option|p|param|source|wbr|circle|line|path|polygon|rect|stop|use"
)
_ITEMS = ("li", "dd", "dt")
_ZERO = re.compile(r"(0+\.?0*|\.0+)([a-z]*|%)")
_WIDE = re.compile(r"([4-9]|\d\d+)(\.\d+)?p[xt]|(0?\.[3-9]\d*|[1-9][\d.]*)r?em")
_SMALL = re.compile(r"[1-8]\d(\.\d+)?%|0?\.[1-8]\d*em|smaller|x+-small")
_CENTS = re.compile(r"\d\d?\s*")  # or a note's number
_FAR_LEFT = re.compile(r"-(999|\d{4}).*")
_GENERATED = re.compile(r"(?s)(.*?)::?(before|after)\s*")
_ICONS = re.compile("[\ue000-\uf8ff]")
_SPACES = re.compile(r"[ \t\r\n\f]+")
_ADDRESS = re.compile(r"(https?://|mailto:|tel:)[^?\s]{1,100}")
"""A link that a person might note down. Those that track a click are long, or have a query."""


def read(data: bytes, password: str | None) -> Document:
    with refusing_damage("web page"):
        return shown(markup_of(data))


def markup_of(data: bytes, label: str | None = None) -> str:
    declared = _CHARSET.search(data, 0, 8192)
    own = declared[1].decode() if declared and b"16" not in declared[1] else None
    return text_of(data, label or own)


def shown(markup: str) -> Document:
    spend(len(markup), _MOST_CHARACTERS, "characters of HTML")
    _refuse_deep(markup)
    page = _Page(LexborHTMLParser(markup), markup.count("<"))
    return Document("\n\n".join([*page.blocks, *link_lines(page.links)]), unread=counted(page.unread))


def _refuse_deep(markup: str) -> None:
    """By a count of the tags that are left open. A table's cell closes those in it, and a list's item the last."""
    tables: list[Counter[str]] = [Counter()]
    depth, last_item = 0, ""
    for is_end, name in _TAG.findall(markup.lower()):
        begun = tables[-1]
        if name == "table" and not is_end:
            tables.append(Counter())
        elif name in ("table", "tr", "td", "th"):
            if len(tables) > 1:
                depth -= tables.pop().total()
                tables += [Counter()] * (name != "table")
        elif is_end:
            depth, begun[name] = depth - bool(begun[name]), max(begun[name] - 1, 0)
        elif not (_NEVER_NESTED.fullmatch(name) or (name[0] == last_item and name in _ITEMS and begun[name])):
            depth, begun[name], last_item = depth + 1, begun[name] + 1, name[0] if name in _ITEMS else last_item
        if depth + len(tables) > _DEEPEST:
            raise Unreadable(f"its HTML is nested more than {_DEEPEST:,} deep")


class _Look(NamedTuple):
    """What an element's text inherits."""

    is_visible: bool = True
    has_size: bool = True
    colour: Colour = None
    ground: Colour = None
    is_struck: bool = False
    shift: Shift = ""
    keeps_spaces: bool = False
    font: str = ""
    bullet: str = "disc"

    def within(self, css: Css) -> "_Look":
        size, ground = css.get("font-size", "inherit"), css.get("background", "none")
        is_clear, may_overlap = ground in ("none", "transparent"), "position" in css or "background-image" in css
        return _Look(
            css["visibility"] == "visible" if css.get("visibility", "inherit") != "inherit" else self.is_visible,
            not _ZERO.fullmatch(size) and (self.has_size or not re.search(r"(?<!r)em|%|inherit", size)),
            _colour(css["color"]) if "color" in css else self.colour,
            None if may_overlap or not self.ground else self.ground if is_clear else _colour(ground),
            self.is_struck or "line-through" in css.get("text-decoration", ""),
            _SHIFTS.get(css.get("vertical-align", ""), self.shift),
            css["white-space"].startswith("pre") if "white-space" in css else self.keeps_spaces,
            css["font-family"].partition(",")[0].strip("\"' ") if "font-family" in css else self.font,
            css.get("list-style-type", self.bullet),
        )


@dataclass
class _Box:
    """A page, a table or a cell as it fills."""

    blocks: list[str] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    rows: list[list[tuple[Cell, int]]] = field(default_factory=list)
    """Each cell with the number of rows that it spans."""
    label: str = ""
    """A list item's, which waits for its first line."""

    def end_line(self) -> None:
        if text := re.sub(r"(?m)^ | $", "", re.sub("  +", " ", paragraph(self.runs))).replace("\xa0", " "):
            self.blocks.append(self.label + text)
            self.label = ""
        self.runs = []


class _Page:
    def __init__(self, tree: LexborHTMLParser, size: int) -> None:
        self._rules = _cascade(tree, size)
        self._boxes, self._counters = [_Box()], [0]
        self.links: list[tuple[str, str]] = []
        self.unread: list[str] = []
        # A style sheet that is not fetched may give white text a ground.
        look = _Look(ground=_colour("white") if tree.css_first("link[rel~=stylesheet i]") is None else None)
        visits = [self._visit(tree.root, look)] if tree.root else []
        while visits:  # not by recursion, since unclosed tags nest deeper than Python does
            if (child := next(visits[-1], None)) is None:
                visits.pop()
            elif child[0].is_element_node:
                visits.append(self._visit(*child))
            elif child[0].is_text_node:
                self._write(child[0].text_content or "", child[1])
        self._boxes[0].end_line()
        self.blocks = self._boxes[0].blocks

    def _write(self, text: str, look: _Look) -> None:
        if look.is_visible and look.has_size and not (look.colour and look.colour == look.ground):
            text = text.replace(" ", "\xa0") if look.keeps_spaces else _SPACES.sub(" ", text)
            self._boxes[-1].runs.append(Run(symbols.printed(text, look.font), look.is_struck, look.shift))
        else:  # it still parts its neighbours
            self._boxes[-1].runs.append(Run(" "))

    def _visit(self, node: LexborNode, look: _Look) -> Iterator[tuple[LexborNode, _Look]]:
        """Begin an element, yield its children to be visited, and end it."""
        attributes = {name: value or "" for name, value in node.attributes.items()}
        css, tag, box = self._css(node, attributes), node.tag or "", self._boxes[-1]
        if _is_hidden(css):
            return
        look, display = look.within(css), css.get("display", "inline")
        if _are_cents(node, css, box.runs):
            look = look._replace(shift="up")
        if tag in ("table", "tr", "td", "th"):  # mail sets them as blocks for telephones
            display = {"table": "table", "tr": "table-row"}.get(tag, "table-cell")
        children = self._children(node, css, look)
        if tag in _UNREAD:
            # One of a pixel only tracks who reads, and a mail itself reads or names those that it holds.
            is_named = attributes.get("width") not in ("0", "1") and not attributes.get("src", "").startswith("cid:")
            if look.is_visible and is_named:
                self.unread.append(_UNREAD[tag])
            box.runs.append(Run(" "))
        elif tag == "br":
            box.runs.append(Run("\n"))
        elif tag in ("input", "select"):
            self._write(f" {_filled_in(node, attributes)} ", look)
        elif display == "table" or (display == "table-cell" and box.rows):
            box.end_line()
            self._boxes.append(inner := _Box())
            yield from children
            self._boxes.pop().end_line()
            if display == "table":
                box.blocks += [*inner.blocks, *_table(inner.rows)]
            else:
                cell = Cell([*inner.blocks, *_table(inner.rows)], min(_count(attributes, "colspan", 1), 1000) or 1)
                box.rows[-1].append((cell, _count(attributes, "rowspan", 1)))
        elif display == "table-row" and len(self._boxes) > 1:
            box.rows.append([])
            yield from children
        elif display in ("inline", "contents"):
            self._gap(css, "left")
            start = len(box.runs)
            yield from children
            self._gap(css, "right")
            if tag == "a" and _ADDRESS.fullmatch(address := attributes.get("href", "").strip()):
                self.links.append((paragraph(box.runs[start:]), address))
        elif display.startswith("inline") or "flex" in display or "grid" in display:
            yield from self._side_by_side(
                children, is_block=not display.startswith("inline"), are_items="block" not in display
            )
        else:
            box.end_line()
            if is_list := tag in ("ol", "ul"):
                self._counters.append(_count(attributes, "start", 1) - 1)
            if display == "list-item":
                self._counters[-1] = _count(attributes, "value", self._counters[-1] + 1)
                box.label = _label(self._counters[-1], look.bullet)
            yield from children
            box.end_line()
            box.label *= display != "list-item"
            if is_list:
                self._counters.pop()

    def _gap(self, css: Css, side: str) -> None:
        """Room that a style leaves beside a piece of a line. Without it, 2 and 50 would read as 250."""
        room = (_WIDE.fullmatch(css.get(f"{name}-{side}", "")) for name in ("margin", "padding"))
        if css.get("float", "none") != "none" or any(room):
            self._boxes[-1].runs.append(Run(" "))

    def _children(self, node: LexborNode, css: Css, look: _Look) -> Iterator[tuple[LexborNode, _Look]]:
        """With the text that a style puts around them, such as a currency or a minus sign."""
        if before := css.get("before"):
            self._write(before, look)
        yield from ((child, look) for child in node.iter(include_text=True))
        if after := css.get("after"):
            self._write(after, look)

    def _side_by_side(
        self, children: Iterator[tuple[LexborNode, _Look]], is_block: bool, are_items: bool
    ) -> Iterator[tuple[LexborNode, _Look]]:
        """Boxes that have no space between them in the markup, yet stand apart on the page."""
        box = self._boxes[-1]
        if is_block:
            box.end_line()
        box.runs.append(Run(" "))
        for child in children:
            yield child
            box.runs.append(Run(" " * are_items))
        box.runs.append(Run(" "))
        if is_block:
            box.end_line()

    def _css(self, node: LexborNode, attributes: dict[str, str]) -> Css:
        """An element's properties: the browser's, its old attributes', the sheets', its own, and the important."""
        matched = self._rules.get(node.mem_id, [])
        hints = {"color": "color", "bgcolor": "background", "background": "background-image", "face": "font-family"}
        hints |= {"type": "list-style-type"} if node.tag == "ol" else {}
        css = {name: value for rank, rule in matched if rank < 0 for name, value in rule[0].items()}
        css |= {name: attributes[old] for old, name in hints.items() if old in attributes}
        own = [*(rule for rank, rule in matched if rank >= 0), _declared(attributes.get("style", ""))]
        for importance in (0, 1):
            for rule in own:
                css |= rule[importance]
        return css


def _cascade(tree: LexborHTMLParser, size: int) -> dict[int, list[tuple[int, tuple[Css, Css]]]]:
    """For each element, the rules that match it with their specificity, the weakest first."""
    sheets = [each.text() for each in tree.css("style") if _is_for_screens(each.attributes.get("media") or "")]
    rules = [(-1, selectors, rule) for selectors, rule in _browser_rules()]
    for selectors, rule in (each for sheet in sheets for each in _rules(tinycss2.parse_stylesheet(sheet, True, True))):
        rules += [(_specificity(each), each, rule) for each in re.split(r",(?![^()]*\))", selectors[:10_000])]
    refuse_over(len(rules) * size, _MOST_MATCHING, "pairs of a style rule and a tag")
    matched = defaultdict(list)
    for rank, selector, rule in sorted(rules, key=lambda each: each[0]):
        if generated := _GENERATED.fullmatch(selector):
            selector, rule = generated[1], (_content(rule[0], generated[2]), _content(rule[1], generated[2]))
        with suppress(SelectolaxError):  # a browser skips a selector that it does not know
            for node in tree.css(selector):
                matched[node.mem_id].append((rank, rule))
    return matched


def _content(css: Css, side: str) -> Css:
    """A rule for `::before` or `::after`, as a property of the element itself."""
    look = _Look().within(css)
    if _is_hidden(css) or not (look.is_visible and look.has_size):
        return {side: ""}
    strings = tinycss2.parse_component_value_list(css.get("content", ""))
    return {side: _ICONS.sub("", "".join(each.value for each in strings if each.type == "string"))} if strings else {}


@lru_cache(256)
def _colour(name: str) -> Colour:
    found = parse_color(name[:50]) or parse_color(f"#{name[:50]}")
    return found if isinstance(found, tuple) and found[3] == 1 else None


@lru_cache(1)
def _browser_rules() -> list[tuple[str, tuple[Css, Css]]]:
    return list(_rules(tinycss2.parse_stylesheet(_BROWSER, True, True)))


def _rules(parsed: list[Any]) -> Iterator[tuple[str, tuple[Css, Css]]]:
    for rule in parsed:
        if rule.type == "qualified-rule" and any(declared := _declared(tinycss2.serialize(rule.content))):
            yield tinycss2.serialize(rule.prelude).strip(), declared
        elif rule.type == "at-rule" and rule.lower_at_keyword in ("media", "layer", "supports") and rule.content:
            is_in_force = _is_for_screens(tinycss2.serialize(rule.prelude))
            yield from _rules(tinycss2.parse_rule_list(rule.content, True, True) if is_in_force else [])


def _is_for_screens(media: str) -> bool:
    """Whether a media query holds on a desktop."""
    return any(not re.search(r"print|speech|max-|dark|\bnot\b|portrait", each) for each in media.lower().split(","))


@lru_cache(1024)
def _declared(style: str) -> tuple[Css, Css]:
    """The ordinary declarations that bear on what is shown, and the important ones."""
    found: tuple[Css, Css] = ({}, {})
    for each in tinycss2.parse_blocks_contents(style, True, True) if style else ():
        if each.type == "declaration" and (name := _SYNONYMS.get(each.lower_name, each.lower_name)) in _PROPERTIES:
            value = tinycss2.serialize(each.value).strip()
            found[each.important][name] = value if name == "content" else value.lower()
    return found


def _specificity(selector: str) -> int:
    classes, tags = re.findall(r"[.\[]|:(?!not\()", selector), re.findall(r"(?:^|[\s>+~])[a-zA-Z]", selector)
    return 10_000 * selector.count("#") + 100 * len(classes) + len(tags)


def _are_cents(node: LexborNode, css: Css, before: list[Run]) -> bool:
    """Shops make a price's cents small, and move them to the top. Badges have such a style too, but follow no digit."""
    align = css.get("vertical-align", "")
    is_moved = css.get("position") == "relative" and css.get("top", "").startswith("-")
    is_lifted = is_moved or align in ("top", "text-top") or _WIDE.fullmatch(align)
    if not (is_lifted and _SMALL.fullmatch(css.get("font-size", "")) and before):
        return False
    return before[-1].text[-1:].isdecimal() and bool(_CENTS.fullmatch(node.text()))


def _is_hidden(css: Css) -> bool:
    is_flat = any(_ZERO.fullmatch(css.get(name, "")) for name in ("height", "max-height"))
    is_away = any(_FAR_LEFT.fullmatch(css.get(name, "")) for name in ("left", "text-indent"))
    is_cut = is_flat and css.get("overflow") == "hidden"
    return css.get("display") == "none" or is_away or is_cut or bool(_ZERO.fullmatch(css.get("opacity", "")))


def _filled_in(node: LexborNode, attributes: dict[str, str]) -> str:
    if node.tag == "select":
        chosen = node.css("option[selected]") or node.css("option")[: "multiple" not in attributes]
        return ", ".join(each.text() for each in chosen)
    if attributes.get("type", "").lower() in ("checkbox", "radio"):
        return "☒" if "checked" in attributes else "☐"
    return attributes.get("value", "")


def _label(number: int, bullet: str) -> str:
    style = next((_LISTS[each] for each in bullet.split() if each in _LISTS), None)
    return f"{spelt(number, style)}. " if style else "" if "none" in bullet else "• "


def _count(attributes: dict[str, str], name: str, otherwise: int) -> int:
    return int(found[1]) if (found := re.match(r"\s*(\d{1,9})", attributes.get(name, ""))) else otherwise


def _table(rows: list[list[tuple[Cell, int]]]) -> list[str]:
    """HTML leaves out of a row the cells that reach into it from above."""
    grid: list[list[Cell]] = []
    reaching: dict[int, tuple[Cell, int]] = {}
    for number, row in enumerate(rows):
        reaching = {at: each for at, each in reaching.items() if each[1] > number}
        spend(max(reaching, default=0), MOST_CELLS // 5, "merged cells")
        cells, waiting, column = [], row[::-1], 0
        for _ in range(len(waiting) + max(reaching, default=-1) + 1):
            if column in reaching:
                cells.append(Cell([], reaching[column][0].columns, continues=True))
            elif waiting:
                cell, height = waiting.pop()
                cells.append(cell)
                reaching[column] = cell, number + (height or len(rows))
            elif column < max(reaching):
                cells.append(Cell([]))
            else:
                break
            column += cells[-1].columns
        grid.append(cells)
    if all(sum(bool(cell.blocks) for cell in row) < 2 for row in grid):  # the others only make margins
        return [block for row in grid for cell in row for block in cell.blocks]
    return table(grid)

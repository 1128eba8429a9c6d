"""One list from all the parts. Where two parts do not prove how they join, the model is asked again across the cut."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise

from surefit.base.jsontext import Path
from surefit.base.problems import Problem
from surefit.decide.steps import Flow
from surefit.grounding.sources import Place
from surefit.schema import EVERY_ROW, Field
from surefit.split.cutting import Cutter, Part
from surefit.split.merging import Found, distinct
from surefit.split.seams import Item, Seam, Unsure, is_doubled, is_piece, items_of

Read = Callable[[Sequence[tuple[Part, ...]]], Flow[list[Found]]]
"""Gives the answer for each group of parts. A question is sent only once."""

_PROBES = 3
_DISAGREE = "the parts do not agree on the items that stand here. Quote a field of the item, or raise split"
_TOO_LONG = "an item here is longer than a part. Raise split"
_ACROSS_PAGES = "the pages do not agree on an item that starts before this one. Raise split, or use OCR"
_REPEATED = "an item is in several parts, and the model does not say whether it counts once. Declare uniqueItems"


class Unjoined(Exception):
    """A list cannot be made exactly: `why`, about a part of the text, or the `problems` of a further question."""

    def __init__(self, part: Part, why: str, problems: Sequence[Problem] = ()) -> None:
        self.part, self.why, self.problems = part, why, problems


class Lists:
    """The lists in the answers of a text's parts."""

    def __init__(self, cutter: Cutter, answers: Sequence[Found], read: Read) -> None:
        self.cutter, self.answers, self.read = cutter, answers, read

    def joined(self, path: Path, field: Field) -> Flow[list[Found]]:
        """Raises `Unjoined`."""
        return _List(self, path, field).flow()

    def rough(self, path: Path) -> list[Found]:
        """For a reviewer's draft: each part's items, less those whose like the part before has in their overlap."""
        items: list[Found] = []
        recent: set[Hashable] = set()
        end = 0
        for answer in self.answers:
            given = answer.items_at(path)
            items += [it for it in given if it.key not in recent or min(it.places.values(), default=(end,))[0] >= end]
            recent, end = {it.key for it in given}, answer.part.end
        return items


class _List:
    def __init__(self, lists: Lists, path: Path, field: Field) -> None:
        self._cutter, self._read, self._path, self._field = lists.cutter, lists.read, path, field
        self._size, self._text = lists.cutter.size, lists.cutter.text
        self._parts = [answer.part for answer in lists.answers]
        self._items = {answer.part: self._items_in(answer) for answer in lists.answers}
        self._runs: list[list[Part]] = []
        """Of parts that overlap."""
        for before, part in pairwise([Part(0, 0), *self._parts]):
            if part.start >= before.end or part.scans or before.scans:
                self._runs.append([])
            self._runs[-1].append(part)
        self._has_asked_ahead = False
        self._is_set = bool(field.keyword("uniqueItems"))
        values = [item.found.value for items in self._items.values() for item in items]
        assert field.item
        is_text = "string" in field.item.types and not (field.item.choices or field.item.format)
        is_short = bool(values) and all(2 * len(str(value)) < self._cutter.overlap for value in values)
        self._is_brief = field.item.types.isdisjoint(("object", "array", "any")) and (is_short or not is_text)
        """Its items are single short values, which no cut breaks in both of the parts beside it."""

    def flow(self) -> Flow[list[Found]]:
        if not (self._is_set or self._field.keyword(EVERY_ROW)):
            self._is_set = yield from self._is_named_once()
        breaks = [] if self._is_brief else [(one[-1], other[0]) for one, other in pairwise(self._runs)]
        breaks = [(one, other) for one, other in breaks if one.scans or other.scans]
        pages = [(replace(one, scans=one.scans[-1:]), replace(other, scans=other.scans[:1])) for one, other in breaks]
        across = {other: (one, both) for (one, other), both in zip(breaks, (yield from self._read(pages)), strict=True)}
        joined: list[Item] = []
        for run in self._runs:
            items, shown = yield from self._walk(run)
            items = yield from self._with_gaps(items, shown)
            if run[0] in across:
                items = self._across_pages(joined, items, run[0], *across[run[0]])
            joined += items
        found = [item.found for item in joined]
        return distinct(found) if self._is_set else found

    def _across_pages(
        self, earlier: list[Item], later: list[Item], after: Part, before: Part, both: Found
    ) -> list[Item]:
        """Scans overlap nothing, so the two pages at a cut were also read together.

        An item that only they give goes ahead of `later`, and its pieces are taken out of both lists.
        """
        known, items = {item.key for item in (*self._items[before], *self._items[after])}, self._items_in(both)
        new = [at for at, item in enumerate(items) if item.key not in known]
        if len(new) > 1:  # a scan may be read a little differently each time, so only the one at the cut counts
            new = [at for at in new if _is_at_the_cut(at, items, earlier[-1:], later[:1])]
        if not new:
            return later
        if len(new) > 1:
            raise Unjoined(after, _ACROSS_PAGES)
        [at] = new
        if earlier and is_piece(earlier[-1], items[at]):
            earlier.pop()
        later = later[1:] if later and is_piece(later[0], items[at]) else later
        for part, own, beside in ((before, earlier[-1:], items[:at][-1:]), (after, later[:1], items[at + 1 :][:1])):
            if beside and [item.key for item in own] != [beside[0].key]:
                raise Unjoined(after, _ACROSS_PAGES)
            if not beside and len(part.scans) < 2 and any(item in self._items[part] for item in own):
                raise Unjoined(after, _ACROSS_PAGES)
        return [items[at], *later]

    def _items_in(self, answer: Found) -> list[Item]:
        items = items_of(answer.items_at(self._path))
        if self._field.keyword(EVERY_ROW):  # a row gives one item
            return [item for at, item in enumerate(items) if not is_doubled(items[max(at - 1, 0) : at + 1])]
        return items

    def _ask(self, parts: Sequence[Part]) -> Flow[None]:
        new = [part for part in dict.fromkeys(parts) if part not in self._items]
        if new and not self._has_asked_ahead:
            self._has_asked_ahead = True
            new = list(dict.fromkeys([*new, *self._likely_questions()]))
        for part, answer in zip(new, (yield from self._read([(part,) for part in new])), strict=True):
            self._items[part] = self._items_in(answer)

    def _likely_questions(self) -> Iterator[Part]:
        """What the walk will probably need. Asked side by side, they spare it one wait for each cut."""
        for run in self._runs:
            for before, after in pairwise(run):
                try:
                    self._join(self._seam(self._items[before], before, after))
                except Unsure as unsure:
                    bridges = self._bridges(self._items[before], before, run[-1].end)
                    yield from [_overlap(before, after)] if unsure.needs_count else islice(bridges, 1)

    def _walk(self, run: Sequence[Part]) -> Flow[tuple[list[Item], list[Part]]]:
        """The items of overlapping parts, and the parts that they were joined from."""
        done: list[Item] = []
        recent, shown, index = self._items[run[0]], [run[0]], 0
        while (before := shown[-1]).end < run[-1].end:
            while index < len(run) and (run[index].start <= before.start or run[index].end <= before.end):
                index += 1
            following = [part for part in run[index : index + 1] if part.start < before.end]
            for tried, after in enumerate((*following, *self._bridges(recent, before, run[-1].end))):
                yield from self._ask([after])
                with suppress(Unsure):
                    recent = yield from self._joined(self._seam(recent, before, after), tried >= len(following))
                    break
            else:
                raise Unjoined(Part(self._cutter.next_start(before), before.end), _DISAGREE)
            shown.append(after)
            # The last item stays, since the next may be under its heading.
            is_open = (item.found.part == after or (item.extent or (0, 0))[1] > after.start for item in recent)
            first = next((at for at, each in enumerate(is_open) if each), len(recent) - 1)
            done += recent[: max(first, 0)]
            recent = recent[max(first, 0) :]
        return done + recent, shown

    def _seam(self, recent: Sequence[Item], before: Part, after: Part) -> Seam:
        # What stands wholly in the lines that a part is shown ahead, an earlier part has given.
        later = [item for item in self._items[after] if item.extent or not item.own]
        return Seam(self._field, self._text, recent, before, later, after, self._is_set)

    def _joined(self, seam: Seam, is_bridge: bool) -> Flow[list[Item]]:
        try:
            return self._join(seam, is_bridge=is_bridge)
        except Unsure as unsure:
            if not unsure.needs_count:
                raise
        yield from self._ask([overlap := _overlap(seam.before, seam.after)])
        return self._join(seam, [item for item in self._items[overlap] if item.extent or not item.own], is_bridge)

    def _join(self, seam: Seam, overlap: Sequence[Item] | None = None, is_bridge: bool = False) -> list[Item]:
        """With no item in common, a short overlap proves nothing: a long item may lie across it, and be in neither."""
        pairs = seam.by_place() if overlap is None else seam.by_count(overlap)
        width = seam.before.end - seam.after.start
        if not (pairs or is_bridge):
            is_sparse = len(seam.later) * width < 2 * (seam.after.end - seam.after.start)
            if not (self._is_brief and is_sparse) and 3 * width < self._size:
                raise Unsure
        return seam.joined(pairs)

    def _bridges(self, recent: Sequence[Item], before: Part, stop: int) -> Iterator[Part]:
        """Parts across the end of one: from its middle or its last item on, and shown what that item stands under."""
        cutter, size = self._cutter, self._size
        last = recent[-1] if recent else None
        earliest = max(before.start + 1, before.end - size * 7 // 8)
        middle = max(before.end - size // 2, earliest)
        starts = [cutter.best(middle, max(middle - size // 8, earliest), earliest), cutter.next_start(before)]
        if last and last.extent and earliest <= last.extent[0] < starts[0]:
            ended = recent[-2].extent if len(recent) > 1 else None
            floor = max(earliest, ended[1] if ended and ended[1] <= last.extent[0] else 0)
            starts.insert(0, cutter.sentence_start(last.extent[0], floor))
        headings = _headings(last, before.start) if last else []
        for start in dict.fromkeys(starts):
            if (part := cutter.part(start, stop, headings, is_full=True)).end > before.end and start < before.end:
                yield part

    def _with_gaps(self, items: list[Item], shown: Sequence[Part]) -> Flow[list[Item]]:
        """Look for an item in each stretch between two that no part showed whole. Of a long one the ends are shown."""
        if self._is_brief or len(shown) < 2 or not all(item.extent for item in items):
            return items
        starts = [part.start for part in shown]

        def was_shown(start: int, end: int) -> bool:
            return end <= shown[max(0, bisect_right(starts, start) - 1)].end

        extents = sorted(item.extent for item in items if item.extent)
        edges = pairwise([(0, shown[0].start), *extents, (shown[-1].end, 0)])
        gaps = [self._gap(start, end) for (_, start), (end, _) in edges if start < end and not was_shown(start, end)]
        yield from self._ask(gaps)
        for gap in gaps:
            for item in self._items[gap]:
                places = sorted(item.own.values())
                if places and not was_shown(places[0][0], places[-1][1]):
                    if places[0][0] < gap.start:
                        raise Unjoined(Part(places[0][0], places[-1][1]), _TOO_LONG)
                    at = next((at for at, it in enumerate(items) if (it.extent or (0,)) > places[0]), len(items))
                    items.insert(at, item)
        return items

    def _gap(self, start: int, end: int) -> Part:
        half = self._size // 2
        end = max(self._cutter.sentence_start(end, max(start, end - half)), start + 1) if end < len(self._text) else end
        if end - start <= self._size:
            return Part(start, end)
        head = start, self._cutter.best(start + half - 1, start + half * 3 // 4, start + half // 2)
        return Part(self._cutter.best(end - half // 2, end - half, end - half), end, (head,))

    def _is_named_once(self) -> Flow[bool]:
        """Whether the model gives an item once however often the text has it, as it does a contract's parties.

        Where no part tells, it is shown two passages that each gave the same item.
        """
        if any(len({item.key for item in items}) < len(items) for items in self._items.values()):
            return False
        for repeat, passages in islice(self._repeats(), _PROBES):
            try:
                [both] = yield from self._read([passages])
            except Unjoined:
                raise Unjoined(passages[1], _REPEATED) from None
            # Where the passages meet, the start of the second may have been read as more of the first one's item.
            if (count := sum(_has_begun_as(repeat, item) for item in items_of(both.items_at(self._path)))) > 1:
                return False
            alone = yield from self._read([(part,) for part in passages])
            if all(repeat.key in (item.key for item in each.items_at(self._path)) for each in alone):
                if not count:
                    raise Unjoined(passages[1], _REPEATED)
                return True
        return False

    def _repeats(self) -> Iterator[tuple[Item, tuple[Part, Part]]]:
        """Items that two parts gave from different places, each with two passages that do not overlap."""
        first: dict[Hashable, Item] = {}
        around, half = self._cutter.around, self._size // 2
        for item in (item for part in self._parts for item in self._items[part] if item.extent or not item.own):
            if (other := first.setdefault(item.key, item)) is item:
                continue
            one, two = other.found.part, item.found.part
            if item.extent and other.extent:
                if item.extent[0] < other.extent[1]:
                    continue
                cut = self._cutter.sentence_start(item.extent[0], other.extent[1])
                near = around(other.extent, half, other.headings, (one.start, min(one.end, cut)))
                yield item, (near, around(item.extent, half, item.headings, (max(two.start, near.end), two.end)))
            yield item, (one if one.scans else Part(one.start, min(one.end, two.start), one.head), two)


def _has_begun_as(item: Item, other: Item) -> bool:
    return item.key == other.key or (bool(item.list_end) and is_piece(item, other))


def _is_at_the_cut(at: int, items: Sequence[Item], last: Sequence[Item], first: Sequence[Item]) -> bool:
    """Whether an item of two pages follows one page's `last` or precedes the next's `first`, or completes either."""
    neighbours = (*zip(items[:at][-1:], last, strict=False), *zip(items[at + 1 :], first, strict=False))
    is_beside = any(one.key == other.key for one, other in neighbours)
    return is_beside or any(is_piece(each, items[at]) for each in (*last, *first))


def _overlap(before: Part, after: Part) -> Part:
    return Part(after.start, before.end, after.head)


def _headings(item: Item, since: int) -> list[Place]:
    """What a part after an item needs of it: its headings, and its own fields if its list may go on."""
    fields = [place for path, place in item.own.items() if int not in map(type, path)]
    return item.headings + (fields if item.list_end > since else [])

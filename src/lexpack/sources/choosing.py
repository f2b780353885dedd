"""Choosing the columns that meet requests: by header name, else by what they hold."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lexpack.errors import InputError, option, quote
from lexpack.sources import names
from lexpack.sources.model import ColumnKey, Request
from lexpack.sources.tables import Pick, Plan, Table
from lexpack.sources.values import FLAGS, is_sequence

_NUMBERS = re.compile(rf"{names.NUMBER.pattern}([,;]\s*\d+\s*)*")
_PROSE = re.compile(r"\S\s+\S|[^\x00-\u2e7f]")


@dataclass(frozen=True)
class _Column:
    """What a sample says of one column."""

    position: int
    name: str | None
    sample: Sequence[Any]

    @cached_property
    def filled(self) -> list[str]:
        cells = (str(cell).strip() for cell in self.sample if cell is not None and cell == cell)
        return list(filter(None, cells))

    @cached_property
    def has_lists(self) -> bool:
        return any(map(is_sequence, self.sample[:20]))

    @cached_property
    def is_numeric(self) -> bool:
        return all(map(_NUMBERS.fullmatch, set(self.filled)))

    @property
    def is_flag(self) -> bool:
        return {cell.casefold() for cell in self.filled} <= FLAGS.keys()

    @cached_property
    def variety(self) -> float:
        return len(set(self.filled)) / len(self.filled)

    @cached_property
    def length(self) -> float:
        return sum(map(len, self.filled)) / len(self.filled)

    @property
    def is_prose(self) -> bool:
        return 2 * sum(map(bool, map(_PROSE.search, self.filled))) >= len(self.filled)

    @property
    def is_like_labels(self) -> bool:
        """Whether it holds well-known labels, or lists such as `a,b` of a few words that recur."""
        cells = set(self.filled)
        parts = [part.strip() for cell in cells for part in re.split("[,;|]", cell)]
        are_lists = 3 * len(set(parts)) <= 2 * len(parts) and not any(map(_PROSE.search, parts))
        return are_lists or all(map(names.COMMON_LABEL.fullmatch, parts))

    @property
    def is_identifier(self) -> bool:
        is_index = self.position == 0 and self.name == "" and self.is_numeric  # As pandas writes.
        is_index |= (self.name or "").startswith("__index_level_")
        return is_index or self.ends_with(names.IDENTIFIER)

    def resembles(self, labels: "_Column") -> bool:
        """Tell whether this column could hold more of the same labels."""
        if labels.is_numeric:
            return bool(self.filled) and self.is_numeric
        return 2 * sum(map(set(labels.filled).__contains__, self.filled)) > len(self.filled)

    def is_named(self, known: frozenset[str]) -> bool:
        return self.name is not None and names.folded(self.name) in known

    def ends_with(self, known: frozenset[str]) -> bool:
        return self.name is not None and names.words_of(self.name)[-1] in known


def _columns(table: Table) -> list[_Column]:
    header: Sequence[str | None] = table.header or [None] * len(table.sample)
    return [_Column(at, *pair) for at, pair in enumerate(zip(header, table.sample, strict=True))]


def describe(table: Table, position: int) -> str:
    """Name a column for a message."""
    has_name = table.header and table.header[position].strip()
    return quote(table.header[position].strip()) if table.header and has_name else str(position)


def _listing(table: Table) -> str:
    shown = [
        f"{describe(table, each.position)} (such as {quote(each.filled[0][:30])})"
        for each in _columns(table)[:30]
        if each.filled
    ]
    return f"Its columns are {', '.join(shown)}"


def _unclear(table: Table, role: str) -> InputError:
    return InputError(
        f"{table.name}: cannot tell which column is the {role}. {_listing(table)}. Choose with "
        f"{option('text')} and {option('label')}, by name or by position from 0."
    )


def _find(table: Table, key: ColumnKey) -> int | None:
    if isinstance(key, str):
        header = list(table.header or ())
        matches = [at for at, name in enumerate(header) if name == key]
        matches = matches or [
            at for at, name in enumerate(header) if names.folded(name) == names.folded(key)
        ]
        if len(matches) > 1:
            raise _unclear(table, f"{quote(key)} meant")
        return matches[0] if matches else None
    return key % len(table.sample) if -len(table.sample) <= key < len(table.sample) else None


def _missing(table: Table, key: ColumnKey) -> InputError:
    return InputError(
        f"{table.name} (read as {table.layout}) has no column {quote(key)}. {_listing(table)}. "
        f"Choose with {option('text')} and {option('label')}, or give {option('format')}."
    )


def _named_texts(free: list[_Column]) -> list[_Column]:
    """Return the columns called like `review`, `text_a` or `sentence1`, but not `label_text`."""
    return [
        each
        for each in free
        if (words := [word for word in names.words_of(each.name or "") if word not in ("a", "b")])
        and words[-1] in names.TEXT
        and words[0] not in names.LABEL
    ]


def _named_labels(free: list[_Column]) -> list[_Column]:
    return (
        [each for each in free if each.is_named(names.PLAIN_LABEL)]
        or [each for each in free if each.is_named(names.LABEL)]
        or [each for each in free if each.ends_with(names.LABEL)]
    )


def _choose_text(table: Table, free: list[_Column]) -> _Column:
    found = _named_texts(free)
    if not found:
        labels = _named_labels(free)
        found = [each for each in free if each not in labels and not each.is_identifier]
    filled = [each for each in found if each.filled]
    if len(filled) == 2 and len(found) == len(table.sample) and not _named_texts(found):
        return _text_of_pair(*filled)
    found = _narrowed(found, lambda each: bool(each.filled) and not each.is_numeric)
    found = _narrowed(found, lambda each: not each.filled or not each.is_numeric)
    if len(found) > 1 and not _named_texts(found):
        found = _narrowed(found, lambda each: bool(each.filled) and each.is_prose)
        found = _narrowed(found, lambda each: bool(each.filled) and each.variety > 0.5)
    if len(found) != 1:
        raise _unclear(table, "text")
    return found[0]


def _narrowed(columns: list[_Column], test: Callable[[_Column], bool]) -> list[_Column]:
    """Keep the columns that pass a test, if any does."""
    return list(filter(test, columns)) or columns


def _text_of_pair(first: _Column, second: _Column) -> _Column:
    """Weigh the signs from the surest down. Without any, the text comes first."""
    if first.is_numeric != second.is_numeric:
        digits, words = (first, second) if first.is_numeric else (second, first)
        # Numbers that never recur, such as telephone numbers, can be the texts.
        are_many = len(digits.filled) >= 10 or min(map(len, digits.filled)) > 2
        are_classes = words is second and words.variety <= 0.5 and not words.is_prose
        are_texts = digits.variety == 1 and are_many and (are_classes or words.is_like_labels)
        return digits if are_texts else words
    if not first.is_numeric and first.is_like_labels != second.is_like_labels:
        return second if first.is_like_labels else first
    if first.is_prose > second.is_prose and all(map(names.NUMBERED.fullmatch, second.filled)):
        return first  # `class17` is a label, however seldom it recurs.
    gap = second.variety - first.variety
    if len(first.filled) >= 10 and abs(gap) > 0.3:
        return second if gap > 0 else first
    if gap < 0 and second.length <= min(first.length, 4):
        return first  # A Chinese label looks like prose, but is short and recurs.
    # In a handful of rows, a repeat says less than what the cells look like.
    if first.is_prose != second.is_prose:
        return first if first.is_prose else second
    if abs(gap) > 0.3:
        return second if gap > 0 and second.length > first.length else first
    longest_label = 2 if second.is_prose or second.is_numeric else 12
    return second if second.length > max(1.5 * first.length, longest_label) else first


def _choose_label(table: Table, free: list[_Column], *, are_tags: bool) -> _Column | None:
    found = _named_labels(free)
    if not found:
        texts = _named_texts(free)
        found = [each for each in free if not each.is_identifier and each not in texts]
        found = _narrowed(found, lambda each: bool(each.filled) and are_tags <= each.has_lists)
        if len(table.sample) > 2:
            found = [e for e in found if e.filled and (e.variety < 0.98 or len(e.filled) < 10)]
            found = _narrowed(found, lambda each: each.variety < 1 or each.is_flag)
            found = _narrowed(found, lambda each: each.variety <= 0.5 or each.is_flag)
        elif found and _is_unlike_labels(found[0]):
            raise _unclear(table, "label")
    if len(found) > 1:
        raise _unclear(table, "label")
    return found[0] if found else None


def _is_unlike_labels(column: _Column) -> bool:
    """Row numbers, or a second text, are more likely than a class for each row."""
    if len(column.filled) < 50 or column.variety < 1 or column.has_lists:
        return False
    return (column.is_prose and column.length > 15) or (column.is_numeric and column.position == 0)


def choose(table: Table, requests: Sequence[Request], *, is_first: bool = True) -> Plan:
    """Find each request's columns. A label request that nothing meets is left out.

    Requests for labels that name a missing column are errors only if the table `is_first`.
    """
    columns = _columns(table)
    chosen: dict[str, tuple[int, ...]] = {}
    for request in requests:
        found = [_find(table, key) for key in request.columns]
        if None in found and (is_first or request.kind == "text"):
            raise _missing(table, request.columns[found.index(None)])
        if request.columns:
            chosen[request.name] = tuple(at for at in found if at is not None)
    for request in requests:
        # One of several fields is likely to be named after its column.
        at = _find(table, request.name)
        if at is not None and request.name not in (*chosen, "text", "label", "labels"):
            chosen[request.name] = (at,)
    open_requests = [each for each in requests if each.name not in chosen]
    text: tuple[int, ...] = ()
    for request in sorted(open_requests, key=lambda request: request.kind != "text"):
        taken = {at for each in chosen.values() for at in each}
        free = [each for each in columns if each.position not in taken]
        if request.kind == "text":
            # Several fields can be views of one text, such as its words and its characters.
            texts = [chosen[e.name] for e in requests if e.kind == "text" and e.name in chosen]
            if texts and not text and not _named_texts(free):
                text = texts[0]
            chosen[request.name] = text = text or (_choose_text(table, free).position,)
        elif is_first and sum(each.kind == request.kind for each in open_requests) > 1:
            raise _unclear(table, f"field {quote(request.name)}")
        else:
            label = _choose_label(table, free, are_tags=request.kind == "tags")
            chosen[request.name] = (label.position,) if label else ()
    return _plan(columns, [Pick(each.name, each.kind, chosen[each.name]) for each in requests])


def _plan(columns: Sequence[_Column], picks: Sequence[Pick]) -> Plan:
    met: list[Pick] = []
    vacant: list[int] = []
    for pick in filter(lambda pick: pick.columns, picks):
        chosen = [columns[at] for at in pick.columns]
        if pick.kind in ("label", "tags") and len(chosen) > 1:
            raise InputError(
                f"Several label columns need {option('multi_label')}; else choose one."
            )
        if pick.kind != "text" and not any(each.filled for each in chosen):
            vacant += pick.columns
        elif pick.kind == "labels" and len(chosen) > 1 and all(each.is_flag for each in chosen):
            titles = tuple(each.name or str(each.position) for each in chosen)
            met.append(replace(pick, flagged=titles))
        else:
            met.append(pick)
    return Plan(tuple(met), vacant=tuple(vacant))


def follow(table: Table, requests: Sequence[Request], first: Table, plan: Plan) -> Plan:
    """Choose for a later table the columns that `plan` takes from the first, where it has them."""
    if len(plan.picks) == len(requests) and _is_alike(table, first, plan):
        return _plan(_columns(table), plan.picks)
    if len(table.sample) == 1:  # Texts alone, wherever they are in the labelled files.
        requests = [replace(each, columns=(0,)) for each in requests if each.kind == "text"]
    elif table.header and first.header:
        keys = {pick.name: tuple(first.header[at] for at in pick.columns) for pick in plan.picks}
        requests = [_by_name(table, each, keys.get(each.name, ())) for each in requests]
    return choose(table, requests, is_first=False)


def _is_alike(table: Table, first: Table, plan: Plan) -> bool:
    if table.header and first.header:
        return list(table.header) == list(first.header)
    if len(table.sample) != len(first.sample):
        return False
    ours, theirs = _columns(table), _columns(first)
    texts = [pick.columns[0] for pick in plan.picks if pick.kind == "text"]
    labels = [pick.columns[0] for pick in plan.picks if pick.kind != "text"]
    # The columns are in another order if the first table's labels are where its text was.
    return not any(
        ours[text].resembles(theirs[label]) and not ours[label].resembles(theirs[label])
        for text in texts
        for label in labels
        if not theirs[text].resembles(theirs[label])
    )


def _by_name(table: Table, request: Request, keys: tuple[str, ...]) -> Request:
    """Ask for the first table's columns, unless this one has its own name for them."""
    is_renamed = request.kind == "text" or _named_labels(_columns(table))
    if is_renamed and any(_find(table, key) is None for key in keys):
        return request
    return replace(request, columns=keys)

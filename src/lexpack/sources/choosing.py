"""Choosing the columns that meet requests: by header name, else by what they hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lexpack.errors import InputError, option, quote
from lexpack.sources import names
from lexpack.sources.model import ColumnKey, Request
from lexpack.sources.tables import Pick, Plan, Table
from lexpack.sources.values import is_sequence

_NUMBERS = re.compile(r"[-+]?\d+(\.\d*)?(\s*[,;]\s*\d+)*")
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
    def is_identifier(self) -> bool:
        return self.name is not None and names.words_of(self.name)[-1] in names.IDENTIFIER

    def is_named(self, known: frozenset[str]) -> bool:
        return self.name is not None and names.folded(self.name) in known

    def ends_with(self, known: frozenset[str]) -> bool:
        return self.name is not None and names.words_of(self.name)[-1] in known


def _columns(table: Table) -> list[_Column]:
    header = table.header or [None] * len(table.sample)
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
    named = [each for each in free if each.ends_with(names.TEXT) or each.is_named(_PAIRS)]
    return [each for each in named if names.words_of(each.name or "")[0] not in names.LABEL]


_PAIRS = frozenset(["text_a", "text_b"])


def _named_labels(free: list[_Column]) -> list[_Column]:
    return (
        [each for each in free if each.is_named(names.PLAIN_LABEL)]
        or [each for each in free if each.is_named(names.LABEL)]
        or [each for each in free if each.ends_with(names.LABEL)]
    )


def _choose_text(table: Table, free: list[_Column]) -> _Column:
    found = _named_texts(free)
    if len(found) > 1:
        found = [each for each in found if each.filled and not each.is_numeric] or found
    if not found:
        labels = _named_labels(free)
        found = [e for e in free if e.filled and e not in labels and not e.is_identifier]
        found = [each for each in found if not each.is_numeric] or found
        if len(found) == 2 == len(table.sample) and table.header is None:
            found = [_text_of_pair(*found)]
        elif len(found) > 1:
            found = [each for each in found if each.is_prose or each.has_lists]
            found = [each for each in found if each.variety > 0.5] or found
            longest = max((each.length for each in found), default=0)
            found = [e for e in found if 3 * e.length > longest or len(e.filled) >= 10]
        found = (
            found
            or [each for each in free if len(free) == 1 or table.header is None][: len(free) <= 2]
        )
    if len(found) != 1:
        raise _unclear(table, "text")
    return found[0]


def _text_of_pair(first: _Column, second: _Column) -> _Column:
    if abs(first.variety - second.variety) > 0.3:
        return max(first, second, key=lambda column: column.variety)
    if first.is_prose != second.is_prose:
        return first if first.is_prose else second
    return second if second.length > 1.5 * first.length else first


def _choose_label(table: Table, free: list[_Column], *, are_tags: bool) -> _Column | None:
    found = _named_labels(free)
    if not found:
        found = [
            e for e in free if e.filled and not e.is_identifier and e not in _named_texts(free)
        ]
        if are_tags:
            found = [each for each in found if each.has_lists] or found
        if len(table.sample) > 2:
            repeating = [each for each in found if each.variety < 1 or len(each.filled) < 10]
            numeric = [each for each in repeating if each.is_numeric]
            found = [each for each in repeating if each.variety <= 0.5] or numeric or repeating
        elif found and len(found[0].filled) >= 50 and found[0].variety == 1:
            is_row_number = found[0].is_numeric and found[0].position == 0
            if is_row_number or found[0].is_prose:
                raise _unclear(table, "label")
    if len(found) > 1:
        raise _unclear(table, "label")
    return found[0] if found else None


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
        if request.name not in (*chosen, "text", "label", "labels"):
            if (at := _find(table, request.name)) is not None:
                chosen[request.name] = (at,)
    for request in sorted(requests, key=lambda request: request.kind != "text"):
        if request.name in chosen:
            continue
        taken = {at for each in chosen.values() for at in each}
        free = [each for each in columns if each.position not in taken]
        texts = [chosen[e.name] for e in requests if e.kind == "text" and e.name in chosen]
        if request.kind == "text":
            chosen[request.name] = texts[0] if texts else (_choose_text(table, free).position,)
        else:
            label = _choose_label(table, free, are_tags=request.kind == "tags")
            chosen[request.name] = (label.position,) if label else ()
    return _plan(columns, [Pick(each.name, each.kind, chosen[each.name]) for each in requests])


def _plan(columns: Sequence[_Column], picks: Sequence[Pick]) -> Plan:
    met = [pick for pick in picks if pick.columns]
    vacant = [e for e in met if e.kind != "text" and not columns[e.columns[0]].filled]
    return Plan(
        tuple(pick for pick in met if pick not in vacant),
        vacant=tuple(pick.columns[0] for pick in vacant),
    )


def follow(table: Table, requests: Sequence[Request], first: Table, plan: Plan) -> Plan:
    """Choose for a later table the columns that `plan` takes from the first, where it has them."""
    picks = {pick.name: pick for pick in plan.picks}
    if table.header and first.header:
        same = {
            name: tuple(first.header[at] for at in pick.columns) for name, pick in picks.items()
        }
        has_texts = all(
            names.folded(key) in map(names.folded, table.header)
            for name, keys in same.items()
            if picks[name].kind == "text"
            for key in keys
        )
        if has_texts and list(table.header) != list(first.header):
            present = {names.folded(name) for name in table.header}
            others = present - {names.folded(name) for name in first.header}
            requests = [
                replace(each, columns=same[each.name])
                if each.name in same
                and (names.folded(same[each.name][0]) in present or not others & names.LABEL)
                else each
                for each in requests
            ]
            return choose(table, requests, is_first=False)
        is_alike = has_texts
    else:
        is_alike = len(table.sample) == len(first.sample) and not any(
            _columns(table)[pick.columns[0]].is_numeric
            > _columns(first)[pick.columns[0]].is_numeric
            and _columns(table)[pick.columns[0]].filled
            for pick in plan.picks
            if pick.kind == "text"
        )
    if is_alike and len(picks) == len(requests):
        return _plan(_columns(table), plan.picks)
    if len(table.sample) == 1:  # Texts alone, wherever they are in the labelled files.
        requests = [replace(each, columns=(0,)) for each in requests if each.kind == "text"]
    return choose(table, requests, is_first=False)

"""Choosing a table's columns for each request, and finding what kind its labels are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lexpack.errors import InputError, option, quote
from lexpack.options import ColumnKey
from lexpack.sources.columns import TableColumn, TableColumns
from lexpack.sources.labels import (
    hot_width,
)
from lexpack.sources.profile import Profile
from lexpack.sources.reading import narrowed
from lexpack.sources.rows import growing_counts
from lexpack.sources.source import Request
from lexpack.sources.table import Plan, Table
from lexpack.sources.values import (
    SPELLED_LIST,
    SPELLED_RECORDS,
    is_flag_dict,
    is_sequence,
    labels_in,
)

_ROWS_FOR_LABELS = 50
_OWN_NAMES = ("text", "label", "labels", "tags")


@dataclass(frozen=True)
class Choice:
    """The columns that one table gives for each request, which has taken its final kind."""

    columns: TableColumns
    requests: tuple[Request, ...]
    chosen: dict[str, list[TableColumn]]
    asked: frozenset[str]
    hot: dict[str, int]

    @property
    def table(self) -> Table:
        return self.columns.table

    @property
    def targets(self) -> list[Request]:
        """The requests for labels that the table has a column for."""
        return [e for e in self.requests if e.kind in ("label", "labels") and self.chosen[e.name]]

    @cached_property
    def labels(self) -> frozenset[str]:
        """The labels of the first rows, as they are written."""
        return frozenset(
            cell for each in self.targets[:1] for cell in self.chosen[each.name][0].counts
        )

    @property
    def has_tokens(self) -> bool:
        texts = (self.chosen[each.name][0] for each in self.requests if each.kind == "text")
        return any(is_sequence(cell) for each in texts for cell in each.cells[:1])

    @property
    def has_known_labels(self) -> bool:
        if not self.columns.hints.labels:
            return False
        columns = (self.chosen[each.name][0] for each in self.targets)
        cells = (cell for each in columns for cell in each.cells[:_ROWS_FOR_LABELS])
        found = Profile([label for cell in cells for label in labels_in(cell)])
        return found.holds(self.columns.hints.labels)

    def named(self, request: Request) -> Request:
        """Return a request with the names of the columns chosen for it, if they have any."""
        keys = tuple(map(self.columns.key_of, self.chosen[request.name]))
        has_names = not self.table.has_own_names and all(isinstance(key, str) for key in keys)
        return replace(request, columns=keys) if has_names and not request.columns else request

    def keys(self, name: str) -> Any:
        """Return the keyword's value that asks for a request's columns."""
        keys = list(map(self.columns.key_of, self.chosen[name]))
        return keys if keys[1:] else keys[0] if keys else False


def choose(
    columns: TableColumns,
    requests: Sequence[Request],
    first: Choice | None,
    taken: Sequence[TableColumn],
) -> Choice:
    """Find each request's columns. `first` is the choice for the source's first table.

    The order is: the columns that were given, then those of the first table, then those of a
    model's training data, and last a choice by name and content.
    """
    chosen: dict[str, list[TableColumn]] = {}
    for request in requests:
        if (found := _known(columns, request, first)) is not None:
            chosen[request.name] = found
    asked = frozenset(chosen)
    if any(each.is_second and each.name not in asked for each in requests):
        raise InputError(
            f"{columns.table.name}: cannot tell which column is the second text of each pair. "
            f"{columns.listing}. Name both, with {option('text')} and {option('pair')}."
        )
    candidates = _open_to_later(columns, first) if first else columns.usable
    texts = [column for e in requests if e.kind == "text" for column in chosen.get(e.name, ())]
    for request in sorted(requests, key=lambda request: request.kind != "text"):
        if request.name in chosen:
            continue
        used = {each.at for each in taken}.union(e.at for each in chosen.values() for e in each)
        free = [each for each in candidates if each.at not in used]
        if request.kind == "spans":
            chosen[request.name] = _spans(columns, free, is_needed=first is None)
        elif request.kind == "text":
            # Several fields can be views of one text, such as its words and its characters.
            is_shared = texts and not any(each.is_named_text for each in free)
            if not is_shared and not free:
                raise columns.missing("text")
            texts = chosen[request.name] = texts if is_shared else [columns.text(free)]
        elif (
            sum(e.kind == request.kind and e.name not in asked for e in requests) > 1 and not first
        ):
            raise InputError(
                f"{columns.table.name}: cannot tell which column is the field "
                f"{quote(request.name)}. {columns.listing}. Name one in the field."
            )
        else:
            label = columns.label(free, texts, request)
            chosen[request.name] = [label] if label else []
    for second in (each for each in requests if each.is_second):
        own = chosen[requests[requests.index(second) - 1].name]
        if {each.at for each in own} & {each.at for each in chosen[second.name]}:
            raise InputError(
                f"{columns.table.name}: both texts of a pair would come from one column. "
                f"{columns.listing}. Name two, with {option('text')} and {option('pair')}."
            )
    if first is None:
        return _settled(Choice(columns, tuple(requests), chosen, asked, {}), texts)
    for target in first.targets:
        before = first.chosen[target.name][0]
        if not target.columns and not all(_can_follow(e, before) for e in chosen[target.name]):
            chosen[target.name] = []
    return Choice(columns, tuple(requests), chosen, asked, first.hot)


def _spans(columns: TableColumns, free: list[TableColumn], is_needed: bool) -> list[TableColumn]:
    found = [each for each in free if not each.is_metadata]
    nested = [each for each in found if each.is_nested or each.share(SPELLED_RECORDS) > 0.9]
    found = narrowed(nested or found * is_needed, lambda each: each.label_rank)
    if len(found) == 1:
        return found
    if not is_needed:
        return []
    raise InputError(
        f"{columns.table.name}: cannot tell which column has the spans. {columns.listing}. "
        "Name one, as in Tags(COLUMN, spans=True)."
    )


def _open_to_later(columns: TableColumns, first: Choice) -> list[TableColumn]:
    """Return a later table's columns, without row numbers and those that the first left unused."""
    named = {each.name for each in first.columns.top if each.name and columns.table.header}
    unused = named - {each.name for chosen in first.chosen.values() for each in chosen}
    return [each for each in columns.usable if each.name not in unused and not each.is_row_number]


def _known(
    columns: TableColumns, request: Request, first: Choice | None
) -> list[TableColumn] | None:
    """Return the columns that were asked for or used before.

    An empty list means that the table has no such column. None means that one must be chosen.
    """
    if len(columns.top) == 1 and columns.top[0].label_rank > 1 and not request.columns:
        raise InputError(
            f"{columns.table.name} has labels and no texts. Save them as a column beside the texts."
        )
    if first and len(columns.top) == 1:  # Texts alone, wherever they are in the labelled files.
        return columns.top if request.kind == "text" else []
    found = [columns.find(key) for key in request.columns]
    if found and None not in found:
        return list(filter(None, found))
    if recalled := _recalled(columns, request, first):
        return recalled
    if found and (first is None or request.kind == "text"):
        raise columns.missing(request.columns[found.index(None)])
    if found or (first and not first.chosen[request.name] and not columns.table.header):
        return []
    # One of several fields is likely to be named after its column.
    own = None if request.name in _OWN_NAMES else columns.find(request.name)
    return [own] if own else None


def _recalled(columns: TableColumns, request: Request, first: Choice | None) -> list[TableColumn]:
    """Return the columns that the first table or a model had, or nothing if they do not fit."""
    hints, has_names = columns.hints, columns.table.header is not None
    earlier = first.keys(request.name) if first else hints.earlier.get(request.name, False)
    keys: list[ColumnKey] = (
        [] if earlier is False else earlier if isinstance(earlier, list) else [earlier]
    )
    if has_names and all(isinstance(key, str) for key in keys):
        found = list(map(columns.find, keys))
        if None in found and any(found) and request.kind == "text":
            raise columns.missing(keys[found.index(None)])
        return [] if None in found else list(filter(None, found))
    if first is None:  # A model stores no column count, so its positions hold only if labels match.
        label = columns.find(at) if type(at := hints.earlier.get("label")) is int else None
        if not label or not label.holds(hints.labels):
            return []
        found = [columns.find(key) for key in keys]
        return (
            []
            if None in found
            or any(e.label_rank and request.kind == "text" for e in filter(None, found))
            else list(filter(None, found))
        )
    if len(columns.top) != len(first.columns.top) or (
        has_names and any(e.is_named_text for e in columns.top) and not first.table.header
    ):
        return []
    # The columns are in another order if the labels are now where the text was.
    now = {name: [columns.top[e.at.position] for e in each] for name, each in first.chosen.items()}
    texts = [now[each.name][0] for each in first.requests if each.kind == "text"]
    if any(text.is_row_number for text in texts):
        return []
    for target in first.targets:
        before, label = first.chosen[target.name][0], now[target.name][0]
        if not _resembles(label, before) and any(_resembles(text, before) for text in texts):
            return []
    return now[request.name]


def _can_follow(column: TableColumn, labels: TableColumn) -> bool:
    """Tell whether a later table's column can be its labels, given those of the first table."""
    if (
        column.label_rank
        or column.holds(labels.counts)
        or (column.name and column.name == labels.name)
    ):
        return True
    return not column.is_row_number and not (column.name and labels.name)


def _resembles(column: TableColumn, labels: TableColumn) -> bool:
    return column.is_numeric if labels.is_numeric else column.holds(labels.counts)


def _settled(choice: Choice, texts: Sequence[TableColumn]) -> Choice:
    """Let the first table's labels show whether they are tags, several, or multi-hot."""
    given, earlier = choice.columns.hints.given, choice.columns.hints.earlier
    requests, chosen, hot = list(choice.requests), dict(choice.chosen), {}
    for request in choice.targets:
        (column, *others), kind = chosen[request.name], request.kind
        if others:
            continue
        is_tags = request.is_flexible and bool(texts) and _are_aligned(texts[0], column)
        is_listed = any(map(_is_several, column.cells))
        says_hot = given.get("multi_hot", earlier.get("multi_hot") if is_listed else None)
        if not is_tags and (is_listed or kind == "labels") and says_hot is not False:
            width = hot_width(column.cells)
            is_ambiguous = width == 2 and len(column.counts) == 1 and not says_hot
            counts = growing_counts(choice.table, Plan(()), column.at) if is_ambiguous else None
            if width and (counts is None or any(len(each) > 1 for each in counts)):
                hot[request.name] = width
        if is_tags and "tags" in chosen:  # Another column was asked for as the tags.
            requests.remove(request)
            del chosen[request.name]
        elif request.is_flexible and (is_tags or is_listed):
            new = Request("tags", "tags") if is_tags else replace(request, kind="labels")
            requests[requests.index(request)] = new
            chosen[new.name] = chosen.pop(request.name)
    return replace(choice, requests=tuple(requests), chosen=chosen, hot=hot)


def _is_several(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(SPELLED_LIST.fullmatch(cell))
    return is_flag_dict(cell) or (is_sequence(cell) and len(cell) != 1)


def _are_aligned(texts: TableColumn, tags: TableColumn) -> bool:
    pairs = list(zip(texts.cells, tags.cells, strict=True))
    are_even = all(is_sequence(a) and is_sequence(b) and len(a) == len(b) for a, b in pairs)
    return are_even and any(len(b) != 1 for _, b in pairs)

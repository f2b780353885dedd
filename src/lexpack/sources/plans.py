"""Making the plan for a table: a column for each request, and what its labels are like."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

from lexpack.errors import InputError, option, quote
from lexpack.options import ColumnKey
from lexpack.sources.columns import TableColumn, TableColumns
from lexpack.sources.labels import (
    LabelCheck,
    first_score,
    hardly_recur,
    hot_width,
)
from lexpack.sources.profile import Profile
from lexpack.sources.reading import Reading, ambiguous
from lexpack.sources.rows import growing_counts
from lexpack.sources.source import Origin, Request
from lexpack.sources.table import Address, Pick, Plan, Table
from lexpack.sources.values import (
    FLAGS,
    SPELLED_LIST,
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
    # Never choose a column that the first table has but did not use.
    unused_in_first = (
        {e.name for e in first.columns.top if e.name} if first and columns.table.header else set()
    )
    unused_in_first -= {e.name for each in (first.chosen.values() if first else ()) for e in each}
    texts = [column for e in requests if e.kind == "text" for column in chosen.get(e.name, ())]
    for request in sorted(requests, key=lambda request: request.kind != "text"):
        if request.name in chosen:
            continue
        used = {each.at for each in taken}.union(e.at for each in chosen.values() for e in each)
        free = [
            each
            for each in columns.usable
            if each.at not in used and each.name not in unused_in_first
        ]
        free = [each for each in free if not (first and each.is_row_number)]
        if request.kind == "text":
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
    for target, before in ((e, first.chosen[e.name][0]) for e in first.targets) if first else ():
        if not target.columns and not all(_can_follow(e, before) for e in chosen[target.name]):
            chosen[target.name] = []
    choice = Choice(columns, tuple(requests), chosen, asked, first.hot if first else {})
    return choice if first else _settled(choice, texts)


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


def label_check(choice: Choice, request: Request, listed: Sequence[str]) -> LabelCheck:
    """Return the check of all a request's labels. Run it now on what the first rows show."""
    table, (column, *others) = choice.table, choice.chosen[request.name]
    is_guessed = (
        table.reading.get("header")
        and not (column.name or "").isdecimal()
        and "header" not in choice.columns.hints.given
    )
    is_marked = (
        table.reading.get("format") != "label-first" or "format" in choice.columns.hints.given
    )
    check = LabelCheck(
        {"label": choice.keys(request.name)},
        request.name in choice.asked,
        (table.has_own_names and is_marked) or request.kind == "labels",
        request.kind == "label",
        column.name if is_guessed and column.label_rank < 3 and not others else None,
        frozenset(listed),
    )
    if not check.is_asked and request.kind == "label" and not listed:
        if not check.is_stated and (score := first_score(column.counts)):
            check.refuse_scores(table.name, score)
        if not check.is_stated and hardly_recur(column.counts):
            counts = column.counts
            for counts in islice(growing_counts(table, plan_for(choice), column.at), 200):
                if not hardly_recur(counts):
                    return check
            check.refuse_unique(table.name, counts)
    return check


def plan_for(choice: Choice, missing: frozenset[str] = frozenset()) -> Plan:
    """Return the plan for a table. `missing` are the cells that mean that a row has no label."""
    table, hints = choice.table, choice.columns.hints
    picks = tuple(
        _pick(choice, each, missing) for each in choice.requests if choice.chosen[each.name]
    )
    header = None
    if "header" in table.reading and (table.reading["header"] or "header" not in hints.given):
        header = tuple(table.header or ()) if table.reading["header"] else ()
    return Plan(
        picks,
        hints.given,
        table.is_certain or "format" in hints.given,
        choice.labels | hints.labels,
        header,
        _key_check(choice),
    )


def _pick(choice: Choice, request: Request, missing: frozenset[str]) -> Pick:
    columns = choice.chosen[request.name]
    flagged = tuple(map(str, range(choice.hot.get(request.name, 0))))
    if len(columns) > 1 and request.kind in ("label", "tags"):
        raise InputError(f"Several label columns need {option('multi_label')}; else choose one.")
    cells = {cell.casefold() for column in columns for cell in column.counts}
    if len(columns) > 1 and request.kind == "labels" and cells <= FLAGS.keys():
        flagged = tuple(each.name or str(each.at.position) for each in columns)
    return Pick(request.name, request.kind, tuple(each.at for each in columns), flagged, missing)


@dataclass(frozen=True)
class _KeyCheck:
    """Stops at a key which the first records lack, if the columns might then have been others.

    Attributes:
        text: the text's column and mean length, if it was not asked for.
        label: the label's column or False, and its `label_rank`, if it was not asked for.
    """

    text: tuple[Any, float] | None
    label: tuple[Any, int] | None

    def __call__(self, origin: Origin, row: int, key: str, value: Any) -> None:
        late, ways = TableColumn([value], Address(0), key), list[Reading]()
        if late.is_metadata:
            return
        is_prose = self.text and late.is_prose and 3 * late.length >= 2 * self.text[1]
        if self.text and not late.label_rank and (late.is_named_text or is_prose):
            ways = [{"text": self.text[0]}, {"text": key, "skip_bad_rows": True}]
        elif self.label and late.label_rank >= self.label[1] and not late.is_named_text:
            ways = [{"label": key, "skip_bad_rows": True}, {"label": self.label[0]}]
        if ways:
            raise ambiguous(
                f"{origin.locate(row)}: the key {quote(key)} first appears here, after the columns "
                "were chosen without it. If it is the one to use, the rows that lack it must be "
                "left out.",
                ways,
            )


def _key_check(choice: Choice) -> _KeyCheck | None:
    text = label = None
    for request in choice.requests:
        columns = choice.chosen[request.name]
        if request.name not in choice.asked or not columns:
            if request.kind == "text":
                text = choice.keys(request.name), columns[0].length
            elif not request.columns or not columns:
                label = choice.keys(request.name), columns[0].label_rank if columns else 0
    return _KeyCheck(text, label) if text or label else None

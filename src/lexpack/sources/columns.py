"""Choosing the column for each request: as given, as before, by name, or by what it holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from lexpack.errors import InputError, option, quote
from lexpack.options import ColumnKey
from lexpack.sources import names
from lexpack.sources.labels import first_score, hardly_recur
from lexpack.sources.profile import Profile
from lexpack.sources.reading import Hints, Reading, ambiguous, narrowed
from lexpack.sources.rows import growing_counts
from lexpack.sources.source import Request
from lexpack.sources.table import Address, Plan, Table
from lexpack.sources.values import (
    FLAGS,
    SPELLED_LIST,
    SPELLED_RECORDS,
    dig,
    is_flag_dict,
    is_sequence,
)

_MOST_PATHS = 60


@dataclass(frozen=True, eq=False)
class TableColumn(Profile):
    """A column of a table, or a path into one. `name` is None where there is no header."""

    at: Address
    name: str | None

    @cached_property
    def name_words(self) -> list[str]:
        return [word for word in names.words_of(self.name or "") if word not in ("a", "b")] or [""]

    @property
    def is_named_text(self) -> bool:
        """Whether it is called like `review`, `text_a` or `sentence1`, but not `label_text`."""
        return self.name_words[-1] in names.TEXT and self.name_words[0] not in names.LABEL

    @property
    def label_rank(self) -> int:
        """3 for the name `label`, 2 for `topic` or `gold_label`, 1 for `topic_id`, else 0."""
        name, (*words, last) = names.folded(self.name or ""), self.name_words
        if last in ("id", "idx", "index") and words:
            return int(words[-1] in names.LABEL)
        is_plain = name in names.LABEL or last in names.PLAIN_LABEL
        return (last in names.LABEL) + is_plain + (name in names.PLAIN_LABEL)

    @property
    def is_metadata(self) -> bool:
        is_index = (
            self.at.position == 0 and self.name == "" and self.is_numeric
        )  # As pandas writes.
        is_index |= (self.name or "").startswith("__index_level_")
        return is_index or (self.name_words[-1] in names.METADATA and not self.label_rank)

    @cached_property
    def is_nested(self) -> bool:
        return not self.types <= {str, int} and any(map(_is_nested, self.cells))


def _is_nested(cell: Any) -> bool:
    if not is_sequence(cell):
        return isinstance(cell, Mapping) and not is_flag_dict(cell)
    first = cell[0] if len(cell) else ""
    return not isinstance(first, str) and (isinstance(first, Mapping) or is_sequence(first))


def _paths_in(cell: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the path to each plain value of a record. Of a list, only the first item is entered."""
    if not _is_nested(cell) or len(path) > 12:
        yield path
        return
    for key, inner in cell.items() if isinstance(cell, Mapping) else [(0, cell[0])]:
        yield from _paths_in(inner, (*path, str(key)))


class TableColumns:
    """The columns of one table, and the choices among them."""

    def __init__(self, table: Table, hints: Hints) -> None:
        self.table, self.hints = table, hints
        header: Sequence[str | None] = table.header or [None] * len(table.sample)
        pairs = enumerate(zip(table.sample, header, strict=True))
        self.top = [TableColumn(cells, Address(at), name) for at, (cells, name) in pairs]
        # A sheet may have a margin of empty columns.
        self.usable = [e for e in self.top if len(self.top) <= 2 or e.name or e.filled]

    def find(self, key: ColumnKey) -> TableColumn | None:
        """Return the column of a name, a dotted path or a position, if the table has it."""
        if not isinstance(key, str):
            return self.top[key] if -len(self.top) <= key < len(self.top) else None
        named = [each for each in self.top if each.name is not None]
        found = [each for each in named if names.folded(each.name or "") == names.folded(key)]
        found = narrowed(found, lambda each: each.name == key)
        if len(found) > 1:
            raise InputError(
                f"{self.table.name} has several columns called {quote(key)}. {self.listing}. "
                "Choose by position from 0."
            )
        roots = (each for each in named if key.startswith(f"{each.name}."))
        paths = (
            self._inside(e, tuple(key.split(".")[(e.name or "").count(".") + 1 :])) for e in roots
        )
        column = next(iter(found), None) or next(paths, None)
        if column and not column.filled and (column.at.path or column.name in self.table.unseen):
            # The first records lack it, which is no proof that all do.
            return column if any(growing_counts(self.table, Plan(()), column.at)) else None
        return column

    def key_of(self, column: TableColumn) -> ColumnKey:
        """Return what names a column as a keyword and as a flag: its name, else its position."""
        name = column.name or ""
        is_unique = sum(each.name == name for each in self.top) < 2
        is_usable = is_unique and name.strip() and name.isprintable() and not name.isdecimal()
        return name if is_usable else column.at.position

    @cached_property
    def leaves(self) -> list[TableColumn]:
        """The plain columns, and in place of each nested one the paths to its plain values."""
        found = []
        for column in self.top:
            paths = (path for cell in column.cells[:20] for path in _paths_in(cell) if path)
            inner = islice(dict.fromkeys(paths), _MOST_PATHS) if column.is_nested else ()
            found += [self._inside(column, path) for path in inner] or [column]
        return found

    @property
    def listing(self) -> str:
        shown = [each for each in self.leaves if each.filled][:30]
        examples = (f"{quote(self.key_of(e))} (such as {quote(e.filled[0][:30])})" for e in shown)
        return f"Its columns are {', '.join(examples)}"

    def missing(self, key: ColumnKey) -> InputError:
        return InputError(
            f"{self.table.name} (read as {self.table.layout}) has no column {quote(key)}. "
            f"{self.listing}. Choose with {option('text')} and {option('label')}, or give "
            f"{option('format')}."
        )

    def text(self, free: list[TableColumn]) -> TableColumn:
        """Return the one column among `free` that can be the text."""
        found = self._texts(free)
        only = found[0]
        is_worded = len(self.usable) == 1 or only.is_named_text or not only.is_numeric
        is_sparse = len(self.usable) > 2 and 0 < 2 * len(only.filled) < len(only.cells)
        is_plain = is_worded and not (only.is_nested or is_sparse or only.share(SPELLED_LIST) > 0.9)
        if len(found) == 1 and is_plain and not self._rivals(only, free):
            return only
        leaves = [e for e in self.leaves if self.top[e.at.position] in free]
        found = self._texts(leaves) if any(each.is_nested for each in found) else found
        found += [
            each for text in found[:1] for each in self._rivals(text, leaves) if each not in found
        ]
        groups = [[each] for each in found] + [found] * (
            len(found) > 1 and all(e.is_prose for e in found)
        )
        raise self._unclear(
            "text", [(group, [e for e in leaves if e not in found]) for group in groups]
        )

    def label(
        self, free: list[TableColumn], texts: Sequence[TableColumn], request: Request
    ) -> TableColumn | None:
        """Return the one column among `free` that can be the label, or None if none can."""
        found = self._labels(free, texts, are_tags=request.kind == "tags")
        if (
            len(found) == 1
            and not found[0].is_nested
            and not self._is_unlikely_label(found[0], texts)
        ):
            return found[0]
        leaves = [each for each in self.leaves if self.top[each.at.position] in free]
        scores = [e for e in free if not e.is_metadata and e.filled and first_score(e.counts)]
        if found or scores or any(each.label_rank for each in leaves):
            raise self._unclear("label", [(texts, leaves)], offer=scores)
        return None

    def _inside(self, root: TableColumn, path: tuple[str, ...]) -> TableColumn:
        name = ".".join([root.name or "", *path])
        return TableColumn(
            [dig(cell, path) for cell in root.cells], Address(root.at.position, path), name
        )

    def _texts(self, free: list[TableColumn]) -> list[TableColumn]:
        named = [each for each in free if each.is_named_text]
        if named:  # A column called `sentence` may only number the sentences.
            has_prose = any(e.is_prose for e in free if not e.label_rank)
            worded = [e for e in named if not e.is_numeric or (e.name == "text" and not has_prose)]
            if worded or (len(free) <= 2 and not has_prose):
                return narrowed(worded or named, lambda each: each.filled)
        others = narrowed(free, lambda e: not e.label_rank, lambda e: not e.is_metadata)
        most = max((each.variety for each in others if not each.is_numeric), default=0)
        is_pair = len(self.usable) == len(others) == 2
        first, second = others[0], others[-1]
        return narrowed(
            others,
            lambda each: not each.holds(self.hints.labels),
            lambda each: not each.is_numeric,
            lambda each: each.filled,
            lambda each: each.is_prose or each.is_nested,
            lambda each: len(each.filled) >= 10 and each.variety > most - 0.3,
            lambda each: is_pair and each is first and first.variety > second.variety,
            lambda each: each.is_phrase,
            lambda each: is_pair and each.variety > first.variety and each.length > first.length,
            # Of two columns that nothing tells apart, the first is the text.
            lambda each: is_pair and each is first and first.variety >= second.variety,
        )

    def _rivals(self, text: TableColumn, free: list[TableColumn]) -> list[TableColumn]:
        """Return the other columns of prose that are about as long as the text."""
        return [
            each
            for each in free
            if each.at != text.at and not self.table.has_own_names
            if 3 * each.length >= 2 * text.length and each.is_prose and not each.is_nested
            if each.share(SPELLED_LIST) < 0.9  # Such as the text's own tokens.
            if each.share(SPELLED_RECORDS) < 0.9
            if not each.is_metadata and names.LABEL.isdisjoint(each.name_words)
            # A class may be a phrase that recurs, and one constant phrase says nothing.
            if not (each.lone_share < 0.5 and (each.length < 60 or len(each.counts) == 1))
        ]

    def _labels(
        self, free: list[TableColumn], texts: Sequence[TableColumn], are_tags: bool
    ) -> list[TableColumn]:
        if best := max((each.label_rank for each in free), default=0):
            return [each for each in free if each.label_rank == best]
        rivals = [each for text in texts for each in self._rivals(text, free)]
        found = [e for e in free if not e.is_metadata and not e.is_named_text and not e.is_nested]
        if len(self.usable) > 2:
            found = [each for each in found if each.filled and each not in rivals]
            found = [
                e for e in found if not first_score(e.counts) and (are_tags or not e.has_span_tags)
            ]
            recurring = [e for e in found if e.variety < 0.98 or len(e.filled) < 10]
            found = recurring or [each for each in found if self._recurs_later(each)]
        return narrowed(
            found,
            lambda each: are_tags and (each.has_span_tags or any(map(is_sequence, each.cells))),
            lambda each: each.variety < 1 or _are_flags(each),
            lambda each: each.variety <= 0.5 or _are_flags(each),
        )

    def _recurs_later(self, column: TableColumn) -> bool:
        """Read ahead for values that recur. With many classes, the first rows may repeat none."""
        counts = growing_counts(self.table, Plan(()), column.at) if not column.is_row_number else ()
        return any(not hardly_recur(each) for each in islice(counts, 100))

    def _is_unlikely_label(self, label: TableColumn, texts: Sequence[TableColumn]) -> bool:
        """Tell whether a label column without such a name is more like row numbers or a text."""
        if label.label_rank or label.holds(self.hints.labels):
            return False
        is_rival = any(self._rivals(text, [label]) for text in texts)
        return is_rival or (label.is_row_number and label.at.position == 0)

    def _unclear(
        self,
        role: str,
        choices: Sequence[tuple[Sequence[TableColumn], list[TableColumn]]],
        offer: Sequence[TableColumn] = (),
    ) -> InputError:
        """List each choice of texts with each label that the other columns could give."""
        ways: list[Reading] = []
        for texts, others in choices:
            keys = list(map(self.key_of, texts))
            text = {} if "text" in self.hints.given else {"text": keys if keys[1:] else keys[0]}
            if "label" in self.hints.given:
                ways.append(text)
                continue
            others = others or [
                each for each in self.top if each not in texts and len(self.usable) == 2
            ]
            labels = [e for e in [*self._labels(others, texts, False), *offer] if not e.is_nested]
            ways += [{**text, "label": self.key_of(each)} for each in labels]
            if len(labels) > 1 and all(map(_are_flags, labels)):
                ways.append({**text, "multi_label": True, "label": list(map(self.key_of, labels))})
            if role == "label" or not labels or not any(each.label_rank for each in labels):
                ways.append({**text, "label": False})
        problem = f"{self.table.name}: cannot tell which column is the {role}. {self.listing}."
        return ambiguous(problem, ways)


def _are_flags(column: TableColumn) -> bool:
    return {cell.casefold() for cell in column.counts} <= FLAGS.keys()

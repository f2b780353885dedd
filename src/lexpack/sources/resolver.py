"""Opening a source's tables in order. The first one's reading is replayed for the others."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lexpack.errors import InputError, quote
from lexpack.options import ROW_CHOICES, column_keys
from lexpack.sources import names
from lexpack.sources.choice import Choice, choose
from lexpack.sources.columns import TableColumn, TableColumns
from lexpack.sources.files import ClassFolders, Finder, ParallelFiles
from lexpack.sources.formats.folders import open_documents
from lexpack.sources.formats.memory import open_object
from lexpack.sources.formats.parallel import open_parallel
from lexpack.sources.labels import label_type
from lexpack.sources.layouts import Opener, open_file
from lexpack.sources.listing import common_folder, files_under, parts_under
from lexpack.sources.reading import COLUMN_OPTIONS, Hints, Reading, Replay, combined, for_table
from lexpack.sources.source import ClassList, Request, RequestKind, in_split_order
from lexpack.sources.split_column import is_split_name, split_column
from lexpack.sources.table import Table
from lexpack.sources.values import labels_in
from lexpack.storage.paths import Location, is_url

_TYPED_FORMATS = (None, "json", "jsonl", "parquet", "arrow")  # None is an object in memory.


class NoRowsError(InputError):
    """A source is empty. That is a fault in training data, but not in rows to be answered."""

    def __init__(self, table: Table) -> None:
        super().__init__(f"{table.name} has no rows.")
        self.header = [name for name in table.header or () if name not in table.unseen]

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


def find_parts(source: Any, layout: Any) -> tuple[dict[str, list[Any]], Finder]:
    """Return the parts of each split, and the finder that knows of the other files."""
    finder = Finder(layout if isinstance(layout, str) else None)
    parts: dict[str, list[Any]] = {}
    if isinstance(source, Mapping) and not source:
        raise InputError("The source has no splits.")
    for key, value in source.items() if isinstance(source, Mapping) else [(None, source)]:
        name = None if key is None else _split_name(key, source)
        if isinstance(value, str | os.PathLike):
            finder.add([value], name)
        elif isinstance(value, list | tuple) and value and _are_files(value):
            finder.add(value, name)
        else:
            parts[name or "train"] = [value]
    return {**parts, **finder.splits}, finder


def _are_files(values: Sequence[Any]) -> bool:
    """Tell files from texts. A URL can be given only as a string, and may hold a password."""
    return isinstance(values[0], os.PathLike) or all(
        is_url(each) or isinstance(each, os.PathLike) for each in values
    )


def _split_name(key: Any, source: Mapping[Any, Any]) -> str:
    aliases = [each for each in ("dev", "val", "valid", "validation") if each in source]
    if not is_split_name(str(key)):
        raise InputError(f"{quote(key)} cannot name a split; use letters, digits, _ and -.")
    if key in ("text", "label", "labels"):
        raise InputError(
            f"A dict maps split names to sources, but this one has the column {quote(key)}. "
            "Give a table such as pyarrow.table(columns), or a list of (text, label) tuples."
        )
    return "dev" if aliases == [key] else str(key)


def paths_of(part: Any) -> Iterator[Location]:
    """Yield the files that a part's rows are in."""
    if isinstance(part, ClassFolders):
        for folder in part.folders:
            yield from files_under(folder)
    elif isinstance(part, ParallelFiles):
        yield from part.paths
    elif isinstance(part, Location):
        yield part


def openers_of(part: Any, split: str, encoding: str, hints: Hints) -> dict[str | None, Opener]:
    """Return what opens a part's table or, if it has a table for each split, each of those."""
    if isinstance(part, ClassFolders):
        return {None: lambda _: open_documents(part, encoding)}
    if isinstance(part, ParallelFiles):
        return {None: lambda _: open_parallel(part, encoding)}
    if not isinstance(part, Location):
        return {None: partial(open_object, part, split)}
    if hints.given.get("format") in ("folders", "parallel"):  # One file is then texts alone.
        hints = replace(hints, given={**hints.given, "format": "lines"})
    return open_file(part, encoding, hints)


@dataclass(frozen=True)
class Opened:
    """One table of a source: where it was found, and the columns chosen from it."""

    split: str
    name: str
    choice: Choice
    split_column: TableColumn | None


class Resolver:
    """Chooses the layout and the columns of each table that is added.

    Attributes:
        earlier: the reading of the first table, or until then that of a model's training data.
        expected: the labels of that model and of the class list.
        opened: the tables that have rows.
        empty: for each split that has a table without rows, that table's name.
        files: as `Source.files` has them.
    """

    def __init__(
        self,
        given: Reading,
        encoding: str,
        requests: Sequence[Request] | None,
        can_tag: bool,
        replay: Replay | None,
        classes: ClassList | None,
    ) -> None:
        self.given, self.classes = given, classes
        self._encoding, self._requests, self._can_tag = encoding, requests, can_tag
        self.earlier = for_table(replay.reading, "train") if replay else {}
        self.expected = frozenset(classes.names if classes else ())
        if replay:
            self.expected |= set(replay.labels)
            if classes:
                self.expected |= set(map(str, range(len(classes.names) + 1)))
        self.opened: list[Opened] = []
        self.empty: dict[str, str] = {}
        self.files: dict[str, Location] | None = (
            {classes.path.name: classes.path} if classes else {}
        )

    def add(self, split: str, parts: Sequence[Any]) -> None:
        """Open the parts of one split."""
        taken = {each.name for each in self.opened if each.split == split}
        for number, part in enumerate(parts):
            name = part.name if isinstance(part, Location) else str(number)
            name = f"{number}/{name}" if name in taken else name
            taken.add(name)
            openers = openers_of(part, split, self._encoding, self._hints(split, name))
            for own in in_split_order(each or split for each in openers):
                if split not in (own, "train") or not is_split_name(own):
                    raise InputError(
                        f"{part} is given as the {split} split, but has one called {quote(own)}."
                    )
                hints = self._hints(own, name)
                table = (openers.get(own) or openers[None])(hints)
                self._add_table(own, name, table, hints)
            self._add_files(split, name, part, table)
        if not self.opened:
            raise NoRowsError(table)

    def reading(self, requests: Sequence[Request]) -> Reading:
        """Return the keywords that read all the tables as they are read now."""
        reading = combined(
            (each.split, each.name, {**each.choice.table.reading, **self._column_keywords(each)})
            for each in self.opened
        )
        if self.files != {} and any(each.choice.table.reading for each in self.opened):
            reading["encoding"] = self._encoding
        if self._requests is None:
            reading.setdefault("label", False)
            if any(each.kind == "labels" for each in requests):
                reading |= {"multi_label": True, "multi_hot": bool(self.opened[0].choice.hot)}
            if reading.get("format") == "parallel":
                reading.setdefault("tags", False)
        if self._has_numbers_as_strings():
            reading["label_type"] = "string"
        as_given = ("label_case", "label_type", "first_class", *ROW_CHOICES)
        return reading | {key: self.given[key] for key in as_given if key in self.given}

    def _has_numbers_as_strings(self) -> bool:
        """Tell whether a layout that has types gives labels such as "1" as strings."""
        choice = self.opened[0].choice
        if choice.table.reading.get("format") not in _TYPED_FORMATS:
            return False
        columns = (e for target in choice.targets[:1] for e in choice.chosen[target.name])
        cells = [cell for column in columns for cell in column.cells if cell is not None]
        items = [item for cell in cells for item in (cell if isinstance(cell, list) else [cell])]
        are_strings = all(isinstance(each, str) for each in items)
        labels = [name.strip() for each in items for name in labels_in(each)]
        return bool(items) and are_strings and label_type(labels) != "string"

    def _hints(self, split: str, name: str) -> Hints:
        given = for_table(self.given, split, name)
        wanted = [key for request in self._requests or () for key in request.columns]
        for reading in (given, self.earlier):
            for value in filter(None, map(reading.get, COLUMN_OPTIONS)):
                wanted += column_keys(value)
        asked = tuple(key for key in wanted if isinstance(key, str))
        known, labels = set(asked), self.expected
        for first in self.opened[:1]:
            known.update(first.choice.table.header or ())
            labels |= first.choice.labels
        folded = frozenset(filter(None, map(names.folded, known)))
        return Hints(given, self.earlier, asked, folded, labels)

    def _add_files(self, split: str, name: str, part: Any, table: Table) -> None:
        """Name each file by its split and its place in the source, which survive a move."""
        if self.files is None or not isinstance(part, Location | ClassFolders | ParallelFiles):
            self.files = None
        elif isinstance(part, Location):
            self.files[f"{split}/{name}"] = part
        else:
            root = part.root if isinstance(part, ClassFolders) else common_folder(part.paths)
            prefix = split if name == "0" else f"{split}/{name}"
            self.files |= {"/".join([prefix, *parts_under(root, e)]): e for e in table.files}

    def _add_table(self, split: str, name: str, table: Table, hints: Hints) -> None:
        if table.is_empty:
            self.empty.setdefault(split, table.name)
            return
        columns = TableColumns(table, hints)
        first = self.opened[0].choice if self.opened else None
        divider, asked = split_column(columns), hints.given.get("split_column", False)
        if divider is None and first is None and asked is not False:
            raise columns.missing(asked)
        requests = self._later_requests(columns, first) if first else self._first_requests(columns)
        choice = choose(columns, requests, first, [divider] if divider else [])
        if divider and any(divider.at == e.at for each in choice.chosen.values() for e in each):
            divider = None
        self.opened.append(Opened(split, name, choice, divider))
        if first is None:
            self.earlier |= {**table.reading, **self._column_keywords(self.opened[0])}

    def _first_requests(self, columns: TableColumns) -> list[Request]:
        if self._requests is not None:
            return list(self._requests)
        given = columns.hints.given
        requests = [Request("text", "text", column_keys(given.get("text")))]
        if "pair" in given or "pair" in self.earlier:
            requests.append(Request("pair", "text", column_keys(given.get("pair")), is_second=True))
        if given.get("label") is not False:
            kind: RequestKind = (
                "labels" if given.get("multi_label") or given.get("multi_hot") else "label"
            )
            keys = column_keys(given.get("label"))
            requests.append(Request("label", kind, keys, is_flexible=kind == "label"))
        tags = given["tags"] if "tags" in given else self._can_tag and self._tags_in(columns)
        if tags is not False:
            requests.append(Request("tags", "tags", column_keys(tags)))
        return requests

    def _tags_in(self, columns: TableColumns) -> Any:
        """Return the name of the column of tags that was read before, or that is a file of them."""
        if isinstance(before := self.earlier.get("tags"), str) and columns.find(before):
            return before
        if columns.table.reading.get("format") != "parallel":
            return False
        given = columns.hints.given
        taken = {*column_keys(given.get("text")), *column_keys(given.get("label") or None)}
        found = [
            each.name
            for each in columns.top
            if each.has_span_tags or (each.name_words[-1] in names.TAGS and each.is_phrase)
        ]
        return found[0] if len(found) == 1 and found[0] not in taken else False

    def _later_requests(self, columns: TableColumns, first: Choice) -> list[Request]:
        """Return the requests, of the kinds that the first table has settled."""
        if self._requests is not None:
            return list(first.requests)
        given = columns.hints.given
        wanted = [each for each in first.requests if given.get(each.name) is not False]
        # A position beyond its width shows that the positions are for the other files.
        if any(type(e) is int and not columns.find(e) for e in column_keys(given.get("text"))):
            given = {}
        return [replace(each, columns=column_keys(given.get(each.name))) for each in wanted]

    def _column_keywords(self, opened: Opened) -> dict[str, Any]:
        choice, first = opened.choice, self.opened[0].choice
        keywords: dict[str, Any] = {}
        if opened.split_column:
            keywords["split_column"] = choice.columns.key_of(opened.split_column)
        elif choice.columns.hints.given.get("split_column") is False:
            keywords["split_column"] = False
        # The one column of a later table is its text, whatever the keywords say.
        if self._requests is not None or (choice is not first and len(choice.columns.top) == 1):
            return keywords
        for name, columns in choice.chosen.items():
            # Record "no labels" only if this table has the first table's label column.
            keys = map(first.columns.key_of, first.chosen[name])
            if columns or choice is first or any(map(choice.columns.find, keys)):
                keywords[name] = choice.keys(name)
        return keywords

"""Telling which kind of JSON a file is, and where one large object has its rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from lexpack.errors import InputError, quote
from lexpack.sources import names
from lexpack.sources.chunks import Head
from lexpack.sources.formats.json_arrays import open_array
from lexpack.sources.formats.json_lines import open_lines
from lexpack.sources.formats.json_values import Items, Reader, as_rows, objects_in, values_in
from lexpack.sources.formats.memory import open_rows
from lexpack.sources.reading import Hints, narrowed
from lexpack.sources.source import Numbered
from lexpack.sources.table import Table


def is_json(lines: Sequence[str]) -> bool:
    """Recognise JSON records from a file's first lines."""
    start = "".join(lines[:3])
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\[\s*"', start)) or (
        2 * sum(bool(values_in(e)) for e in lines[:10] if e[0] in "{[") > len(lines[:10]) > 0
    )


def _is_record(value: Any) -> bool:
    """Tell an object that has a text of its own from one that holds rows or columns."""
    texts = (cell for key, cell in value.items() if names.folded(key) in names.TEXT)
    return "tokens" in value or any(isinstance(cell, str) for cell in texts)


def _rows_in(value: Any, name: str) -> list[Any]:
    """Unwrap `{"data": [rows]}`, columns as lists, and the forms that pandas writes."""
    if not isinstance(value, dict):
        return as_rows(value if isinstance(value, list) else [value])
    parts = list(value.values())
    if not value or ("text" in value and _is_record(value)) or "tokens" in value:
        return [value]
    if all(isinstance(part, dict) for part in parts) and _is_record(parts[0]):
        return parts
    if parts[1:] and all(isinstance(e, dict) and e.keys() == parts[0].keys() for e in parts):
        return [{name: column[key] for name, column in value.items()} for key in parts[0]]
    if value.keys() - {"index"} == {"columns", "data"}:
        with suppress(TypeError, ValueError):
            return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    lists = dict(_lists_in(value))
    rows = max(map(len, lists.values()), default=0)
    columns = {key: each for key, each in lists.items() if len(each) == rows and key in value}
    tables = [key for key, each in lists.items() if isinstance(each[0], dict | list)]
    if len(columns) > 1 and (len(columns) == len(value) or not tables):
        return [dict(zip(columns, e, strict=True)) for e in zip(*columns.values(), strict=True)]
    tables = narrowed(
        tables,
        lambda key: isinstance(lists[key][0], dict) and _is_record(lists[key][0]),
        lambda key: key in ("data", "rows"),
    )
    if len(tables) == 1:
        return as_rows(lists[tables[0]])
    if tables or (len(lists) > 1 and not _is_record(value)):
        raise InputError(
            f"{name} is one object with the lists {quote(tables or list(lists))}, so it does not "
            "show which are the rows. Save the rows as one list of objects, each with its label."
        )
    return [value]


def _lists_in(value: dict[str, Any], depth: int = 3) -> Iterator[tuple[str, list[Any]]]:
    """Yield each list that has items, with its dotted path. Lists are not entered."""
    for key, part in value.items():
        if isinstance(part, list) and part:
            yield key, part
        elif isinstance(part, dict) and depth:
            yield from ((f"{key}.{path}", each) for path, each in _lists_in(part, depth - 1))


def _splits_in(value: dict[str, Any]) -> dict[str | None, Any]:
    """Return the parts of an object whose keys name splits, or else the object itself."""
    named = {key: names.split_named(key) for key, e in value.items() if isinstance(e, list | dict)}
    if not any(named.values()):
        return {None: value}
    found = list(named.values())
    return {
        split if split and found.count(split) == 1 else key: value[key]
        for key, split in named.items()
        if split
        or (isinstance(value[key], list) and any(isinstance(e, list | dict) for e in value[key]))
    }


def open_json(head: Head) -> dict[str | None, Callable[[Hints], Table]]:
    """Return what opens the file's rows, or each split if it is one object of splits."""
    name, lines = str(head.file.path), head.filled(10)
    are_objects = len(lines) > 1 and 2 * sum(map(bool, map(objects_in, lines))) >= len(lines)
    if are_objects and "[" not in (lines[0].lstrip()[0], lines[0].rstrip()[-1]):
        return {None: partial(open_lines, head)}

    def opener(rows: Iterable[Any], place: str) -> Callable[[Hints], Table]:
        return partial(open_rows, rows, name, "JSON", {"format": "json"}, Numbered(place, 1))

    reader = Reader(head)
    if reader.peek() == "{":
        value = reader.value()
        if not reader.peek():
            return {
                split: opener(_rows_in(part, name), f"{name}, {f'{split}, ' if split else ''}item")
                for split, part in _splits_in(value).items()
            }
    first = values_in(lines[0]) if len(lines) > 1 else []
    are_arrays_rows = bool(first) and isinstance(first[0], list) and str in map(type, first[0])
    return {None: partial(open_array, Items(head, are_arrays_rows), Numbered(f"{name}, item", 1))}

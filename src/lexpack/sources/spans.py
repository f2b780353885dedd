"""Reading character spans, such as named entities, in the forms that annotation tools write."""

import ast
import json
import numbers
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.errors import quote
from lexpack.runtime.buffers import (
    Array,
    list_array,
    list_parts,
    number_array,
    offsets_from,
    strings_of,
)
from lexpack.sources.values import Reject, is_missing, is_sequence, text_of

_START_KEYS, _END_KEYS = ("start", "start_offset"), ("end", "end_offset")
_TYPE_KEYS = ("label", "labels", "type", "entity", "entity_group", "tag")
_FARTHEST = 2**40


class _Span(NamedTuple):
    """`end` is the first character after the span. `text` is what it covers, if the cell says."""

    start: int
    end: int
    type: str
    text: str = ""


def span_column(cells: Sequence[Any], reject: Reject) -> pa.Array:
    """Return each cell's distinct spans, in the order of their starts, as an Arrow array."""
    spans: list[_Span] = []
    counts = np.zeros(len(cells), np.int64)
    for row, cell in enumerate(cells):
        try:
            own = list({each[:3]: each for each in sorted(_spans_in(_parsed(cell)))}.values())
        except AttributeError, LookupError, TypeError, ValueError:
            reject(row, f'{quote(cell)} is not a list of spans such as [[0, 5, "PER"]]')
        else:
            spans += own
            counts[row] = len(own)
    starts, ends, types, texts = zip(*spans, strict=True) if spans else ((),) * 4
    columns = [number_array(np.array(each, np.int64)) for each in (starts, ends)]
    items = pa.StructArray.from_arrays(
        [*columns, strings_of(types), strings_of(texts)], _Span._fields
    )
    return list_array(items, offsets_from(counts))


def span_table(column: pa.Array) -> tuple[dict[str, pa.Array], Array]:
    """Return the `start`, `end`, `type` and `text` of all of a column's spans, and row offsets."""
    items, offsets = list_parts(column)
    return dict(zip(_Span._fields, items.flatten(), strict=True)), offsets


def _parsed(cell: Any) -> Any:
    """Read a cell that spells its spans as JSON, or as pandas writes a list."""
    if not isinstance(cell, str):
        return cell
    if not cell.strip():
        return []
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    try:
        return ast.literal_eval(cell.strip())
    except (MemoryError, RecursionError, SyntaxError) as error:
        raise ValueError from error


def _spans_in(cell: Any) -> Iterator[_Span]:
    if isinstance(cell, Mapping):
        yield from (
            _spans_in(cell["entities"]) if is_sequence(cell.get("entities")) else _cluener(cell)
        )
    elif is_sequence(cell):
        yield from (_record(e) if isinstance(e, Mapping) else _checked(*_triple(e)) for e in cell)
    elif not is_missing(cell):
        raise TypeError


def _triple(item: Any) -> tuple[Any, Any, Any]:
    start, end, kind = item if is_sequence(item) else None  # type: ignore[misc]
    return start, end, kind


def _cluener(cell: Mapping[str, Any]) -> Iterator[_Span]:
    """Read `{"name": {"张三": [[0, 1]]}}`, whose ends are included. Arrow fills in nulls."""
    for kind, mentions in cell.items():
        for text, places in (mentions or {}).items():
            for start, last in () if places is None else places:
                yield _checked(start, last + 1, kind, text)


def _record(item: Mapping[str, Any]) -> _Span:
    start, end, kind = (
        [item[key] for key in keys if item.get(key) is not None][0]  # noqa: RUF015
        for keys in (_START_KEYS, _END_KEYS, _TYPE_KEYS)
    )
    (kind,) = kind if is_sequence(kind) else [kind]
    return _checked(start, end, kind, item.get("text") or "")


def _checked(start: Any, end: Any, kind: Any, text: str = "") -> _Span:
    name = text_of(kind).strip()
    (name + text).encode()
    for place in (start, end):
        is_number = isinstance(place, numbers.Real | str) and not isinstance(place, bool)
        if not (name and is_number and float(place).is_integer() and abs(float(place)) < _FARTHEST):
            raise ValueError
    return _Span(int(start), int(end), name, text)

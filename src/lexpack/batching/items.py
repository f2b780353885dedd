"""Single rows as dicts, and lists of those back to a record batch."""

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.batching.columns import Column
from lexpack.batching.padding import NO_TAG
from lexpack.batching.spans import Cells
from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, list_array, narrowest, number_array, offsets_from

Item = dict[str, Any]


def item_of(cells: Mapping[str, Cells], columns: Mapping[str, Column], row: int) -> Item:
    """Copy one row of a shard."""
    item: Item = {}
    for name, (ids, offsets, token_offsets) in cells.items():
        if offsets is None:
            item[name] = ids.item(row)
            continue
        first, last = offsets.item(row), offsets.item(row + 1)
        if token_offsets is not None:
            ends = token_offsets[first : last + 1].tolist()
            item[name] = [ids[start:end].astype(np.int64) for start, end in pairwise(ends)]
        elif columns[name].kind == "tags":
            text = columns[columns[name].follows or name]
            item[name] = np.full(text.head + last - first + text.tail, NO_TAG, np.int64)
            item[name][text.head : text.head + last - first] = ids[first:last]
        else:
            item[name] = ids[first:last].astype(np.int64)
    return item


def record_batch_of(items: Sequence[Item], columns: Mapping[str, Column]) -> pa.RecordBatch:
    """Join rows. A column that the first one lacks is left out, as `Trainer` removes some."""
    if isinstance(items, Mapping) or len(items) == 0 or not isinstance(items[0], Mapping):
        raise InputError(
            "collate takes a list of one or more rows, such as [corpus[0], corpus[1]]."
        )
    arrays = {}
    for name, column in columns.items():
        if name not in items[0]:
            continue
        try:
            values = [item[name] for item in items]
        except KeyError:
            raise InputError(f"Every row needs {name}, since the first has it.") from None
        margin = column.head + column.tail
        if column.kind == "tokens" and margin and min(map(len, values)) < margin:
            raise InputError(f"Every row of {name} needs its {margin} start and end tokens.")
        if column.follows is not None:
            if any(len(item.get(column.follows, ())) != len(item[name]) for item in items):
                raise InputError(f"Each row needs {column.follows} and {name} of the same length.")
            if column.kind == "tags":
                text = columns[column.follows]
                values = [tags[text.head : len(tags) - text.tail] for tags in values]
        depth = {"label": 0, "characters": 2}.get(column.kind, 1)
        arrays[name] = _nested(values, depth, column)
    if not arrays:
        raise InputError(f"The rows have none of this corpus's columns: {', '.join(columns)}.")
    return pa.RecordBatch.from_arrays(list(arrays.values()), list(arrays))


def _nested(values: Any, depth: int, column: Column) -> pa.Array:
    if depth == 0:
        return number_array(_narrowed(np.asarray(values), column))
    offsets = offsets_from(np.fromiter(map(len, values), np.int64, len(values)))
    if depth == 1 and len(values):
        inner: Any = np.concatenate(values, dtype=np.int64, casting="unsafe")
    else:
        inner = list(chain.from_iterable(values))
    return list_array(_nested(inner, depth - 1, column), offsets)


def _narrowed(ids: Array, column: Column) -> Array:
    if ids.ndim != 1 or (len(ids) and not 0 <= ids.min() <= ids.max() < column.size):
        raise InputError(
            f"Each of a row's {column.name} must be an id from 0 to {column.size - 1}."
        )
    return ids.astype(narrowest(column.size))

"""Single rows as dicts, and lists of those back to columns."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from lexpack.batching.finder import ColumnIds
from lexpack.batching.kernels import NO_TAG
from lexpack.batching.pairs import first_text_length, token_types
from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, narrowest, offsets_from
from lexpack.schema import Column

type Item = dict[str, Any]
type Reader = Callable[[int], Any]

_INT64 = np.dtype(np.int64)


def reader_of(shard: Mapping[str, ColumnIds], column: Column, text: Column) -> Reader:
    """Return a function that copies one row's value. `text` is the column that `column` follows."""
    ids, offsets, token_offsets = shard[column.name]
    if column.kind == "pair":
        lengths = shard[text.name].lengths()
        return lambda row: token_types(column, text, ids.item(row), lengths.item(row))
    if offsets is None:
        return ids.item
    ends = offsets.data  # A memoryview gives Python ints several times faster than an array.

    def listed(row: int) -> Array:
        return ids[ends[row] : ends[row + 1]].astype(_INT64)

    def tags(row: int) -> Array:
        own = np.concatenate([opening, ids[ends[row] : ends[row + 1]], closing])
        return np.where(own == column.pad_id, NO_TAG, own) if column.pad_id else own

    def characters(row: int) -> list[Array]:
        assert token_offsets is not None
        bounds = token_offsets[ends[row] : ends[row + 1] + 1].tolist()
        return [ids[first:last].astype(_INT64) for first, last in pairwise(bounds)]

    if column.kind == "tags":
        opening, closing = np.full(text.head, NO_TAG), np.full(text.tail, NO_TAG)
        return tags
    return characters if column.kind == "characters" else listed


def columns_of_items(
    items: Sequence[Item], columns: Mapping[str, Column]
) -> dict[Column, ColumnIds]:
    """Join rows. A column that the first one lacks is left out, as `Trainer` removes some."""
    if isinstance(items, Mapping) or len(items) == 0 or not isinstance(items[0], Mapping):
        raise InputError(
            "collate takes a list of one or more rows, such as [corpus[0], corpus[1]]."
        )
    column_ids = {}
    for name, column in columns.items():
        if column.kind == "pair" and column.follows in items[0]:
            column_ids[column] = _first_lengths(items, column, columns[str(column.follows)])
        if column.kind == "pair" or name not in items[0]:
            continue
        try:
            values = [item[name] for item in items]
        except KeyError:
            raise InputError(f"Every row needs {name}, since the first has it.") from None
        margin = column.fixed
        if column.kind == "tokens" and margin and min(map(len, values)) < margin:
            raise InputError(f"Every row of {name} needs its {margin} start and end tokens.")
        if column.follows is not None:
            if any(len(item.get(column.follows, ())) != len(item[name]) for item in items):
                raise InputError(f"Each row needs {column.follows} and {name} of the same length.")
            if column.kind == "tags":
                text = columns[column.follows]
                values = [tags[text.head : len(tags) - text.tail] for tags in values]
                if column.pad_id:
                    values = [np.where(np.equal(e, NO_TAG), column.pad_id, e) for e in values]
        column_ids[column] = _joined(values, column)
    if not column_ids:
        raise InputError(f"The rows have none of this corpus's columns: {', '.join(columns)}.")
    return column_ids


def _first_lengths(items: Sequence[Item], pair: Column, text: Column) -> ColumnIds:
    lengths = []
    for item in items:
        types = np.asarray(item[pair.name]) if pair.name in item else None
        lengths.append(first_text_length(pair, text, np.asarray(item[text.name]), types))
    if None in lengths:
        raise InputError(f"Each row's {text.name} and {pair.name} must keep the form of a pair.")
    return ColumnIds(np.array(lengths, narrowest(pair.size)))


def _joined(values: list[Any], column: Column) -> ColumnIds:
    if column.kind == "label":
        return ColumnIds(_narrowed(np.asarray(values), len(values), column))
    tiers = [_offsets(values)]
    if column.kind == "characters":
        values = list(chain.from_iterable(values))
        tiers.append(_offsets(values))
    ids = np.concatenate(values or [[]], dtype=_INT64, casting="unsafe")
    return ColumnIds(_narrowed(ids, int(tiers[-1][-1]), column), *tiers)


def _offsets(lists: list[Any]) -> Array:
    offsets = offsets_from(np.fromiter(map(len, lists), _INT64, len(lists)))
    if offsets[-1] >= 2**31:
        raise InputError(f"These rows have {offsets[-1]:,} ids, too many for one batch.")
    return offsets.astype(np.int32)


def _narrowed(ids: Array, count: int, column: Column) -> Array:
    if ids.shape != (count,) or (count and not 0 <= ids.min() <= ids.max() < column.size):
        raise InputError(
            f"Each of a row's {column.name} must be an id from 0 to {column.size - 1}."
        )
    return ids.astype(narrowest(column.size))

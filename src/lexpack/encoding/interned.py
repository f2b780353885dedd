"""Rows of provisional ids: how they are counted, and how they become final ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from lexpack.runtime.buffers import Array, Ragged, list_parts, numbers, pooled, strings_of
from lexpack.runtime.interner import Interner
from lexpack.runtime.jit import inline, kernel, load_word, store_word
from lexpack.runtime.spans import COPY_SPARE, copy_span, copy_spans
from lexpack.sources.values import is_list

# The final id of each type or, where a type can become several, its list of ids.
type IdMap = Array | Ragged


class Interned(NamedTuple):
    """Rows of strings, each string given as its position in `types`.

    `types` is in order of first appearance. Lower-casing can leave equal strings in it. It is None
    where the ids are those of a pretrained vocabulary already.
    """

    ids: Array
    offsets: Array
    types: pa.Array


def compact(ids: Array, types: int) -> Array:
    """Copy provisional ids into one of two widths: each further width is a kernel to compile."""
    narrowed = pooled(len(ids), np.uint16 if types <= 2**16 else np.uint32)
    narrowed[:] = ids
    return narrowed


def intern_strings(array: pa.Array) -> Interned:
    """Intern an Arrow array of lists of strings, or of one string or integer a row."""
    if is_list(array.type):
        strings, offsets = list_parts(array)
    else:
        strings, offsets = array, np.arange(len(array) + 1)
    interner = Interner()
    if pa.types.is_integer(strings.type):  # Only the distinct numbers are spelled.
        values = numbers(strings)
        bounds = np.arange(len(values) + 1) * values.itemsize
        ids = interner.add(values.view(np.uint8), bounds[:-1], bounds[1:])
        types = strings_of(map(str, values[first_positions(ids)].tolist()))
    else:
        ids, types = interner.add_strings(strings), interner.strings()
    return Interned(compact(ids, len(types)), offsets.astype(np.int64), types)


def count_types(pieces: Interned) -> Array:
    """Return how often each type occurs."""
    return count_ids(pieces.ids, len(pieces.types))


def count_ids(ids: Array, size: int) -> Array:
    """Return how often each id below `size` occurs."""
    counts = np.zeros(size, np.int64)
    _count(ids, counts)
    return counts


def count_rows(pieces: Interned) -> Array:
    """Return how many rows hold each type. Of equal types, the first gets the whole count."""
    merged = Interner().add_strings(pieces.types)
    first = first_positions(merged)[merged]
    counts = np.zeros(len(first), np.int64)
    _count_rows(pieces.ids, pieces.offsets, first, np.full(len(first), -1), counts)
    return counts


def first_positions(ids: Array) -> Array:
    """Return where each id first occurs, given ids that are numbered by first appearance."""
    highest = np.maximum.accumulate(ids)
    count = int(highest[-1]) + 1 if len(ids) else 0
    return np.searchsorted(highest, np.arange(count, dtype=ids.dtype))


def take_rows(rows: Ragged, chosen: Array) -> Ragged:
    """Copy some rows, at a cost that does not depend on the others."""
    values, offsets = rows
    starts, stops = (each.take(chosen) * values.itemsize for each in (offsets, offsets[1:]))
    data, ends = copy_spans(values.view(np.uint8), starts, stops)
    return Ragged(data.view(values.dtype), ends // values.itemsize)


def translate(
    rows: Ragged, table: IdMap, dtype: DTypeLike, head: Sequence[int] = (), tail: Sequence[int] = ()
) -> Ragged:
    """Replace each provisional id by its final ones, and put `head` and `tail` around each row."""
    if not isinstance(table, Ragged):
        if not head and not tail:
            out = pooled(len(rows.values), dtype)
            _gather(rows.values, table.astype(dtype), out)
            return Ragged(out, rows.offsets)
        table = Ragged(table, np.arange(len(table) + 1))
    # From here on, sizes are in bytes, so that one kernel serves every type of id.
    width = np.dtype(dtype).itemsize
    values = np.concatenate([head, tail, table.values, [0] * 8], dtype=dtype, casting="unsafe")
    spans = np.concatenate([[0, len(head)], table.offsets + len(head) + len(tail)]) * width
    size = _total(rows.values, spans[2:]) + (len(rows.offsets) - 1) * spans[2]
    out, offsets = pooled(size + COPY_SPARE, np.uint8), np.zeros(len(rows.offsets), np.int64)
    _expand(*rows, values.view(np.uint8), spans, out, offsets)
    return Ragged(out[:size].view(dtype), offsets // width)


@kernel
def _count(ids: Array, counts: Array) -> None:
    """Count each id: [0, 1, 0] gives [2, 1]."""
    for position in range(len(ids)):
        counts[ids[position]] += 1


@kernel
def _count_rows(ids: Array, offsets: Array, first: Array, last_row: Array, counts: Array) -> None:
    """Count the rows that hold each id: the rows [0, 0, 1] and [0] give [2, 1].

    `first` maps each id to the first one that has the same string.
    """
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            merged = first[ids[position]]
            counts[merged] += last_row[merged] != row
            last_row[merged] = row


@kernel
def _gather(ids: Array, table: Array, out: Array) -> None:
    """Look each id up: [0, 1, 0] and the table [7, 4] give [7, 4, 7].

    Its speed is bound by memory bandwidth.
    """
    for position in range(len(ids)):
        out[position] = table[ids[position]]


@kernel
def _total(ids: Array, spans: Array) -> int:
    """Add up the sizes of the spans of some ids: [0, 1, 0] and the bounds [0, 2, 3] give 5."""
    total = 0
    for position in range(len(ids)):
        each = np.uint64(ids[position])
        total += spans[each + np.uint64(1)] - spans[each]
    return total


@inline
def _append(values: Array, spans: Array, span: Any, out: Array, used: int) -> int:
    start, end = spans[np.uint64(span)], spans[np.uint64(span + 1)]
    store_word(out, used, load_word(values, start))
    if end - start > 8:
        copy_span(values, start, end, out, used)
    return used + end - start  # type: ignore[no-any-return]


@kernel
def _expand(
    ids: Array, offsets: Array, values: Array, spans: Array, out: Array, out_offsets: Array
) -> None:
    """Replace each id by several, and put a head and a tail around each row.

    Span 0 of `values` is the head, span 1 the tail, and span `id + 2` what `id` becomes. With the
    spans [101], [102], [7, 8] and [9], the row [1, 0] gives [101, 9, 7, 8, 102].
    """
    used = 0
    for row in range(len(offsets) - 1):
        used = _append(values, spans, 0, out, used)
        for position in range(offsets[row], offsets[row + 1]):
            used = _append(values, spans, np.int64(ids[np.uint64(position)]) + 2, out, used)
        used = _append(values, spans, 1, out, used)
        out_offsets[row + 1] = used

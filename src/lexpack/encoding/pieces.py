"""Rows of provisional ids: how they are counted, and how they become final ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from lexpack.encoding.interning import Interner
from lexpack.runtime.buffers import Array, Ragged, list_parts, read_only
from lexpack.runtime.kernels import kernel

# The final id of each type or, where a type can become several, its list of ids.
Table = Array | Ragged


class Pieces(NamedTuple):
    """Rows of strings, each string given as its position in `types`.

    `types` is in order of first appearance. Lower-casing can leave equal strings in it.
    """

    ids: Array
    offsets: Array
    types: pa.Array


def compact(ids: Array, types: int) -> Array:
    """Copy provisional ids into one of two widths: each further width is a kernel to compile."""
    return ids.astype(np.uint16 if types <= 2**16 else np.uint32)


def pieces_of(array: pa.Array) -> Pieces:
    """Intern an Arrow array of lists of strings, or of one string a row."""
    if is_list(array):
        strings, offsets = list_parts(array)
    else:
        strings, offsets = array, np.arange(len(array) + 1)
    interner = Interner()
    ids = interner.add_strings(strings)
    return Pieces(compact(ids, len(interner)), offsets.astype(np.int64), interner.strings())


def is_list(array: pa.Array) -> bool:
    return bool(pa.types.is_list(array.type) or pa.types.is_large_list(array.type))


def count_types(pieces: Pieces) -> Array:
    """Return how often each type occurs."""
    counts = np.zeros(len(pieces.types), np.int64)
    _count(pieces.ids, counts)
    return counts


def count_rows(pieces: Pieces) -> Array:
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


def select_types(table: Table, types: Array) -> Table:
    """Return the table for these types alone, in this order."""
    if isinstance(table, Ragged):
        return translate(Ragged(types, np.arange(len(types) + 1)), table, table.values.dtype)
    return table.take(types)


def translate(
    rows: Ragged, table: Table, dtype: DTypeLike, head: Sequence[int] = (), tail: Sequence[int] = ()
) -> Ragged:
    """Replace each provisional id by its final ones, and put `head` and `tail` around each row."""
    if not isinstance(table, Ragged):
        if not head and not tail:
            out = np.empty(len(rows.values), dtype)
            _gather(rows.values, table.astype(dtype), out)
            return Ragged(out, rows.offsets)
        table = Ragged(table, np.arange(len(table) + 1))
    offsets = np.zeros(len(rows.offsets), np.int64)
    spans = read_only(table.offsets)
    _measure(*rows, spans, len(head) + len(tail), offsets)
    out = np.empty(offsets[-1], dtype)
    ends = np.array(head, dtype), np.array(tail, dtype)
    _expand(*rows, table.values.astype(dtype, copy=False), spans, *ends, out)
    return Ragged(out, offsets)


@kernel
def _count(ids: Array, counts: Array) -> None:
    for position in range(len(ids)):
        counts[ids[position]] += 1


@kernel
def _count_rows(ids: Array, offsets: Array, first: Array, last_row: Array, counts: Array) -> None:
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            merged = first[ids[position]]
            counts[merged] += last_row[merged] != row
            last_row[merged] = row


@kernel
def _gather(ids: Array, table: Array, out: Array) -> None:
    for position in range(len(ids)):
        out[position] = table[ids[position]]


@kernel
def _measure(ids: Array, offsets: Array, spans: Array, extra: int, out_offsets: Array) -> None:
    total = 0
    for row in range(len(offsets) - 1):
        for position in range(offsets[row], offsets[row + 1]):
            each = np.uint64(ids[np.uint64(position)])
            total += spans[each + np.uint64(1)] - spans[each]
        total += extra
        out_offsets[row + 1] = total


@kernel
def _expand(
    ids: Array, offsets: Array, values: Array, spans: Array, head: Array, tail: Array, out: Array
) -> None:
    one = np.uint64(1)
    used = np.uint64(0)
    for row in range(len(offsets) - 1):
        for index in range(len(head)):
            out[used] = head[index]
            used += one
        for position in range(offsets[row], offsets[row + 1]):
            each = np.uint64(ids[np.uint64(position)])
            source, stop = np.uint64(spans[each]), np.uint64(spans[each + one])
            if source + one == stop:  # By far the usual case, and a loop is slow to enter.
                out[used] = values[source]
                used += one
                continue
            while source < stop:
                out[used] = values[source]
                used += one
                source += one
        for index in range(len(tail)):
            out[used] = tail[index]
            used += one

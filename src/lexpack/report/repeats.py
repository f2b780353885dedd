"""Finding the rows that have the same ids, across all splits.

Sorting one 8-byte key a row brings rows with equal hashes together. Their ids are then compared in
place, so a collision never joins two rows and no text is copied.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lexpack.batching.finder import ADDRESS, LENGTH
from lexpack.dataset.corpus import Corpus
from lexpack.dataset.hashes import row_hashes
from lexpack.runtime.buffers import Array, narrowest, offsets_from
from lexpack.runtime.jit import array_at, kernel, load_word
from lexpack.schema import Column

_PAIRS_AT_ONCE = 2**15


class Repeats(NamedTuple):
    """Every row that equals another. Equal rows are together, in ascending order.

    Attributes:
        rows: positions, counted through the corpora one after another.
        firsts: for each, the position of the first row that it equals, which may be itself.
    """

    rows: Array
    firsts: Array


def find_repeats(corpora: Sequence[Corpus], columns: Sequence[Column]) -> Repeats:
    """Group the rows that are equal in all of `columns`, which hold lists of ids."""
    rows, hashes = _candidates(corpora, columns)
    found = [(rows[:0], rows[:0])]
    while len(rows):  # A second round is for rows that only collided with the first of their run.
        opens = np.r_[True, hashes[1:] != hashes[:-1]]
        firsts = rows[np.maximum.accumulate(opens * np.arange(len(rows)))]
        is_same = opens.copy()
        is_same[~opens] = are_equal(corpora, columns, rows[~opens], firsts[~opens])
        found.append((rows[is_same], firsts[is_same]))
        rows, hashes = rows[~is_same], hashes[~is_same]
    rows, firsts = map(np.concatenate, zip(*found, strict=True))
    has_company = _in_runs(firsts[1:] == firsts[:-1])[: len(rows)]
    return Repeats(rows[has_company], firsts[has_company])


def are_equal(
    corpora: Sequence[Corpus], columns: Sequence[Column], rows: Array, others: Array
) -> Array:
    """Tell for each pair of positions whether the two rows have equal lists in all `columns`."""
    is_equal = np.ones(len(rows), np.bool_)
    for start in range(0, len(rows), _PAIRS_AT_ONCE):
        part = slice(start, start + _PAIRS_AT_ONCE)
        for column in columns:
            one, other = (_spans(corpora, column, each[part]) for each in (rows, others))
            _compare(one, other, narrowest(column.size).itemsize, is_equal[part])
    return is_equal


def starts_of(corpora: Sequence[Corpus]) -> Array:
    """Return the position of each corpus's first row, then the number of rows."""
    return offsets_from(np.array(list(map(len, corpora)), np.int64))


def _candidates(corpora: Sequence[Corpus], columns: Sequence[Column]) -> tuple[Array, Array]:
    """Return the rows that share a hash, sorted by it, and their hashes."""
    # No result depends on the seed. Drawing it stops a file from being made to collide.
    seed, names = secrets.randbits(64), [column.name for column in columns]
    keys = np.concatenate([row_hashes(corpus, seed, names) for corpus in corpora])
    # The row's position takes the low bits: a plain sort is far quicker than an argsort.
    bits = len(keys).bit_length()
    keys <<= bits
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    keys = keys[_in_runs(keys[1:] ^ keys[:-1] < 2**bits)[: len(keys)]]
    return (keys & 2**bits - 1).view(np.int64), keys >> bits


def _in_runs(equals_next: Array) -> Array:
    """Mark the items that equal a neighbour."""
    return np.r_[equals_next, False] | np.r_[False, equals_next]  # type: ignore[no-any-return]


def _spans(corpora: Sequence[Corpus], column: Column, rows: Array) -> Array:
    spans = np.empty((len(rows), 4), np.int64)
    for corpus, start in zip(corpora, starts_of(corpora), strict=False):
        inside = np.flatnonzero((rows >= start) & (rows < start + len(corpus)))
        if len(inside):
            found = corpus.finder.find(rows[inside] - start).spans[column.name]
            spans[inside] = found.reshape(len(inside), 4)  # Addresses must never be broadcast.
    return spans


@kernel
def _compare(spans: Array, others: Array, item_size: int, is_equal: Array) -> None:
    """Clear `is_equal` for each pair of rows that differ, such as [1, 2] and [1, 3]."""
    for pair in range(len(spans)):
        if spans[pair, LENGTH] != others[pair, LENGTH]:
            is_equal[pair] = False
            continue
        size = spans[pair, LENGTH] * item_size
        one = array_at(spans[pair, ADDRESS], size, np.uint8)
        other = array_at(others[pair, ADDRESS], size, np.uint8)
        difference = np.uint64(0)
        for position in range(0, size, 8):
            difference |= load_word(one, position) ^ load_word(other, position)
        is_equal[pair] &= difference == 0

"""A hash of each row's ids. Stored models depend on it, so it is part of their format."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.runtime.buffers import Array, Ragged, narrowest, read_only
from lexpack.runtime.jit import inline, kernel, load_word

_SPREAD = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(corpus: Corpus, seed: int = 0, columns: Sequence[str] = ("input_ids",)) -> Array:
    """Return a uint64 for each row. Rows with equal ids in these columns have equal hashes."""
    hashes = np.full(len(corpus), seed % 2**64, np.uint64)
    for column in columns:
        for start, (ids, offsets) in zip(corpus.shards.starts, corpus.blocks(column), strict=False):
            _hash_rows(ids.view(np.uint8), offsets, ids.itemsize, hashes[start:])
    return hashes


def id_hashes(rows: Ragged, size: int) -> Array:
    """Return the `row_hashes` of a corpus with these rows, and a vocabulary of this size."""
    ids, hashes = rows.values.astype(narrowest(size)), np.zeros(len(rows.offsets) - 1, np.uint64)
    offsets = read_only(rows.offsets.astype(np.int32))
    _hash_rows(read_only(ids.view(np.uint8)), offsets, ids.itemsize, hashes)
    return hashes


@inline
def _absorb(state: Any, word: Any) -> Any:
    state = (state ^ word) * _SPREAD
    state = (state ^ state >> np.uint64(32)) * _SPREAD
    return state ^ state >> np.uint64(29)


@kernel
def _hash_rows(data: Array, offsets: Array, item_size: int, hashes: Array) -> None:
    """Mix each row's length and then its bytes, eight at a time, into its hash.

    The rows [1, 2], [2, 1] and [1, 2] give hashes x, y and x.
    """
    for row in range(len(offsets) - 1):
        position, end = offsets[row] * item_size, offsets[row + 1] * item_size
        state = _absorb(hashes[row], np.uint64(end - position))
        while position + 8 <= end:
            state = _absorb(state, load_word(data, position))
            position += 8
        kept = (np.uint64(1) << np.uint64(8 * (end - position))) - np.uint64(1)
        hashes[row] = _absorb(state, load_word(data, position) & kept)

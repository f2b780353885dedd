"""Counting the ids in each row of an encoded corpus."""

from collections.abc import Iterable

import numpy as np

from lexpack.batching.columns import Column
from lexpack.bow.block import Block, narrowed, spans
from lexpack.bow.corpus import BowCorpus
from lexpack.bow.rows import Rows
from lexpack.bow.words import without_specials
from lexpack.runtime.buffers import Array, Ragged
from lexpack.runtime.kernels import kernel
from lexpack.runtime.parallel import in_parallel
from lexpack.vocab.lexicon import Lexicon


def count_tokens(blocks: Iterable[Ragged], column: Column, lexicon: Lexicon) -> BowCorpus:
    """Count each row's tokens, leaving out padding, unknown, and those that open and close a row.

    The other tokens are numbered from 0 in the order of `lexicon`, whichever of them occur.
    """
    pieces = (
        Ragged(values, offsets[rows.start : rows.stop + 1])
        for values, offsets in blocks
        for rows in spans(offsets.astype(np.int64))
    )
    words, new_ids = without_specials(lexicon, column.markers)

    def count(piece: Ragged) -> Block:
        values, offsets = piece
        ids = new_ids.take(values[offsets[0] : offsets[-1]])
        return tally(ids, offsets - offsets[0], len(words)).in_order()

    return BowCorpus(Rows(in_parallel(count, pieces)), len(words), words)


def tally(tokens: Array, bounds: Array, dim: int) -> Block:
    """Count each row's ids, in order of first appearance. They are below `dim`, or -1 to skip."""
    ids, counts = np.empty(len(tokens), np.int32), np.empty(len(tokens), np.int32)
    offsets = np.zeros(len(bounds), np.int64)
    tokens, bounds = tokens.astype(np.int32, copy=False), bounds.astype(np.int64)
    _tally(tokens, bounds, np.zeros(dim, np.int32), ids, counts, offsets)
    return Block(ids[: offsets[-1]].copy(), narrowed(counts[: offsets[-1]]), offsets)


@kernel
def _tally(
    tokens: Array, bounds: Array, latest: Array, ids: Array, counts: Array, offsets: Array
) -> None:
    """`latest` has 1 + the last entry of each id, which tells whether this row has one yet."""
    used = 0
    for row in range(len(bounds) - 1):
        first = used
        for position in range(bounds[row], bounds[row + 1]):
            token = tokens[np.uint64(position)]
            if token >= 0:
                # Written without a branch: whether a token is new cannot be predicted.
                seen = latest[np.uint32(token)]
                is_new = seen <= first
                entry = used if is_new else seen - 1
                counts[np.uint64(used)] = 0
                ids[np.uint64(entry)] = token
                counts[np.uint64(entry)] += 1
                latest[np.uint32(token)] = entry + 1
                used += is_new
        offsets[row + 1] = used

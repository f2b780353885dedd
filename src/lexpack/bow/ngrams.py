"""Counting word n-grams. An n-gram is a run of token ids, which is interned as its bytes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from lexpack.bow.bags import Bags, row_runs
from lexpack.encoding.interned import Interned, translate
from lexpack.runtime.buffers import Array, Ragged, number_array, numbers, offsets_from, strings_of
from lexpack.runtime.interner import Interner
from lexpack.runtime.threads import in_parallel
from lexpack.sources.values import compute

_ID_BYTES = 4


@dataclass(frozen=True)
class NgramVocabulary:
    """N-grams in alphabetical order.

    Attributes:
        tokens: the distinct tokens, sorted.
        grams: uint32 [n-grams, longest]. A cell is 1 plus a position in `tokens`, or else 0.
        sizes: the numbers of tokens that an n-gram may have.
    """

    tokens: pa.Array
    grams: Array
    sizes: range

    @classmethod
    def of(cls, rows: Interned, sizes: range) -> tuple[Self, Bags]:
        """Return every n-gram of some rows, and the counts of each row."""
        tokens = compute().unique(rows.types)
        tokens = tokens.take(compute().sort_indices(tokens))
        ids = _ids(rows, Interner.of(tokens))
        levels, grams = [], list[Array]()
        for size in sizes:
            starts = _starts(ids, size)
            if size == 1:  # These need no interning.
                is_used = np.bincount(ids.values, minlength=len(tokens) + 1) > 0
                found, distinct = (is_used.cumsum() - 1)[ids.values], np.flatnonzero(is_used)
            else:
                interner = Interner(len(starts) // 4)
                found = interner.add(*_spans(ids, starts, size))
                distinct = interner.table[1][: len(interner) * size * _ID_BYTES].view(np.uint32)
            levels.append((starts, found + sum(map(len, grams))))
            grams.append(np.pad(distinct.reshape(-1, size), ((0, 0), (0, sizes[-1] - size))))
        table = np.concatenate(grams, dtype=np.uint32, casting="unsafe")
        order = cls(tokens, table, sizes)._alphabetical()
        columns = np.empty(len(order), np.int32)
        columns[order] = np.arange(len(order))
        counts = _counted(ids, [(starts, columns.take(found)) for starts, found in levels])
        return cls(tokens, table.take(order, 0), sizes), counts

    def __len__(self) -> int:
        return len(self.grams)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_interners"}

    def names(self) -> pa.Array:
        """Return each n-gram's tokens, joined by spaces."""
        is_token = self.grams > 0
        tokens = self.tokens.take(number_array(self.grams[is_token] - 1))
        lists = pa.LargeListArray.from_arrays(number_array(offsets_from(is_token.sum(1))), tokens)
        return compute().binary_join(lists, strings_of([" "])[0])

    def count(self, rows: Interned) -> Bags:
        """Count the known n-grams of each row."""
        tokens, grams = self._interners
        ids, levels = _ids(rows, tokens), []
        for size in self.sizes:
            starts = _starts(ids, size)
            levels.append((starts, grams.find(*_spans(ids, starts, size))))
        return _counted(ids, levels)

    @cached_property
    def _interners(self) -> tuple[Interner, Interner]:
        grams, starts = Interner(len(self)), np.arange(len(self)) * self.grams.strides[0]
        ends = starts + (self.grams > 0).sum(1) * _ID_BYTES
        grams.add(self.grams.ravel().view(np.uint8), starts, ends)
        return Interner.of(self.tokens), grams

    def _alphabetical(self) -> Array:
        """Return the order of the names. It is that of the ids, unless a token has a space."""
        if compute().match_substring_regex(self.tokens, "[\\x00-\\x20]").true_count:
            return numbers(compute().sort_indices(self.names())).astype(np.int64)
        if self.grams.shape[1] == 2:
            keys: Array = self.grams[:, 0].astype(np.uint64) << 32 | self.grams[:, 1]
            return keys.argsort()
        return np.lexsort(self.grams.T[::-1])


def without_types(rows: Interned, unwanted: pa.Array) -> Interned:
    """Remove some tokens from every row."""
    is_kept = Interner.of(unwanted).find_strings(rows.types) < 0
    table = Ragged(np.flatnonzero(is_kept), offsets_from(is_kept))
    return Interned(*translate(Ragged(rows.ids, rows.offsets), table, np.uint32), rows.types)


def _ids(rows: Interned, tokens: Interner) -> Ragged:
    """Return 1 plus each token's position, or 0 for one that is unknown."""
    return translate(Ragged(rows.ids, rows.offsets), tokens.find_strings(rows.types) + 1, np.uint32)


def _starts(ids: Ragged, size: int) -> Array:
    """Return the positions at which an n-gram fits inside its row."""
    fits = np.ones(len(ids.values), np.bool_)
    for back in range(1, size):
        ends = ids.offsets[1:][np.diff(ids.offsets) >= back]
        fits[ends - back] = False
    return np.flatnonzero(fits)


def _spans(ids: Ragged, starts: Array, size: int) -> tuple[Array, Array, Array]:
    firsts = starts * _ID_BYTES
    return ids.values.view(np.uint8), firsts, firsts + size * _ID_BYTES


def _counted(ids: Ragged, levels: list[tuple[Array, Array]]) -> Bags:
    """Count each row, given the n-grams of each size as their positions and their columns."""

    def count(rows: slice) -> Bags:
        offsets = ids.offsets[rows.start : rows.stop + 1]
        columns = np.full((offsets[-1] - offsets[0], len(levels)), -1, np.int32)
        for level, (starts, found) in enumerate(levels):
            span = slice(*starts.searchsorted(offsets[[0, -1]]))
            columns[starts[span] - offsets[0], level] = found[span]
        return Bags.counted(columns.ravel(), (offsets - offsets[0]) * len(levels))

    return Bags.join(list(in_parallel(count, row_runs(ids.offsets))))

"""Interning the tokens of many rows, a stretch of text at a time."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import Interned, compact
from lexpack.runtime.buffers import Array, pooled, string_bytes
from lexpack.runtime.interner import Interner

# Text is split and interned this many bytes at a time, so that the spans stay in the cache.
STRETCH_BYTES = 2**17
# Distinct words grow as about this power of a text's length.
_HEAPS_EXPONENT = 0.8


class Stretch(NamedTuple):
    """Some rows to intern. Their `ids` and `offsets` are to be written, from `offsets[0]` on."""

    data: Array
    bounds: Array
    starts: Array
    ends: Array
    ids: Array
    offsets: Array
    interner: Interner


def intern_spans(
    texts: pa.Array, split_rows: Callable[..., None], rules: Iterable[Any]
) -> Interned:
    """Intern the spans that a splitter's kernel finds, given its `rules`."""

    def intern(stretch: Stretch) -> None:
        data, bounds, starts, ends, ids, offsets, interner = stretch
        split_rows(data, bounds, *rules, starts, ends, offsets)
        out = ids[offsets[0] : offsets[-1]]
        interner.add(data, starts[: len(out)], ends[: len(out)], out)

    return intern_stretches(texts, intern)


def intern_stretches(texts: pa.Array, intern: Callable[[Stretch], None]) -> Interned:
    """Have `intern` fill in each stretch of the texts, in order."""
    data, bounds = string_bytes(texts)
    marks = np.searchsorted(bounds, np.arange(bounds[0], bounds[-1], STRETCH_BYTES))
    rows = sorted({0, *marks.tolist(), len(texts)})
    longest = int(np.diff(bounds[rows]).max(initial=0))
    starts, ends = pooled(2 * longest + 2, np.int64).reshape(2, -1)
    ids = pooled(int(bounds[-1] - bounds[0]), np.uint32)
    offsets = np.zeros(len(bounds), np.int64)
    interner = Interner(min(len(ids) // 2, 2**14))
    for first, last in pairwise(rows):
        own = slice(first, last + 1)
        intern(Stretch(data, bounds[own], starts, ends, ids, offsets[own], interner))
        if first == 0:
            interner.reserve(int(len(interner) * (len(rows) - 1) ** _HEAPS_EXPONENT))
    return Interned(compact(ids[: offsets[-1]], len(interner)), offsets, interner.strings())

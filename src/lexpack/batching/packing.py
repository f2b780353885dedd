"""Packed batches: rows end to end, without padding."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from lexpack.batching.finder import ADDRESS, LENGTH, Found
from lexpack.batching.kernels import NO_TAG, source_position
from lexpack.batching.order import LAST_PART
from lexpack.batching.padding import Batch, Padder, PadOptions, included
from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, narrowest, offsets_from
from lexpack.runtime.jit import array_at, kernel
from lexpack.schema import Column

_INT64 = np.dtype(np.int64)
_EXTRAS = ("labels", "cu_seq_lens", "seq_idx", "lengths", "rows")
_UNUSED = {"padding": "longest", "padding_side": "right", "char_width": None, "ngrams": None}


class Packer:
    """Makes packed batches of the first text. Its attributes are those of a `Padder`."""

    def __init__(
        self, columns: Sequence[Column], budget: int, **options: Unpack[PadOptions]
    ) -> None:
        if any(column.kind == "pair" for column in columns):
            raise InputError(
                "pack gives no token_type_ids, so it cannot take pairs. Use bucket=True instead."
            )
        for name, usual in _UNUSED.items():
            if options.get(name, usual) != usual:
                raise InputError(f"pack makes batches without padding, so leave out {name}.")
        self._include = included(options.pop("include", ()), _EXTRAS)
        self._column, self._budget = columns[0], budget
        self._padder = Padder((self._column,), **options)
        self.limit, self.settings = self._padder.limit, self._padder.settings

    def __call__(self, found: Found, bounds: Sequence[int], parts: Array) -> Iterator[Batch]:
        """Yield a batch for the found rows between each bound and the next.

        `parts` says for each batch which part of its rows it has, as `Epoch.parts` does.
        """
        column, budget, include = self._column, self._budget, self._include
        spans, front = found.spans[column.name], self._padder.fronts[column.name]
        kept, parts = np.minimum(spans[:, LENGTH], self.limit), parts.repeat(np.diff(bounds))
        starts = np.where(parts == LAST_PART, (kept - 1) // budget, parts) * budget
        lengths = np.minimum(kept - starts, budget)
        offsets, dtype = offsets_from(lengths), narrowest(column.size)
        for first, last in pairwise(bounds):
            shape = (1, offsets[last] - offsets[first])
            ids, positions = np.empty(shape, _INT64), np.empty(shape, _INT64)
            own = slice(first, last)
            rows = spans[own], kept[own], starts[own], lengths[own]
            if not _fill(*rows, dtype, column.size, front, ids, positions):
                found.refuse(column)
            batch: Batch = {"input_ids": ids, "position_ids": positions}
            if "labels" in include:  # No row's first token is predicted from the row before it.
                batch["labels"] = ids.copy()
                batch["labels"][0, offsets[own] - offsets[first]] = NO_TAG
            if "seq_idx" in include:
                batch["seq_idx"] = np.arange(last - first, dtype=np.int32).repeat(lengths[own])[
                    None
                ]
            if "lengths" in include:
                batch["lengths"] = lengths[own].copy()
            if "rows" in include:
                batch["rows"] = found.rows[own].copy()
            if "cu_seq_lens" in include:
                ends = (offsets[first : last + 1] - offsets[first]).astype(np.int32)
                batch |= {"cu_seq_lens_q": ends, "cu_seq_lens_k": ends.copy()}
            self._padder.move(batch)
            if "cu_seq_lens" in include:  # Flash attention takes these as Python's own numbers.
                batch["max_length_q"] = batch["max_length_k"] = int(lengths[own].max())
            yield batch


@kernel
def _fill(
    spans: Array,
    kept: Array,
    starts: Array,
    lengths: Array,
    dtype: Any,
    size: int,
    front: int,
    ids: Array,
    positions: Array,
) -> bool:
    """Copy `lengths` ids of each row, from `starts` on, after truncating it to `kept`.

    The rows [5, 6] and [7] give [5, 6, 7], with the positions [0, 1, 0]. It returns whether all ids
    were below `size`.
    """
    used = highest = 0
    for row in range(len(spans)):
        tokens = array_at(spans[row, ADDRESS], spans[row, LENGTH], dtype)
        for position in range(lengths[row]):
            source = source_position(starts[row] + position, front, len(tokens) - kept[row])
            token: Any = np.int64(tokens[np.uint64(source)])
            place = np.uint64(used + position)
            ids[0, place], positions[0, place], highest = token, position, max(highest, token)
        used += lengths[row]
    return highest < size

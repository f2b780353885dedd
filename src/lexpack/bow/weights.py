"""Weights as counts, for outputs that hold nothing else."""

from collections.abc import Callable, Iterator

import numpy as np

from lexpack.bow.block import WHOLE_LIMIT, Block, spans
from lexpack.bow.matrix import Matrix
from lexpack.errors import InputError, option
from lexpack.runtime.buffers import Ragged, offsets_from

# The outputs that write a word as many times as its count.
_REPEATING = ("low", "token lists")
_MAX_TOKENS = 2**25


def as_given(block: Block) -> Block:
    """Leave a block as it is."""
    return block


def as_counts(rows: Matrix, output: str, round_weights: bool) -> Callable[[Block], Block]:
    """Check that `output` can hold every weight, and return what makes a block's weights whole."""
    is_float = rows.dtype.kind == "f"
    for first, block in rows.numbered():
        counts = np.rint(block.weights) if is_float else block.weights
        faults = {}
        if is_float:
            faults["is too large for a count"] = ~(np.abs(counts) < WHOLE_LIMIT)
        if output in _REPEATING:
            faults["is not a number of times to write a word"] = counts < 0
        if is_float and not round_weights:
            faults[f"is a count only if rounded with {option('round_weights')}"] = (
                counts != block.weights
            )
        for cause, wrong in faults.items():
            if wrong.any():
                entry = int(wrong.argmax())
                raise InputError(
                    f"Document {first + block.row_of(entry)} cannot be written as {output}: its "
                    f"weight {block.weights[entry]} {cause}. Matrix Market holds any weight."
                )
    return _rounded if is_float else as_given


def token_ids(rows: Matrix, round_weights: bool, size: int) -> Iterator[Ragged]:
    """Return blocks of about `size` ids, in which a document has each id as often as its count."""
    ready = as_counts(rows, "token lists", round_weights)
    return (part for block in rows for part in _repeated(ready(block), size))


def _repeated(block: Block, size: int) -> Iterator[Ragged]:
    offsets = offsets_from(np.minimum(block.weights.astype(np.int64), _MAX_TOKENS + 1))[
        block.offsets
    ]
    if (lengths := np.diff(offsets)).max() > _MAX_TOKENS:
        total = block[np.array([lengths.argmax()])].weights.sum(dtype=np.float64)
        raise InputError(f"A document has {total:.0f} tokens, past the limit of {_MAX_TOKENS}.")
    for run in spans(offsets, size):
        part = block[run]
        yield Ragged(
            part.ids.repeat(part.weights), offsets[run.start : run.stop + 1] - offsets[run.start]
        )


def _rounded(block: Block) -> Block:
    counts = np.rint(block.weights).astype(np.int64)
    return Block(block.ids, counts, block.offsets).where(counts != 0)

"""Weights as counts, for outputs that hold nothing else."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from lexpack.bow.block import WHOLE_LIMIT, Block
from lexpack.bow.rows import Rows
from lexpack.errors import InputError, option
from lexpack.runtime.buffers import Array

# The outputs that write a word as many times as its count.
_REPEATING = ("low", "token lists")
_MAX_TOKENS = 2**25


def as_given(block: Block) -> Block:
    """Leave a block as it is."""
    return block


def as_counts(rows: Rows, output: str, round_weights: bool) -> Callable[[Block], Block]:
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


def spelled_out(block: Block, words: Array) -> Iterator[list[str]]:
    """Yield each document's words, each as often as its count."""
    for start, stop in pairwise(block.offsets.tolist()):
        counts = block.weights[start:stop]
        if (total := counts.sum(dtype=np.float64)) > _MAX_TOKENS:
            raise InputError(f"A document has {total:.0f} tokens, past the limit of {_MAX_TOKENS}.")
        yield np.repeat(words[block.ids[start:stop]], counts).tolist()


def _rounded(block: Block) -> Block:
    counts = np.rint(block.weights).astype(np.int64)
    return Block(block.ids, counts, block.offsets).where(counts != 0)

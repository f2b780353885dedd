"""Bin packing: choosing the rows that fill each batch of a token budget.

A batch opens with the longest row that is left, since long rows are the hardest to place. It then
takes rows in the epoch's order, which keeps it mixed. It closes with the one or two rows that fill
it exactly, or else with the longest that fit.
"""

from typing import Any

import numpy as np

from lexpack.runtime.buffers import Array, narrowest, offsets_from
from lexpack.runtime.jit import inline, kernel

# Rows are packed in pools of about this many batches, so that planning needs little memory.
_POOL_BATCHES = 1000
_LEAST_POOL_ROWS = 2**16
_NONE = -1


def pack_rows(rows: Array, sizes: Array, budget: int) -> Array:
    """Reorder `rows` in place, batch after batch, and return the bounds between the batches.

    `sizes[row]` is from 1 to `budget`. Batches are in the order of their first rows, and rows keep
    their order within a batch.
    """
    mean = max(1, int(sizes.sum(dtype=np.int64)) // max(1, len(rows)))
    step = max(_LEAST_POOL_ROWS, _POOL_BATCHES * budget // mean)
    counts = [np.zeros(0, np.int64)]
    for first in range(0, len(rows), step):
        pool = rows[first : first + step]
        own = sizes[pool]
        batches, following = np.full((2, len(pool)), _NONE)
        earliest = np.full(int(own.max()) + 1, _NONE)
        count = _assign(own, budget, mean, earliest, following, batches)
        _renumber(batches, np.full(count, _NONE))
        pool[:] = pool[batches.astype(narrowest(count)).argsort(kind="stable")]
        counts.append(np.bincount(batches))
    return offsets_from(np.concatenate(counts))


@inline
def _longest_up_to(size: int, earliest: Any) -> int:
    while size > 0 and earliest[size] == _NONE:
        size -= 1
    return size


@inline
def _first_of_closing_pair(gap: int, longest: int, earliest: Any, following: Any) -> int:
    """Return the larger size of two rows that add up to `gap`, or `longest` if no two do."""
    for size in range(longest, (gap - 1) // 2, -1):
        row = earliest[size]
        if row != _NONE and (following[row] if 2 * size == gap else earliest[gap - size]) != _NONE:
            return size
    return longest


@kernel
def _assign(
    sizes: Array, budget: int, mean: int, earliest: Array, following: Array, batches: Array
) -> int:
    """Give each row a batch, and return how many there are.

    With a budget of 8, the sizes [2, 5, 6, 3] give [0, 1, 0, 1]. `earliest` and `following` chain
    the rows of each size that are left. The time follows the number of tokens.
    """
    for row in range(len(sizes) - 1, -1, -1):
        following[row], earliest[sizes[row]] = earliest[sizes[row]], row
    count = waiting = 0
    longest = len(earliest) - 1
    while longest:
        gap, size, fitting = budget, longest, longest
        while size:
            row = earliest[size]
            batches[row], earliest[size], gap = count, following[row], gap - size
            size = fitting = _longest_up_to(min(fitting, gap), earliest)
            if 0 < fitting < gap:
                while batches[waiting] != _NONE:
                    waiting += 1
                if sizes[waiting] + mean <= gap:
                    size = sizes[waiting]
                else:
                    size = _first_of_closing_pair(gap, fitting, earliest, following)
        count, longest = count + 1, _longest_up_to(longest, earliest)
    return count


@kernel
def _renumber(batches: Array, numbers: Array) -> None:
    """Number the batches by first appearance: [1, 0, 1] gives [0, 1, 0]."""
    count = 0
    for row in range(len(batches)):
        if numbers[batches[row]] == _NONE:
            numbers[batches[row]] = count
            count += 1
        batches[row] = numbers[batches[row]]

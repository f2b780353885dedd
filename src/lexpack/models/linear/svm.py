"""One-against-the-rest support vector machines, sixteen labels at a time.

This is dual coordinate descent on the squared hinge loss (Hsieh et al., 2008), which has no
learning rate. Where a teacher gives a row a label with probability p, the hinge loss is expected to
be least at the score 2p - 1, so that score is the row's target from both sides.
"""

from collections.abc import Iterable

import numpy as np

from lexpack.models.linear.features import FEATURE_MASK, unpacked
from lexpack.models.linear.problem import SURE, Problem
from lexpack.models.linear.weights import lane_zeros
from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import LANES, add_scaled, kernel, prefetch

CONSTANT = 0.5  # The value of a feature that every row has, whose weight is the intercept.


@kernel
def _descend(
    entries: Array,
    offsets: Array,
    squares: Array,
    degrees: Array,
    order: Array,
    weights: Array,
    intercepts: Array,
    duals: Array,
    work: Array,
    cost: float,
) -> None:
    """Take one step for each row in `order`. `work` is one row of scratch space.

    From zero weights, a row with one feature raises that feature's weight for its own label, and
    lowers it for the others. Its speed is bound by one cache miss in `weights` for each feature.
    """
    slack = np.float32(0.5 / cost)
    step = np.float32(1 / (1 + CONSTANT**2 + slack))
    last = len(order) - 1
    for turn, row in enumerate(order):
        # Rows come in random order, so each level of indirection is fetched a turn ahead.
        prefetch(offsets, order[min(turn + 3, last)])
        for line in range(4):
            prefetch(entries, offsets[order[min(turn + 2, last)]] + 16 * line)
        following = order[min(turn + 1, last)]
        prefetch(duals, following * LANES)
        prefetch(degrees, following * LANES)
        for entry in entries[offsets[following] : offsets[following + 1]]:
            prefetch(weights, (entry & FEATURE_MASK) * LANES)
            if len(intercepts) == LANES:
                prefetch(squares, entry & FEATURE_MASK)

        for lane in range(LANES):
            work[0, lane] = 0
        length = np.float32(1e-12)
        for entry in entries[offsets[row] : offsets[row + 1]]:
            feature, frequency = unpacked(entry)
            add_scaled(work, 0, weights, feature, frequency)
            length += squares[feature] * frequency * frequency
        shrink = np.float32(1) / np.sqrt(length)

        has_moved = False
        for lane in range(len(intercepts)):
            degree, old = degrees[row, lane], duals[row, lane]
            target = np.float32(degree) * np.float32(2 / SURE) - np.float32(1)
            new = old + (target - work[0, lane] * shrink - intercepts[lane] - slack * old) * step
            new = max(new, np.float32(0 if degree == SURE else -np.inf))
            new = min(new, np.float32(0 if degree == 0 else np.inf))
            duals[row, lane] = new
            intercepts[lane] += (new - old) * np.float32(CONSTANT**2)
            work[0, lane] = (new - old) * shrink
            has_moved |= new != old
        for lane in range(len(intercepts), LANES):
            work[0, lane] = 0
        if has_moved:
            for entry in entries[offsets[row] : offsets[row + 1]]:
                feature, frequency = unpacked(entry)
                add_scaled(weights, feature, work, 0, squares[feature] * frequency)


def separate(
    problem: Problem, squares: Array, cost: float, orders: Iterable[Array]
) -> tuple[Array, Array]:
    """Return weights [features, LANES] and intercepts. A spare last lane holds the squares.

    Args:
        problem: has at most `LANES` labels.
        squares: the square of each feature's value, as float32.
        cost: what a violated margin costs, against large weights: an SVM's C.
        orders: for each pass, the rows to learn from.
    """
    degrees = np.zeros((len(problem.entries.offsets) - 1, LANES), np.uint8)
    degrees[problem.positives.values, problem.labels_of_positives()] = problem.degrees
    weights, duals, work = map(lane_zeros, (len(squares), len(degrees), 1))
    if problem.classes < LANES:  # In a spare lane, a square costs no cache miss of its own.
        weights[:, -1] = squares
        squares = weights[:, -1]
    intercepts = np.zeros(problem.classes, np.float32)
    for order in orders:
        _descend(*problem.entries, squares, degrees, order, weights, intercepts, duals, work, cost)
    return weights, intercepts

"""One-against-the-rest support vector machines, sixteen labels at a time.

This is dual coordinate descent on the squared hinge loss (Hsieh et al., 2008), which has no
learning rate.
"""

from collections.abc import Iterable

import numpy as np

from lexpack.models.linear.weights import lane_zeros
from lexpack.runtime.buffers import Array, Ragged
from lexpack.runtime.jit import LANES, add_scaled, kernel, prefetch

COST = 0.8  # What a violated margin costs, against large weights: an SVM's C.
CONSTANT = 0.3  # The value of a feature that every row has, whose weight is the intercept.


@kernel
def _descend(
    features: Array,
    offsets: Array,
    squares: Array,
    members: Array,
    lanes: int,
    order: Array,
    weights: Array,
    intercepts: Array,
    duals: Array,
    work: Array,
) -> None:
    """Take one step for each row in `order`. `work` is one row of scratch space.

    From zero weights, a row with one feature raises that feature's weight for its own label, and
    lowers it for the others. Its speed is bound by one cache miss in `weights` for each feature.
    """
    slack = np.float32(0.5 / COST)
    step = np.float32(1 / (1 + CONSTANT**2 + slack))
    last = len(order) - 1
    for turn, row in enumerate(order):
        # Rows come in random order, so each level of indirection is fetched a turn ahead.
        prefetch(offsets, order[min(turn + 3, last)])
        for line in range(4):
            prefetch(features, offsets[order[min(turn + 2, last)]] + 16 * line)
        following = order[min(turn + 1, last)]
        prefetch(duals, following * LANES)
        prefetch(members, following)
        for feature in features[offsets[following] : offsets[following + 1]]:
            prefetch(weights, feature * LANES)
            prefetch(squares, feature)

        for lane in range(LANES):
            work[0, lane] = 0
        length = np.float32(1e-12)
        for feature in features[offsets[row] : offsets[row + 1]]:
            add_scaled(work, 0, weights, feature, np.float32(1))
            length += squares[feature]
        shrink = np.float32(1) / np.sqrt(length)

        has_moved = False
        for lane in range(lanes):
            sign = np.float32(2 * (members[row] >> lane & 1) - 1)
            margin = sign * (work[0, lane] * shrink + intercepts[lane])
            dual = duals[row, lane]
            change = max((np.float32(1) - margin - slack * dual) * step, -dual)
            duals[row, lane] = dual + change
            intercepts[lane] += sign * change * np.float32(CONSTANT**2)
            work[0, lane] = sign * change * shrink
            has_moved |= change != 0
        if has_moved:
            for feature in features[offsets[row] : offsets[row + 1]]:
                add_scaled(weights, feature, work, 0, squares[feature])


def separate(
    rows: Ragged, squares: Array, positives: list[Array], orders: Iterable[Array]
) -> tuple[Array, Array]:
    """Return weights [features, labels] and intercepts that tell each label's rows from the rest.

    A row scores the sum of its features' weights, over the root of the sum of their `squares`,
    plus the intercept.

    Args:
        rows: the distinct features of each row.
        squares: the square of each feature's value, as float32.
        positives: the rows that have each label, for at most `LANES` labels.
        orders: for each pass, the rows to learn from.
    """
    members = np.zeros(len(rows.offsets) - 1, np.uint16)
    for lane, positive in enumerate(positives):
        members[positive] |= 1 << lane
    weights, duals, work = map(lane_zeros, (len(squares), len(members), 1))
    intercepts = np.zeros(len(positives), np.float32)
    for order in orders:
        _descend(*rows, squares, members, len(positives), order, weights, intercepts, duals, work)
    return weights[:, : len(positives)], intercepts

"""Scores to probabilities: temperature scaling, and the mixing of several models' scores."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from lexpack.runtime.buffers import Array

NEVER = -100.0  # The score of a label that no training row has.

_MOST_SCORES = 1 << 20
_PULL = 0.5  # The strength of a prior on the usual slopes. It decides where rows are few.
_LEAST_TEXTS = 10  # With fewer distinct texts, holding one out changes a model too much.
_LEAST_SLOPE = 0.1  # Above zero, so that labels keep their order.


def normalised(logits: Array, multi_label: bool) -> Array:
    """Return the softmax of each row, or for multi-label data the sigmoid of each cell."""
    if multi_label:
        chances: Array = 1 / (1 + np.exp(-logits.clip(-80, 80)))
        return chances
    odds: Array = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def fit_slopes(
    parts: Sequence[Array], truth: Array, usual: Sequence[float], multi_label: bool
) -> tuple[list[float], float]:
    """Return a slope for each part and an offset, whose sum of parts best explains `truth`.

    It maximises the likelihood by Newton's method, on about a million cells at most.

    Args:
        parts: scores [rows, labels]. The first part's slope stays positive.
        truth: booleans or probabilities of the same shape.
        usual: the slopes to expect.
        multi_label: whether each label has a probability of its own. Only then is there an offset.
    """
    if len(np.unique(parts[0].max(1, initial=NEVER))) < _LEAST_TEXTS:
        return list(usual), 0.0
    stride = max(truth.size // _MOST_SCORES, 1)
    is_possible, truth = parts[0][::stride] > NEVER / 2, truth[::stride]
    planes = np.stack([*(part[::stride] for part in parts), is_possible], dtype=np.float32)
    planes[1:] *= is_possible
    if multi_label:
        planes, truth = planes[:, is_possible, None], truth[is_possible, None]
    else:
        rows = (truth * is_possible).any(axis=1)
        planes, truth = planes[:-1, rows], truth[rows]  # An offset changes no softmax.
    prior = np.array([*usual, 0.0])[: len(planes)]
    line, flat = prior.copy(), planes.reshape(len(planes), -1)
    for _ in range(50):
        chances = normalised(np.einsum("k,krl->rl", line.astype(np.float32), planes), multi_label)
        weighted = planes * chances
        means = weighted.sum(axis=2)
        gradient = np.einsum("kc,c->k", flat, (chances - truth).ravel()) + _PULL * (line - prior)
        hessian = np.einsum("kc,jc->kj", weighted.reshape(flat.shape), flat, dtype=np.float64)
        hessian -= np.einsum("kr,jr->kj", means, means, dtype=np.float64)
        step = np.linalg.solve(hessian + _PULL * np.eye(len(line)), gradient)
        # Far from the optimum, a full step can overshoot without end.
        line -= step / max(1, 2 * np.abs(step).max() / np.abs(line[: len(parts)]).max())
        line[0] = max(line[0], _LEAST_SLOPE)
        if np.abs(step).max() < 0.01:
            break
    rounded = [*line.round(3).tolist(), 0.0]
    return rounded[: len(parts)], rounded[len(parts)]


class Calibration(NamedTuple):
    """Takes the softmax, or for multi-label data the sigmoid, of a line in the score."""

    slope: float
    offset: float
    multi_label: bool

    @classmethod
    def fit(
        cls, scores: Array, truth: Array, *, multi_label: bool, usual_slope: float = 3.0
    ) -> Self:
        (slope,), offset = fit_slopes([scores], truth, [usual_slope], multi_label)
        return cls(slope, offset, multi_label)

    def __call__(self, scores: Array) -> Array:
        return normalised(scores * self.slope + self.offset, self.multi_label)

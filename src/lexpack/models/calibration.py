"""Turning margins into probabilities, by a slope and an offset fitted to held-out rows."""

from typing import NamedTuple, Self

import numpy as np

from lexpack.models.linear.fitting import NEVER
from lexpack.runtime.buffers import Array

_TYPICAL = np.array([3.0, 0.0])
_PULL = 0.5  # Towards the typical values, which then decide where rows are too few to.
_LEAST_SLOPE = 0.1  # Above zero, so that labels keep their order.


class Calibration(NamedTuple):
    """Takes the softmax, or for multi-label data the sigmoid, of a line in the score."""

    slope: float
    offset: float
    multi_label: bool

    @classmethod
    def fit(cls, scores: Array, truth: Array, *, multi_label: bool) -> Self:
        """Maximise the likelihood of `truth`, booleans shaped like `scores`, by Newton's method."""
        is_possible = scores > NEVER / 2
        if multi_label:
            scores, truth = scores[is_possible], truth[is_possible]
        else:
            rows = (truth & is_possible).any(axis=1)
            scores, truth = scores[rows], truth[rows]
        line = _TYPICAL.copy()
        for _ in range(50):
            chances = cls(float(line[0]), float(line[1]), multi_label)(scores)
            errors, weighted = chances - truth, chances * scores
            gradient = np.array([(errors * scores).sum(), errors.sum()]) + _PULL * (line - _TYPICAL)
            if multi_label:
                rest = 1 - chances
                cross = (weighted * rest).sum()
                hessian = [
                    [(weighted * rest * scores).sum(), cross],
                    [cross, (chances * rest).sum()],
                ]
            else:
                variance = (weighted * scores).sum() - np.square(weighted.sum(axis=1)).sum()
                hessian = [[max(variance, 0), 0], [0, np.inf]]  # An offset changes no softmax.
            step = np.linalg.solve(np.array(hessian) + _PULL * np.eye(2), gradient)
            # Far from the optimum, a full step can overshoot without end.
            line -= step / max(1, 2 * np.abs(step).max() / line[0])
            line[0] = max(line[0], _LEAST_SLOPE)
            if np.abs(step).max() < 0.01:
                break
        return cls(round(float(line[0]), 3), round(float(line[1]), 3), multi_label)

    def __call__(self, scores: Array) -> Array:
        logits = scores * self.slope + self.offset
        if self.multi_label:
            chances: Array = 1 / (1 + np.exp(-logits.clip(-80, 80)))
            return chances
        odds: Array = np.exp(logits - logits.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

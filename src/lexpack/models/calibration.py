"""Temperature scaling: scores to probabilities, by a line that is fitted to held-out rows."""

from typing import NamedTuple, Self

import numpy as np

from lexpack.runtime.buffers import Array

NEVER = -100.0  # The score of a label that no training row has.

_ROWS, _MOST_SCORES = 2_000, 1 << 20
_PULL = 0.5  # The strength of a prior on the usual line. It decides where rows are few.
_LEAST_SLOPE = 0.1  # Above zero, so that labels keep their order.


def rows_needed(classes: int) -> int:
    """Return how many held-out rows a fit should have."""
    return min(_ROWS, max(_MOST_SCORES // classes, 1))


def sample_rows(rows: int, classes: int, seed: int) -> Array:
    """Return the ascending positions of as many random rows as a fit needs."""
    return np.sort(np.random.default_rng(seed).permutation(rows)[: rows_needed(classes)])


class Calibration(NamedTuple):
    """Takes the softmax, or for multi-label data the sigmoid, of a line in the score."""

    slope: float
    offset: float
    multi_label: bool

    @classmethod
    def fit(
        cls, scores: Array, truth: Array, *, multi_label: bool, usual_slope: float = 3.0
    ) -> Self:
        """Maximise the likelihood of `truth`, booleans shaped like `scores`, by Newton's method."""
        is_possible = scores > NEVER / 2
        if multi_label:
            scores, truth = scores[is_possible], truth[is_possible]
        else:
            rows = (truth & is_possible).any(axis=1)
            scores, truth = scores[rows], truth[rows]
        usual = np.array([usual_slope, 0.0])
        line = usual.copy()
        for _ in range(50):
            chances = cls(float(line[0]), float(line[1]), multi_label)(scores)
            errors, weighted = chances - truth, chances * scores
            gradient = np.array([(errors * scores).sum(), errors.sum()]) + _PULL * (line - usual)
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

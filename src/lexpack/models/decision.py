"""From probabilities to labels, with the thresholds that serve rare labels.

A threshold is kept as a shift of its label's log odds. So a balanced model still predicts its
likeliest label, or each label of probability 0.5 or more.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lexpack.runtime.buffers import Array

_POWERS = np.linspace(0, 1.2, 25)
_LOG_ODDS = np.arange(-8, 3, 0.1)
_SMOOTHING = 0.3  # In log odds. One lucky row must not decide a threshold.
_PRIOR_ROWS = 20  # A label's F1 is smoothed as if it had this many rows of the average label too.


def probabilities_of(values: Array) -> Array:
    """Return probabilities as tables show them, which is what a threshold is compared with."""
    return values.astype(np.float64).round(6)


@dataclass(frozen=True)
class Decision:
    """How a classifier chooses labels.

    Attributes:
        multi_label: whether a text may have several.
        always_labelled: whether each text gets at least the likeliest.
        shifts: what is added to each label's log odds, or None for nothing.
    """

    multi_label: bool
    always_labelled: bool
    shifts: Array | None = None

    def shifted(self, probabilities: Array) -> Array:
        if self.shifts is None:
            return probabilities
        odds: Array = probabilities * np.exp(self.shifts)
        odds /= odds + (1 - probabilities) if self.multi_label else odds.sum(1, keepdims=True)
        return odds

    def chosen(self, shifted: Array) -> Array:
        """Return which labels are predicted for each row."""
        chosen = (shifted >= 0.5) & self.multi_label
        if self.always_labelled:
            chosen[np.arange(len(chosen)), shifted.argmax(1)] = True
        return chosen

    def ranked(
        self, shifted: Array, top_k: int | None, least: float = 0
    ) -> tuple[Array, Array, Array]:
        """Return each row's labels from the likeliest, their probabilities, and how many it gets.

        It gets the `top_k` likeliest or else the chosen ones, but none below `least`.
        """
        wanted = self.chosen(shifted).sum(1) if top_k is None else np.full(len(shifted), top_k)
        width = int(wanted.max(initial=top_k or 1))
        best = (
            shifted.argmax(1)[:, None] if width == 1 else (-shifted).argsort(1, "stable")[:, :width]
        )
        shares = np.take_along_axis(shifted, best, 1)
        return best, shares, np.minimum(wanted, (probabilities_of(shares) >= least).sum(1))

    def balanced(self, probabilities: Array, truth: Array, supports: Array) -> Self:
        """Return this decision with the shifts that give held-out rows the best macro-F1.

        `supports` is each label's number of training rows.
        """
        if self.multi_label:
            shifts = -_thresholds(probabilities, truth)
        else:
            shifts = _rarity_shifts(probabilities, truth.argmax(1), supports)
        return replace(self, shifts=np.where(supports > 0, shifts, 0).round(3).astype(np.float32))


def _rarity_shifts(probabilities: Array, truth: Array, supports: Array) -> Array:
    """Divide each probability by a power of its label's frequency (Menon et al., 2021).

    One number serves all labels, so few rows can choose it. Of the powers that those rows cannot
    tell from the best, within a standard error, the highest finds the most rows of rare labels.
    """
    rarity = np.log(supports.max() / supports.clip(1)) * (supports > 0)
    actual = np.bincount(truth, minlength=len(supports))
    scores, errors = [], []
    for power in _POWERS:
        predicted = (probabilities * np.exp(power * rarity, dtype=np.float32)).argmax(1)
        sizes = actual + np.bincount(predicted, minlength=len(supports))
        hits = np.bincount(truth[truth == predicted], minlength=len(supports))
        f1, sizes = 2 * hits[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0]
        scores.append(f1.mean())
        errors.append(np.sqrt((f1 * (1 - f1) * (2 - f1) / sizes).sum()) / len(f1))
    best = int(np.argmax(scores))
    # The allowance is shared among the rarer labels, whose false alarms add up.
    allowance = errors[best] / max(np.count_nonzero(supports) - 1, 1)
    is_as_good = np.array(scores) >= scores[best] - allowance
    shifts: Array = _POWERS[is_as_good].max() * rarity
    return shifts


def _thresholds(probabilities: Array, truth: Array) -> Array:
    """Return for each label the log odds above which predicting it gives the best F1."""
    edges = (1 / (1 + np.exp(-_LOG_ODDS))).astype(np.float32)
    predicted, hits = np.empty((2, truth.shape[1], len(edges)))
    for label, column in enumerate(probabilities.T):
        for counts, rows in ((predicted, column), (hits, column[truth[:, label]])):
            counts[label] = len(rows) - np.sort(rows).searchsorted(edges)
    blur = np.exp(-0.5 * np.square((_LOG_ODDS[:, None] - _LOG_ODDS) / _SMOOTHING))
    blur /= blur.sum(0)
    hits, sizes = hits @ blur, predicted @ blur + truth.sum(0)[:, None]
    average = (2 * hits / sizes.clip(1)).mean(0)
    f1 = (2 * hits + _PRIOR_ROWS * average) / (sizes + _PRIOR_ROWS)
    # Where rows cannot choose, the threshold stays at a probability of 0.5.
    thresholds: Array = _LOG_ODDS[(f1 - 1e-4 * np.abs(_LOG_ODDS)).argmax(1)]
    return thresholds

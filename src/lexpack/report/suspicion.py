"""How far each row's label is to be doubted, given cross-validated probabilities.

The choices here were made on noise that was added to other data: see docs/auditing.md.
"""

import numpy as np

from lexpack.models.model import Targets
from lexpack.runtime.buffers import Array

_LEAST_PROBABILITY = 0.02
_FIRST_WEIGHT = 0.4


def relative(probabilities: Array, truth: Array, multi_label: bool) -> Array:
    """Divide each label's probability by its mean over the rows that have that label.

    A rare or a hard label never gets a high probability, and that must not put all of its rows in
    doubt. The means are the thresholds of confident learning (Northcutt et al., 2021).
    """
    odds: Array = probabilities / _means(probabilities, truth)
    if multi_label:
        odds /= odds + (1 - probabilities) / _means(1 - probabilities, ~truth)
    else:
        odds /= odds.sum(1, keepdims=True)
    return odds


def softened(chances: Array, truth: Array) -> Targets:
    """Move each single label towards the model's answer, as far as the model doubts it."""
    trust = (chances[truth] / chances.max(1))[:, None]
    table = trust * truth + (1 - trust) * chances
    return Targets.of_table(table * (table >= _LEAST_PROBABILITY))


def suspicion(chances: Array, truth: Array, multi_label: bool) -> Array:
    """Return from 0 to 1 for each row. Above 0.5, a label that it lacks is the likelier one."""
    rival = chances.max(1, where=~truth, initial=0).astype(np.float64)
    weakest = chances.min(1, where=truth, initial=1).astype(np.float64)
    scores: Array = (rival + 1 - weakest) / 2 if multi_label else rival / (rival + weakest)
    return scores


def combined(first: Array, second: Array) -> Array:
    """Return a weighted geometric mean of the probabilities of the two cross-validations."""
    mean: Array = first**_FIRST_WEIGHT * second ** (1 - _FIRST_WEIGHT) + 1e-30
    mean /= mean.sum(1, keepdims=True)
    return mean


def wrong_count(probabilities: Array, truth: Array, multi_label: bool) -> int:
    """Estimate how many rows are mislabelled, from the confident joint of confident learning.

    A row is judged if some label has at least its mean probability. It is wrong if it lacks the
    likeliest such label. For single labels, the other rows are taken to be wrong as often. With
    several labels, most of those others are rows of rare labels, so nothing is assumed of them.
    """
    is_confident = probabilities >= _means(probabilities, truth).clip(0.5 * multi_label)
    rows = np.flatnonzero(is_confident.any(1))
    is_right = truth[rows, (probabilities * is_confident).argmax(1)[rows]]
    wrong = int(np.count_nonzero(~is_right))
    return wrong if multi_label else round(wrong * len(truth) / max(len(rows), 1))


def _means(chances: Array, has: Array) -> Array:
    """Return each column's mean where `has` is set, drawn towards 0.5 if that is in few rows."""
    means: Array = (chances.sum(0, where=has) + 0.5) / (has.sum(0) + 1)
    return means.astype(np.float32)

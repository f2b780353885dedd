"""How far each row's label is to be doubted, given cross-validated probabilities.

The choices here were made on noise that was added to other data: see docs/auditing.md.
"""

import numpy as np

from lexpack.models.model import Targets
from lexpack.runtime.buffers import Array

_LEAST_PROBABILITY = 0.02


def relative(probabilities: Array, truth: Array, multi_label: bool) -> Array:
    """Divide each label's probability by its mean over the rows that have that label.

    A rare or a hard label never gets a high probability, and that must not put all of its rows in
    doubt. The means are the thresholds of confident learning (Northcutt et al., 2021).
    """

    def scaled(chances: Array, has: Array) -> Array:
        means = (chances.sum(0, where=has) + 0.5) / (has.sum(0) + 1)
        result: Array = chances / means.astype(np.float32)
        return result

    odds = scaled(probabilities, truth)
    odds /= odds + scaled(1 - probabilities, ~truth) if multi_label else odds.sum(1, keepdims=True)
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


def wrong_share(probabilities: Array, truth: Array) -> float:
    """Estimate the share of wrong labels from the half of the rows that the model is surest of.

    The model itself seldom errs there, so what is left are wrong labels.
    """
    if not len(truth):
        return 0.0
    surest = (-probabilities.max(1)).argsort(kind="stable")[: (len(truth) + 1) // 2]
    likeliest = probabilities[surest].argmax(1)
    is_wrong = ~truth[surest, likeliest] & (
        truth[surest].any(1) | (probabilities[surest, likeliest] >= 0.5)
    )
    return float(is_wrong.mean())

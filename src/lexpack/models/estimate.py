"""The score that a new model can be expected to get, beside that of the simplest guess."""

from typing import TypedDict

import numpy as np

from lexpack.models.answers import Answers
from lexpack.models.decision import Decision
from lexpack.models.metrics import Evaluation
from lexpack.models.model import Targets, Trial
from lexpack.runtime.buffers import Array

_PARTS = 5


class Estimate(TypedDict):
    """Scores on rows that a model did not learn from.

    Attributes:
        split: where the rows are from. `train` means that they were held out of side fits, and
            `teacher` that this is the teacher's own estimate.
        baseline: the accuracy of always answering the commonest training label.
    """

    split: str
    rows: int
    accuracy: float
    macro_f1: float
    baseline: float


def estimate_of(split: str, result: Evaluation, targets: Targets, supports: Array) -> Estimate:
    """Sum up an evaluation of rows with these targets. `supports` counts the training labels."""
    commonest = targets.rows[targets.labels == supports.argmax()]
    right = int(np.count_nonzero(np.bincount(targets.rows)[commonest] == 1))
    return Estimate(
        split=split,
        rows=result.rows,
        accuracy=result.accuracy,
        macro_f1=result.averages["macro"].f1,
        baseline=right / result.rows,
    )


def trial_estimate(
    trial: Trial, decision: Decision, labels: list[str], supports: Array
) -> Estimate:
    """Score a trial. Where thresholds were chosen on it, each fifth gets those of the others."""
    probabilities, truth, split = trial
    shifted = probabilities.copy()
    if decision.shifts is not None and len(truth) > 1:
        parts = np.arange(len(truth)) % _PARTS
        for is_own in (parts == part for part in range(_PARTS)):
            others = decision.balanced(probabilities[~is_own], truth[~is_own], supports)
            shifted[is_own] = others.shifted(probabilities[is_own])
    targets = Targets.of_table(truth)
    return estimate_of(
        split, Evaluation(Answers.of(labels, decision, [shifted], targets)), targets, supports
    )

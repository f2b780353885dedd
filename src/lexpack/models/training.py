"""From a task to a predictor: the model, its thresholds, and an honest estimate of its score."""

from typing import Any

import numpy as np

from lexpack.models.catalog import model_type
from lexpack.models.data import is_scorable, training_name
from lexpack.models.decision import Decision
from lexpack.models.estimate import Estimate, estimate_of, trial_estimate
from lexpack.models.model import Targets, Task, label_type_of
from lexpack.models.predictor import Predictor
from lexpack.models.provenance import Provenance, Splits
from lexpack.models.teaching import student_estimate
from lexpack.options import ModelOptions


def trained(
    name: str, options: ModelOptions, task: Task, splits: Splits, teacher: Predictor | None
) -> Predictor:
    """Train the model of that name, and score it on the dev and test splits."""
    model, trial = model_type(name).train(task, options)
    supports = np.bincount(Targets.of(task.train).labels, minlength=task.classes)
    decision = Decision(task.multi_label, bool(task.train.lengths("labels").all()))
    if task.balanced and trial:
        decision = decision.balanced(trial.probabilities, trial.truth, supports)
    summary: dict[str, Any] = {
        "model": name,
        "seed": task.seed,
        "rows": len(task.train),
        "supports": supports.tolist(),
        "taught": len(task.lessons.inputs) if task.lessons else 0,
        "balanced": task.balanced,
        "label_type": label_type_of(task.train.encoder),
        "always_labelled": decision.always_labelled,
    }
    provenance = Provenance.of(splits, training_name(splits), task.lessons)
    predictor = Predictor(model, task.train.encoder, decision, summary, provenance)

    results = {
        split: predictor.score(corpus)
        for split, corpus in splits.items()
        if split in ("dev", "test") and corpus is not task.train and is_scorable(corpus)
    }
    # Dev gives too high a score once it has chosen the weights or the thresholds.
    unused = [
        each for each in ("test", "dev") if each in results and not (trial and trial.split == each)
    ]
    estimate: Estimate | None = None
    if unused:
        split = unused[0]
        estimate = estimate_of(split, results[split], Targets.of(splits[split]), supports)
    elif trial:
        estimate = trial_estimate(trial, decision, predictor.names, supports)
    if estimate and teacher:
        estimate = student_estimate(estimate, splits.get(estimate["split"], task.train), teacher)
    summary["accuracy"] = {split: result.accuracy for split, result in results.items()}
    summary["estimate"] = estimate
    return predictor

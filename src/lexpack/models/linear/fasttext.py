"""The default model: fastText's bag of hashed n-grams, with a linear output and nothing to tune."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from lexpack.dataset.encoder import Encoder
from lexpack.models.arrays import checked_array
from lexpack.models.calibration import Calibration
from lexpack.models.folds import sample_rows, trial_folds, trial_size
from lexpack.models.inputs import Inputs
from lexpack.models.linear.fit import QUICK_PASSES
from lexpack.models.linear.ngrams import Hashed, Ngrams
from lexpack.models.model import Targets, Task, Trial, Validate, is_multi_label
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array


@dataclass(frozen=True)
class FastText:
    """A linear classifier over tokens, pairs of tokens and pieces of words.

    Attributes:
        priors: each label's share of the training rows: the answer for a text with nothing known.
    """

    options: ClassVar[frozenset[str]] = frozenset({"epochs"})

    ngrams: Ngrams
    calibration: Calibration
    priors: Array

    @classmethod
    def build_settings(cls, options: ModelOptions) -> dict[str, Any]:
        return {"lowercase": True}

    @classmethod
    def train(cls, task: Task, options: ModelOptions) -> tuple[Self, Trial | None]:
        """Learn from every training row. Dev rows, or side fits without some rows, calibrate it."""
        targets, rows = Targets.of(task.train), len(task.train)
        priors = (np.bincount(targets.labels, minlength=task.classes) / rows).astype(np.float32)
        folds = [] if task.dev is not None and not task.balanced else trial_folds(task)
        if task.lessons and folds:
            # The teacher may know the labelled rows, so its own answers calibrate more truly.
            taught = rows + sample_rows(len(task.lessons.inputs), trial_size(task), task.seed)
            folds = [np.append(fold, taught[at :: len(folds)]) for at, fold in enumerate(folds)]
            targets = targets.followed_by(task.lessons.targets, rows)
        ngrams, held_out = Hashed(task, options.get("epochs")).fit(folds)

        none = np.zeros((0, task.classes), np.float32)
        if task.dev is not None and not folds:
            dev = task.dev.take(sample_rows(len(task.dev), trial_size(task), task.seed))
            held_out = [ngrams.scores(inputs) for inputs in Inputs.of_corpus(dev)]
            truth = Targets.of(dev).table(np.arange(len(dev)), task.classes)
        else:
            truth = np.concatenate([none, *(targets.table(fold, task.classes) for fold in folds)])
        scores = np.concatenate([none, *held_out])
        model = cls(ngrams, Calibration.fit(scores, truth, multi_label=task.multi_label), priors)
        if not folds:
            return model, None
        labelled = np.concatenate(folds) < rows
        return model, Trial(model.calibration(scores[labelled]), truth[labelled] > 0, "train")

    @classmethod
    def validator(cls, task: Task, options: ModelOptions) -> Validate:
        """Hash the rows once, for any number of cross-validations."""
        hashed, targets = Hashed(task, options.get("epochs", QUICK_PASSES)), Targets.of(task.train)

        def validate(folds: list[Array], softened: Targets | None) -> Array:
            scores = np.concatenate(hashed.cross_validate(folds, softened))
            truth = np.concatenate([targets.table(fold, task.classes) for fold in folds])
            return Calibration.fit(scores, truth, multi_label=task.multi_label)(scores)

        return validate

    def probabilities(self, inputs: Inputs) -> Array:
        return self.ngrams.scores(inputs, self._calibrated)

    def _calibrated(self, scores: Array, is_unknown: Array) -> Array:
        probabilities = self.calibration(scores)
        probabilities[is_unknown] = self.priors
        return probabilities

    def contributions(self, inputs: Inputs, label: int) -> tuple[list[bytes], Array, float]:
        """Return one text's folded tokens, each one's part of a label's logit, and that logit."""
        tokens, amounts = self.ngrams.contributions(inputs, label)
        slope, offset, multi_label = self.calibration
        priors = self.priors.astype(np.float64).clip(1e-30, 1 - 1e-7)
        prior_logits = np.log(priors / (1 - priors * multi_label))

        def logits(scores: Array, is_unknown: Array) -> Array:
            return np.where(is_unknown[:, None], prior_logits, scores * slope + offset)

        return tokens, slope * amounts, float(self.ngrams.scores(inputs, logits)[0, label])

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        line = {"slope": self.calibration.slope, "offset": self.calibration.offset}
        return line, {**self.ngrams.export(), "priors": self.priors}

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        arrays: Mapping[str, Array],
        *,
        encoder: Encoder,
        device: str | None = None,
    ) -> Self:
        ngrams = Ngrams.restore(arrays, encoder)
        priors = checked_array(arrays, "priors", np.float32, len(ngrams.weights.intercepts))
        line = float(settings["slope"]), float(settings["offset"])
        return cls(ngrams, Calibration(*line, is_multi_label(encoder)), priors)

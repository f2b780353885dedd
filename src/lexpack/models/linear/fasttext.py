"""The default model: fastText's bag of hashed n-grams, with a linear output and nothing to tune."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from lexpack.dataset.encoder import Encoder
from lexpack.models.calibration import Calibration, rows_needed, sample_rows
from lexpack.models.linear.features import BUCKETS, FeatureIndex, Hasher, small_blocks
from lexpack.models.linear.fit import Problem, fit_all, hashed
from lexpack.models.linear.weights import Weights
from lexpack.models.model import Targets, Task, is_multi_label, lexicon_of
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array, Ragged, narrowest
from lexpack.runtime.threads import in_parallel

_LEAST_BULK = 1 << 15  # Fewer tokens than this do not repay threads.


def _passes(rows: int) -> int:
    """Return how many passes reach the accuracy of many more. Larger corpora need fewer."""
    return 4 if rows > 100_000 else 6 if rows > 2_000 else 12


@dataclass(frozen=True)
class FastText:
    """A linear classifier over tokens, pairs of tokens and pieces of tokens.

    It keeps at most 2**20 features and 2**23 weights, whatever the rows and labels.

    Attributes:
        priors: each label's share of the training rows: the answer for a text with nothing known.
    """

    options: ClassVar[frozenset[str]] = frozenset({"epochs"})

    hasher: Hasher
    index: FeatureIndex
    weights: Weights
    calibration: Calibration
    priors: Array

    @classmethod
    def build_settings(cls, options: ModelOptions) -> dict[str, Any]:
        return {"lowercase": True}

    @classmethod
    def train(cls, task: Task, options: ModelOptions) -> Self:
        """Learn from every training row. Dev rows, or side fits without some rows, calibrate it."""
        hasher = Hasher.of(lexicon_of("input_ids", task.train.encoder))
        targets, rows = Targets.of(task.train), len(task.train)
        most = rows_needed(task.classes)
        folds = [] if task.dev is not None else task.held_out(most, folds=3)
        index, features = hashed(task.train, hasher)
        positives = targets.by_label(task.classes)
        problem = Problem(features, index.buckets, np.arange(rows), positives, task.multi_label)
        passes = options.get("epochs", _passes(rows))
        problems = [problem, *map(problem.without, folds)]
        weights, *side_fits = fit_all(problems, passes=passes, seed=task.seed)

        trials = [(task.train, *each) for each in zip(folds, side_fits, strict=True)]
        if task.dev is not None:
            trials = [(task.dev, sample_rows(len(task.dev), task.classes, task.seed), weights)]
            targets = Targets.of(task.dev)
        scores = [np.zeros((0, task.classes), np.float32)]
        truth = [np.zeros((0, task.classes), np.bool_)]
        for corpus, held, fitted in trials:
            blocks = corpus.take(held).blocks()
            scores.extend(fitted.scores(index.renumber(hasher(block))) for block in blocks)
            truth.append(targets.table(held, task.classes))
        calibration = Calibration.fit(
            np.concatenate(scores), np.concatenate(truth), multi_label=task.multi_label
        )
        priors = np.array([len(each) / rows for each in positives], np.float32)
        return cls(hasher, index, weights, calibration, priors)

    def probabilities(self, ids: Ragged) -> Array:
        if len(ids.values) + len(ids.offsets) < _LEAST_BULK:
            return self._probabilities(ids, in_bulk=False)
        blocks = in_parallel(partial(self._probabilities, in_bulk=True), small_blocks(ids))
        return np.concatenate(list(blocks))

    def _probabilities(self, ids: Ragged, *, in_bulk: bool) -> Array:
        features = self.index.renumber(self.hasher(ids))
        probabilities = self.calibration(self.weights.scores(features, in_bulk=in_bulk))
        probabilities[features.offsets[1:] == features.offsets[:-1]] = self.priors
        return probabilities

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        weights, line = self.weights, self.calibration
        return {"slope": line.slope, "offset": line.offset}, {
            "spellings": self.hasher.spellings.values,
            "spelling_starts": self.hasher.spellings.offsets,
            "buckets": self.index.buckets,
            "squares": weights.squares,
            "starts": weights.starts,
            "labels": weights.labels.astype(narrowest(len(self.priors))),
            "values": weights.values.astype(np.float16),
            "intercepts": weights.intercepts,
            "priors": self.priors,
        }

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        arrays: Mapping[str, Array],
        *,
        encoder: Encoder,
        device: str | None = None,
    ) -> Self:
        def array(name: str, dtype: type, size: int | None = None, below: float = np.inf) -> Array:
            values: Array = arrays[name].astype(dtype, casting="safe")
            is_in_range = not values.size or (-np.inf < values.min() <= values.max() < below)
            if values.ndim != 1 or size not in (None, len(values)) or not is_in_range:
                raise ValueError(f"{name} has a wrong shape or value")
            return values

        def offsets(name: str, dtype: type, rows: int, items: int) -> Array:
            values = array(name, dtype, rows + 1, items + 1)
            if values[0] != 0 or (values[1:] < values[:-1]).any():
                raise ValueError(f"{name} is out of order")
            return values

        sizes = {column.name: column.size for column in encoder.columns}
        spellings, buckets = (
            array("spellings", np.uint8),
            array("buckets", np.uint32, None, BUCKETS),
        )
        if (buckets[1:] <= buckets[:-1]).any():
            raise ValueError("buckets is out of order")
        ends = offsets("spelling_starts", np.int64, sizes["input_ids"], len(spellings))
        priors, values = array("priors", np.float32, sizes["labels"]), array("values", np.float32)
        weights = Weights(
            array("squares", np.float32, len(buckets)),
            offsets("starts", np.uint32, len(buckets), len(values)),
            array("labels", np.uint32, len(values), len(priors)),
            values,
            array("intercepts", np.float32, len(priors)),
        )
        line = float(settings["slope"]), float(settings["offset"])
        calibration = Calibration(*line, is_multi_label(encoder))
        return cls(
            Hasher(Ragged(spellings, ends)), FeatureIndex(buckets), weights, calibration, priors
        )

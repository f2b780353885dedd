"""A linear function of a text's hashed n-grams, which the default and the hybrid model share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from lexpack.dataset.encoder import Encoder
from lexpack.encoding.splitter import Splitter
from lexpack.models.arrays import checked_array, checked_offsets
from lexpack.models.inputs import Inputs, splitter_of
from lexpack.models.linear.features import BUCKETS, features_of, small_blocks
from lexpack.models.linear.fit import Settings, fit_all
from lexpack.models.linear.format_1 import features_of_ids
from lexpack.models.linear.index import FeatureIndex, numbered
from lexpack.models.linear.problem import Problem
from lexpack.models.linear.weights import Weights
from lexpack.models.model import Targets, Task, lexicon_of
from lexpack.runtime.buffers import Array, Ragged, narrowest
from lexpack.runtime.progress import track
from lexpack.runtime.threads import in_parallel

Finish = Callable[[Array, Array], Array]

_LEAST_BULK = 1 << 16  # Fewer bytes than this do not repay threads.


def hashed(task: Task) -> tuple[Problem, FeatureIndex]:
    """Hash a task's training rows, and then its lessons.

    Training rows are spelled from their ids, so tokens that the vocabulary leaves out stay out.
    """
    parts, targets = list(Inputs.of_corpus(task.train, ids_only=True)), Targets.of(task.train)
    if task.lessons:
        parts += task.lessons.inputs.blocks(_LEAST_BULK)
        targets = targets.followed_by(task.lessons.targets, len(task.train))
    hasher = partial(features_of, splitter=splitter_of(task.train.encoder))

    def blocks() -> Iterator[Ragged]:
        texts = (block for part in parts for block in small_blocks(part.spelled()))
        with track("Hashing n-grams", sum(map(len, parts))) as advance:
            for block in in_parallel(hasher, texts):
                yield block
                advance(len(block.offsets) - 1)

    index, entries = numbered(blocks())
    return Problem.of(entries, len(index.buckets), targets, task.classes), index


@dataclass(frozen=True)
class Ngrams:
    """Scores texts. It keeps at most 2**20 features and 2**23 weights, whatever the data.

    Attributes:
        spellings: for a model of format 1, the bytes that each id is hashed as.
    """

    encoder: Encoder
    index: FeatureIndex
    weights: Weights
    spellings: Ragged | None = None

    @classmethod
    def fit(cls, task: Task, folds: list[Array], passes: int | None) -> tuple[Self, list[Array]]:
        """Learn from every row. Each fold of rows is also scored by a side fit without it."""
        problem, index = hashed(task)
        settings = Settings.of(task, index.buckets, len(problem.rows), passes)
        weights, scores = fit_all(problem, folds, settings)
        return cls(task.train.encoder, index, weights), scores

    def scores(self, inputs: Inputs, finish: Finish = lambda scores, is_unknown: scores) -> Array:
        """Return float32 [texts, labels].

        `finish` is applied to each block on its own thread. It is given the block's scores, and
        which of its texts have no known feature.
        """
        rows = inputs.ids() if self.spellings else inputs.spelled()
        in_bulk = rows.offsets[-1] - rows.offsets[0] + len(rows.offsets) >= _LEAST_BULK

        def score(block: Ragged) -> Array:
            if self.spellings:
                entries = self.index.renumber(features_of_ids(block, self.spellings))
            else:
                entries = self.index.renumber(features_of(block, self._splitter))
            is_unknown = entries.offsets[1:] == entries.offsets[:-1]
            return finish(self.weights.scores(entries, in_bulk=in_bulk), is_unknown)

        return (
            np.concatenate(list(in_parallel(score, small_blocks(rows)))) if in_bulk else score(rows)
        )

    @cached_property
    def _splitter(self) -> Splitter:
        return splitter_of(self.encoder)

    def export(self) -> dict[str, Array]:
        weights = self.weights
        arrays = {
            "buckets": self.index.buckets,
            "squares": weights.squares,
            "starts": weights.starts,
            "labels": weights.labels.astype(narrowest(len(weights.intercepts))),
            "values": weights.values.astype(np.float16),
            "intercepts": weights.intercepts,
        }
        if self.spellings:
            arrays["spellings"], arrays["spelling_starts"] = self.spellings
        return arrays

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], encoder: Encoder) -> Self:
        tokens, classes = (len(lexicon_of(name, encoder)) for name in ("input_ids", "labels"))
        buckets = checked_array(arrays, "buckets", np.uint32, None, below=BUCKETS)
        if (buckets[1:] <= buckets[:-1]).any():
            raise ValueError("buckets is out of order")
        values = checked_array(arrays, "values", np.float32, None)
        weights = Weights(
            checked_array(arrays, "squares", np.float32, len(buckets)),
            checked_offsets(arrays, "starts", np.uint32, len(buckets), len(values)),
            checked_array(arrays, "labels", np.uint32, len(values), below=classes),
            values,
            checked_array(arrays, "intercepts", np.float32, classes),
        )
        if weights.squares.min(initial=0) < 0:
            raise ValueError("squares has a negative value")
        spellings = None
        if "spellings" in arrays:
            data = checked_array(arrays, "spellings", np.uint8, None)
            starts = checked_offsets(arrays, "spelling_starts", np.int64, tokens, len(data))
            spellings = Ragged(data, starts)
        return cls(encoder, FeatureIndex(buckets), weights, spellings)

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
from lexpack.models.linear.features import (
    BUCKETS,
    FEATURE_MASK,
    KIND_SHIFT,
    count_repeats,
    features_of,
    hash_tokens,
    small_blocks,
)
from lexpack.models.linear.fit import Settings, fit_without
from lexpack.models.linear.format_1 import features_of_ids
from lexpack.models.linear.index import FeatureIndex, numbered
from lexpack.models.linear.problem import Problem
from lexpack.models.linear.weights import Weights
from lexpack.models.model import Targets, Task, lexicon_of
from lexpack.runtime.buffers import Array, Ragged, narrowest
from lexpack.runtime.folding import fold
from lexpack.runtime.progress import track
from lexpack.runtime.threads import in_parallel

type Finish = Callable[[Array, Array], Array]

_LEAST_BULK = 1 << 16  # Fewer bytes than this do not repay threads.


class Hashed:
    """A task's training rows and then its lessons, hashed once for any number of fits.

    Training rows are spelled from their ids, so tokens that the vocabulary leaves out stay out.
    """

    def __init__(self, task: Task, passes: int | None) -> None:
        parts, targets = list(Inputs.of_corpus(task.train, ids_only=True)), Targets.of(task.train)
        if task.lessons:
            parts += task.lessons.inputs.blocks(_LEAST_BULK)
            targets = targets.followed_by(task.lessons.targets, len(task.train))
        hasher, rows = (
            partial(features_of, splitter=splitter_of(task.train.encoder)),
            sum(map(len, parts)),
        )

        def blocks() -> Iterator[Ragged]:
            texts = (block for part in parts for block in small_blocks(part.spelled()))
            with track("Hashing n-grams", rows) as advance:
                for block in in_parallel(hasher, texts):
                    yield block
                    advance(len(block.offsets) - 1)

        self._task, self._targets = task, targets
        self._index, self._entries = numbered(blocks())
        self._settings = Settings.of(task, self._index.buckets, rows, passes)

    def fit(self, folds: list[Array]) -> tuple[Ngrams, list[Array]]:
        """Learn from every row. Each fold of rows is also scored by a side fit without it."""
        none = np.zeros(0, np.int64)
        weights, *scores = fit_without(self._problem(None), [none, *folds], self._settings)
        return Ngrams(self._task.train.encoder, self._index, weights), scores

    def cross_validate(self, folds: list[Array], softened: Targets | None) -> list[Array]:
        """Score each fold by a fit without it, to the task's labels or to `softened` ones."""
        settings = self._settings.for_doubtful_labels() if softened else self._settings
        return fit_without(self._problem(softened), folds, settings)

    def _problem(self, targets: Targets | None) -> Problem:
        features = len(self._index.buckets)
        return Problem.of(self._entries, features, targets or self._targets, self._task.classes)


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

    def contributions(self, inputs: Inputs, label: int) -> tuple[list[bytes], Array]:
        """Return one text's folded tokens, and each one's part of a label's score.

        A feature's weight is shared among its occurrences, and a pair's between its two tokens.
        """
        folded = fold(inputs.spelled())
        (found, (_, size)), starts, ends, stops = hash_tokens(folded, self._splitter)
        content, buckets = folded.values.tobytes(), found[:size].copy()
        tokens = [content[start:end] for start, end in zip(starts, ends, strict=True)]
        if not tokens:
            return [], np.zeros(0)
        entries = self.index.renumber(count_repeats(Ragged(found, np.array([0, size])))).values
        amounts = np.zeros(len(self.index.buckets) + 1)
        amounts[entries & FEATURE_MASK] = self.weights.terms(entries, label)
        distinct, groups, counts = np.unique(buckets, return_inverse=True, return_counts=True)
        features = self.index.buckets.searchsorted(distinct)
        is_known = self.index.buckets.take(features, mode="clip") == distinct
        halves = (amounts[features] * is_known / counts)[groups] / 2
        # The two pairs that close a row belong to a token past the last.
        owners = stops.searchsorted(np.arange(size), "right")
        partners = owners - np.array([0, 1, 2, 0])[buckets >> KIND_SHIFT]
        places = np.concatenate([owners, partners]).clip(0, len(tokens) - 1)
        return tokens, np.bincount(places, np.tile(halves, 2), len(tokens))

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

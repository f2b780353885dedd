"""Choosing training rows to hold out: stratified, seeded, and with duplicates together."""

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.models.inputs import Inputs
from lexpack.models.model import Targets, Task
from lexpack.runtime.buffers import Array
from lexpack.runtime.threads import in_parallel
from lexpack.sources.duplicates import hash_texts
from lexpack.sources.holdout import divide

_FOLDS = 10
# Thresholds for rare labels need more rows than an estimate does.
_ROWS, _BALANCED_ROWS = 2_000, 50_000
_MOST_SCORES, _MOST_BALANCED_SCORES = 1 << 22, 1 << 24
_MOST_STOPPING_ROWS = 10_000
_MOST_SAMPLED = 100_000
_MANY_TOKENS, _FOLDS_OF_LONG_TEXTS = 100_000, 3  # Each fold costs a fit.


def text_keys(inputs: Inputs, seed: int = 0) -> Array:
    """Return a uint64 for each text, which is equal for texts that differ only in their form."""
    return hash_texts(inputs.strings(), np.full(len(inputs), seed % 2**64, np.uint64))


def corpus_keys(corpus: Corpus, seed: int = 0) -> Array:
    """Return the `text_keys` of a corpus."""
    parts = in_parallel(lambda inputs: text_keys(inputs, seed), Inputs.of_corpus(corpus))
    return np.concatenate([np.zeros(0, np.uint64), *parts])


def fold_numbers(corpus: Corpus, folds: int, seed: int) -> Array:
    """Return each row's fold. Each class's distinct texts are dealt out in turn, like cards."""
    _, firsts, groups = np.unique(corpus_keys(corpus, seed), return_index=True, return_inverse=True)
    strata = Targets.of(corpus).strata(len(corpus))[firsts]
    turns = np.empty(len(firsts), np.int64)
    turns[strata.argsort(kind="stable")] = np.arange(len(firsts))
    return (turns % folds)[groups]


def trial_size(task: Task) -> int:
    """Return about how many rows a task's `Trial` should have."""
    if task.balanced:
        return max(min(_BALANCED_ROWS, _MOST_BALANCED_SCORES // task.classes), 1)
    return max(min(_ROWS, _MOST_SCORES // task.classes), 1)


def trial_folds(task: Task) -> list[Array]:
    """Return the rows of as many tenths of `train` as a trial needs, or of one smaller part.

    No fold is empty or has every row. Unlike a dev split, a fold may take a label's only row: new
    texts too will have labels that the model hardly knows.
    """
    rows, wanted = len(task.train), trial_size(task)
    count = max(_FOLDS, rows // wanted)
    if count > _FOLDS and rows > _MOST_SAMPLED:  # So large a sample is stratified by itself.
        numbers = corpus_keys(task.train, task.seed) % count
    else:
        numbers = fold_numbers(task.train, count, task.seed)
    needed = min(max(round(wanted * count / rows), 1), count)
    if not task.balanced and task.train.lengths().sum() > _MANY_TOKENS:
        needed = min(needed, _FOLDS_OF_LONG_TEXTS)
    folds = (np.flatnonzero(numbers == number) for number in range(needed))
    return [fold for fold in folds if 0 < len(fold) < rows]


def sample_rows(rows: int, most: int, seed: int) -> Array:
    """Return the ascending positions of at most so many random rows."""
    return np.sort(np.random.default_rng(seed).permutation(rows)[:most])


def without_rows(corpus: Corpus, rows: Array) -> Corpus:
    return corpus.take(np.delete(np.arange(len(corpus)), rows))


def stopping_split(task: Task) -> tuple[Corpus, Corpus | None]:
    """Return the rows that a network learns from, and the rows that stop it.

    Without a dev split, a tenth of `train` is held out as `dev` would be, up to 10,000 rows. From a
    very few rows, none can be.
    """
    train = task.train
    if task.dev is not None or len(train) < _FOLDS:
        return train, task.dev
    share = min(1 / _FOLDS, _MOST_STOPPING_ROWS / len(train))
    strata = Targets.of(train).strata(len(train))
    held = np.flatnonzero(divide(corpus_keys(train, task.seed), strata, [share]))
    return (without_rows(train, held), train.take(held)) if len(held) else (train, None)

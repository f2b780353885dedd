"""Scoring one short text in one kernel call, as a server does.

For a headline, the calls from Python cost more than the work. This kernel chains the very kernels
of `Ngrams.scores`, so its sums are the same.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from lexpack.encoding.splitter import split_span
from lexpack.encoding.tokenizers import RULE_TOKENIZERS
from lexpack.models.inputs import splitter_of
from lexpack.models.linear import features, index, weights
from lexpack.models.linear.ngrams import Ngrams
from lexpack.runtime import folding
from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import kernel, specialised

type Scorer = Callable[[str], Array | None]

_LONGEST = 2048  # In bytes.
_INT64, _FLOAT32 = np.dtype(np.int64), np.dtype(np.float32)
# Each folded byte gives at most 12 buckets, and each bucket needs fewer than 4 slots.
_BUCKETS_A_BYTE = 12
_WORDS_A_BYTE = 4 + 5 * _BUCKETS_A_BYTE // 2


def single_scorer(ngrams: Ngrams) -> Scorer:
    """Return a function from a text to its float32 scores [1, labels].

    It gives None where the general path is needed: for a long text, a script that this process has
    not met yet, a text with no known feature, and a tokenizer that is not one of the rules.
    """
    if ngrams.spellings or ngrams.encoder.tokenizer.name not in RULE_TOKENIZERS:
        return lambda text: None
    own, shape = ngrams.weights, (1, len(ngrams.weights.intercepts))
    fixed = (
        *(folding.FOLDS, *splitter_of(ngrams.encoder).rules, ngrams.index.table),
        *(own.squares, own.starts, own.labels, own.values, own.intercepts),
    )
    examples = b"", np.empty(0, _INT64), np.empty(shape, _FLOAT32)
    run = partial(specialised(_score_text, *fixed, *examples), *fixed)

    def score(text: str) -> Array | None:
        data = text.encode()
        if len(data) > _LONGEST:
            return None
        room = folding.GROWTH * len(data) + 1
        work = np.empty(_WORDS_A_BYTE * room + features.LEAST_SLOTS, _INT64)
        sums = np.zeros(shape, _FLOAT32)
        return sums if run(data, work, sums) else None

    return score


@kernel
def _score_text(
    folds: Array,
    roles: Array,
    joining: Array,
    literals: Array,
    known: Array,
    squares: Array,
    starts: Array,
    labels: Array,
    values: Array,
    intercepts: Array,
    data: Array,
    work: Array,
    sums: Array,
) -> bool:
    """Fold, split, hash, number and score one text. `Ab` gives the sums that `ab` does.

    Returns whether `sums` holds the answer.
    """
    room = folding.GROWTH * len(data) + 1
    bounds, offsets, work = work[:2], work[2:4], work[4:]
    firsts, ends, stops = work[:room], work[room : 2 * room], work[2 * room : 3 * room]
    folded, rest = work[3 * room : 4 * room].view(np.uint8), work[4 * room :].view(np.uint32)
    found, slots = rest[: _BUCKETS_A_BYTE * room], rest[_BUCKETS_A_BYTE * room :]

    bounds[0], bounds[1], offsets[0] = 0, len(data), 0
    if not folding.fold_rows(data, bounds, folds, folded, offsets):
        return False
    offsets[1] = split_span(folded, 0, offsets[1], roles, joining, literals, firsts, ends, 0)
    features.hash_spans(folded, firsts, ends, offsets, found, stops)
    size = features.LEAST_SLOTS
    while size <= 2 * offsets[1]:
        size *= 2
    for slot in range(size):
        slots[slot] = 0
    features.merge_repeats(found, offsets, slots[:size])
    index.renumber(known, found[: offsets[1]], offsets)
    entries = found[: offsets[1]]
    weights.score_sparse(entries, offsets, squares, starts, labels, values, intercepts, sums)
    return len(entries) > 0

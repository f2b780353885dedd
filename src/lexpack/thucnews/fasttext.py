"""The names of the THUCNews scripts' `utils_fasttext.py`, with the same values bit for bit."""

from typing import Any

import numpy as np

from lexpack.errors import check_whole
from lexpack.runtime.buffers import Array
from lexpack.thucnews.iterator import DatasetIterater, build_iterator, get_time_dif
from lexpack.thucnews.rows import RowList
from lexpack.thucnews.vocab import build_vocab, is_by_word, load_counted
from lexpack.vocab.lexicon import PAD, UNK

__all__ = [
    "MAX_VOCAB_SIZE",
    "PAD",
    "UNK",
    "DatasetIterater",
    "build_dataset",
    "build_iterator",
    "build_vocab",
    "get_time_dif",
]

MAX_VOCAB_SIZE = 10_000


def build_dataset(
    config: Any,
    ues_word: bool | None = None,
    *,
    use_word: bool | None = None,
    check_vocab: bool = True,
) -> tuple[dict[str, int], RowList, RowList, RowList]:
    """As `lexpack.thucnews.build_dataset`, with rows of `(ids, label, length, bigram, trigram)`.

    The two hashes are below `config.n_gram_vocab`. As in the scripts, they read the one and two
    ids before each position, padding included, and not the position itself.
    """
    check_whole("config.n_gram_vocab", config.n_gram_vocab, 1)
    buckets, by_word = int(config.n_gram_vocab), is_by_word(ues_word, use_word)
    return load_counted(
        config, by_word, MAX_VOCAB_SIZE, check_vocab, lambda size: _Hashes(size, buckets)
    )


class _Hashes:
    """With `a` and `b` one and two ids back: 14918087·a, and 14918087·(18408749·b + a)."""

    def __init__(self, size: int, buckets: int) -> None:
        ids = np.arange(size, dtype=object)  # Python integers: the products overflow 64 bits.
        self._one_back = (ids * 14918087 % buckets).astype(np.int64)
        self._two_back = (ids * (14918087 * 18408749) % buckets).astype(np.int64)
        self._buckets = buckets

    def __call__(self, x: Array, lengths: Array) -> tuple[Array, ...]:
        bigram = np.zeros_like(x)
        bigram[:, 1:] = self._one_back.take(x)[:, :-1]
        trigram = bigram.copy()
        trigram[:, 2:] += self._two_back.take(x)[:, :-2]
        trigram -= self._buckets * (trigram >= self._buckets)
        return bigram, trigram

"""The names of the THUCNews scripts' `utils.py`, with the same values bit for bit.

`lexpack.thucnews.fasttext` replaces `utils_fasttext.py`, and `lexpack.thucnews.bert` the BERT
project's `utils.py`.
"""

from typing import Any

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
    """Return `(vocab, train, dev, test)`, each split a list of `(ids, label, length)`.

    Args:
        config: has `train_path`, `dev_path`, `test_path`, `vocab_path` and `pad_size`. A missing
            `vocab_path` is written; one that exists is used, and never changed.
        ues_word: split at ASCII spaces, and not into characters. The spelling is the scripts'.
        use_word: the same, as many copies of the scripts spell it.
        check_vocab: refuse a kept vocabulary that does not fit the data or the mode.
    """
    return load_counted(config, is_by_word(ues_word, use_word), MAX_VOCAB_SIZE, check_vocab)

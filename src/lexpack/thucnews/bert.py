"""The names of the BERT THUCNews scripts' `utils.py`, with the same values bit for bit."""

from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.characters import character_table
from lexpack.encoding.interned import IdMap, Interned, intern_strings, translate
from lexpack.encoding.pretrained import from_json
from lexpack.encoding.splitter import ALONE, SEPARATOR, Splitter
from lexpack.runtime.buffers import Array, Ragged, offsets_from
from lexpack.thucnews.files import read_splits
from lexpack.thucnews.iterator import DatasetIterater, build_iterator, get_time_dif
from lexpack.thucnews.rows import RowList, RowShape, pad_size_of, split_rows

__all__ = ["CLS", "PAD", "DatasetIterater", "build_dataset", "build_iterator", "get_time_dif"]

PAD, CLS = "[PAD]", "[CLS]"

_CHECKED_ROWS = 100


def build_dataset(config: Any) -> tuple[RowList, RowList, RowList]:
    """Return `(train, dev, test)`, each a list of `(ids, label, length, mask)`.

    The ids are those that `config.tokenizer` gives, after `[CLS]` and with no `[SEP]`; padding
    is 0. `config` also has `train_path`, `dev_path`, `test_path` and `pad_size`.
    """
    pad_size = pad_size_of(config)
    texts, labels = read_splits(config)
    ids = _encode(config.tokenizer, texts)
    return split_rows(ids, labels, RowShape(int(ids.values.max()) + 1, 0, pad_size, _mask))


def _mask(x: Array, lengths: Array) -> tuple[Array, ...]:
    return ((np.arange(x.shape[1]) < lengths[:, None]).astype(np.int64),)


def _encode(tokenizer: Any, texts: pa.Array) -> Ragged:
    head = tokenizer.convert_tokens_to_ids([CLS])

    def joined(pieces: Interned, table: IdMap) -> Ragged:
        return translate(Ragged(pieces.ids, pieces.offsets), table, np.uint32, head)

    if (shortcut := _by_pieces(tokenizer, texts)) is not None:
        ids = joined(*shortcut)
        # The scripts ship their tokenizer as source, which someone may have edited.
        sample = range(0, len(texts), max(len(texts) // _CHECKED_ROWS, 1))
        rows = (ids.values[ids.offsets[row] + 1 : ids.offsets[row + 1]].tolist() for row in sample)
        if list(rows) == [_ids(tokenizer, texts[row].as_py()) for row in sample]:
            return ids
    whole = intern_strings(texts)
    return joined(whole, _asked(tokenizer, whole.types))


def _by_pieces(tokenizer: Any, texts: pa.Array) -> tuple[Interned, IdMap] | None:
    """Encode each distinct piece once, if this kind of tokenizer is known to split there."""
    package = type(tokenizer).__module__.split(".")
    if {"tokenize", "convert_tokens_to_ids"} & set(getattr(tokenizer, "__dict__", ())):
        return None
    is_original = any(part.startswith("pytorch_pretrained") for part in package)
    if is_original and hasattr(tokenizer, "basic_tokenizer"):
        pieces = Splitter(character_table(("4E00-9FFF", ALONE), ("20", SEPARATOR))).split(texts)
        return pieces, _asked(tokenizer, pieces.types)
    is_backed = package[0] == "transformers" and hasattr(tokenizer, "backend_tokenizer")
    if not is_backed or getattr(tokenizer, "split_special_tokens", False):
        return None
    try:
        definition = tokenizer.backend_tokenizer.to_str()
    except Exception:  # The library raises nothing more specific for a part written in Python.
        return None
    pretrained = from_json(definition)
    return None if pretrained.compiled is None else pretrained.split(texts)


def _ids(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text)))


def _asked(tokenizer: Any, texts: pa.Array) -> Ragged:
    rows = [_ids(tokenizer, text) for text in texts.to_pylist()]
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return Ragged(np.fromiter(chain.from_iterable(rows), np.uint32), offsets_from(lengths))

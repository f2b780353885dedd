"""The final ids of a text field whose tokenizer brings its own vocabulary."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from lexpack.encoding.fields import Text, pair_name
from lexpack.encoding.interned import take_rows, translate
from lexpack.encoding.pretrained import Pretrained
from lexpack.runtime.buffers import Array, Ragged, stacked

PAIR_PARTS = ("text", "pair")


def pairs_of(firsts: pa.Array, seconds: pa.Array) -> pa.Array:
    """Join two arrays of texts into one of pairs, which is what a field with `pair` reads."""
    return pa.StructArray.from_arrays([firsts, seconds], PAIR_PARTS)


def texts_of(name: str, field: Text, columns: Mapping[str, pa.Array]) -> pa.Array:
    """Return what a field reads, given the column of each request."""
    return (
        columns[name] if field.pair is None else pairs_of(columns[name], columns[pair_name(name)])
    )


def is_pairs(texts: pa.Array) -> bool:
    return bool(pa.types.is_struct(texts.type))


def sequences(field: Text, texts: pa.Array, dtype: DTypeLike) -> tuple[Ragged, Array | None]:
    """Return each row's ids, special ones included, and for pairs the length of each first text."""
    head, middle, tail, _ = field.template
    if field.pair is None:
        return _encoded(field, texts, dtype, head, tail), None
    firsts = _encoded(field, texts.field(0), dtype, head, middle)
    seconds = _encoded(field, texts.field(1), dtype, (), tail)
    order = np.arange(2 * len(texts)).reshape(2, -1).T.ravel()
    ids, offsets = take_rows(stacked(firsts, seconds), order)
    return Ragged(ids, offsets[::2].copy()), np.diff(firsts.offsets) - len(head + middle)


def _encoded(
    field: Text, texts: pa.Array, dtype: DTypeLike, head: tuple[int, ...], tail: tuple[int, ...]
) -> Ragged:
    tokenizer = field.loaded
    assert isinstance(tokenizer, Pretrained)
    pieces, table = tokenizer.split_words(texts) if field.by_word else tokenizer.split(texts)
    return translate(Ragged(pieces.ids, pieces.offsets), table, dtype, head, tail)

"""From a field's strings to its columns: first provisional ids, and then final ids.

Building and serving both go through these steps, so they cannot disagree.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.encoding.fields import Field, Text
from lexpack.encoding.interned import Interned, intern_strings, take_rows, translate
from lexpack.encoding.pretrained import Pretrained
from lexpack.encoding.sequences import sequences
from lexpack.encoding.tokenizers import Tokenizer
from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Array, Ragged, list_array, narrowest, number_array
from lexpack.schema import Column
from lexpack.vocab.lexicon import Lexicon


class Numbering(NamedTuple):
    """The final ids of a column's types, and those that open and close each row."""

    table: Array
    head: Sequence[int] = ()
    tail: Sequence[int] = ()


def scan(field: Field, strings: pa.Array) -> tuple[Interned, ...]:
    """Return the pieces of each of a field's columns. Those of characters have a row a token.

    A pretrained tokenizer needs no vocabulary, so its ids are final, and have no types.
    """
    if not isinstance(field, Text):
        return (intern_strings(strings),)
    if isinstance(field.loaded, Pretrained):
        ids, firsts = sequences(field, strings, narrowest(len(field.loaded.lexicon)))
        pairs = [] if firsts is None else [Interned(firsts.astype(np.uint32), ids.offsets, None)]
        return Interned(*ids, None), *pairs
    tokens = field.loaded.tokenize(strings)
    if not field.characters:
        return (field.loaded.normalise(tokens),)
    spellings = Tokenizer("char").tokenize(tokens.types)
    characters = Interned(*take_rows(Ragged(*spellings[:2]), tokens.ids), spellings.types)
    return field.loaded.normalise(tokens), characters


def finish(
    column: Column, provisional: Mapping[str, Ragged], numbering: Numbering | None
) -> pa.Array:
    """Return one column as the shards hold it, given the provisional ids of every column.

    `numbering` is None for ids that are final already.
    """
    rows = provisional[column.name]
    if numbering is not None:
        table, head, tail = numbering
        if column.kind == "tags":
            table = np.append(table, column.pad_id)  # For pieces that have no tag.
        rows = translate(rows, table, narrowest(column.size), head, tail)
    if column.is_scalar:
        return number_array(rows.values)
    if column.kind == "labels":
        rows = _distinct(rows, column.size)
    if column.kind != "characters" or column.follows is None:
        return list_array(number_array(rows.values), rows.offsets)
    # Start and end tokens have no characters, so each gets an empty list.
    tokens = provisional[column.follows].offsets
    added = np.concatenate([tokens[:-1].repeat(column.head), tokens[1:].repeat(column.tail)])
    spelled = list_array(
        number_array(rows.values), np.insert(rows.offsets, added, rows.offsets[added])
    )
    return list_array(spelled, tokens + np.arange(len(tokens)) * (column.head + column.tail))


def _distinct(rows: Ragged, size: int) -> Ragged:
    """Sort each row and drop its repeats."""
    bases = np.arange(len(rows.offsets)) * max(size, 1)
    keys = np.sort(bases[:-1].repeat(np.diff(rows.offsets)) + rows.values)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return Ragged((keys % max(size, 1)).astype(rows.values.dtype), np.searchsorted(keys, bases))


class Numberer:
    """Gives the types of one column of a text field their ids in a counted vocabulary.

    Text that spells the padding token, or a start or end token, is unknown.

    Attributes:
        head: the ids that open each row.
        tail: the ids that close it.
        interner: the lexicon's tokens.
        final: what each of the interner's ids stands for in text, then the unknown id, so that
            its -1 for an absent token is an index too. Without an unknown id, that last one is -1.
    """

    def __init__(self, field: Text, column: Column, lexicon: Lexicon) -> None:
        self.head, self.tail = field.ends_in(lexicon) if column.kind == "tokens" else ((), ())
        self.interner = lexicon.interner
        self.final = np.arange(len(lexicon) + 1)
        reserved = [
            each for each in (*self.head, *self.tail, lexicon.pad_id, -1) if each is not None
        ]
        self.final[reserved] = -1 if lexicon.unk_id is None else lexicon.unk_id

    def __call__(self, types: pa.Array) -> Numbering:
        ids = self.final[self.interner.find_strings(types)]
        if len(ids) and ids.min() < 0:
            raise InputError(
                f"The vocabulary has no id for {quote(types[int(ids.argmin())].as_py())}, and no "
                "unknown token to stand for it. Use a vocabulary that has one."
            )
        return Numbering(ids.astype(np.uint32), self.head, self.tail)

"""From a field's strings to its columns: first provisional ids, and then final ids.

Building and serving both go through these steps, so they cannot disagree.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.encoding.fields import Field, Text
from lexpack.encoding.interned import IdMap, Interned, intern_strings, take_rows, translate
from lexpack.encoding.pretrained import Pretrained
from lexpack.encoding.tokenizers import Tokenizer
from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Ragged, list_array, narrowest, number_array
from lexpack.schema import Column
from lexpack.vocab.lexicon import Lexicon


class Numbering(NamedTuple):
    """The final ids of a column's types, and those that open and close each row."""

    table: IdMap
    head: Sequence[int] = ()
    tail: Sequence[int] = ()


def scan(field: Field, strings: pa.Array) -> tuple[Interned, ...]:
    """Return the pieces of each of a field's columns. Those of characters have a row a token."""
    if not isinstance(field, Text):
        return (intern_strings(strings),)
    tokens = field.loaded.tokenize(strings)
    if not field.characters:
        return (field.loaded.normalise(tokens),)
    spellings = Tokenizer("char").tokenize(tokens.types)
    characters = Interned(*take_rows(Ragged(*spellings[:2]), tokens.ids), spellings.types)
    return field.loaded.normalise(tokens), characters


def finish(column: Column, provisional: Mapping[str, Ragged], numbering: Numbering) -> pa.Array:
    """Return one column as the shards hold it, given the provisional ids of every column."""
    rows = translate(
        provisional[column.name], numbering.table, narrowest(column.size), *numbering[1:]
    )
    if column.kind == "label":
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


def ends_of(field: Text, lexicon: Lexicon) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the ids that open each row of a field, and those that close it."""
    if isinstance(field.loaded, Pretrained):
        return field.loaded.head, field.loaded.tail
    for token in (*field.start, *field.end):
        if token not in lexicon:
            raise InputError(f"The vocabulary lacks the start or end token {quote(token)}.")
    return tuple(lexicon[t] for t in field.start), tuple(lexicon[t] for t in field.end)


class Numberer:
    """Gives the types of one column of a text field their ids.

    Text that spells the padding token, or a start or end token, is unknown.

    Attributes:
        head: the ids that open each row.
        tail: the ids that close it.
        interner: the lexicon's tokens. A pretrained tokenizer needs neither this nor `final`.
        final: what each of the interner's ids stands for in text, then the unknown id, so that
            its -1 for an absent token is an index too. Without an unknown id, that last one is -1.
    """

    def __init__(self, field: Text, column: Column, lexicon: Lexicon) -> None:
        if column.kind == "characters":
            field = Text(tokenizer=Tokenizer("char"))
        self.tokenizer = field.loaded
        self.head, self.tail = ends_of(field, lexicon)
        if isinstance(self.tokenizer, Pretrained):
            return
        self.interner = lexicon.interner
        self.final = np.arange(len(lexicon) + 1)
        reserved = [
            each for each in (*self.head, *self.tail, lexicon.pad_id, -1) if each is not None
        ]
        self.final[reserved] = -1 if lexicon.unk_id is None else lexicon.unk_id

    def __call__(self, types: pa.Array) -> Numbering:
        if isinstance(self.tokenizer, Pretrained):
            return Numbering(self.tokenizer.table(types), self.head, self.tail)
        ids = self.final[self.interner.find_strings(types)]
        if len(ids) and ids.min() < 0:
            raise InputError(
                f"The vocabulary has no id for {quote(types[int(ids.argmin())].as_py())}, and no "
                "unknown token to stand for it. Use a vocabulary that has one."
            )
        return Numbering(ids.astype(np.uint32), self.head, self.tail)

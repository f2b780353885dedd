"""A field's two steps: strings to provisional ids, and those to a column of final ids.

Building and serving both go through these, so they cannot disagree.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.batching.columns import Column
from lexpack.encoding.fields import Field, Text
from lexpack.encoding.pieces import Pieces, Table, pieces_of, take_rows, translate
from lexpack.encoding.tokenizers import Tokenizer
from lexpack.runtime.buffers import Ragged, list_array, narrowest, number_array


class Numbering(NamedTuple):
    """The final ids of a column's types, and those that open and close each row."""

    table: Table
    head: Sequence[int] = ()
    tail: Sequence[int] = ()


def scan(field: Field, strings: pa.Array) -> tuple[Pieces, ...]:
    """Return the pieces of each of a field's columns. Those of characters have a row a token."""
    if not isinstance(field, Text):
        return (pieces_of(strings),)
    tokens = field.loaded.cut(strings)
    if not field.characters:
        return (field.loaded.normalise(tokens),)
    spellings = Tokenizer("char").cut(tokens.types)
    characters = Pieces(*take_rows(Ragged(*spellings[:2]), tokens.ids), spellings.types)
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

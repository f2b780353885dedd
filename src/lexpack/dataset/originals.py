"""The texts of a split as its source has them. Models read these; a stored dataset has only ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from lexpack.encoding.sequences import is_pairs, pairs_of
from lexpack.runtime.buffers import (
    Array,
    list_array,
    list_parts,
    number_array,
    offsets_from,
    string_array,
    string_bytes,
    strings_of,
)
from lexpack.sources.source import Origin
from lexpack.sources.table import Kept
from lexpack.sources.values import is_list

_NUMBERED = re.compile(r"(.*), (?:line|row|item) (\d+)", re.DOTALL)


@dataclass(frozen=True)
class _Joined:
    """The origin of several blocks' rows, end to end."""

    origins: Sequence[Origin]
    starts: Array

    def locate(self, row: int) -> str:
        block = int(np.searchsorted(self.starts, row, "right")) - 1
        return self.origins[block].locate(row - int(self.starts[block]))


@dataclass(frozen=True)
class Originals:
    """Each row's string, list of tokens or pair, and where the row came from."""

    texts: pa.Array
    origin: Origin

    @classmethod
    def join(cls, blocks: Sequence[Originals]) -> Self:
        starts = offsets_from(np.array([len(each.texts) for each in blocks], np.int64))
        origin = _Joined([each.origin for each in blocks], starts)
        for block in blocks:  # Count the lines above each block now, before the file can change.
            if len(block.texts):
                block.origin.locate(0)
        return cls(joined_texts([each.texts for each in blocks]), origin)

    def take(self, rows: Array) -> Originals:
        return Originals(self.texts.take(number_array(rows)), Kept(self.origin, rows))

    def place(self, row: int) -> tuple[str, int | None]:
        """Return a row's file, and its line there or, in a table without lines, its number."""
        described = self.origin.locate(row)
        match = _NUMBERED.fullmatch(described)
        return (match[1], int(match[2])) if match else (described, None)


def joined_texts(blocks: Sequence[pa.Array]) -> pa.Array:
    """Copy arrays of strings, or of lists of them, into one."""
    filled = [_with_large_strings(each) for each in blocks if len(each)]
    return pa.concat_arrays(filled) if filled else strings_of([])


def _with_large_strings(texts: pa.Array) -> pa.Array:
    if is_pairs(texts):
        return pairs_of(*map(_with_large_strings, texts.flatten()))
    if not is_list(texts.type):
        return string_array(*string_bytes(texts))
    tokens, offsets = list_parts(texts)
    return list_array(_with_large_strings(tokens), offsets)

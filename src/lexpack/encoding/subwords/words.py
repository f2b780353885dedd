"""Splitting text at the places where a tokenizer is certain to split it.

The ids of a text are then those of its pieces, end to end. A piece may still be several of the
tokenizer's own words. Finding those takes longer, so it is done for distinct pieces only.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import Interned
from lexpack.encoding.splitter import byte_ranges, in_ranges, within
from lexpack.encoding.stretches import intern_spans
from lexpack.encoding.subwords.classes import SPACE, kinds
from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import WINDOW, bytes_between, inline, kernel, trailing_zeros
from lexpack.runtime.spans import code_point_at, start_of_character

_ONE, _LAST = np.uint64(1), np.uint64(WINDOW - 1)


class WordSplitter:
    """Splits before each space that follows a character other than whitespace.

    Args:
        added: the added tokens. None may have such a space.
        after_letters: also split between an ASCII letter and ASCII punctuation, unless an added
            token has that punctuation after a letter.
    """

    def __init__(self, added: Collection[str], *, after_letters: bool) -> None:
        splits = np.array([after_letters and not chr(byte).isalpha() for byte in range(128)])
        for token in added:
            splits[list(map(ord, re.findall(r"(?<=[A-Za-z])[\0-\x7f]", token)))] = False
        self._rules = kinds(), byte_ranges(splits)

    def split(self, texts: pa.Array) -> Interned:
        """Split and intern an Arrow array of valid strings."""
        return intern_spans(texts, _split_rows, self._rules)


@inline
def _follows_whitespace(data: Any, position: int, kinds: Any) -> Any:
    return kinds[code_point_at(data, start_of_character(data, position - 1))[0]] == SPACE


@kernel
def _split_rows(
    data: Array,
    bounds: Array,
    kinds: Array,
    punctuation: Array,
    starts: Array,
    ends: Array,
    offsets: Array,
) -> None:
    """Write the span of every piece, and the offsets of each row's pieces.

    `Hi,  you` gives `Hi`, `,` and `  you`. Each mask has a bit for each byte of a window, so only
    a space after a character beyond ASCII needs any decoding.
    """
    count = 0
    for row in range(len(bounds) - 1):
        start, end = bounds[row], bounds[row + 1]
        letters = visible = wide = np.uint64(0)
        for base in range(start, end, WINDOW):
            carried = letters >> _LAST, visible >> _LAST, wide >> _LAST
            letters = bytes_between(data, base, 0x41, 0x5A) | bytes_between(data, base, 0x61, 0x7A)
            visible = bytes_between(data, base, 0x21, 0x7E)
            wide = bytes_between(data, base, 0x80, 0xBF)
            spaces = bytes_between(data, base, 0x20, 0x20) & within(base, end)
            splits = (letters << _ONE | carried[0]) & in_ranges(data, base, punctuation)
            splits = splits & within(base, end) | (visible << _ONE | carried[1]) & spaces
            unsure = (wide << _ONE | carried[2]) & spaces
            while unsure:
                if not _follows_whitespace(data, base + trailing_zeros(unsure), kinds):
                    splits |= unsure & ~(unsure - _ONE)
                unsure &= unsure - _ONE
            while splits:
                position = base + trailing_zeros(splits)
                starts[np.uint64(count)], ends[np.uint64(count)] = start, position
                start, count, splits = position, count + 1, splits & (splits - _ONE)
        starts[np.uint64(count)], ends[np.uint64(count)] = start, end
        count += start < end
        offsets[row + 1] = offsets[0] + count

"""The Unicode classes that pretrained tokenizers depend on, and the text that they leave in doubt.

`classes.json` holds these classes of Unicode 14:

    letters, numbers, whitespace: what a split pattern means by its escapes for them.
    unassigned: a later Unicode may give these any class.
    not_nfc: NFC may change, move or compose these.
    extenders: marks, format characters and the like, which may share a grapheme with a neighbour.

A piece that depends on a character in doubt is left to the `tokenizers` library. So the ids do not
depend on which Unicode that library was built with.
"""

import functools
import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from lexpack.encoding.characters import character_table
from lexpack.runtime.buffers import Array, pooled, string_bytes
from lexpack.runtime.jit import WINDOW, bytes_between, kernel, trailing_zeros
from lexpack.runtime.spans import code_point_at, start_of_character

OTHER, LETTER, NUMBER, SPACE = range(4)
_LONGEST_PAIR = 8  # The bytes of any two characters.


@functools.cache
def _ranges() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("classes.json").read_bytes()))


def kinds() -> Array:
    """Return `OTHER`, `LETTER`, `NUMBER` or `SPACE` for each code point."""
    named = {"letters": LETTER, "numbers": NUMBER, "whitespace": SPACE}
    return character_table(*((_ranges()[name], kind) for name, kind in named.items()))


def characters_in(*names: str, also: str = "") -> Array:
    """Return 1 for each code point in these classes, or in the ranges `also`."""
    return character_table(*((_ranges()[name], 1) for name in names), (also, 1))


def holding(texts: pa.Array, characters: Array, longest_pair: int = _LONGEST_PAIR) -> Array:
    """Return the positions of the texts that have one of `characters`.

    One counts only if it and the character before it take at most `longest_pair` bytes. Of ASCII,
    only a carriage return is looked at.
    """
    data, bounds = string_bytes(texts)
    found = pooled(int(bounds[-1] - bounds[0]), np.int64)
    count = _find(data[: bounds[-1]], bounds[0], characters, longest_pair, found)
    return np.unique(np.searchsorted(bounds, found[:count], "right") - 1)


@kernel
def _find(data: Array, start: int, characters: Array, longest_pair: int, found: Array) -> int:
    """Write where `characters` are, and return how many: if those have `é`, `aéb` gives [1]."""
    count = 0
    for base in range(start, len(data), WINDOW):
        left = bytes_between(data, base, 0xC0, 0xFF) | bytes_between(data, base, 0x0D, 0x0D)
        while left:
            position = base + trailing_zeros(left)
            left &= left - np.uint64(1)
            code, width = code_point_at(data, position)
            if characters[code]:
                before = start_of_character(data, position - 1) if position > start else start
                found[count] = position
                count += position + width - before <= longest_pair
    return count

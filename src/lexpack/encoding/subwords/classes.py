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
from lexpack.runtime.buffers import Array, string_bytes
from lexpack.runtime.jit import kernel
from lexpack.runtime.spans import code_point_at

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

    One counts only if it and the character before it take at most `longest_pair` bytes.
    """
    found = np.zeros(len(texts), np.bool_)
    _mark_holders(*string_bytes(texts), characters, longest_pair, found)
    return np.flatnonzero(found)


@kernel
def _mark_holders(
    data: Array, bounds: Array, characters: Array, longest_pair: int, found: Array
) -> None:
    """Mark texts: if `characters` has only `b`, the texts `ab` and `a` give [True, False]."""
    for text in range(len(found)):
        position, before, is_found = bounds[text], 0, False
        while position < bounds[text + 1]:
            code, width = code_point_at(data, position)
            is_found |= (characters[code] != 0) & (before + width <= longest_pair)
            position, before = position + width, width
        found[text] = is_found

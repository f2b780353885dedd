"""Which characters separate, stand alone and change case.

The classes are data, not calls into `unicodedata`, whose answers change with the Python version.
`characters.json` holds those of Unicode 15.1, and each stored encoder keeps a copy of its own.
"""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lexpack.runtime.buffers import Array, read_only
from lexpack.runtime.intrinsics import CODE_POINTS

_RANGES = re.compile(r"(?:[0-9A-F]{1,6}(?:-[0-9A-F]{1,6})?(?: |\Z))*")


@dataclass(frozen=True)
class Characters:
    """Character classes, each as hexadecimal code points and ranges: `9-D 20 85`.

    Attributes:
        unicode: the version of Unicode that they come from.
        whitespace: what `str.split` separates at.
        punctuation: general category P, and the ASCII symbols.
        cjk: ideographs, kana and bopomofo, which are written without spaces.
        cased: the letters that decide whether a sigma ends a word.
        case_ignorable: what is passed over in deciding that.
        capitals: every character that lower-casing changes, as text.
        lowered: what each of those becomes.
    """

    unicode: str
    whitespace: str
    punctuation: str
    cjk: str
    cased: str
    case_ignorable: str
    capitals: str
    lowered: str

    def __post_init__(self) -> None:
        classes = self.whitespace, self.punctuation, self.cjk, self.cased, self.case_ignorable
        if not all(map(_RANGES.fullmatch, classes)) or len(self.capitals) != len(self.lowered):
            raise ValueError("its character classes are malformed")
        (self.unicode + self.capitals + self.lowered).encode()  # They must be valid text.


@functools.cache
def packaged_characters() -> Characters:
    """Return the classes that new builds use."""
    return Characters(**json.loads(Path(__file__).with_name("characters.json").read_bytes()))


@functools.lru_cache(maxsize=16)
def character_table(*classes: tuple[str, int]) -> Array:
    """Return a byte for each code point: the value of the last (ranges, value) to name it, or 0."""
    table = np.zeros(CODE_POINTS, np.uint8)
    for ranges, value in classes:
        for each in ranges.split():
            first, _, last = each.partition("-")
            table[int(first, 16) : int(last or first, 16) + 1] = value
    return read_only(table)

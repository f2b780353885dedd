"""Unicode's character classes, and lower-casing by them as `str.lower` does.

The classes are data, not calls into `unicodedata`, whose answers change with the Python version.
`characters.json` holds those of Unicode 15.1, and each stored encoder keeps a copy of its own.
"""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.runtime.buffers import Array, code_points, read_only, string_array, string_bytes
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.spans import CODE_POINTS, append_code_point, code_point_at

_RANGES = re.compile(r"(?:[0-9A-F]{1,6}(?:-[0-9A-F]{1,6})?(?: |\Z))*")

_CASED, _IGNORABLE = 1, 2
_SIGMA, _FINAL_SIGMA = ord("Σ"), ord("ς")
_DOTTED_I, _DOT_ABOVE = ord("İ"), 0x307

# The most bytes that one byte can become.
GROWTH = 4


@dataclass(frozen=True)
class Characters:
    """Character classes, each as hexadecimal code points and ranges: `9-D 20 85`.

    Attributes:
        unicode: the version of Unicode that they come from.
        whitespace: what `str.split` separates at.
        punctuation: general category P, and the ASCII symbols.
        cjk: the scripts that are written without spaces: ideographs, kana, bopomofo, Thai, Lao,
            Khmer and Burmese.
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


@functools.lru_cache(maxsize=4)
def case_table(characters: Characters) -> Array:
    """Return for each code point what lower-casing adds to it, above two bits for its class."""
    classes = (characters.cased, _CASED), (characters.case_ignorable, _IGNORABLE)
    table = np.zeros(CODE_POINTS, np.int32)
    classed = character_table(*classes)
    np.copyto(table, classed, where=classed != 0)
    capitals, lowered = code_points(characters.capitals), code_points(characters.lowered)
    table[capitals] = (lowered - capitals) << 2 | classed[capitals]
    return read_only(table)


def lower(strings: pa.Array, characters: Characters) -> pa.Array:
    """Lower-case each string of an Arrow array."""
    data, offsets = string_bytes(strings)
    out = np.empty(GROWTH * (offsets[-1] - offsets[0]), np.uint8)
    out_offsets = np.zeros(len(offsets), np.int64)
    _lower_all(data, offsets, case_table(characters), out, out_offsets)
    return string_array(out[: out_offsets[-1]], out_offsets)


@inline
def _cased_follows(data: Any, position: int, end: int, cases: Any) -> bool:
    while position < end:
        code, width = code_point_at(data, position)
        if not cases[code] & _IGNORABLE:
            return bool(cases[code] & _CASED)
        position += width
    return False


@inline
def lower_span(data: Any, position: int, end: int, cases: Any, out: Any, used: int) -> int:
    """Write `data[position:end]` in lower case at `out[used:]`, and return where it ends."""
    after_cased = False
    while position < end:
        code, width = code_point_at(data, position)
        position += width
        lowered = np.int64(code) + (cases[code] >> 2)
        if code == _SIGMA and after_cased and not _cased_follows(data, position, end, cases):
            lowered = _FINAL_SIGMA
        used = append_code_point(lowered, out, used)
        if code == _DOTTED_I:
            used = append_code_point(_DOT_ABOVE, out, used)
        if not cases[code] & _IGNORABLE:
            after_cased = bool(cases[code] & _CASED)
    return used


@kernel
def _lower_all(data: Array, offsets: Array, cases: Array, out: Array, out_offsets: Array) -> None:
    """Lower-case each string: `Éa` and `ΑΣ` give `éa` and `ας`."""
    for index in range(len(offsets) - 1):
        start, end = offsets[index], offsets[index + 1]
        out_offsets[index + 1] = lower_span(data, start, end, cases, out, out_offsets[index])

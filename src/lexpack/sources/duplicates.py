"""A hash that is equal for texts which a model may be unable to tell apart.

The default model folds case, drops whitespace, and counts each feature once, so it sees no
difference between `Good!!!` and `good !!!!`. The hash is of the set of a text's runs of three
characters, after it has been folded: Unicode's case folding and compatibility decomposition,
without spaces and invisible characters. Only characters that are newer than a Python's Unicode
tables can fold differently under another Python.
"""

import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.runtime.buffers import Array, list_parts, read_only, string_bytes
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.spans import CODE_POINTS, code_point_at, mix
from lexpack.sources.values import is_list

_CODE_BITS = 21
_SLOT_BITS = 16
_EDGE = np.uint64(2**_CODE_BITS - 1)
_IS_KNOWN = np.uint64(2**63)
_IGNORED = ("Zs", "Zl", "Zp", "Cc", "Cf")
# What each code point folds to: up to three others, under `_IS_KNOWN`. It is filled as needed.
_folded = np.zeros(CODE_POINTS, np.uint64)


def hash_texts(texts: pa.Array, salts: Array) -> Array:
    """Return a uint64 for each string or list of tokens, which also depends on the row's salt."""
    items, starts = list_parts(texts) if is_list(texts.type) else (texts, None)
    data, offsets = string_bytes(items)
    offsets = offsets if starts is None else read_only(offsets[starts])
    hashes, is_unknown = np.empty_like(salts), np.zeros(CODE_POINTS, np.bool_)
    while True:
        last_rows = np.full(2**_SLOT_BITS, -1, np.int32)
        if _hash_texts(data, offsets, _folded, is_unknown, last_rows, salts, hashes):
            return hashes
        for code in np.flatnonzero(is_unknown).tolist():
            _folded[code] = _fold(chr(code))


def _fold(character: str) -> int:
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    kept = [ord(each) for each in text if unicodedata.category(each) not in _IGNORED]
    return sum(code << _CODE_BITS * at for at, code in enumerate(kept[:3])) | int(_IS_KNOWN)


@inline
def _push(window: Any, code: Any) -> Any:
    return (window << np.uint64(_CODE_BITS) | code) & ~_IS_KNOWN


@inline
def _value_once(window: Any, row: int, last_rows: Array) -> Any:
    """Return a value for three characters, or 0 if this row has had them already."""
    slot = mix(window) >> np.uint64(64 - _SLOT_BITS)
    is_new = last_rows[slot] != row
    last_rows[slot] = row
    return mix(slot + _EDGE) * np.uint64(is_new)


@kernel
def _hash_texts(
    data: Array,
    offsets: Array,
    folded: Array,
    is_unknown: Array,
    last_rows: Array,
    salts: Array,
    hashes: Array,
) -> bool:
    """Hash `aaaa` as the sum of values for `^^a`, `^aa`, `aaa`, `aa$` and `a$$`.

    It returns False if it met a code point that `folded` lacks, and marks those in `is_unknown`.
    """
    is_done = True
    for row in range(len(hashes)):
        total, window = np.uint64(0), _push(_EDGE, _EDGE)
        position = offsets[row]
        while position < offsets[row + 1]:
            code, width = code_point_at(data, position)
            position += width
            codes = folded[code]
            if not codes:
                is_unknown[code], is_done = True, False
            codes &= ~_IS_KNOWN
            while codes:
                window = _push(window, codes & _EDGE)
                total += _value_once(window, row, last_rows)
                codes >>= np.uint64(_CODE_BITS)
        for _ in range(2):
            window = _push(window, _EDGE)
            total += _value_once(window, row, last_rows)
        hashes[row] = mix(mix(salts[row]) + total)
    return is_done

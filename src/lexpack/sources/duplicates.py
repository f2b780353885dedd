"""A hash that is equal for texts which a model may be unable to tell apart.

The default model folds its texts and drops whitespace, so it sees little difference between
`Good!!!` and `good !!!!`. The hash is of the set of a text's runs of three characters, once it is
folded and has no spaces.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.runtime.buffers import Array, Ragged, list_parts, read_only, string_bytes
from lexpack.runtime.folding import CODE_BITS, CODE_MASK, IS_KNOWN, with_table
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.spans import code_point_at, mix
from lexpack.sources.values import is_list

_SLOT_BITS = 16
_EDGE = CODE_MASK
_SPACE = np.uint64(ord(" "))


def hash_texts(texts: pa.Array, salts: Array) -> Array:
    """Return a uint64 for each string or list of tokens, which also depends on the row's salt."""
    items, starts = list_parts(texts) if is_list(texts.type) else (texts, None)
    data, offsets = string_bytes(items)
    rows = Ragged(data, offsets if starts is None else read_only(offsets[starts]))
    hashes = np.empty_like(salts)

    def attempt(table: Array) -> bool:
        return _hash_texts(*rows, table, np.full(2**_SLOT_BITS, -1, np.int32), salts, hashes)

    with_table(rows, attempt)
    return hashes


@inline
def _push(window: Any, code: Any) -> Any:
    return (window << CODE_BITS | code) & ~IS_KNOWN


@inline
def _value_once(window: Any, row: int, last_rows: Array) -> Any:
    """Return a value for three characters, or 0 if this row has had them already."""
    slot = mix(window) >> np.uint64(64 - _SLOT_BITS)
    is_new = last_rows[slot] != row
    last_rows[slot] = row
    return mix(slot + _EDGE) * np.uint64(is_new)


@kernel
def _hash_texts(
    data: Array, offsets: Array, table: Array, last_rows: Array, salts: Array, hashes: Array
) -> bool:
    """Hash `aaaa` as the sum of values for `^^a`, `^aa`, `aaa`, `aa$` and `a$$`."""
    for row in range(len(hashes)):
        total, window = np.uint64(0), _push(_EDGE, _EDGE)
        position = offsets[row]
        while position < offsets[row + 1]:
            code, width = code_point_at(data, position)
            position += width
            if not table[code]:
                return False
            codes = table[code] & ~IS_KNOWN
            while codes and codes != _SPACE:
                window = _push(window, codes & CODE_MASK)
                total += _value_once(window, row, last_rows)
                codes >>= CODE_BITS
        for _ in range(2):
            window = _push(window, _EDGE)
            total += _value_once(window, row, last_rows)
        hashes[row] = mix(mix(salts[row]) + total)
    return True

"""SentencePiece's normaliser, which `tokenizer.json` calls `Precompiled`.

Its `precompiled_charsmap` is the size of a trie in 4 bytes, that trie, and then the replacements,
each ended by a zero byte. The trie is a double array in the layout of darts-clone.
"""

import base64
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.subwords.classes import characters_in, holding
from lexpack.runtime.buffers import Array, pooled, string_array, string_bytes
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.spans import COPY_SPARE, code_point_at, copy_span

# The library looks up a whole grapheme if it has at most this many bytes, and else each character.
_LONGEST_GRAPHEME = 5
_LABEL, _HAS_LEAF, _VALUE = 1 << 31 | 0xFF, 1 << 8, 2**31 - 1


class Charsmap:
    """Replaces single characters, such as `，` by `,`."""

    def __init__(self, encoded: str) -> None:
        stored = base64.b64decode(encoded)
        size = int.from_bytes(stored[:4], "little")
        self._trie = np.frombuffer(stored, "<u4", size // 4, 4).copy()
        replacements = stored[4 + size :].decode().encode()
        self._replacements = np.frombuffer(replacements + b"\0", np.uint8)
        # The bytes that begin a character which has a replacement.
        root, each = int(self._trie[0]), np.arange(256)
        children = self._trie.take((root >> 10 << (root >> 6 & 8)) ^ each, mode="clip")
        is_whole = (children & _HAS_LEAF > 0) & (each < 0x80)
        self._may_change = (children & _LABEL == each) & (is_whole | (each >= 0xC0))
        self._longest = max(4, *map(len, replacements.split(b"\0")))

    def doubtful(self, texts: pa.Array) -> Array:
        """Return the positions of the texts in which several characters may be replaced as one."""
        return holding(texts, characters_in("extenders", "unassigned"), _LONGEST_GRAPHEME)

    def __call__(self, texts: pa.Array) -> pa.Array:
        data, bounds = string_bytes(texts)
        offsets, size = np.zeros(len(bounds), np.int64), int(bounds[-1] - bounds[0])
        for growth in (2, self._longest):
            out = pooled(growth * size + self._longest + COPY_SPARE, np.uint8)
            if _replace_all(
                data,
                bounds,
                self._may_change,
                self._trie,
                self._replacements,
                growth * size,
                out,
                offsets,
            ):
                break
        return string_array(out[: offsets[-1]], offsets)


@inline
def _offset(unit: Any) -> Any:
    return unit >> 10 << (unit >> 6 & 8)


@inline
def _replacement(data: Any, start: int, end: int, trie: Any) -> int:
    """Return where the replacement of `data[start:end]` begins, or -1 if it has none."""
    unit = np.int64(trie[0])
    node = _offset(unit)
    for position in range(start, end):
        byte = np.int64(data[np.uint64(position)])
        node ^= byte
        if node >= len(trie) or not byte:
            return -1
        unit = np.int64(trie[np.uint64(node)])
        if unit & _LABEL != byte:
            return -1
        node ^= _offset(unit)
    return int(trie[node] & _VALUE) if unit & _HAS_LEAF and node < len(trie) else -1


@kernel
def _replace_all(
    data: Array,
    bounds: Array,
    may_change: Array,
    trie: Array,
    replacements: Array,
    room: int,
    out: Array,
    ends: Array,
) -> bool:
    """Normalise each text: `ａ，` gives `a,`. Return whether all fitted into `room` bytes."""
    used = 0
    for text in range(len(bounds) - 1):
        position = bounds[text]
        while position < bounds[text + 1]:
            if used > room:
                return False
            if not may_change[data[np.uint64(position)]]:
                out[np.uint64(used)] = data[np.uint64(position)]
                used, position = used + 1, position + 1
                continue
            after = position + code_point_at(data, position)[1]
            source = _replacement(data, position, after, trie)
            # A damaged trie may point anywhere, and later kernels rely on valid UTF-8.
            if 0 <= source < len(replacements) and replacements[source] >> 6 != 2:
                while replacements[source]:
                    out[used] = replacements[source]
                    used, source = used + 1, source + 1
            else:
                copy_span(data, position, after, out, used)
                used += after - position
            position = after
        ends[text + 1] = used
    return True

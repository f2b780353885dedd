"""Added tokens, such as `<mask>`, which a tokenizer takes out of a text before all else."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import take_rows
from lexpack.encoding.splitter import in_ranges, within
from lexpack.encoding.subwords.classes import SPACE, kinds
from lexpack.runtime.buffers import Array, Ragged, stacked, string_bytes, strings_of
from lexpack.runtime.interner import Interner, find_span
from lexpack.runtime.jit import WINDOW, inline, kernel, load_word, trailing_zeros
from lexpack.runtime.spans import code_point_at, gather, start_of_character

type Encode = Callable[[pa.Array], Ragged]

_TWO_BYTES = np.uint64(0xFFFF)


def stay_within_words(tokens: Sequence[Mapping[str, Any]]) -> bool:
    """Tell whether each entry of `added_tokens` is found alike in a text and in its pieces."""
    return not any(
        each["rstrip"] or each["single_word"] or re.search(r"\S |\A\Z", each["content"], re.ASCII)
        for each in tokens
    )


class AddedTokens:
    """Some entries of `added_tokens`. Where they overlap, the first and then the longest wins."""

    def __init__(self, tokens: Sequence[Mapping[str, Any]], ids: Mapping[str, int]) -> None:
        contents = {each["content"]: bool(each["lstrip"]) for each in tokens}
        spelled = [content.encode() for content in contents]
        self._ids = np.array([ids[content] for content in contents], np.uint32)
        openings = np.zeros((256, 256), np.bool_)
        for each in spelled:
            openings[each[1] if each[1:] else slice(None), each[0]] = True
        sizes = np.array(sorted(set(map(len, spelled)), reverse=True), np.int64)
        table = Interner.of(strings_of(contents)).table
        strips = np.array(list(contents.values()), np.bool_)
        self._rules = (
            _covering(np.flatnonzero(openings.any(0))),
            openings.ravel(),
            sizes,
            table,
            strips,
            kinds(),
        )

    def around(self, texts: pa.Array, encode: Encode) -> Ragged:
        """Return the ids of each text. `encode` gives those of the parts between added tokens."""
        if not len(self._ids):
            return encode(texts)
        data, bounds = string_bytes(texts)
        found = np.empty((bounds[-1] - bounds[0], 4), np.int64)  # Few of its pages are touched.
        rows, starts, ends, tokens = found[: _find_all(data, bounds, *self._rules, found)].T
        if not len(rows):
            return encode(texts)
        # A text with n added tokens has n + 1 parts, some of which may be empty.
        firsts, lasts = np.insert(bounds[:-1], rows + 1, ends), np.insert(bounds[1:], rows, starts)
        parts = encode(gather(data, firsts, lasts))
        table = stacked(parts, Ragged(self._ids, np.arange(len(self._ids) + 1)))
        order = np.insert(
            np.arange(len(firsts)), rows + np.arange(len(rows)) + 1, len(firsts) + tokens
        )
        joined = take_rows(table, order)
        each = np.arange(len(bounds))
        return Ragged(joined.values, joined.offsets[each + 2 * np.searchsorted(rows, each)])


def _covering(values: Array) -> Array:
    """Return `byte_ranges` that hold all of these ascending bytes, and few others."""
    if not len(values):
        return np.full(6, 0xFF, np.uint8)
    gaps = np.sort(np.argsort(-np.diff(values))[:2])
    ranges = [(each[0], each[-1]) for each in np.split(values, gaps + 1)]
    return np.array((3 * ranges)[:3], np.uint8).ravel()


@inline
def _start_of_whitespace(data: Any, floor: int, position: int, kinds: Any) -> int:
    while position > floor:
        before = start_of_character(data, position - 1)
        if kinds[code_point_at(data, before)[0]] != SPACE:
            break
        position = before
    return position


@kernel
def _find_all(
    data: Array,
    bounds: Array,
    first_bytes: Array,
    openings: Array,
    sizes: Array,
    table: tuple[Array, Array, Array],
    strips: Array,
    kinds: Array,
    found: Array,
) -> int:
    """Write the row, start, end and number of each added token, and return how many there are.

    If token 0 is `<m>` and strips whitespace on its left, `a <m>` gives (0, 1, 5, 0). `first_bytes`
    and `openings` tell which byte, and which two bytes, can begin a token.
    """
    count, row, free = 0, 0, bounds[0]
    for base in range(bounds[0], bounds[-1], WINDOW):
        left = in_ranges(data, base, first_bytes) & within(base, bounds[-1])
        while left:
            position = base + trailing_zeros(left)
            left &= left - np.uint64(1)
            if not openings[load_word(data, position) & _TWO_BYTES] or position < free:
                continue
            while bounds[row + 1] <= position:
                row += 1
            for size in sizes:
                stop = position + size
                token = find_span(data, position, stop, *table) if stop <= bounds[row + 1] else -1
                if token >= 0:
                    floor = max(free, bounds[row]) if strips[token] else position
                    found[count, 0], found[count, 2], found[count, 3] = row, stop, token
                    found[count, 1] = _start_of_whitespace(data, floor, position, kinds)
                    free, count = stop, count + 1
                    break
    return count

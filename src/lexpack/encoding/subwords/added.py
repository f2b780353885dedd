"""Added tokens, such as `<mask>`, which a tokenizer takes out of a text before all else."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import take_rows
from lexpack.encoding.subwords.classes import SPACE, kinds
from lexpack.runtime.buffers import Array, Ragged, stacked, string_bytes, strings_of
from lexpack.runtime.interner import Interner, find_span
from lexpack.runtime.jit import inline, kernel, load_word
from lexpack.runtime.spans import code_point_at, gather, start_of_character

Encode = Callable[[pa.Array], Ragged]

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
        self._rules = openings.ravel(), sizes, table, strips, kinds()

    def around(self, texts: pa.Array, encode: Encode) -> Ragged:
        """Return the ids of each text. `encode` gives those of the parts between added tokens."""
        if not len(self._ids):
            return encode(texts)
        data, bounds = string_bytes(texts)
        found = np.empty((bounds[-1] - bounds[0], 4), np.int64)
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
    openings: Array,
    sizes: Array,
    table: tuple[Array, Array, Array],
    strips: Array,
    kinds: Array,
    found: Array,
) -> int:
    """Write the row, start, end and number of each added token, and return how many there are.

    If token 0 is `<m>` and strips whitespace on its left, `a <m>` gives (0, 1, 5, 0). `openings`
    tells which two bytes can begin a token.
    """
    count = 0
    for row in range(len(bounds) - 1):
        free, end = bounds[row], bounds[row + 1]
        for position in range(bounds[row], end):
            if not openings[load_word(data, position) & _TWO_BYTES] or position < free:
                continue
            for size in sizes:
                stop = position + size
                token = find_span(data, position, stop, *table) if stop <= end else -1
                if token >= 0:
                    floor = free if strips[token] else position
                    found[count, 0], found[count, 2], found[count, 3] = row, stop, token
                    found[count, 1] = _start_of_whitespace(data, floor, position, kinds)
                    free, count = stop, count + 1
                    break
    return count

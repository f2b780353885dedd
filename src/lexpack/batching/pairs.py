"""Rows of two texts, such as `[CLS] a [SEP] b [SEP]`: their token types, and truncating them."""

from typing import Any

import numpy as np

from lexpack.batching.finder import ADDRESS, LENGTH
from lexpack.batching.kernels import source_position
from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import array_at, inline, kernel
from lexpack.schema import Column


def token_types(pair: Column, text: Column, first: int, length: int) -> Array:
    """Return the type of each token in a row of `length`, whose first text has `first` tokens."""
    counts = np.ones(len(pair.markers), np.int64)
    counts[text.head], counts[-1 - text.tail] = first, length - first - text.fixed
    return np.repeat(np.array(pair.markers, np.int64), counts)


def first_text_length(pair: Column, text: Column, ids: Array, types: Array | None) -> int | None:
    """Return how many tokens a row's first text has, or None if the row is not such a pair.

    Where the types do not tell, as with RoBERTa, that text ends at the first separator.
    """
    middle, room = text.markers[text.head : text.head + text.middle], len(ids) - text.fixed
    fits = np.ones(max(room + 1, 0), np.bool_)
    for place, marker in enumerate(middle, text.head):
        fits &= ids[place : place + len(fits)] == marker
    before, after = pair.markers[text.head], pair.markers[-1 - text.tail]
    if before != after and types is not None:
        fixed = pair.markers.count(before) - 1
        fits &= np.arange(len(fits)) == np.count_nonzero(types == before) - fixed
    return int(fits.argmax()) if fits.any() else None


@inline
def _longest_first(first: int, second: int, room: int) -> tuple[int, int]:
    """Return the tokens that each text keeps. If both are cut, the longer keeps the odd one."""
    shorter = min(first, second, room // 2)
    longer = min(max(first, second), room - shorter)
    return (longer, shorter) if first > second else (shorter, longer)


@kernel
def fill_pairs(
    spans: Array,
    firsts: Array,
    dtype: Any,
    size: int,
    shape: tuple[int, int, int],
    halves: int,
    template: Array,
    out: Array,
    types: Array,
) -> bool:
    """Write each row's ids and types, and leave the padding as it is.

    A row is the tokens of a template, two of which stand for the texts. `shape` counts the others:
    before, between and after. `template` has the type of each. A text that is too long keeps
    `halves` halves from its start, and the rest from its end. At width 6, `[ a b c | d ]` gives
    `[ a b | d ]`, with the types [0, 0, 0, 0, 1, 1]. It returns whether the rows were sound.
    """
    head, middle, tail = shape
    fixed = head + middle + tail
    for row in range(len(out)):
        ids = array_at(spans[row, ADDRESS], spans[row, LENGTH], dtype)
        lengths = firsts[row], len(ids) - fixed - firsts[row]
        if lengths[1] < 0:
            return False
        keeps = _longest_first(lengths[0], lengths[1], out.shape[1] - fixed)
        read = written = 0
        for part in range(len(template)):
            length = kept = 1
            if part in (head, head + middle + 1):
                length, kept = lengths[int(part > head)], keeps[int(part > head)]
            for position in range(kept):
                token = ids[
                    read + source_position(position, (kept * halves + 1) // 2, length - kept)
                ]
                if token >= size:
                    return False
                out[row, written + position], types[row, written + position] = token, template[part]
            read, written = read + length, written + kept
    return True

"""The patterns by which byte-level tokenizers split text into words, as compiled code."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lexpack.encoding.subwords.classes import LETTER, NUMBER, OTHER, SPACE
from lexpack.runtime.jit import inline
from lexpack.runtime.spans import code_point_at, start_of_character

GPT2, GPT2_SINGLE_DIGITS, LLAMA3, QWEN = range(4)

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_SPELLED = {_GPT2: GPT2, _LLAMA3: LLAMA3, _LLAMA3.replace("{1,3}", ""): QWEN}
_END = -1
_APOSTROPHE, _BLANK, _CR, _LF = b"' \r\n"
_D, _E, _L, _M, _R, _S, _T, _V = b"delmrstv"
_LOWER_CASE_BIT = 0x20


def pattern_of(steps: list[Mapping[str, Any]]) -> int | None:
    """Return the pattern that a pre-tokenizer's steps amount to, if it is one of these."""
    if not steps or steps[-1]["type"] != "ByteLevel":
        return None
    *before, last = steps
    if before and last["add_prefix_space"]:
        return None
    match before, last.get("use_regex", True):
        case [], True:
            return GPT2
        case [{"type": "Digits", "individual_digits": True}], True:
            return GPT2_SINGLE_DIGITS
        case [{"type": "Split", "behavior": "Isolated", "invert": False, "pattern": given}], False:
            return _SPELLED.get(given.get("Regex"))
    return None


@inline
def _kind_at(data: Any, position: int, end: int, kinds: Any, pattern: int) -> int:
    """Return the kind of a character. Digits that are split off first end the text before them."""
    kind: Any = np.int64(kinds[code_point_at(data, position)[0]]) if position < end else _END
    return _END if kind == NUMBER and pattern == GPT2_SINGLE_DIGITS else kind


@inline
def _end_of_run(data: Any, position: int, end: int, kinds: Any, kind: int, most: int) -> int:
    while position < end and most:
        code, width = code_point_at(data, position)
        if kinds[code] != kind:
            break
        position, most = position + width, most - 1
    return position


@inline
def _contraction_size(data: Any, position: int, end: int, any_case: bool) -> int:
    """Return how many letters after an apostrophe make a contraction: 2 for `ll`, 0 for `x`."""
    first = data[position] | _LOWER_CASE_BIT * any_case if position < end else 0
    second = data[position + 1] | _LOWER_CASE_BIT * any_case if position + 1 < end else 0
    if first in (_S, _T, _M, _D):
        return 1
    return 2 * bool((first in (_R, _V) and second == _E) or first == second == _L)


@inline
def _end_of_whitespace(data: Any, start: int, end: int, kinds: Any, pattern: int) -> int:
    stop = _end_of_run(data, start, end, kinds, SPACE, end)
    if pattern >= LLAMA3:
        for after in range(stop, start, -1):
            if data[after - 1] in (_CR, _LF):
                return after
    last = start_of_character(data, stop - 1)  # It is left for the word that follows.
    return last if last > start and _kind_at(data, stop, end, kinds, pattern) != _END else stop


@inline
def end_of_word(data: Any, start: int, end: int, kinds: Any, pattern: int) -> int:
    """Return the end of what a pattern matches at `start`.

    GPT-2's splits `it's  2024!` into `it`, `'s`, ` `, ` 2024` and `!`.
    """
    code, width = code_point_at(data, start)
    kind: Any = np.int64(kinds[code])
    after, is_newer = start + width, pattern >= LLAMA3
    contraction = _contraction_size(data, after, end, is_newer) if code == _APOSTROPHE else 0
    if contraction:
        return after + contraction
    following = _kind_at(data, after, end, kinds, pattern)
    if is_newer and following == LETTER and kind != NUMBER and code != _CR and code != _LF:
        kind = LETTER
    elif code == _BLANK and following != _END and not (is_newer and following == NUMBER):
        kind = following
    if kind == SPACE:
        return _end_of_whitespace(data, start, end, kinds, pattern)
    more = end if kind != NUMBER or pattern == GPT2 else 2 * (pattern == LLAMA3)
    stop = _end_of_run(data, after, end, kinds, kind, more)
    while is_newer and kind == OTHER and stop < end and data[stop] in (_CR, _LF):
        stop += 1
    return stop

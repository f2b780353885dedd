"""Encoding one text in one kernel call, as a server does.

Interning pays only over many rows. These kernels instead chain the same steps token by token:
cut, lower-case, look up. Each fills the first row of `work` with ids and the second with ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lexpack.encoding.cutting import cut_span
from lexpack.encoding.interning import find_span
from lexpack.encoding.lookup import Numberer
from lexpack.encoding.lowering import case_table, lower_span
from lexpack.encoding.pretrained import Pretrained
from lexpack.encoding.tokenizers import RULES
from lexpack.encoding.wordpiece import match_span
from lexpack.runtime.buffers import Array
from lexpack.runtime.kernels import inline, kernel

# `work` has int64 rows for ids, mask, starts, ends and a word's bytes. A text of n bytes needs n
# places in each, and a few more for start and end tokens and the "##" before a word.
WORK_ROWS = 5


def single_kernel(numberer: Numberer) -> tuple[Callable[..., int], tuple[Any, ...]] | None:
    """Return a kernel and its arguments after `(data, work)`, if this tokenizer has one.

    The kernel returns the number of ids, or -1 if the text needs the general path.
    """
    tokenizer = numberer.tokenizer
    around = np.array([*numberer.head, -1, *numberer.tail], np.int64)
    if isinstance(tokenizer, Pretrained):
        if tokenizer.wordpiece is None:
            return None
        return _encode_wordpiece, (around, *tokenizer.wordpiece.cutter, *tokenizer.wordpiece.model)
    if tokenizer.name not in RULES:
        return None
    cases = case_table(tokenizer.characters) if tokenizer.lowercase else None
    return _encode_tokens, (
        around,
        tokenizer.cutter.roles,
        cases,
        numberer.final,
        *numberer.interner.table,
    )


@inline
def _open_row(around: Any, work: Any) -> int:
    used = 0
    while around[used] >= 0:
        work[0, used] = around[used]
        used += 1
    return used


@inline
def _close_row(around: Any, opened: int, work: Any, used: int) -> int:
    for index in range(opened + 1, len(around)):
        work[0, used] = around[index]
        used += 1
    for index in range(used):
        work[1, index] = 1
    return used


@kernel
def _encode_tokens(
    data: bytes,
    work: Array,
    around: Array,
    roles: Array,
    cases: Array | None,
    final: Array,
    slots: Array,
    stored: Array,
    offsets: Array,
) -> int:
    starts, ends, word = work[2], work[3], work[4].view(np.uint8)
    opened = used = _open_row(around, work)
    for token in range(cut_span(data, 0, len(data), roles, roles[:0], starts, ends, 0)):
        if cases is None:
            found = find_span(data, starts[token], ends[token], slots, stored, offsets)
        else:
            end = lower_span(data, starts[token], ends[token], cases, word, 0)
            found = find_span(word, 0, end, slots, stored, offsets)
        if final[found] < 0:
            return -1
        work[0, used] = final[found]
        used += 1
    return _close_row(around, opened, work, used)


@kernel
def _encode_wordpiece(
    data: bytes,
    work: Array,
    around: Array,
    roles: Array,
    literals: Array,
    lowercase: bool,
    unk_id: int,
    slots: Array,
    stored: Array,
    offsets: Array,
) -> int:
    ids, starts, ends, word = work[0], work[2], work[3], work[4].view(np.uint8)
    opened = used = _open_row(around, work)
    for piece in range(cut_span(data, 0, len(data), roles, literals, starts, ends, 0)):
        start, end = starts[piece], ends[piece]
        count = match_span(
            data, start, end, roles, lowercase, unk_id, slots, stored, offsets, word, ids, used
        )
        if count < 0:
            return -1
        used += count
    return _close_row(around, opened, work, used)

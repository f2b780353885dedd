"""Encoding one text in one kernel call, as a server does.

Interning pays only over many rows. These kernels instead chain the same steps token by token:
split, lower-case, look up. They return the number of ids, or -1 if the general path is needed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lexpack.encoding.characters import case_table, lower_span
from lexpack.encoding.columns import Numberer
from lexpack.encoding.fields import Text
from lexpack.encoding.pretrained import Pretrained
from lexpack.encoding.splitter import split_span
from lexpack.encoding.subwords.wordpiece import WordPiece, match_span
from lexpack.encoding.tokenizers import RULE_TOKENIZERS
from lexpack.runtime.buffers import Array
from lexpack.runtime.interner import find_span
from lexpack.runtime.jit import WINDOW, inline, kernel, specialised

# Longer texts take the general path, which needs less memory for each byte.
_LONGEST = 2**15
# Follows each text, so that its last bytes too can be compared a window at a time.
_MARGIN = bytes(WINDOW)
_INT64 = np.dtype(np.int64)

type Single = Callable[[Any], Array | None]


def single_encoder(field: Text, numberer: Numberer | None) -> Single:
    """Return a function from a text to its int64 ids, or to None where it cannot give them.

    Only a field with a pretrained tokenizer has no `numberer`.
    """
    tokenizer = field.loaded
    encode: Callable[..., int]
    fixed: tuple[Any, ...]
    otherwise: Single = _never
    if isinstance(tokenizer, Pretrained):
        if field.by_word or field.template != tokenizer.template or field.pair is not None:
            return _never
        otherwise, wordpiece = tokenizer.ids, tokenizer.compiled
        if not isinstance(wordpiece, WordPiece):
            return otherwise
        around = np.array([*field.template.head, -1, *field.template.tail], np.int64)
        encode, fixed = _encode_wordpiece, (around, *wordpiece.splitter.rules, *wordpiece.model)
    elif numberer is not None and tokenizer.name in RULE_TOKENIZERS:
        around = np.array([*numberer.head, -1, *numberer.tail], np.int64)
        cases = case_table(tokenizer.characters) if tokenizer.lowercase else None
        encode = _encode_tokens
        fixed = (around, *tokenizer.splitter.rules, cases, numberer.final, *numberer.interner.table)
    else:
        return _never
    run = partial(specialised(encode, *fixed, b"", around), *fixed)
    spare, empty, utf8 = len(around) + 2, np.empty, str.encode

    def encode_text(text: Any) -> Array | None:
        try:
            data = utf8(text)
        except TypeError, UnicodeError:
            return None
        if len(data) > _LONGEST:
            return None
        work = empty(4 * (len(data) + spare), _INT64)
        count = run(data + _MARGIN, work)
        return work[:count] if count >= 0 else otherwise(text)

    return encode_text


def _never(text: Any) -> None:
    return None


@inline
def _quarters(work: Any) -> tuple[Any, Any, Any, Any]:
    """Divide `work` into ids, the starts and ends of pieces, and the bytes of one word."""
    size = len(work) >> 2
    word = work[3 * size :].view(np.uint8)
    return work[:size], work[size : 2 * size], work[2 * size : 3 * size], word


@inline
def _open_row(around: Any, ids: Any) -> int:
    used = 0
    while around[used] >= 0:
        ids[used] = around[used]
        used += 1
    return used


@inline
def _close_row(around: Any, opened: int, ids: Any, used: int) -> int:
    for index in range(opened + 1, len(around)):
        ids[used] = around[index]
        used += 1
    return used


@kernel
def _encode_tokens(
    around: Array,
    roles: Array,
    joining: Array,
    literals: Array,
    cases: Array | None,
    final: Array,
    slots: Array,
    stored: Array,
    offsets: Array,
    data: bytes,
    work: Array,
) -> int:
    """Write one text's ids at the start of `work`.

    If `a` has the id 2 and unknown has 1, `a z` gives [2, 1]. `around` is the head, then -1, then
    the tail. For a short text, the call from Python takes longer than the work.
    """
    ids, starts, ends, word = _quarters(work)
    opened = used = _open_row(around, ids)
    size = len(data) - WINDOW
    for token in range(split_span(data, 0, size, roles, joining, literals, starts, ends, 0)):
        if cases is None:
            found = find_span(data, starts[token], ends[token], slots, stored, offsets)
        else:
            end = lower_span(data, starts[token], ends[token], cases, word, 0)
            found = find_span(word, 0, end, slots, stored, offsets)
        if final[found] < 0:
            return -1
        ids[used] = final[found]
        used += 1
    return _close_row(around, opened, ids, used)


@kernel
def _encode_wordpiece(
    around: Array,
    roles: Array,
    joining: Array,
    literals: Array,
    characters: Array,
    lowercase: bool,
    unk_id: int,
    slots: Array,
    stored: Array,
    offsets: Array,
    data: bytes,
    work: Array,
) -> int:
    """As `_encode_tokens`, for WordPiece: `Playing` gives `[CLS] play ##ing [SEP]` as ids."""
    ids, starts, ends, word = _quarters(work)
    opened = used = _open_row(around, ids)
    size = len(data) - WINDOW
    for piece in range(split_span(data, 0, size, roles, joining, literals, starts, ends, 0)):
        start, end = starts[piece], ends[piece]
        count = match_span(
            data, start, end, characters, lowercase, unk_id, slots, stored, offsets, word, ids, used
        )
        if count < 0:
            return -1
        used += count
    return _close_row(around, opened, ids, used)

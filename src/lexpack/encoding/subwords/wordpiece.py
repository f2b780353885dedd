"""BERT's WordPiece, applied once to each distinct piece of text.

Text is split only where BERT is certain to split it. A piece is plain if BERT's normaliser would do
no more than lower-case its ASCII. Plain pieces are matched here. The others are left to the
`tokenizers` library, so its rules for accents and control characters are never restated.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.characters import character_table
from lexpack.encoding.splitter import ALONE, MAY_OPEN_LITERAL, SEPARATOR, Splitter
from lexpack.encoding.subwords.steps import added_tokens
from lexpack.runtime.buffers import Array, Ragged, offsets_from, string_bytes, strings_of
from lexpack.runtime.interner import find_span
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.spans import code_point_at
from lexpack.vocab.lexicon import Lexicon

_PLAIN = 8
_NOT_PLAIN, _IN_WORD = -1, -2
_ROLES = (
    ("30-39 41-5A 61-7A", _PLAIN),
    # Not form feed, U+0085 and the like: BERT deletes control characters, joining their neighbours.
    ("9 A D 20 A0 2002-200A 3000", SEPARATOR),
    ("3400-4DBF F900-FAFF 20000-2A6DF", ALONE),
    ("4E00-9FFF", ALONE | _PLAIN),
    ("21-2F 3A-40 5B-60 7B-7E A1 AB B7 BB BF 2010-2027 3001-3003 3008-3011", ALONE | _PLAIN),
    ("FF01-FF03 FF05-FF0A FF0C-FF0F FF1A FF1B FF1F FF20", ALONE | _PLAIN),
    ("3C 5B", ALONE | _PLAIN | MAY_OPEN_LITERAL),
)
_BRACKETED = re.compile(r"[\[<][!-~]{1,200}[\]>]")
_HASH = ord("#")
LONGEST_WORD = 100


def _is_standard(definition: Mapping[str, Any]) -> bool:
    model, normalizer = definition["model"], definition.get("normalizer") or {}
    return bool(
        model.get("type", "WordPiece") == "WordPiece"
        and model.get("continuing_subword_prefix") == "##"
        and model.get("max_input_chars_per_word") == LONGEST_WORD
        and model["unk_token"] in model["vocab"]
        and normalizer.get("type") == "BertNormalizer"
        and normalizer["clean_text"]
        and normalizer["handle_chinese_chars"]
        and definition.get("pre_tokenizer") == {"type": "BertPreTokenizer"}
        and all(
            _BRACKETED.fullmatch(token["content"]) and not token["normalized"]
            for token in added_tokens(definition)
        )
    )


def _character_ids(roles: Array, lexicon: Lexicon, unk_id: int) -> Array:
    """Return the id of each plain character that is a piece by itself, or a mark for the others.

    Looking a Chinese character up here is several times as fast as in the lexicon.
    """
    plain = np.flatnonzero(roles & _PLAIN)
    found = lexicon.interner.find_strings(strings_of(map(chr, plain.tolist())))
    ids = np.full(plain[-1] + 2, _NOT_PLAIN, np.int32)
    ids[plain] = np.where(roles[plain] & ALONE, np.where(found < 0, unk_id, found), _IN_WORD)
    return ids


class WordPiece:
    """The compiled form of BERT's tokenizer. Make one with `of`."""

    @classmethod
    def of(cls, definition: Mapping[str, Any], lexicon: Lexicon) -> WordPiece | None:
        """Return None unless a `tokenizer.json` describes exactly BERT's usual pipeline."""
        return cls(definition, lexicon) if _is_standard(definition) else None

    def __init__(self, definition: Mapping[str, Any], lexicon: Lexicon) -> None:
        added = (token["content"] for token in added_tokens(definition))
        self.splitter = Splitter(character_table(*_ROLES), added)
        lowercase = bool(definition["normalizer"]["lowercase"])
        unk_id = int(definition["model"]["vocab"][definition["model"]["unk_token"]])
        self.model = (
            _character_ids(self.splitter.roles, lexicon, unk_id),
            lowercase,
            unk_id,
            *lexicon.interner.table,
        )

    def encode(self, pieces: pa.Array) -> tuple[Ragged, Array]:
        """Return the ids of each piece, and the positions of those that are not plain."""
        data, bounds = string_bytes(pieces)
        ids, lengths = np.empty(bounds[-1] - bounds[0], np.uint32), np.empty(len(pieces), np.int64)
        word = np.empty(2 * LONGEST_WORD, np.uint8)
        used = _match_all(data, bounds, *self.model, word, ids, lengths)
        return Ragged(ids[:used], offsets_from(lengths.clip(0))), np.flatnonzero(lengths < 0)


@inline
def match_span(
    data: Any,
    start: int,
    end: int,
    characters: Any,
    lowercase: bool,
    unk_id: int,
    slots: Any,
    stored: Any,
    offsets: Any,
    word: Any,
    ids: Any,
    used: int,
) -> int:
    """Write one piece's ids at `ids[used:]` and return how many, or -1 if it is not plain."""
    code, width = code_point_at(data, start)
    alone = characters[min(code, np.uint64(len(characters) - 1))]
    if alone != _IN_WORD:  # Most of Chinese: one character, with no case and no parts.
        ids[used] = alone
        return 1 if start + width == end and alone != _NOT_PLAIN else -1
    # The word starts at 2, so that "##" can always be written just before what is left of it.
    stop, is_plain = 2, True
    while stop - 2 < end - start:
        byte = data[np.uint64(start + stop - 2)]
        is_plain &= (byte < 0x80) & (characters[byte] == _IN_WORD)
        word[np.uint64(min(stop, LONGEST_WORD + 1))] = byte + 32 * (
            lowercase & (byte >= 65) & (byte <= 90)
        )
        stop += 1
    if not is_plain:
        return -1
    if end - start > LONGEST_WORD:
        ids[used] = unk_id
        return 1
    count, begin, rest = 0, 2, 2
    while rest < stop:
        cut = stop
        found = find_span(word, begin, cut, slots, stored, offsets)
        while found < 0:
            cut -= 1
            if cut == rest:
                ids[used] = unk_id
                return 1
            found = find_span(word, begin, cut, slots, stored, offsets)
        ids[used + count] = found
        count, begin, rest = count + 1, cut - 2, cut
        word[cut - 2] = word[cut - 1] = _HASH
    return count


@kernel
def _match_all(
    data: Array,
    bounds: Array,
    characters: Array,
    lowercase: bool,
    unk_id: int,
    slots: Array,
    stored: Array,
    offsets: Array,
    word: Array,
    ids: Array,
    lengths: Array,
) -> int:
    """Write the ids of each word, and return how many there are in all.

    `playing` gives the ids of `play` and `##ing`, and the length 2. `café` gives the length -1, for
    the library to do. Its speed is bound by failed look-ups, one for each prefix that is too long.
    """
    used = 0
    for piece in range(len(bounds) - 1):
        start, end = bounds[piece], bounds[piece + 1]
        lengths[piece] = match_span(
            data, start, end, characters, lowercase, unk_id, slots, stored, offsets, word, ids, used
        )
        used += max(lengths[piece], 0)
    return used

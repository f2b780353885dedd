"""Byte-level byte-pair encoding (BPE), as in GPT-2, RoBERTa, ModernBERT, Llama 3 and Qwen."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.subwords.added import AddedTokens
from lexpack.encoding.subwords.classes import characters_in, holding, kinds
from lexpack.encoding.subwords.merges import (
    ID_LIMIT,
    NO_TOKEN,
    Merges,
    merge_bytes,
    merge_table,
    scratch,
)
from lexpack.encoding.subwords.patterns import end_of_word, pattern_of
from lexpack.encoding.subwords.steps import added_tokens, steps_of
from lexpack.encoding.subwords.words import WordSplitter
from lexpack.runtime.buffers import Array, Ragged, offsets_from, pooled, string_array, string_bytes
from lexpack.runtime.interner import Interner, find_span
from lexpack.runtime.jit import kernel

_BLANK = ord(" ")
_LONG_S = "17F"  # A pattern that ignores case may take it for the s of a contraction.


def _byte_alphabet() -> dict[int, int]:
    """Map the character that stands for each byte in a vocabulary, such as `Ġ`, to that byte."""
    shown = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in shown]
    return dict(zip([*shown, *range(256, 256 + len(hidden))], [*shown, *hidden], strict=True))


class BytePairs:
    """The compiled form of a byte-level BPE tokenizer. Make one with `of`."""

    @classmethod
    def of(cls, definition: Mapping[str, Any], ids: Mapping[str, int]) -> "BytePairs | None":
        """Return None unless a `tokenizer.json` describes exactly a pipeline that this knows."""
        model, pattern = definition["model"], pattern_of(steps_of(definition, "pre_tokenizer"))
        extras = ("dropout", "continuing_subword_prefix", "end_of_word_suffix")
        if (
            pattern is None
            or "merges" not in model
            or any(map(model.get, extras))
            or max(len(model["merges"]), *ids.values()) >= ID_LIMIT
            or steps_of(definition, "normalizer") not in ([], [{"type": "NFC"}])
        ):
            return None
        compiled = cls(definition, ids, pattern)
        normalised = [each["content"] for each in added_tokens(definition, normalized=True)]
        return None if compiled._may_change(normalised) else compiled

    def __init__(self, definition: Mapping[str, Any], ids: Mapping[str, int], pattern: int) -> None:
        self._model, self._pattern = definition["model"], pattern
        self._adds_space = steps_of(definition, "pre_tokenizer")[-1]["add_prefix_space"]
        changed = ["not_nfc"] if steps_of(definition, "normalizer") else []
        self._doubtful = characters_in("unassigned", *changed, also=_LONG_S)
        self._raw = AddedTokens(added_tokens(definition, normalized=False), ids)
        self._normalised = AddedTokens(added_tokens(definition, normalized=True), ids)
        contents = [each["content"] for each in added_tokens(definition)]
        # Each piece is encoded as a text of its own, and would get a space if it had none.
        self.splitter = WordSplitter(contents, after_letters=not self._adds_space)

    def encode(self, pieces: pa.Array) -> tuple[Ragged, Array]:
        """Return the ids of each piece, and the positions of those that are left to the library."""
        ids = self._raw.around(pieces, lambda parts: self._normalised.around(parts, self._merged))
        lacking = np.searchsorted(ids.offsets, np.flatnonzero(ids.values == NO_TOKEN), "right") - 1
        return ids, np.union1d(holding(pieces, self._doubtful), lacking)

    def _may_change(self, tokens: list[str]) -> bool:
        return any(self._doubtful[ord(each)] for token in tokens for each in token)

    def _merged(self, texts: pa.Array) -> Ragged:
        data, bounds = string_bytes(with_spaces(texts) if self._adds_space else texts)
        ids, offsets = (
            pooled(int(bounds[-1] - bounds[0]), np.uint32),
            np.zeros(len(bounds), np.int64),
        )
        work = scratch(int(np.diff(bounds).max(initial=0)))
        _encode_all(data, bounds, kinds(), self._pattern, *self._tables, work, ids, offsets)
        return Ragged(ids[: offsets[-1]], offsets)

    @cached_property
    def _tables(self) -> tuple[Merges, tuple[Array, Array, Array], Array]:
        """The merges; the tokens as bytes; and the id of each that is the whole of its own word."""
        vocab, alphabet = self._model["vocab"], _byte_alphabet()
        known = frozenset(map(chr, alphabet))
        spelled = {
            each: token.translate(alphabet).encode("latin-1")
            for token, each in vocab.items()
            if known.issuperset(token)
        }
        pairs = [
            each.split(" ") if isinstance(each, str) else each for each in self._model["merges"]
        ]
        merges = merge_table(spelled, [(vocab[a], vocab[b], vocab[a + b]) for a, b in pairs])
        sizes = np.fromiter(map(len, spelled.values()), np.int64, len(spelled))
        data, bounds = string_bytes(string_array(b"".join(spelled.values()), offsets_from(sizes)))
        tokens = Interner(len(spelled))
        tokens.add(data, bounds[:-1], bounds[1:])
        whole = np.array([*spelled, -1], np.int32)
        if not self._model.get("ignore_merges"):
            longest = int(sizes.max(initial=0))
            _drop_unmergeable(
                data, bounds, merges, scratch(longest), np.empty(longest, np.uint32), whole
            )
        return merges, tokens.table, whole


def with_spaces(texts: pa.Array) -> pa.Array:
    """Put a space before each text that is not empty and has none."""
    data, bounds = string_bytes(texts)
    is_bare = bounds[:-1] < bounds[1:]
    is_bare[is_bare] = data[bounds[:-1][is_bare]] != _BLANK
    spaced = np.insert(data[: bounds[-1]], bounds[:-1][is_bare], _BLANK)
    return string_array(spaced, bounds + offsets_from(is_bare))


@kernel
def _drop_unmergeable(
    data: Array, bounds: Array, merges: Any, work: Array, ids: Array, whole: Array
) -> None:
    """Set `whole` to -1 for each token that merging its own bytes does not give.

    If `b c` merges before `a b`, and no merge is `a bc`, then `abc` is such a token.
    """
    for token in range(len(bounds) - 1):
        if merge_bytes(data, bounds[token], bounds[token + 1], merges, work, ids, 0) != 1:
            whole[token] = -1


@kernel
def _encode_all(
    data: Array,
    bounds: Array,
    kinds: Array,
    pattern: int,
    merges: Any,
    tokens: tuple[Array, Array, Array],
    whole: Array,
    work: Array,
    ids: Array,
    offsets: Array,
) -> None:
    """Write the ids of each text: ` unread!` gives those of ` un`, `read` and `!`.

    Most words of English are one token, so each is looked up before any merging.
    """
    used = 0
    for text in range(len(bounds) - 1):
        start, end = bounds[text], bounds[text + 1]
        while start < end:
            stop = end_of_word(data, start, end, kinds, pattern)
            token = whole[find_span(data, start, stop, *tokens)]
            if token >= 0:
                ids[used] = token
                used += 1
            else:
                used = merge_bytes(data, start, stop, merges, work, ids, used)
            start = stop
        offsets[text + 1] = used

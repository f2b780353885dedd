"""Byte-level byte-pair encoding (BPE), as in GPT-2, RoBERTa, ModernBERT, Llama 3 and Qwen."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.subwords.added import AddedTokens
from lexpack.encoding.subwords.classes import characters_in, holding, kinds
from lexpack.encoding.subwords.gaps import GONE, without_gaps
from lexpack.encoding.subwords.merges import ID_LIMIT, NO_TOKEN, Merges, merge_table, merged
from lexpack.encoding.subwords.patterns import end_of_word, pattern_of
from lexpack.encoding.subwords.steps import added_tokens, steps_of
from lexpack.encoding.subwords.words import WordSplitter
from lexpack.runtime.buffers import (
    Array,
    Ragged,
    joined_ranges,
    offsets_from,
    pooled,
    string_array,
    string_bytes,
)
from lexpack.runtime.interner import Interner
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
    def of(cls, definition: Mapping[str, Any], ids: Mapping[str, int]) -> BytePairs | None:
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
        data, bounds = data[bounds[0] : bounds[-1]], bounds - bounds[0]
        ends = pooled(len(data), np.int64)
        ends = ends[: _split_words(data, bounds, kinds(), self._pattern, ends)]
        ids = merged(data, ends, self._merges)
        if self._model.get("ignore_merges"):  # A word that is a token is that token.
            starts = np.concatenate([[0], ends])[:-1]
            tokens, numbers = self._whole_words
            words = np.flatnonzero((found := tokens.find(data, starts, ends)) >= 0)
            ids[joined_ranges(starts[words], ends[words])] = GONE
            ids[starts[words]] = numbers[found[words]]
        return without_gaps(ids, bounds)

    @cached_property
    def _spelled(self) -> dict[int, bytes]:
        """The bytes of each id."""
        alphabet = _byte_alphabet()
        known = frozenset(map(chr, alphabet))
        return {
            each: token.translate(alphabet).encode("latin-1")
            for token, each in self._model["vocab"].items()
            if known.issuperset(token)
        }

    @cached_property
    def _merges(self) -> Merges:
        vocab, listed = self._model["vocab"], self._model["merges"]
        pairs = (each.split(" ") if isinstance(each, str) else each for each in listed)
        return merge_table(self._spelled, [(vocab[a], vocab[b], vocab[a + b]) for a, b in pairs])

    @cached_property
    def _whole_words(self) -> tuple[Interner, Array]:
        spelled = self._spelled.values()
        offsets = offsets_from(np.fromiter(map(len, spelled), np.int64))
        return Interner.of(string_array(b"".join(spelled), offsets)), np.array(list(self._spelled))


def with_spaces(texts: pa.Array) -> pa.Array:
    """Put a space before each text that is not empty and has none."""
    data, bounds = string_bytes(texts)
    is_bare = bounds[:-1] < bounds[1:]
    is_bare[is_bare] = data[bounds[:-1][is_bare]] != _BLANK
    spaced = np.insert(data[: bounds[-1]], bounds[:-1][is_bare], _BLANK)
    return string_array(spaced, bounds + offsets_from(is_bare))


@kernel
def _split_words(data: Array, bounds: Array, kinds: Array, pattern: int, ends: Array) -> int:
    """Write where each word of each text ends, and return how many: `Hi you!` gives [2, 6, 7]."""
    count = position = 0
    for text in range(1, len(bounds)):
        while position < bounds[text]:
            position = ends[count] = end_of_word(data, position, bounds[text], kinds, pattern)
            count += 1
    return count

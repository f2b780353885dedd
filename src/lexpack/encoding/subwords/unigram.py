"""SentencePiece's Unigram model after Metaspace, as in XLM-R and T5."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.subwords.added import AddedTokens
from lexpack.encoding.subwords.charsmap import Charsmap
from lexpack.encoding.subwords.classes import SPACE, kinds
from lexpack.encoding.subwords.gaps import without_gaps
from lexpack.encoding.subwords.steps import added_tokens, steps_of
from lexpack.encoding.subwords.viterbi import MARK, MOST_NODES, Trie, segmented, trie_of
from lexpack.encoding.subwords.words import WordSplitter
from lexpack.runtime.buffers import Array, Ragged, pooled, string_bytes, strings_of
from lexpack.runtime.jit import kernel
from lexpack.runtime.spans import code_point_at

_BLANK = ord(" ")
_LARGEST_SCORE = 1e30  # A sum of such scores is never infinite.
_USUAL_METASPACE = {
    "type": "Metaspace",
    "replacement": "▁",
    "add_prefix_space": True,
    "prepend_scheme": "always",
    "split": True,
}
_WHITESPACE_SPLIT = {"type": "WhitespaceSplit"}
_ONE_SPACE = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}


class Unigram:
    """The compiled form of a Unigram tokenizer. Make one with `of`."""

    @classmethod
    def of(cls, definition: Mapping[str, Any], ids: Mapping[str, int]) -> Unigram | None:
        """Return None unless a `tokenizer.json` describes exactly a pipeline that this knows."""
        model, splits = definition["model"], steps_of(definition, "pre_tokenizer")
        if (
            not isinstance(model["vocab"], list)
            or model.get("unk_id") is None
            or model.get("byte_fallback")
            or sum(len(token) for token, _ in model["vocab"]) > MOST_NODES
            or any(abs(score) > _LARGEST_SCORE for _, score in model["vocab"])
            or not splits
            or splits[:-1] not in ([], [_WHITESPACE_SPLIT])
            or any(splits[-1].get(key, usual) != usual for key, usual in _USUAL_METASPACE.items())
        ):
            return None
        drops_whitespace, steps = len(splits) > 1, steps_of(definition, "normalizer")
        if drops_whitespace and steps[-1:] == [_ONE_SPACE]:
            steps.pop()  # It changes no word.
        if [step["type"] for step in steps] not in ([], ["Precompiled"]):
            return None
        charsmap = Charsmap(steps[0]["precompiled_charsmap"]) if steps else None
        if charsmap and not _keeps_apart(charsmap, definition, drops_whitespace):
            return None
        return cls(definition, ids, charsmap, drops_whitespace)

    def __init__(
        self,
        definition: Mapping[str, Any],
        ids: Mapping[str, int],
        charsmap: Charsmap | None,
        drops_whitespace: bool,
    ) -> None:
        vocab = definition["model"]["vocab"]
        self._tokens = strings_of(token for token, _ in vocab)
        self._scores = np.array([score for _, score in vocab], np.float64)
        self._unk_id, self._charsmap = int(definition["model"]["unk_id"]), charsmap
        self._drops_whitespace = drops_whitespace
        self._raw = AddedTokens(added_tokens(definition, normalized=False), ids)
        self._normalised = AddedTokens(added_tokens(definition, normalized=True), ids)
        self.splitter = WordSplitter((), after_letters=False)

    def encode(self, pieces: pa.Array) -> tuple[Ragged, Array]:
        """Return the ids of each piece, and the positions of those that are left to the library."""
        charsmap = self._charsmap

        def normalise_and_segment(parts: pa.Array) -> Ragged:
            return self._normalised.around(charsmap(parts) if charsmap else parts, self._segmented)

        doubtful = charsmap.doubtful(pieces) if charsmap else np.zeros(0, np.int64)
        return self._raw.around(pieces, normalise_and_segment), doubtful

    def _segmented(self, texts: pa.Array) -> Ragged:
        data, bounds = string_bytes(texts)
        codes = pooled(int(bounds[-1] - bounds[0]) + len(texts) + 1, np.int32)
        ends = np.zeros(len(bounds), np.int64)
        _mark_words(data, bounds, kinds(), self._drops_whitespace, codes, ends)
        return without_gaps(segmented(codes[: ends[-1]], self._trie), ends)

    @cached_property
    def _trie(self) -> Trie:
        return trie_of(self._tokens, self._scores, self._unk_id)


def _keeps_apart(charsmap: Charsmap, definition: Mapping[str, Any], drops_whitespace: bool) -> bool:
    """Tell whether pieces stay independent once normalised, and added tokens stay as they are."""
    tokens = added_tokens(definition, normalized=True)
    contents = [each["content"] for each in tokens]
    probes = strings_of([" ", *contents])
    return (
        charsmap(probes).equals(probes)
        and not len(charsmap.doubtful(probes))
        and not any(" " in each for each in contents)
        and (drops_whitespace or not any(each["lstrip"] for each in tokens))
    )


@kernel
def _mark_words(
    data: Array, bounds: Array, kinds: Array, drops_whitespace: bool, codes: Array, ends: Array
) -> None:
    """Write the code points of each text, with `▁` before each word: `a b` gives `▁a▁b`."""
    used = 0
    for text in range(len(bounds) - 1):
        position, is_in_word = bounds[text], False
        while position < bounds[text + 1]:
            code, width = code_point_at(data, position)
            position += width
            is_kept = not (drops_whitespace & (kinds[code] == SPACE))
            is_mark = (code == MARK) | (code == _BLANK)
            codes[np.uint64(used)] = MARK
            used += is_kept & (is_mark | (not is_in_word))
            codes[np.uint64(used)] = code
            used += is_kept & (not is_mark)
            is_in_word = is_kept
        ends[text + 1] = used

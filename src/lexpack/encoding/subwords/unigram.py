"""SentencePiece's Unigram model after Metaspace, as in XLM-R and T5."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.subwords.added import AddedTokens
from lexpack.encoding.subwords.charsmap import Charsmap
from lexpack.encoding.subwords.classes import SPACE, kinds
from lexpack.encoding.subwords.steps import added_tokens, steps_of
from lexpack.encoding.subwords.words import WordSplitter
from lexpack.runtime.buffers import Array, Ragged, pooled, string_bytes, strings_of
from lexpack.runtime.interner import Interner, find_span
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.spans import COPY_SPARE, append_code_point, code_point_at, copy_span

_MARK = ord("▁")
_MARK_BYTES = len("▁".encode())
_OPENERS = (_MARK, ord(" "))
_UNKNOWN_PENALTY = 10.0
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
    def of(cls, definition: Mapping[str, Any], ids: Mapping[str, int]) -> "Unigram | None":
        """Return None unless a `tokenizer.json` describes exactly a pipeline that this knows."""
        model, splits = definition["model"], steps_of(definition, "pre_tokenizer")
        if (
            not isinstance(model["vocab"], list)
            or model.get("unk_id") is None
            or model.get("byte_fallback")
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
        ids = pooled(int(bounds[-1] - bounds[0]) + len(texts), np.uint32)
        offsets = np.zeros(len(bounds), np.int64)
        room = int(np.diff(bounds).max(initial=0)) + _MARK_BYTES + COPY_SPARE
        work = np.empty(room, np.uint8), np.empty(room), np.empty((2, room), np.int64)
        _encode_all(data, bounds, kinds(), self._drops_whitespace, self._model, work, ids, offsets)
        return Ragged(ids[: offsets[-1]], offsets)

    @cached_property
    def _model(self) -> tuple[Any, ...]:
        """The tokens and all their prefixes; the id and score of each; and those of unknown."""
        data, bounds = string_bytes(self._tokens)
        strings = Interner(2 * len(self._tokens))
        numbers = strings.add_strings(self._tokens)
        ids = np.zeros(len(strings), np.int64)
        ids[numbers] = np.arange(len(numbers))
        ends = np.flatnonzero(data >> 6 != 2)
        strings.add(data, bounds[np.searchsorted(bounds, ends, "right") - 1], ends)
        unknown = self._unk_id, float(self._scores.min()) - _UNKNOWN_PENALTY
        return strings.table, ids, self._scores[ids], *unknown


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


@inline
def _segment(size: int, model: Any, work: Any, ids: Any, used: int) -> int:
    """Append the likeliest tokens of the word in `work`, by Viterbi's method."""
    table, token_ids, scores, unk_id, unk_score = model
    word, best, paths = work
    starts, chosen = paths[0], paths[1]
    best[0] = 0
    for end in range(1, size + 1):
        best[end] = -np.inf
    start = 0
    while start < size:
        end = after = start + code_point_at(word, start)[1]
        found = find_span(word, start, end, *table)
        if not 0 <= found < len(scores) and best[start] + unk_score > best[end]:
            best[end], starts[end], chosen[end] = best[start] + unk_score, start, unk_id
        while found >= 0:
            if found < len(scores) and best[start] + scores[found] > best[end]:
                best[end], starts[end], chosen[end] = (
                    best[start] + scores[found],
                    start,
                    token_ids[found],
                )
            if end == size:
                break
            end += code_point_at(word, end)[1]
            found = find_span(word, start, end, *table)
        start = after
    first, end = used, size
    while end:
        if not (used > first and chosen[end] == ids[used - 1] == unk_id):  # A run of them is one.
            ids[used] = chosen[end]
            used += 1
        end = starts[end]
    for step in range((used - first) // 2):
        ids[first + step], ids[used - 1 - step] = ids[used - 1 - step], ids[first + step]
    return used


@kernel
def _encode_all(
    data: Array,
    bounds: Array,
    kinds: Array,
    drops_whitespace: bool,
    model: Any,
    work: tuple[Array, Array, Array],
    ids: Array,
    offsets: Array,
) -> None:
    """Write the ids of each text. Each of its words begins with `▁`, which also replaces a space.

    `unread me` gives the ids of `▁un`, `read` and `▁me`. Its speed is bound by cache misses: there
    is a look-up for each part of a word that begins some token.
    """
    used, word = 0, work[0]
    append_code_point(_MARK, word, 0)
    for text in range(len(bounds) - 1):
        position, end = bounds[text], bounds[text + 1]
        while position < end:
            code, width = code_point_at(data, position)
            if drops_whitespace and kinds[code] == SPACE:
                position += width
                continue
            start = position = position + width * (code in _OPENERS)
            while position < end:
                code, width = code_point_at(data, position)
                if code in _OPENERS or (drops_whitespace and kinds[code] == SPACE):
                    break
                position += width
            copy_span(data, start, position, word, _MARK_BYTES)
            used = _segment(_MARK_BYTES + position - start, model, work, ids, used)
        offsets[text + 1] = used

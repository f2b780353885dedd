"""Texts in the forms that models read: as they were written, as ids, and as spelled tokens."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder, Texts
from lexpack.encoding.interned import intern_strings, take_rows, translate
from lexpack.encoding.pretrained import Pretrained
from lexpack.encoding.sequences import PAIR_PARTS, is_pairs, sequences
from lexpack.encoding.splitter import Splitter
from lexpack.encoding.tokenizers import BY_SPACES, RULE_TOKENIZERS, Tokenizer
from lexpack.runtime.buffers import Array, Ragged, read_only, string_array, string_bytes, strings_of
from lexpack.sources.values import compute, is_list

_UNKNOWN = "\N{REPLACEMENT CHARACTER}"


def splitter_of(encoder: Encoder) -> Splitter:
    """Return what finds the encoder's tokens in `Inputs.spelled`."""
    tokenizer = encoder.text.loaded
    return (tokenizer if isinstance(tokenizer, Tokenizer) else BY_SPACES).splitter


class Inputs:
    """Some texts for a model. Each form is made when it is asked for.

    Args:
        encoder: the model's.
        texts: strings, lists of tokens, or pairs. One text may be its UTF-8 bytes, which spares a
            server the cost of an Arrow array. None for rows of a built dataset, which has only ids.
        ids: their ids, if those are known already.
        firsts: with the ids of pairs, how many tokens each first text has.
    """

    def __init__(
        self,
        encoder: Encoder,
        texts: pa.Array | bytes | None,
        ids: Ragged | None = None,
        firsts: Array | None = None,
    ) -> None:
        self._encoder, self._texts, self._ids, self._firsts = encoder, texts, ids, firsts

    @classmethod
    def of(cls, texts: Texts | pa.Array, encoder: Encoder) -> Self:
        """Check what a user gave."""
        if type(texts) is list and len(texts) == 1 and encoder.text.pair is None:
            try:
                return cls(encoder, str.encode(texts[0]))
            except TypeError, UnicodeError:
                pass  # The encoder takes a list of tokens, and explains anything else.
        return cls(encoder, encoder.checked(texts, nulls_are_empty=True))

    @classmethod
    def of_corpus(cls, corpus: Corpus, *, ids_only: bool = False) -> Iterator[Self]:
        """Yield the rows of each shard."""
        originals = None if ids_only else corpus.originals
        bounds = pairwise(corpus.shards.starts.tolist())
        for shard, ((start, stop), ids) in enumerate(zip(bounds, corpus.blocks(), strict=True)):
            pairs = corpus.finder.column_ids(shard).get("token_type_ids")
            texts = originals and originals.texts[start:stop]
            yield cls(corpus.encoder, texts, ids, pairs and pairs.ids)

    @property
    def has_texts(self) -> bool:
        return self._texts is not None

    def __len__(self) -> int:
        if self._texts is None:
            return len(self.ids().offsets) - 1
        return 1 if isinstance(self._texts, bytes) else len(self._texts)

    def blocks(self, rows: int) -> Iterator[Inputs]:
        """Yield the texts in blocks of at most so many, and none that is empty."""
        if 0 < len(self) <= rows:
            yield self
            return
        for start in range(0, len(self), rows):
            ids = self._ids
            if ids is not None:
                offsets = ids.offsets[start : start + rows + 1]
                ids = Ragged(ids.values[offsets[0] : offsets[-1]], offsets - offsets[0])
            texts = None if self._texts is None else self._texts[start : start + rows]
            firsts = None if self._firsts is None else self._firsts[start : start + rows]
            yield Inputs(self._encoder, texts, ids, firsts)

    def ids(self) -> Ragged:
        """Return the encoder's ids. They are of any unsigned type, and inside its vocabulary."""
        if self._ids is not None:
            return self._ids
        if isinstance(self._texts, bytes):
            ids = self._encoder.ids(self._texts.decode())
            return Ragged(ids.astype(np.uint32), np.array([0, len(ids)]))
        return self._encoder.encode(self._texts)

    def sequences(self) -> tuple[Ragged, Array | None]:
        """Return the ids and, for pairs, how many tokens each first text has."""
        if self._ids is None and self._encoder.text.pair is not None:
            return sequences(self._encoder.text, self._texts, np.uint32)
        return self.ids(), self._firsts

    def parts(self) -> dict[str, Inputs]:
        """Return these as `text` or, if they are pairs, the two sides as `text` and `pair`."""
        if self._encoder.text.pair is None:
            return {"text": self}
        if isinstance(self._texts, pa.Array):
            return {name: Inputs(self._encoder, self._texts.field(name)) for name in PAIR_PARTS}
        (ids, offsets), firsts = self.sequences()
        middles = offsets[:-1] + self._encoder.columns[0].head + firsts
        halves = Ragged(ids, np.insert(offsets, np.arange(1, len(offsets)), middles).astype(int))
        return {
            name: Inputs(self._encoder, None, take_rows(halves, np.arange(side, 2 * len(self), 2)))
            for side, name in enumerate(PAIR_PARTS)
        }

    def written(self) -> Ragged:
        """Return the UTF-8 of each text. Tokens and pairs are joined, and ids are spelled."""
        texts = self._texts
        if isinstance(texts, bytes):
            return Ragged(np.frombuffer(texts, np.uint8), read_only(np.array([0, len(texts)])))
        if texts is None:
            return _joined(self.ids(), _spellings(self._encoder))
        if is_pairs(texts):
            first, second = (each.strings() for each in self.parts().values())
            return string_bytes(
                compute().binary_join_element_wise(first, second, strings_of(" ")[0])
            )
        if not is_list(texts.type):
            return string_bytes(texts)
        ids, offsets, types = intern_strings(texts)
        return _joined(Ragged(ids, offsets), _with_separators(types, self._encoder))

    def strings(self) -> pa.Array:
        """Return `written` as an Arrow array."""
        return string_array(*self.written())

    def spelled(self) -> Ragged:
        """Return UTF-8 in which `splitter_of` finds each text's tokens, known or not."""
        tokenizer = self._encoder.tokenizer
        if isinstance(tokenizer, Pretrained):
            return _joined(self.ids(), _spellings(self._encoder))
        if tokenizer.name in RULE_TOKENIZERS or self._texts is None:
            return self.written()
        texts = self.strings() if isinstance(self._texts, bytes) else self._texts
        ids, offsets, types = tokenizer.tokenize(texts)
        return _joined(Ragged(ids, offsets), _with_separators(types, self._encoder))


@lru_cache(maxsize=2)
def _spellings(encoder: Encoder) -> Ragged:
    """Return the bytes of each id. The tokens that open and close rows have none."""
    column = encoder.columns[0]
    lexicon = encoder.vocab[column.namespace]
    tokens = list(lexicon.tokens)
    if lexicon.unk_id is not None:
        tokens[lexicon.unk_id] = _UNKNOWN
    for marker in column.markers:
        tokens[marker] = ""
    return _with_separators(strings_of(tokens), encoder)


def _with_separators(tokens: pa.Array, encoder: Encoder) -> Ragged:
    data, offsets = string_bytes(tokens)
    data, offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0]
    if encoder.text.loaded.name == "char":  # To this tokenizer, a space is a token.
        return Ragged(data, offsets)
    return Ragged(np.insert(data, offsets[1:], ord(" ")), offsets + np.arange(len(offsets)))


def _joined(rows: Ragged, spellings: Ragged) -> Ragged:
    return Ragged(*map(read_only, translate(rows, spellings, np.uint8)))

"""Choosing the compiled form of a tokenizer."""

from collections.abc import Mapping
from typing import Any, Protocol

import pyarrow as pa

from lexpack.encoding.splitter import Splitter
from lexpack.encoding.subwords.added import stay_within_words
from lexpack.encoding.subwords.bpe import BytePairs
from lexpack.encoding.subwords.steps import added_tokens
from lexpack.encoding.subwords.unigram import Unigram
from lexpack.encoding.subwords.wordpiece import WordPiece
from lexpack.encoding.subwords.words import WordSplitter
from lexpack.runtime.buffers import Array, Ragged
from lexpack.vocab.lexicon import Lexicon


class Compiled(Protocol):
    """A pre-tokenizer, and an encoder of the distinct pieces that it gives."""

    @property
    def splitter(self) -> Splitter | WordSplitter:
        """Splits text so that its ids are those of its pieces, each encoded as a text."""

    def encode(self, pieces: pa.Array) -> tuple[Ragged, Array]:
        """Return the ids of each piece, and the positions of those that are left to the library."""


def compiled_form(definition: Mapping[str, Any], lexicon: Lexicon) -> Compiled | None:
    """Return what gives exactly the ids of a `tokenizer.json`, or None if only the library can."""
    if definition.get("piece_normalizer") or not stay_within_words(added_tokens(definition)):
        return None
    forms = (each.of(definition, lexicon) for each in (WordPiece, BytePairs, Unigram))
    return next(filter(None, forms), None)

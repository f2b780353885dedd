"""A dataset's lexicons of tokens, which can count their document frequencies from its rows.

Few users need those counts, so a build makes them only for the vocabulary rules that do.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

import lexpack
from lexpack.dataset.corpus import Corpus
from lexpack.schema import Column
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.namespaces import Namespaces
from lexpack.vocab.vocabulary import Vocabulary


def with_rows(vocab: Vocabulary, counted: Mapping[str, Corpus]) -> Vocabulary:
    """Return an equal vocabulary that also refers to the rows of the counted splits."""

    def lexicon(namespace: str) -> Lexicon:
        users = [
            (corpus, column)
            for corpus in counted.values()
            for column in corpus.columns
            if column.kind == "tokens" and column.namespace == namespace
        ]
        return _LexiconWithRows(vocab[namespace], users) if users else vocab[namespace]

    return Vocabulary(Namespaces(vocab, lexicon, vocab.unpadded))


class _LexiconWithRows(Lexicon):
    def __init__(self, plain: Lexicon, users: list[tuple[Corpus, Column]]) -> None:
        super().__init__(plain.strings, **plain.attributes())
        self._users = users
        self.markers = users[0][1].markers

    def with_document_counts(self) -> Lexicon:
        return self._counted if self.document_counts is None else self

    @cached_property
    def _counted(self) -> Lexicon:
        counts, documents = np.zeros(len(self), np.int64), 0
        for corpus, column in self._users:
            # A lexicon that names no specials keeps every id as it is.
            bags = lexpack.BowCorpus.from_ids(corpus.blocks(column.name), Lexicon(self.strings))
            for block in bags.blocks():
                np.add.at(counts, block.ids, 1)
            counts[[*self.special_ids, *column.markers]] = 0
            documents += len(corpus)
        found: dict[str, Any] = {"document_counts": counts, "documents": documents}
        return Lexicon(self.strings, **self.attributes() | found)

"""The labels of a corpus, in one form for single- and multi-label data."""

from typing import NamedTuple, Self

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.encoding.encoder import Encoder
from lexpack.encoding.fields import Text
from lexpack.runtime.buffers import Array
from lexpack.vocab.lexicon import Lexicon


def lexicon_of(name: str, encoder: Encoder) -> Lexicon:
    """Return what the ids in the column of that name stand for."""
    return encoder.vocab[{column.name: column.namespace for column in encoder.columns}[name]]


def text_field(encoder: Encoder) -> Text:
    return next(field for field in encoder.fields.values() if isinstance(field, Text))


def is_multi_label(encoder: Encoder) -> bool:
    return any(column.name == column.kind == "labels" for column in encoder.columns)


class Targets(NamedTuple):
    """Row `rows[i]` has the label `labels[i]`. The rows are in ascending order."""

    rows: Array
    labels: Array

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        if not is_multi_label(corpus.encoder):
            return cls(np.arange(len(corpus)), corpus.column("labels"))
        labels = [np.zeros(0, np.int64), *(block.values for block in corpus.blocks("labels"))]
        return cls(np.arange(len(corpus)).repeat(corpus.lengths("labels")), np.concatenate(labels))

    def by_label(self, classes: int) -> list[Array]:
        """Return the rows that have each label."""
        ends = np.bincount(self.labels, minlength=classes).cumsum()
        return np.split(self.rows[self.labels.argsort(kind="stable")], ends[:-1])

    def table(self, rows: Array, classes: int) -> Array:
        """Return whether each of these rows, given in ascending order, has each label."""
        table = np.zeros((len(rows), classes), np.bool_)
        span = slice(*np.searchsorted(self.rows, [rows[0], rows[-1] + 1]))
        places = np.searchsorted(rows, self.rows[span])
        is_asked = rows[places] == self.rows[span]
        table[places[is_asked], self.labels[span][is_asked]] = True
        return table

"""What `Classifier` asks of a model, and what it gives one to train on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder
from lexpack.dataset.hashes import row_hashes
from lexpack.encoding.fields import Text
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array, Ragged
from lexpack.sources.holdout import divide
from lexpack.vocab.lexicon import Lexicon

_MOST_HELD_OUT = 10_000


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


@dataclass(frozen=True)
class Task:
    """One training job. Its corpora have the columns `input_ids` and `labels`, and have rows.

    Attributes:
        train: the whole training split.
        dev: the dataset's dev split, if it has one.
        classes: how many labels there are. Some may have no row in `train`.
        multi_label: whether a row has a list of labels.
        seed: fixes every random choice.
        checkpoint: a file, in a folder that exists, for whatever lets an interrupted run go on.
            Its name changes with the data, the model, the seed and the options, so a file found
            there is this very job's. It is deleted once the model is saved. None where the model
            is not to be saved.
    """

    train: Corpus
    dev: Corpus | None
    classes: int
    multi_label: bool
    seed: int
    checkpoint: Path | None

    def held_out(self, most: int, folds: int = 1) -> list[Array]:
        """Return the rows of some tenths of `train`: up to `folds`, and about `most` rows in all.

        They are chosen as `dev` is: stratified, and with duplicates together. None is empty, so a
        few rows may give none.
        """
        size = min(len(self.train) // 10, most)
        if not size:
            return []
        shares = [size / len(self.train)] * min(most // size, folds)
        targets = Targets.of(self.train)
        strata = np.zeros(len(self.train), np.uint32)
        strata[targets.rows[::-1]] = targets.labels[::-1] + 1
        sides = divide(row_hashes(self.train, self.seed), strata, shares)
        return list(filter(len, (np.flatnonzero(sides == at + 1) for at in range(len(shares)))))

    def split(self) -> tuple[Corpus, Corpus]:
        """Return the rows to learn from and the rows to stop on. Neither is empty.

        Without a dev split, a tenth of `train` is held out, up to 10,000 rows. If none can be, the
        training rows serve as both.
        """
        if self.dev is not None:
            return self.train, self.dev
        folds = self.held_out(_MOST_HELD_OUT)
        if not folds:
            return self.train, self.train
        rest = np.delete(np.arange(len(self.train)), folds[0])
        return self.train.take(rest), self.train.take(folds[0])


class Model(Protocol):
    """A trained function from token ids to label probabilities.

    Attributes:
        options: the keys of `ModelOptions` that it takes. `Classifier` refuses the others, and has
            checked that the numbers are positive.
    """

    options: ClassVar[frozenset[str]]

    @classmethod
    def build_settings(cls, options: ModelOptions) -> dict[str, Any]:
        """Return the keywords of `lexpack.build` that suit a raw source. The user's own win."""

    @classmethod
    def train(cls, task: Task, options: ModelOptions) -> Self:
        """Train a model. `task.train.encoder` and `.vocab` say what the ids stand for."""

    def probabilities(self, ids: Ragged) -> Array:
        """Return float32 [rows, classes] for any number of unpadded rows, empty ones included.

        The ids are of any unsigned type and inside the vocabulary. A row sums to 1, unless the
        task was multi-label: then each label has its own probability, and 0.5 or more predicts it.
        """

    def export(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return everything that `restore` needs: JSON settings, and arrays for safetensors."""

    @classmethod
    def restore(
        cls,
        settings: Mapping[str, Any],
        arrays: Mapping[str, Array],
        *,
        encoder: Encoder,
        device: str | None = None,
    ) -> Self:
        """Rebuild an exported model, without the network or the files that it was trained from.

        `device` is given only to models that have that option. Parts that do not fit together
        raise `ValueError`, `TypeError` or `LookupError`, which are reported as damage.
        """

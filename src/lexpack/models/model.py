"""What `Classifier` asks of a model, and what it gives one to train on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.encoder import Encoder
from lexpack.models.inputs import Inputs
from lexpack.options import ModelOptions
from lexpack.runtime.buffers import Array
from lexpack.sources.labels import label_type
from lexpack.vocab.lexicon import Lexicon


def lexicon_of(name: str, encoder: Encoder) -> Lexicon:
    """Return what the ids in the column of that name stand for."""
    return encoder.vocab[{column.name: column.namespace for column in encoder.columns}[name]]


def is_multi_label(encoder: Encoder) -> bool:
    return any(column.name == column.kind == "labels" for column in encoder.columns)


def label_type_of(encoder: Encoder) -> str:
    """Return the type that the labels of an encoder's data came as."""
    return encoder.reading.get("label_type") or label_type(lexicon_of("labels", encoder).tokens)


class Targets(NamedTuple):
    """Row `rows[i]` has the label `labels[i]`. The rows are in ascending order.

    `probabilities` are all True, unless a teacher gave the labels.
    """

    rows: Array
    labels: Array
    probabilities: Array

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        rows = np.arange(len(corpus))
        if is_multi_label(corpus.encoder):
            blocks = (block.values for block in corpus.blocks("labels"))
            labels = np.concatenate([np.zeros(0, np.int64), *blocks])
            rows = rows.repeat(corpus.lengths("labels"))
        else:
            labels = corpus.column("labels")
        return cls(rows, labels, np.ones(len(rows), np.bool_))

    @classmethod
    def of_table(cls, table: Array) -> Self:
        """Take the cells of [rows, labels] that are not 0."""
        rows, labels = table.nonzero()
        return cls(rows, labels, table[rows, labels])

    @classmethod
    def joined(cls, parts: Iterable[Targets]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def followed_by(self, other: Targets, start: int) -> Targets:
        """Append other targets, whose rows are numbered from `start`."""
        return Targets.joined([self, other._replace(rows=other.rows + start)])

    def table(self, rows: Array, classes: int) -> Array:
        """Return whether each of these rows, given in ascending order, has each label."""
        table = np.zeros((len(rows), classes), self.probabilities.dtype)
        span = slice(*np.searchsorted(self.rows, [rows[0], rows[-1] + 1]))
        places = np.searchsorted(rows, self.rows[span])
        is_asked = rows[places] == self.rows[span]
        table[places[is_asked], self.labels[span][is_asked]] = self.probabilities[span][is_asked]
        return table

    def strata(self, rows: int) -> Array:
        """Return 1 plus each row's first label, or 0 for a row with none."""
        strata = np.zeros(rows, np.uint32)
        strata[self.rows[::-1]] = self.labels[::-1] + 1
        return strata


class Lessons(NamedTuple):
    """Unlabelled texts, with a teacher's answers."""

    inputs: Inputs
    targets: Targets


@dataclass(frozen=True)
class Task:
    """One training job. Its corpora have the columns `input_ids` and `labels`, and have rows.

    Attributes:
        train: the whole training split.
        dev: the dataset's dev split, if it has one.
        classes: how many labels there are. Some may have no row in `train`.
        multi_label: whether a row has a list of labels.
        seed: fixes every random choice.
        balanced: thresholds will be chosen on the model's `Trial`, so that must be a large one.
        lessons: more rows to learn from. Only the default model is given any.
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
    balanced: bool = False
    lessons: Lessons | None = None
    checkpoint: Path | None = None


class Trial(NamedTuple):
    """A model's answers for held-out rows, which give its estimated score and its thresholds.

    Each answer comes from weights that neither learnt from that row nor were chosen on it.

    Attributes:
        probabilities: float32 [rows, classes].
        truth: booleans of the same shape.
        split: the split that the rows are from.
    """

    probabilities: Array
    truth: Array
    split: str


type Validate = Callable[[list[Array], Targets | None], Array]
"""Takes folds of rows, and labels to learn in place of the task's. Returns the probabilities of the
folds' rows, end to end, each from a fit without its fold."""


class Model(Protocol):
    """A trained function from texts to label probabilities.

    Attributes:
        options: the keys of `ModelOptions` that it takes. `Classifier` refuses the others, and has
            checked that the numbers are positive.
    """

    options: ClassVar[frozenset[str]]

    @classmethod
    def build_settings(cls, options: ModelOptions) -> dict[str, Any]:
        """Return the keywords of `lexpack.build` that suit a raw source. The user's own win."""

    @classmethod
    def train(cls, task: Task, options: ModelOptions) -> tuple[Self, Trial | None]:
        """Train a model. There is no trial if it needed none and dev is unused, or rows are few."""

    def probabilities(self, inputs: Inputs) -> Array:
        """Return float32 [texts, classes] for one text or more, empty ones included.

        A row sums to 1, unless the task was multi-label: then each label has its own probability.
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

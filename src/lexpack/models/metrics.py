"""Scores of predictions against true labels, as scikit-learn defines them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lexpack.models.decision import Decision
from lexpack.models.model import Targets
from lexpack.runtime.buffers import Array

_WIDEST_JSON_MATRIX = 1000


class Scores(NamedTuple):
    """Precision, recall and F1, each 0 where undefined, and how many rows truly have the label."""

    precision: float
    recall: float
    f1: float
    support: int

    @classmethod
    def of(cls, hits: int, predicted: int, actual: int) -> Self:
        f1 = 2 * hits / max(predicted + actual, 1)
        return cls(hits / max(predicted, 1), hits / max(actual, 1), f1, actual)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How a classifier did on one split.

    Attributes:
        labels: the model's labels, then any that only the data has.
        rows: how many rows were scored.
        accuracy: the share of rows whose label, or whole set of labels, is right.
        precision_at_1: the share of rows that have their likeliest label.
        counts: for each label, the rows rightly given it, all given it, and all that have it.
        outcomes: each row's true and predicted position in `labels`. None if multi-label.
    """

    labels: list[str]
    rows: int
    accuracy: float
    precision_at_1: float
    counts: Array
    outcomes: tuple[Array, Array] | None

    @classmethod
    def of(
        cls, labels: Sequence[str], decision: Decision, blocks: Iterable[Array], targets: Targets
    ) -> Self:
        """Score blocks of a model's probabilities. `labels` may go on past the model's own."""
        if not decision.multi_label:
            predicted = np.concatenate([block.argmax(1) for block in blocks])
            return cls.single_label(labels, targets.labels, predicted)

        def tables() -> Iterator[tuple[Array, Array, Array]]:
            start = 0
            for block in blocks:
                truth = targets.table(np.arange(start, start + len(block)), len(labels))
                margin = ((0, 0), (0, len(labels) - block.shape[1]))
                yield truth, np.pad(decision.chosen(block), margin), block.argmax(1)
                start += len(block)

        return cls.multi_label(labels, tables())

    @classmethod
    def single_label(cls, labels: Sequence[str], truth: Array, predicted: Array) -> Self:
        hits = truth[truth == predicted]
        counts = [np.bincount(each, minlength=len(labels)) for each in (hits, predicted, truth)]
        accuracy = len(hits) / len(truth)
        return cls(
            [*labels], len(truth), accuracy, accuracy, np.stack(counts, 1), (truth, predicted)
        )

    @classmethod
    def multi_label(
        cls, labels: Sequence[str], blocks: Iterable[tuple[Array, Array, Array]]
    ) -> Self:
        """Score blocks of true and predicted booleans [rows, labels], and the likeliest labels."""
        counts, rows, exact, first = np.zeros((len(labels), 3), np.int64), 0, 0, 0
        for truth, predicted, likeliest in blocks:
            counts += np.stack([each.sum(0) for each in (truth & predicted, predicted, truth)], 1)
            rows += len(truth)
            exact += int((truth == predicted).all(1).sum())
            first += int(truth[np.arange(len(truth)), likeliest].sum())
        return cls([*labels], rows, exact / rows, first / rows, counts, None)

    @cached_property
    def classes(self) -> dict[str, Scores]:
        """The scores of every label, even one that no row has."""
        counts = zip(self.labels, self.counts.tolist(), strict=True)
        return {label: Scores.of(*each) for label, each in counts}

    @cached_property
    def averages(self) -> dict[str, Scores]:
        """The `micro`, `macro` and `weighted` averages.

        As in scikit-learn, `macro` leaves out a label that is neither true nor predicted for any
        row, unless the data is multi-label.
        """
        micro = Scores.of(*self.counts.sum(0).tolist())
        table = np.array(list(self.classes.values()))[:, :3]
        is_counted = self.counts.any(1) | (self.outcomes is None)
        averages = {"micro": micro}
        for name, weights in (("macro", is_counted), ("weighted", self.counts[:, 2])):
            precision, recall, f1 = (weights @ table / max(weights.sum(), 1)).tolist()
            averages[name] = Scores(precision, recall, f1, micro.support)
        return averages

    @cached_property
    def confusion(self) -> Array | None:
        """Rows by true label and columns by predicted label. None if multi-label.

        It takes 8 bytes for each pair of labels. `mistakes` has only the pairs that occur.
        """
        if self.outcomes is None:
            return None
        (truth, predicted), size = self.outcomes, len(self.labels)
        return np.bincount(truth * size + predicted, minlength=size * size).reshape(size, size)

    def mistakes(self) -> list[tuple[str, str, int]]:
        """Return each confusion's true label, predicted label and rows, commonest first."""
        truth, predicted = self.outcomes or np.zeros((2, 0), np.int64)
        is_wrong = truth != predicted
        pairs = Counter(zip(truth[is_wrong].tolist(), predicted[is_wrong].tolist(), strict=True))
        return [(self.labels[a], self.labels[b], rows) for (a, b), rows in pairs.most_common()]

    def to_json(self) -> dict[str, Any]:
        """Return every figure as plain values. Above 1,000 labels, `confusion` is None."""
        confusion = self.confusion if len(self.labels) <= _WIDEST_JSON_MATRIX else None
        return {
            "rows": self.rows,
            "accuracy": self.accuracy,
            "precision_at_1": self.precision_at_1,
            "labels": self.labels,
            "classes": {label: each._asdict() for label, each in self.classes.items()},
            "averages": {name: each._asdict() for name, each in self.averages.items()},
            "confusion": None if confusion is None else confusion.tolist(),
            "mistakes": [list(each) for each in self.mistakes()],
        }

    def __repr__(self) -> str:
        return f"<Evaluation of {self.rows:,} rows: accuracy {self.accuracy:.2%}>"

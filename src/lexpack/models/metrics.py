"""Scores of predictions against true labels, as scikit-learn defines them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from lexpack.dataset.corpus import Corpus
from lexpack.models.answers import Answers
from lexpack.models.explanation import Explanation
from lexpack.runtime.buffers import Array

type Explain = Callable[[Any, Any], Explanation]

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


class Evaluation:
    """How a classifier did on one split.

    Attributes:
        labels: the model's labels, then any that only the data has.
        multi_label: whether a row may have several.
        rows: how many rows were scored.
        accuracy: the share of rows whose label, or whole set of labels, is right.
        precision_at_1: the share of rows that have their likeliest label.
        counts: for each label, the rows rightly given it, all given it, and all that have it.
        outcomes: each row's true and predicted position in `labels`. None if multi-label.
        explain: the model's `Classifier.explain`, if the rows were scored by one model.
    """

    def __init__(
        self, answers: Answers, corpus: Corpus | None = None, explain: Explain | None = None
    ) -> None:
        self.labels, self.multi_label = list(answers.labels), answers.multi_label
        self.rows, self.explain = len(answers), explain
        self._answers, self._corpus, self._wrong = answers, corpus, answers.wrong_rows()
        self.accuracy = (self.rows - len(self._wrong)) / self.rows
        self.precision_at_1 = float(
            answers.are_true(np.arange(self.rows), answers.likeliest).mean()
        )
        truth, (rows, predicted, _) = answers.truth.labels, answers.predicted
        kinds = predicted[answers.are_true(rows, predicted)], predicted, truth
        self.counts = np.stack([np.bincount(e, minlength=len(self.labels)) for e in kinds], 1)
        self.outcomes = None if self.multi_label else (truth, predicted)

    @cached_property
    def errors(self) -> pa.Table:
        """The wrong rows, most confident first.

        The columns are `row` (its position in the split), `file`, `line`, `text`, `label`,
        `prediction` and `probability` (of the likeliest label). A built dataset has no files or
        lines, and its texts are spelled from their tokens. Pairs have `pair` after `text`.
        """
        assert self._corpus is not None
        order = (-self._answers.confidences[self._wrong]).argsort(kind="stable")
        return self._answers.table(self._corpus, self._wrong[order], "prediction")

    @cached_property
    def coverage(self) -> pa.Table:
        """What answering only above a probability would give, to choose `min_probability` by.

        For each `threshold` it has the `rows` that reach it, their share (`answered`), and the
        `accuracy` of their likeliest labels.
        """
        return self._answers.coverage()

    @cached_property
    def classes(self) -> dict[Any, Scores]:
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

    def mistakes(self) -> list[tuple[Any, Any, int]]:
        """Return each confusion's true label, predicted label and rows, commonest first.

        For multi-label data, they are a label that a row did not get and one that it wrongly got.
        """
        return self._answers.mistakes()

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
            "coverage": self.coverage.to_pylist(),
            "mistakes": [list(each) for each in self.mistakes()],
        }

    def __repr__(self) -> str:
        return f"<Evaluation of {self.rows:,} rows: accuracy {self.accuracy:.2%}>"

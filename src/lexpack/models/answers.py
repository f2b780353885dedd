"""A model's answer for each labelled row, and the tables that show the wrong ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lexpack.dataset.corpus import Corpus
from lexpack.encoding.sequences import PAIR_PARTS
from lexpack.models.decision import Decision, probabilities_of
from lexpack.models.inputs import Inputs
from lexpack.models.model import Targets
from lexpack.runtime.buffers import Array, joined_ranges, list_array, number_array, offsets_from
from lexpack.storage.tables import LABEL_LISTS

_THRESHOLDS = np.array([*range(0, 100, 5), 98, 99]) / 100


@dataclass(frozen=True)
class Answers:
    """What was true and what was predicted, for each row of a split.

    Attributes:
        labels: what the positions in `truth` and `predicted` stand for.
        likeliest: each row's likeliest label.
        confidences: the probability of that label.
    """

    labels: Sequence[Any]
    multi_label: bool
    truth: Targets
    predicted: Targets
    likeliest: Array
    confidences: Array

    @classmethod
    def of(
        cls, labels: Sequence[Any], decision: Decision, blocks: Iterable[Array], truth: Targets
    ) -> Self:
        """Decide on blocks of probabilities. `labels` may go on past the model's own."""
        parts, likeliest, confidences, done = [], [], [], 0
        for block in blocks:
            likeliest.append(block.argmax(1))
            confidences.append(block[np.arange(len(block)), likeliest[-1]])
            if decision.multi_label:
                chosen = Targets.of_table(decision.chosen(block))
                parts.append(chosen._replace(rows=chosen.rows + done))
            done += len(block)
        best = np.concatenate(likeliest)
        parts = parts or [Targets(np.arange(done), best, np.ones(done, np.bool_))]
        joined = Targets.joined(parts)
        return cls(labels, decision.multi_label, truth, joined, best, np.concatenate(confidences))

    def __len__(self) -> int:
        return len(self.likeliest)

    def are_true(self, rows: Array, labels: Array) -> Array:
        """Tell whether each of these rows truly has the label beside it."""
        if not self.multi_label:
            return np.equal(self.truth.labels[rows], labels)
        size = len(self.labels)
        return np.isin(rows * size + labels, self.truth.rows * size + self.truth.labels)

    def wrong_rows(self) -> Array:
        """Return the rows whose label, or whole set of labels, is wrong."""
        rows = self.predicted.rows
        hits = rows[self.are_true(rows, self.predicted.labels)]
        right, given, true = (
            np.bincount(e, minlength=len(self)) for e in (hits, rows, self.truth.rows)
        )
        return np.flatnonzero((right != given) | (right != true))

    def mistakes(self) -> list[tuple[Any, Any, int]]:
        """Count the pairs of a label that a row missed, and one that it wrongly got."""
        size, (rows, labels, _) = len(self.labels), self.predicted
        is_false = ~self.are_true(rows, labels)
        is_missed = ~np.isin(self.truth.rows * size + self.truth.labels, rows * size + labels)
        missed_rows, missed = self.truth.rows[is_missed], self.truth.labels[is_missed]
        firsts, stops = (missed_rows.searchsorted(rows[is_false], e) for e in ("left", "right"))
        true, given = missed[joined_ranges(firsts, stops)], labels[is_false].repeat(stops - firsts)
        pairs = Counter(zip(true.tolist(), given.tolist(), strict=True))
        return [(self.labels[a], self.labels[b], count) for (a, b), count in pairs.most_common()]

    def coverage(self) -> pa.Table:
        is_right = self.are_true(np.arange(len(self)), self.likeliest)
        ordered = (
            np.sort(probabilities_of(e)) for e in (self.confidences, self.confidences[is_right])
        )
        rows, right = (len(each) - each.searchsorted(_THRESHOLDS) for each in ordered)
        accuracy = pa.array(right / rows.clip(1), mask=rows == 0)
        columns = {"rows": rows, "answered": rows / len(self), "accuracy": accuracy}
        return pa.table({"threshold": _THRESHOLDS, **columns})

    def table(self, corpus: Corpus, rows: Array, answer: str) -> pa.Table:
        """Describe some rows of the corpus. The prediction's column is called `answer`."""
        taken = corpus.take(rows)
        blocks = [each.parts() for each in Inputs.of_corpus(taken)]
        texts = {
            name: pa.chunked_array([each[name].strings() for each in blocks], pa.large_string())
            for name in PAIR_PARTS[: 1 + (corpus.encoder.text.pair is not None)]
        }
        places = list(map(corpus.originals.place, rows.tolist())) if corpus.originals else []
        files, lines = zip(*places, strict=True) if places else [[None] * len(rows)] * 2
        table = pa.table(
            {
                "row": number_array(rows),
                "file": pa.array(files, pa.string()),
                "line": pa.array(lines, pa.int64()),
                **texts,
            }
        )
        names = pa.array(self.labels)
        for name, targets in (("label", self.truth), (answer, self.predicted)):
            firsts, stops = (
                targets.rows.searchsorted(rows),
                targets.rows.searchsorted(rows, "right"),
            )
            column = names.take(number_array(targets.labels[joined_ranges(firsts, stops)]))
            if self.multi_label:
                column = list_array(column, offsets_from(stops - firsts))
            table = table.append_column(label_field(name, column), column)
        return table.append_column(
            "probability", number_array(probabilities_of(self.confidences[rows]))
        )


def label_field(name: str, column: pa.Array) -> pa.Field:
    return pa.field(name, column.type, metadata=LABEL_LISTS if column.type.num_fields else None)

"""Finding the training rows that are likeliest to be mislabelled."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, check_choice, check_whole
from lexpack.models.answers import Answers
from lexpack.models.catalog import checked_options, model_type
from lexpack.models.data import task_of, training_splits
from lexpack.models.decision import Decision, probabilities_of
from lexpack.models.folds import fold_numbers, without_rows
from lexpack.models.linear.fasttext import FastText
from lexpack.models.metrics import Evaluation, Explain
from lexpack.models.model import Targets, Task, label_type_of, lexicon_of
from lexpack.models.predictor import Predictor
from lexpack.report.suspicion import combined, relative, softened, suspicion, wrong_count
from lexpack.runtime.buffers import Array, number_array
from lexpack.sources.labels import typed_labels


class Audit:
    """What `lexpack.audit` found.

    Attributes:
        scores: from 0 to 1 for each training row, in order. Higher is more suspect.
        estimated_wrong: about how many rows are mislabelled. Errors that the model makes too are
            missed, and on hard data some of its own errors are counted.
        evaluation: the cross-validated scores of the model, against the labels as they are.
    """

    def __init__(
        self, task: Task, scores: Array, suggestions: Answers, wrong: int, evaluation: Evaluation
    ) -> None:
        self.scores, self.estimated_wrong, self.evaluation = scores, wrong, evaluation
        self._task, self._suggestions = task, suggestions
        rows = suggestions.wrong_rows()
        self._rows = rows[(-scores[rows]).argsort(kind="stable")]

    @cached_property
    def suspects(self) -> pa.Table:
        """The rows for which another label is suggested, most suspect first.

        The columns are `row`, `file`, `line`, `text`, `label`, `suggested_label`, `probability`
        and `score`. Many of the later rows are only hard; start with `estimated_wrong` of them.
        """
        table = self._suggestions.table(self._task.train, self._rows, "suggested_label")
        return table.append_column("score", number_array(probabilities_of(self.scores[self._rows])))

    def confused(self) -> list[tuple[Any, Any, int]]:
        """Return each label, a label suggested in its place, and how often; commonest first."""
        return self._suggestions.mistakes()

    def explainer(self, count: int) -> Explain:
        """Train the default model without the first suspects, so that it can explain them."""
        train = self._task.train
        rest = without_rows(train, self._rows[: min(count, len(train) // 2)])
        model, _ = FastText.train(replace(self._task, train=rest), {})
        summary = {"label_type": label_type_of(train.encoder)}
        decision = Decision(self._task.multi_label, always_labelled=True)
        return Predictor(model, train.encoder, decision, summary, None).explain

    def __repr__(self) -> str:
        return f"<Audit of {len(self.scores):,} rows: about {self.estimated_wrong:,} mislabelled>"


def audit(
    source: Any, *, folds: int = 5, model: str = "fasttext", seed: int = 0, **options: Any
) -> Audit:
    """Cross-validate on the training split, and rank its rows by how likely their label is wrong.

    Each row is judged by a model that learnt neither from it nor from its duplicates. Single labels
    are cross-validated twice: the second time, doubtful labels count for less. It holds a few
    arrays of [rows, labels] in memory.

    Args:
        source: anything that `Classifier.train` takes. Only a raw source gives files and lines.
        folds: how many parts the rows are divided into.
        model: `fasttext`, or `hybrid`, which is slower and finds more where rows are few.
        seed: fixes every random choice.
        **options: the model's own, and those of `lexpack.build`, as for `Classifier.train`.

    Raises:
        InputError: the data cannot be learnt from, or has only one distinct text.
    """
    check_whole("folds", folds, 2)
    check_whole("seed", seed, 0)
    check_choice("model", model, ("fasttext", "hybrid"))
    task = replace(task_of(training_splits(source, model, options, int(seed)), int(seed)), dev=None)
    corpus, multi_label = task.train, task.multi_label
    numbers = fold_numbers(corpus, int(folds), task.seed)
    parts = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    if len(parts) < 2:
        raise InputError("All rows have the same text, so none can be judged by the others.")
    kind: Any = model_type(model)
    validate = kind.validator(task, checked_options(model, options))
    order, targets = np.concatenate(parts).argsort(), Targets.of(corpus)
    truth = targets.table(np.arange(len(corpus)), task.classes)

    first = final = validate(parts, None)[order]
    if not multi_label:
        second = validate(parts, softened(relative(first, truth, multi_label), truth))[order]
        final = combined(first, second)
    chances = relative(final, truth, multi_label)
    scores = suspicion(chances, truth, multi_label)
    # No other fold has these rows' labels, so the model could not have agreed with them.
    is_alone = _lone_rows(targets, numbers, task.classes)
    scores[is_alone] = chances[is_alone].max(1) / 2
    wrong = wrong_count(final[~is_alone], truth[~is_alone], multi_label)

    labels = typed_labels(
        lexicon_of("labels", corpus.encoder).tokens, label_type_of(corpus.encoder)
    )
    decision = Decision(multi_label, bool(truth.any(1).all()))
    suggestions = Answers.of(labels, decision, [final if multi_label else chances], targets)
    evaluation = Evaluation(Answers.of(labels, decision, [first], targets), corpus)
    return Audit(task, scores, suggestions, wrong, evaluation)


def _lone_rows(targets: Targets, folds: Array, classes: int) -> Array:
    """Tell which rows have a label that occurs in only one fold."""
    pairs = np.unique(folds[targets.rows] * classes + targets.labels)
    is_lone = np.bincount(pairs % classes, minlength=classes) == 1
    return np.bincount(targets.rows, is_lone[targets.labels], len(folds)) > 0

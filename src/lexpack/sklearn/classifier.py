"""`Classifier` as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from lexpack.models.classifier import Classifier
from lexpack.runtime.buffers import Array, list_array, number_array
from lexpack.sklearn.texts import taking_texts, texts_of


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies raw texts. The parameters are those of `lexpack.Classifier.train`.

    `y` has a label for each text or, for several labels a text, is a matrix of 0 and 1.

    Attributes:
        classes_: the labels, sorted and of the type that `y` had. For a matrix, its column numbers.
        classifier_: the `lexpack.Classifier`, whose labels are positions in `classes_`.
    """

    def __init__(
        self,
        model: str = "fasttext",
        *,
        balanced: bool = False,
        tokenizer: Any = None,
        pretrained: Any = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        max_length: int | None = None,
        device: str | None = None,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.balanced = balanced
        self.tokenizer = tokenizer
        self.pretrained = pretrained
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_length = max_length
        self.device = device
        self.seed = seed

    def fit(self, X: Any, y: Any) -> Self:
        """Train on texts and their labels."""
        texts = texts_of(X)
        check_classification_targets(y)
        reading: dict[str, Any] = {"text": "text", "label": "label"}
        if type_of_target(y) == "multilabel-indicator":
            cells: Any = y if sparse.issparse(y) else np.asarray(y)
            matrix = sparse.csr_array(cells > 0)
            self.classes_ = np.arange(matrix.shape[1])
            labels = list_array(number_array(matrix.indices), matrix.indptr)
            reading |= {"multi_label": True, "multi_hot": False}
        else:
            self.classes_, positions = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            labels = number_array(positions)
        check_consistent_length(range(len(texts)), range(len(labels)))
        table = pa.table({"text": texts, "label": labels})
        self.classifier_ = Classifier.train(table, **reading, **self.get_params(deep=False))
        return self

    def predict(self, X: Any) -> Array:
        """Return each text's label, or a matrix of 0 and 1."""
        check_is_fitted(self)
        answers = self.classifier_.predict(texts_of(X))
        if not self.classifier_.multi_label:
            labels: Array = self.classes_[np.array(answers, np.intp)]
            return labels
        matrix = np.zeros((len(answers), len(self.classes_)), np.int64)
        for row, positions in enumerate(answers):
            matrix[row, positions] = 1
        return matrix

    def predict_proba(self, X: Any) -> Array:
        """Return [texts, classes], with the columns in the order of `classes_`."""
        check_is_fitted(self)
        own = self.classifier_.predict_proba(texts_of(X))
        probabilities = np.zeros((len(own), len(self.classes_)))
        probabilities[:, self.classifier_.labels] = own
        if not self.classifier_.multi_label:  # scikit-learn checks the sums in double precision.
            probabilities /= probabilities.sum(1, keepdims=True)
        return probabilities

    def __sklearn_tags__(self) -> Any:
        tags = taking_texts(super().__sklearn_tags__())
        tags.classifier_tags.multi_label = True
        return tags

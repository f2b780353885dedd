"""scikit-learn estimators. They need the `sklearn` extra."""

from lexpack.errors import require

require("sklearn", "sklearn")

from lexpack.sklearn.classifier import TextClassifier  # noqa: E402
from lexpack.sklearn.vectorizer import TextVectorizer  # noqa: E402

__all__ = ["TextClassifier", "TextVectorizer"]

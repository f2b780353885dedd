"""The estimators inside scikit-learn's own tools, and against its vectorizer."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from lexpack.sample import SAMPLE
from lexpack.sklearn import TextClassifier, TextVectorizer

ROWS = [line.split("\t") for line in (SAMPLE / "train.txt").read_text("utf-8").splitlines()]
X, Y = [text for text, _ in ROWS], np.array([int(label) for _, label in ROWS])


@pytest.mark.parametrize(
    "classes",
    [
        [10, 2, -3, 7],
        ["b", "B", "a,b", " "],
        ["1", "10", "2", "NA"],
        [True, False] * 2,
        [1.0, 2, 3, 4],
    ],
    ids=str,
)
def test_classes_keep_their_type_and_order(classes):
    y = np.array(classes)[Y]
    model = TextClassifier().fit(pd.Series(X), y)
    assert np.array_equal(model.classes_, np.unique(y))
    assert model.predict(X).dtype == model.classes_.dtype == y.dtype
    assert np.array_equal(model.classes_[model.predict_proba(X).argmax(1)], y)
    assert model.score(np.array(X), y) == 1


@pytest.mark.slow
def test_model_selection_and_storage(tmp_path):
    assert cross_val_score(TextClassifier(), X, Y, cv=3).mean() > 0.7
    pipeline = make_pipeline(FunctionTransformer(list), TextClassifier())
    grid = {"textclassifier__tokenizer": ["basic", "word"]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2, scoring="neg_log_loss").fit(X, Y)
    assert search.best_params_ == {"textclassifier__tokenizer": "basic"}
    joblib.dump(search, tmp_path / "search")
    assert np.array_equal(
        joblib.load(tmp_path / "search").predict_proba(X), search.predict_proba(X)
    )
    assert CalibratedClassifierCV(TextClassifier(), cv=2).fit(X, Y).score(X, Y) > 0.9


def test_a_matrix_of_labels():
    y = np.column_stack([Y < 2, np.zeros_like(Y), Y % 2]).astype(int)
    model = TextClassifier().fit(X, 2 * y - 1)
    assert (model.predict(X) == y).mean() > 0.97
    assert model.predict_proba(X)[:, 1].max() < 1e-4


@pytest.mark.parametrize("estimator", [TextClassifier(balanced=True), TextVectorizer(ngrams=2)])
def test_the_estimator_contract(estimator):
    use = getattr(type(estimator), "predict_proba", None) or type(estimator).transform
    fitted = clone(estimator).fit(pd.DataFrame({"text": X}), Y)
    assert fitted.get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        use(clone(fitted), X)
    with pytest.raises(ValueError, match="list of texts"):
        use(fitted, "one text")
    assert abs(use(pickle.loads(pickle.dumps(fitted)), X) - use(fitted, X)).max() == 0
    assert use(fitted, [None, ""]).shape[0] == 2


def test_wrong_labels_are_refused():
    for y in (Y[1:], Y + 0.5, np.zeros_like(Y)):
        with pytest.raises(ValueError, match=r"inconsistent|continuous|two labels"):
            TextClassifier().fit(X, y)


TOKENS = st.sampled_from(["a", "A", "ab", "b", "the", "a\x01", "é", "北", "\U0001f600"])
TEXTS = st.lists(st.lists(TOKENS, max_size=8).map(" ".join), min_size=1, max_size=8)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "lowercase": st.booleans(),
        "min_df": st.sampled_from([2, 0.3]),
        "max_df": st.sampled_from([4, 0.8]),
        "max_features": st.integers(1, 20),
        "stop_words": st.sampled_from([["a", "北"], "english"]),
        "norm": st.sampled_from(["l1", None]),
        **dict.fromkeys(["binary", "use_idf", "smooth_idf", "sublinear_tf"], st.booleans()),
    },
)


@given(TEXTS, TEXTS, OPTIONS, st.sampled_from([(1, 1), (1, 2), (2, 2), (1, 3), (2, 4)]))
def test_the_matrix_is_that_of_scikit_learn(texts, others, options, sizes):
    ours = TextVectorizer("word", ngrams=sizes, **options)
    peer = TfidfVectorizer(tokenizer=str.split, token_pattern=None, ngram_range=sizes, **options)
    try:
        expected = peer.fit_transform(texts)
    except ValueError:
        with pytest.raises(ValueError, match="No term is left"):
            ours.fit(texts)
        return
    np.testing.assert_allclose(ours.fit_transform(texts).toarray(), expected.toarray())
    np.testing.assert_allclose(ours.transform(others).toarray(), peer.transform(others).toarray())
    assert list(ours.get_feature_names_out()) == list(peer.get_feature_names_out())
    assert ours.vocabulary_ == peer.vocabulary_


def test_chinese_needs_no_extra_step():
    names = TextVectorizer(ngrams=2).fit(["北京 NBA"]).get_feature_names_out()
    assert list(names) == ["nba", "京", "京 nba", "北", "北 京"]
    columns = ColumnTransformer([("words", TextVectorizer(ngrams=2), "text")])
    assert (
        cross_val_score(make_pipeline(columns, LinearSVC()), pd.DataFrame({"text": X}), Y).mean()
        > 0.7
    )

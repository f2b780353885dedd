import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics

from lexpack.models.answers import Answers
from lexpack.models.decision import Decision
from lexpack.models.metrics import Evaluation
from lexpack.models.model import Targets

LABELS = list("abcde")


def single_label(labels, truth, predicted):
    rows, ones = np.arange(len(truth)), np.ones(len(truth), bool)
    targets = (Targets(rows, each, ones) for each in (truth, predicted))
    return Evaluation(Answers(labels, False, *targets, predicted, ones * 1.0))


def assert_scores_equal_sklearn(result, truth, predicted):
    def expected(**options):
        options = {"average": None, "zero_division": 0, **options}
        return metrics.precision_recall_fscore_support(truth, predicted, **options)

    assert result.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert np.allclose(list(result.classes.values()), np.transpose(expected(labels=range(5))))
    for name, scores in result.averages.items():
        if name != "weighted" or scores.support:
            assert scores[:3] == pytest.approx(expected(average=name)[:3])


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_single_label_scores_equal_sklearn(pairs):
    truth, predicted = np.transpose(pairs)
    result = single_label(LABELS, truth, predicted)
    assert_scores_equal_sklearn(result, truth, predicted)
    matrix = metrics.confusion_matrix(truth, predicted, labels=range(5))
    assert np.array_equal(result.confusion, matrix)
    assert sum(rows for *_, rows in result.mistakes()) == matrix.sum() - matrix.trace()


@given(arrays(bool, (2, 8, 5)))
def test_multi_label_scores_equal_sklearn(tables):
    truth, predicted = tables
    likeliest = predicted.argmax(1)
    blocks, decision = np.split(predicted * 1.0, [3]), Decision(True, always_labelled=False)
    result = Evaluation(Answers.of(LABELS, decision, blocks, Targets.of_table(truth)))
    assert_scores_equal_sklearn(result, truth, predicted)
    assert result.precision_at_1 == np.mean(
        [row[at] for row, at in zip(truth, likeliest, strict=True)]
    )
    assert result.confusion is None


def test_json_lists_the_mistakes_of_very_many_labels_without_a_matrix():
    labels, truth = list(map(str, range(50_000))), np.arange(50_000)
    report = single_label(labels, truth, np.maximum(truth, 1)).to_json()
    assert (report["confusion"], report["mistakes"]) == (None, [["0", "1", 1]])

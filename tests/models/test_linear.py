"""The default model's kernels against plain Python and scikit-learn, and its accuracy."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.svm import LinearSVC

import lexpack
from lexpack import Classifier, Lexicon
from lexpack.models.calibration import Calibration
from lexpack.models.linear import fit, svm
from lexpack.models.linear.features import BUCKETS, FeatureIndex, Hasher, small_blocks
from lexpack.models.linear.weights import Weights
from lexpack.runtime.buffers import Ragged

MULTIPLIER = 0x9E3779B97F4A7C15


def ragged(rows):
    values = np.array([value for row in rows for value in row], np.uint32)
    return Ragged(values, np.cumsum([0, *map(len, rows)]))


def rows_of(block):
    return [block.values[start:stop].tolist() for start, stop in pairwise(block.offsets)]


def mix(value):
    value = value * MULTIPLIER % 2**64
    return value ^ value >> 32


def plain_buckets(tokens):
    """The features of one row. Stored models depend on every number here."""
    keys, found = [1, 1], []
    for token in map(str.casefold, tokens):
        key = MULTIPLIER
        for byte in token.encode():
            key = mix(key + byte)
        keys.append(key)
        found.append((0, key))
        marked = b"\xff" + token.encode() + b"\xff" if len(token) > 1 else b""
        for size in (3, 4, 5):
            for start in range(len(marked) - size + 1):
                piece = int.from_bytes(marked[start : start + size].ljust(8, b"\0")) | size
                found.append((3, mix(mix(piece >> 24) + piece)))
    keys.append(2)
    found += [(1, mix(a) + b) for a, b in pairwise(keys[1:])]
    skips = list(zip(keys[1:], keys[3:], strict=False)) or [(1, 2)]
    found += [(2, mix(a) + b) for a, b in skips]
    return {kind << 22 | key * MULTIPLIER % 2**64 >> 42 for kind, key in found}


@given(st.lists(st.lists(st.text(min_size=1) | st.sampled_from(["a", "The", "中国", "中"]))))
def test_hashing(rows):
    lexicon = Lexicon(dict.fromkeys(token for row in rows for token in row))
    found = rows_of(Hasher.of(lexicon)(ragged([lexicon.encode(row) for row in rows])))
    assert list(map(sorted, found)) == [sorted(plain_buckets(row)) for row in rows]


BUCKET = st.integers(0, 70) | st.integers(BUCKETS - 40, BUCKETS - 1)


@given(st.sets(BUCKET).map(sorted), st.lists(st.lists(BUCKET)))
def test_numbering(known, rows):
    found = FeatureIndex(np.array(known, np.uint32)).renumber(ragged(rows))
    assert rows_of(found) == [[known.index(b) for b in row if b in known] for row in rows]


@given(st.lists(st.sampled_from([0, 1, 9_000, 70_000]), max_size=6))
def test_blocks_hold_every_row_once(lengths):
    rows = Ragged(np.arange(sum(lengths)), np.cumsum([0, *lengths]))
    assert [row for block in small_blocks(rows) for row in rows_of(block)] == rows_of(rows)


def random_problem(labels):
    generator = np.random.default_rng(labels)
    present = generator.random((120, 30)) < 0.3
    squares = generator.uniform(0.5, 4, 30).astype(np.float32)
    scaled = present / np.sqrt(present @ squares)[:, None]
    return generator, ragged([np.flatnonzero(row) for row in present]), squares, scaled


@pytest.mark.parametrize("labels", [1, 16, 17, 40])
def test_sparse_and_dense_scores_are_the_matrix_product(labels):
    generator, rows, squares, scaled = random_problem(labels)
    matrix = generator.normal(size=(30, labels)) * (generator.random((30, labels)) < 0.4)
    columns = [(c.nonzero()[0].astype(np.uint32), c[c != 0].astype(np.float32)) for c in matrix.T]
    weights = Weights.of(squares, columns, np.ones(labels, np.float32))
    assert np.allclose(weights.scores(rows), scaled @ matrix + 1, atol=1e-5)
    assert np.array_equal(weights.scores(rows), weights.scores(rows, in_bulk=True))


@pytest.mark.parametrize("labels", [3, 16])
def test_the_solver_converges_to_liblinear(labels):
    generator, rows, squares, scaled = random_problem(labels)
    truth = generator.permutation(120) % labels
    positives = [np.flatnonzero(truth == label) for label in range(labels)]
    orders = (generator.permutation(120) for _ in range(100))
    weights, intercepts = svm.separate(rows, squares, positives, orders)
    inputs = scaled * np.sqrt(squares)
    peer = LinearSVC(C=svm.COST, intercept_scaling=svm.CONSTANT, tol=1e-8).fit(inputs, truth)
    assert np.allclose(scaled @ weights + intercepts, peer.decision_function(inputs), atol=1e-3)


def test_counting():
    _, rows, _, scaled = random_problem(2)
    problem = fit.Problem(rows, np.arange(30), np.arange(120), [], False)
    found, counts = problem.counts(np.arange(3))
    expected = (scaled[:3] > 0).sum(0)
    assert (found.tolist(), counts.tolist()) == (
        expected.nonzero()[0].tolist(),
        expected[expected > 0].tolist(),
    )


@pytest.mark.parametrize("slope", [0.5, 3, 12])
def test_calibration_recovers_the_line_behind_the_labels(slope):
    generator = np.random.default_rng(0)
    scores = generator.normal(-0.3, 0.4, (20_000, 4)).astype(np.float32)
    truth = generator.multinomial(1, softmax(slope * scores.astype(float), axis=1)).astype(bool)
    assert Calibration.fit(scores, truth, multi_label=False).slope == pytest.approx(slope, 0.1)
    truth = generator.random(scores.shape) < expit(slope * scores - 1)
    assert Calibration.fit(scores, truth, multi_label=True)[:2] == pytest.approx((slope, -1), 0.1)


def test_the_commonest_features_and_strongest_weights_stay_within_the_limits(monkeypatch):
    monkeypatch.setattr(fit, "_MOST_FEATURES", 400)
    monkeypatch.setattr(fit, "_MOST_WEIGHTS", 2_000)
    words = [chr(0x4E00 + number) for number in range(2_100)]
    rows = [(words[n % 100] + words[100 + n], n % 100) for n in range(2_000)]
    model = Classifier.train(rows)
    assert len(model._model.index.buckets) <= 400
    assert len(model._model.weights.values) <= 2_000
    assert model.evaluate(rows, split="train").accuracy == 1


def test_case_is_folded_even_if_the_dataset_kept_it():
    data = lexpack.build([("Cat", "a"), ("CAT", "a"), ("dog", "b"), ("cat", "a")])
    probabilities = Classifier.train(data).predict_proba(["Cat", "CAT", "cat"])
    assert np.array_equal(probabilities[1:], probabilities[:2])


@pytest.mark.parametrize(
    ("folder", "options", "least"),
    [("banking77", {}, 0.897), ("sst2", {}, 0.81), ("trec", {"encoding": "latin-1"}, 0.81)],
)
def test_real_data_is_learnt_and_confidence_matches_accuracy(real_data, folder, options, least):
    model = Classifier.train(real_data / folder, **options)
    test = lexpack.build(real_data / folder, encoder=model.encoder, **options)["test"]
    confidence = np.concatenate([model._model.probabilities(ids).max(1) for ids in test.blocks()])
    assert model.summary["accuracy"]["test"] >= least
    assert confidence.mean() == pytest.approx(model.summary["accuracy"]["test"], abs=0.05)

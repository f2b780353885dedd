"""The default model's kernels against plain Python and scikit-learn, and its accuracy."""

import unicodedata
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import lexpack
from benchmarks import labelled
from lexpack import Classifier
from lexpack.encoding.tokenizers import Tokenizer
from lexpack.models.calibration import Calibration, fit_slopes
from lexpack.models.linear import fit, index, svm
from lexpack.models.linear.features import BUCKETS, features_of, small_blocks
from lexpack.models.linear.format_1 import features_of_ids
from lexpack.models.linear.index import FeatureIndex
from lexpack.models.linear.problem import Problem
from lexpack.models.linear.weights import Triples, Weights
from lexpack.models.logistic import fit_logistic, label_matrix
from lexpack.models.model import Targets
from lexpack.runtime.buffers import Ragged, string_bytes, strings_of
from lexpack.runtime.folding import fold

MULTIPLIER = 0x9E3779B97F4A7C15


def ragged(rows):
    values = np.array([value for row in rows for value in row], np.uint32)
    return Ragged(values, np.cumsum([0, *map(len, rows)]))


def rows_of(block):
    return [block.values[start:stop].tolist() for start, stop in pairwise(block.offsets)]


def mix(value):
    value = value * MULTIPLIER % 2**64
    return value ^ value >> 32


def chained(codes, key):
    for code in codes:
        key = mix(key + code)
    return key


def plain_buckets(keys, pieces):
    """The buckets of one row. Stored models depend on every number here."""
    found = [(0, key) for key in keys] + [(3, piece) for piece in pieces]
    keys = [1, *keys, 2]
    found += [(1, mix(a) + b) for a, b in pairwise(keys)]
    found += [(2, mix(a) + b) for a, b in list(zip(keys, keys[2:], strict=False)) or [(1, 2)]]
    return [kind << 22 | key * MULTIPLIER % 2**64 >> 42 for kind, key in found]


def plain_fold(text):
    def one(character):
        parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
        kept = [e for e in parts if unicodedata.category(e) not in ("Zs", "Zl", "Zp", "Cc", "Cf")]
        return " " if character.isspace() else "".join(kept[:3])

    return "".join(map(one, text))


def plain_entries(text):
    tokens = [list(map(ord, token)) for token in plain_fold(text).split()]
    words, pieces = [[]], []
    for codes in tokens:
        if len(codes) > 1:
            words += [[0x110000, *codes, 0x110000], []]
            pieces += [mix(code) for code in codes if code >= 0x3400]
        elif codes[0] >= 0x3400:
            words.append([])
        else:
            words[-1] += codes
    for word in words:
        runs = (word[at : at + size] for size in range(2, 6) for at in range(len(word) - size + 1))
        pieces += [chained(run, 0) for run in runs]
    counts = Counter(plain_buckets([chained(codes, MULTIPLIER) for codes in tokens], pieces))
    return [bucket | min(count - 1, 255) << 24 for bucket, count in counts.items()]


WORDS = st.text(min_size=1) | st.sampled_from(["a", "The", "中国", "中", "ก", "한글", "x " * 300])


@given(st.lists(st.lists(WORDS).map(" ".join)))
def test_hashing(texts):
    found = rows_of(features_of(string_bytes(strings_of(texts)), Tokenizer("word").splitter))
    assert list(map(sorted, found)) == [sorted(plain_entries(text)) for text in texts]


def test_folding_never_outgrows_its_buffer():
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    texts = string_bytes(strings_of(characters))
    folded = fold(texts)
    assert folded.values.tobytes().decode() == "".join(map(plain_fold, characters))
    assert (np.diff(folded.offsets) <= 3 * np.diff(texts.offsets)).all()


@given(st.lists(WORDS, min_size=1))
def test_hashing_of_format_1(tokens):
    pieces = []
    for marked in (b"\xff" + token.encode() + b"\xff" for token in tokens if len(token) > 1):
        for size in (3, 4, 5):
            for start in range(len(marked) - size + 1):
                piece = int.from_bytes(marked[start : start + size].ljust(8, b"\0")) | size
                pieces.append(mix(mix(piece >> 24) + piece))
    expected = plain_buckets([chained(token.encode(), MULTIPLIER) for token in tokens], pieces)
    found = features_of_ids(ragged([range(len(tokens))]), string_bytes(strings_of(tokens)))
    assert sorted(found.values) == sorted(set(expected))


BUCKET = st.integers(0, 70) | st.integers(BUCKETS - 40, BUCKETS - 1)


@given(st.sets(BUCKET).map(sorted), st.lists(st.lists(BUCKET)))
def test_numbering(known, rows):
    found = FeatureIndex(np.array(known, np.uint32)).renumber(ragged(rows))
    assert rows_of(found) == [[known.index(b) for b in row if b in known] for row in rows]


@given(st.lists(st.sampled_from([0, 1, 40_000, 150_000]), max_size=6))
def test_blocks_hold_every_row_once(lengths):
    rows = Ragged(np.arange(sum(lengths)), np.cumsum([0, *lengths]))
    assert [row for block in small_blocks(rows) for row in rows_of(block)] == rows_of(rows)


def random_problem(labels):
    generator = np.random.default_rng(labels)
    counts = (generator.random((120, 30)) < 0.3) * generator.integers(1, 4, (120, 30))
    frequencies = np.where(counts, 1 + np.log(counts.clip(1)), 0)
    squares = generator.uniform(0.5, 4, 30).astype(np.float32)
    scaled = frequencies / np.sqrt(frequencies**2 @ squares)[:, None]
    rows = ragged([np.flatnonzero(row) | row[row > 0] - 1 << 24 for row in counts])
    return generator, rows, squares, scaled


@pytest.mark.parametrize("labels", [1, 16, 17, 40])
def test_sparse_and_dense_scores_are_the_matrix_product(labels):
    generator, rows, squares, scaled = random_problem(labels)
    matrix = generator.normal(size=(30, labels)) * (generator.random((30, labels)) < 0.4)
    triples = Triples(*matrix.nonzero(), matrix[matrix != 0].astype(np.float32))
    weights = Weights.of(squares, [triples], np.ones(labels, np.float32))
    assert np.allclose(weights.scores(rows), scaled @ matrix + 1, atol=1e-5)
    assert np.array_equal(weights.scores(rows), weights.scores(rows, in_bulk=True))


def separated(generator, rows, squares, scaled, table):
    problem = Problem.of(rows, 30, Targets.of_table(table), table.shape[1])
    orders = (generator.permutation(120) for _ in range(200))
    weights, intercepts = svm.separate(problem, squares, 1.0, orders)
    return scaled @ weights[:, : table.shape[1]] + intercepts


@pytest.mark.parametrize("labels", [3, 16])
def test_the_solver_converges_to_liblinear(labels):
    generator, _, squares, scaled = problem = random_problem(labels)
    truth, inputs = generator.permutation(120) % labels, scaled * np.sqrt(squares)
    peer = LinearSVC(intercept_scaling=svm.CONSTANT, tol=1e-8).fit(inputs, truth)
    scores = separated(*problem, truth[:, None] == np.arange(labels))
    assert np.allclose(scores, peer.decision_function(inputs), atol=1e-3)


def test_a_teachers_probabilities_are_fitted_by_ridge_regression():
    generator, _, squares, scaled = problem = random_problem(2)
    table = generator.integers(1, 255, (120, 2)) / 255
    inputs = np.column_stack([scaled * np.sqrt(squares), np.full(120, svm.CONSTANT)])
    weights = np.linalg.solve(inputs.T @ inputs + np.eye(31) / 2, inputs.T @ (2 * table - 1))
    assert np.allclose(separated(*problem, table), inputs @ weights, atol=1e-3)


def test_counting():
    generator, rows, _, scaled = random_problem(2)
    table = generator.random((120, 3)) < 0.1
    problem = Problem.of(rows, 30, Targets.of_table(table), 3).without(np.arange(20))
    found = np.zeros((3, 30))
    labels, features, counts = problem.counts()
    found[labels, features] = counts
    assert np.array_equal(found, table[20:].T.astype(int) @ (scaled[20:] > 0))


def test_logistic_regression_is_that_of_scikit_learn():
    generator = np.random.default_rng(0)
    features = generator.normal(0, 0.3, (300, 8)).astype(np.float32)
    truth = (features[:, :3] + generator.normal(0, 0.3, (300, 3))).argmax(1)
    matrix = label_matrix(Targets.of_table(truth[:, None] == np.arange(3)), 300, 3)
    weights, intercepts = fit_logistic(features, matrix, 5, multi_label=False)
    expected = LogisticRegression(alpha=1 / 5).fit(features, truth).predict_proba(features)
    assert np.allclose(softmax(features @ weights + intercepts, axis=1), expected, atol=0.02)


def test_mixing_recovers_the_weight_of_each_part():
    generator = np.random.default_rng(0)
    parts = generator.normal(0, 0.5, (3, 20_000, 4)).astype(np.float32)
    chances = softmax(np.tensordot([2, 0, -1], parts.astype(float), 1), axis=1)
    slopes, _ = fit_slopes(list(parts), generator.multinomial(1, chances) > 0, [1, 1, 1], False)
    assert slopes == pytest.approx([2, 0, -1], abs=0.1)


@pytest.mark.parametrize("slope", [0.5, 3, 12])
def test_calibration_recovers_the_line_behind_the_labels(slope):
    generator = np.random.default_rng(0)
    scores = generator.normal(-0.3, 0.4, (20_000, 4)).astype(np.float32)
    truth = generator.multinomial(1, softmax(slope * scores.astype(float), axis=1)).astype(bool)
    assert Calibration.fit(scores, truth, multi_label=False).slope == pytest.approx(slope, 0.1)
    truth = generator.random(scores.shape) < expit(slope * scores - 1)
    assert Calibration.fit(scores, truth, multi_label=True)[:2] == pytest.approx((slope, -1), 0.1)


def test_the_commonest_features_and_strongest_weights_stay_within_the_limits(monkeypatch):
    monkeypatch.setattr(index, "_MOST_FEATURES", 400)
    monkeypatch.setattr(fit, "_MOST_WEIGHTS", 2_000)
    words = [chr(0x4E00 + number) for number in range(2_100)]
    rows = [(words[n % 100] + words[100 + n], n % 100) for n in range(2_000)]
    model = Classifier.train(rows)
    assert len(model._predictor.model.ngrams.index.buckets) <= 400
    assert len(model._predictor.model.ngrams.weights.values) <= 2_000
    assert model.evaluate(rows, split="train").accuracy == 1


def test_thousands_of_labels_are_learnt_as_well_from_their_rivals_alone(monkeypatch):
    generator = np.random.default_rng(0)
    topics = generator.zipf(1.3, (300, 12)) % 3000 + 0x4E00
    rows = [
        ("".join(map(chr, generator.choice(e, 8))), f"c{n}") for n, e in [*enumerate(topics)] * 5
    ]
    data = {"train": rows[300:], "test": rows[:300]}
    exact = Classifier.train(data).summary["accuracy"]["test"]
    monkeypatch.setattr(fit, "_MANY_LABELS", 100)
    assert Classifier.train(data).summary["accuracy"]["test"] >= exact - 0.02 > 0.6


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
    test = labelled.load(real_data, folder).test
    confidence = model.predict_proba([text for text, _ in test]).max(1)
    assert model.summary["accuracy"]["test"] >= least
    assert confidence.mean() == pytest.approx(model.summary["accuracy"]["test"], abs=0.05)

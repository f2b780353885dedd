"""What format version 3 stored must open whole in every later lexpack. Never remake these files."""

from pathlib import Path

import numpy as np

import lexpack

STORED = Path(__file__).with_name("format-3")


def only_batch(name, **options):
    data = lexpack.load(STORED / name)
    data.verify()
    (batch,) = data["train"].batches(8, **options)
    return data, {key: each.tolist() for key, each in batch.items()}


def test_pairs():
    data, batch = only_batch("pairs", max_length=7)
    assert batch["input_ids"] == [[2, 5, 6, 3, 6, 4, 3], [2, 6, 3, 5, 4, 3, 0]]
    assert batch["token_type_ids"] == [[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1, 0]]
    assert data.encoder([("b", "a")])["input_ids"].tolist() == [[2, 6, 3, 5, 4, 3]]


def test_tags_on_first_pieces():
    data, batch = only_batch("word-tags")
    assert batch["input_ids"] == [[2, 5, 7, 6, 3], [2, 6, 5, 3, 0]]
    assert batch["tags"] == [[-100, 1, -100, 0, -100], [-100, 0, 0, -100, -100]]
    assert data.vocab["tags"].tokens == ["O", "X"]
    assert data.encoder.text.by_word


def test_spans_and_a_user_dictionary():
    data, batch = only_batch("spans")
    assert data.vocab["tags"].decode(batch["tags"]) == [["O", "B-TECH"]]
    assert data.encoder.fields["tags"].spans
    assert data.encoder.tokenize("学习云计算") == ["学习", "云计算"]


def test_a_model_of_pairs():
    model = lexpack.Classifier.load(STORED / "bert-pairs")
    found = model.predict_proba([("a key", "b c"), ("a b", "c"), ("key", "key")])
    expected = [[1, 4.2055e-08], [1, 3.4172e-08], [6.8046e-12, 1]]
    np.testing.assert_allclose(found, expected, rtol=1e-2)

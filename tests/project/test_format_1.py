"""What format version 1 stored must open whole in every later lexpack. Never remake these files."""

import json
import os
import shutil
from pathlib import Path

import pytest

import lexpack

STORED = Path(__file__).with_name("format-1")
TOKENS = {
    "tokens": ["<PAD>", "<UNK>", "rain", "in", "北京", "<s>"],
    "characters": ["<PAD>", "<UNK>", "i", "n", "a", "R", "北", "京", "r"],
    "tags": ["O", "place"],
    "labels": ["other", "weather"],
    "flags_labels": ["a", "b"],
}


def test_dataset():
    data = lexpack.load(STORED / "dataset")
    data.verify()
    assert {name: len(corpus) for name, corpus in data.items()} == {"train": 2, "test": 1}
    (batch,) = data["train"].batches(2)
    assert batch["input_ids"].tolist() == [[5, 2, 3, 4], [5, 2, 0, 0]]
    assert batch["char_ids"][0].tolist() == [[0] * 4, [5, 4, 2, 3], [2, 3, 0, 0], [6, 7, 0, 0]]
    assert batch["tags"].tolist() == [[-100, 0, 0, 1], [-100, 0, -100, -100]]
    assert batch["labels"].tolist() == [1, 0]
    assert batch["flags_labels"].tolist() == [[1, 1], [0, 1]]
    assert data.encoder.tokenize("RAIN, in") == ["<s>", "rain", "<UNK>", "in"]


@pytest.mark.parametrize("name", ["vocabulary.json", "dataset"])
def test_vocabulary(name):
    vocab = lexpack.Vocabulary.load(STORED / name)
    assert {namespace: lexicon.tokens for namespace, lexicon in vocab.items()} == TOKENS
    lexicon = vocab["tokens"]
    assert (lexicon.pad_id, lexicon.unk_id, lexicon.counts[2]) == (0, 1, 2)


def test_matrix():
    matrix = lexpack.BowCorpus.load(STORED / "matrix")
    assert list(matrix) == [[(0, 1), (1, 1), (2, 1)], [(0, 1)]]
    assert dict(matrix.id2word) == {0: "rain", 1: "in", 2: "北京"}


@pytest.mark.parametrize("name", ["fasttext", "textcnn", "bert"])
def test_model(name):
    model = lexpack.Classifier.load(STORED / name)
    expected = json.loads((STORED / "probabilities.json").read_text())[name]
    assert model.labels == ["finance", "sports"]
    finance = model.predict_proba(["Rates rise", "球 GOAL", ""])[:, 0]
    assert finance.tolist() == pytest.approx(expected, abs=2e-3)


def test_a_dataset_without_a_stored_reading_is_checked_and_kept(tmp_path, monkeypatch):
    (source := tmp_path / "a.csv").write_text("body,topic,kind\nrain all day,a,x\nwe won,b,y\n")
    shutil.copytree(STORED / "from-csv", out := tmp_path / "out")
    before = lexpack.load(out)
    assert before.reading == {"label": "topic"}
    with pytest.raises(lexpack.ConflictError):
        lexpack.build(source, out, label="kind")
    with monkeypatch.context() as read_only:
        read_only.setattr(os, "access", lambda path, mode: False)
        assert lexpack.build(source, out, label="topic").reading == before.reading
    after = lexpack.build(source, out, label="topic")
    assert (after.reading["text"], after["train"].identity) == ("body", before["train"].identity)

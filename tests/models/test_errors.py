"""Seeing a model's errors: the wrong rows, the threshold table, and explanations."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

import lexpack
from lexpack import Classifier, InputError
from lexpack.sample import SAMPLE
from tests.models.test_neural import SOURCE, tiny_transformer

PETS = [
    ("a cat purrs", "cat"),
    ("the cat naps", "cat"),
    ("a dog barks", "dog"),
    ("狗在叫", "dog"),
] * 3


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Classifier.train(PETS, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def news():
    return Classifier.train(SAMPLE, balanced=True)


@pytest.mark.parametrize("name", ["new.csv", "new.csv.gz"])
def test_errors_have_their_lines_and_original_texts(model, cli, tmp_path, shrink, name):
    shrink(thread_block=300)
    content = "text,label\n" + '"my\ncat",cat\n\n' * 100 + "The CAT?,dog\nA Dog  barks,cat\n"
    (source := tmp_path / name).write_bytes(
        (gzip.compress if "gz" in name else bytes)(content.encode())
    )
    result = model.evaluate(source)
    assert cli("evaluate", model.path, source, "--errors", tmp_path / "errors.jsonl").code == 0
    source.unlink()
    rows = result.errors.to_pylist()
    assert rows == list(map(json.loads, (tmp_path / "errors.jsonl").read_text().splitlines()))
    texts = ["A Dog  barks", "The CAT?"]
    assert [row.pop("probability") for row in rows] == pytest.approx(
        model.predict_proba(texts).max(1)
    )
    common = {"file": str(source)}
    assert rows == [
        {**common, "row": 101, "line": 303, "text": texts[0], "label": "cat", "prediction": "dog"},
        {**common, "row": 100, "line": 302, "text": texts[1], "label": "dog", "prediction": "cat"},
    ]
    assert (
        "--overwrite"
        in cli("evaluate", model.path, source, "--errors", tmp_path / "errors.jsonl").err
    )


def test_held_out_rows_keep_their_place_in_the_source(tmp_path):
    lines = [f"text number {at}\t{'ab'[at * at % 7 % 2]}" for at in range(200)]
    (source := tmp_path / "rows.tsv").write_text("\n".join(lines))
    errors = Classifier.train(source, test=0.3).evaluate(source).errors.to_pylist()
    assert errors
    assert all(lines[row["line"] - 1] == f"{row['text']}\t{row['label']}" for row in errors)


def test_a_built_dataset_and_no_errors(model):
    data = lexpack.build({"test": [("The cat", "dog"), ("dog", "dog")]}, encoder=model.encoder)
    (row,) = model.evaluate(data).errors.to_pylist()
    assert (row["row"], row["file"], row["line"], row["text"].strip()) == (0, None, None, "the cat")
    assert len(model.evaluate([("cat", "cat"), ("dog", "dog")]).errors) == 0


def test_errors_with_several_labels():
    model = Classifier.train([("red apple", ["fruit", "red"]), ("green car", ["car"])] * 5)
    result = model.evaluate([("apple red", ["car", "red"]), ("car green", ["car"])])
    (row,) = result.errors.to_pylist()
    assert (row["label"], row["prediction"]) == (["car", "red"], ["fruit", "red"])
    assert result.mistakes() == [("car", "fruit", 1)]


def test_coverage_is_what_min_probability_gives(news):
    rows = [line.split("\t") for line in (SAMPLE / "test.txt").read_text("utf-8").splitlines()]
    texts, truth = [text[:4] for text, _ in rows], [news.labels[int(at)] for _, at in rows]
    coverage = news.evaluate(list(zip(texts, truth, strict=True))).coverage.to_pylist()
    assert coverage[0]["answered"] == 1 > coverage[-1]["answered"]
    for point in coverage:
        answers = news.predict_table(texts, min_probability=point["threshold"])["prediction"]
        right = [a == b for a, b in zip(answers.to_pylist(), truth, strict=True) if a]
        assert (point["rows"], point["accuracy"]) == (len(right), np.mean(right) if right else None)


PIECES = st.sampled_from(["bank", "Rates", " ", "球队", "ＮＢＡ", "½", "が", "!", "é", "\u200b"])


@given(st.lists(PIECES | st.text(max_size=3), max_size=12).map("".join))
def test_contributions_sum_to_the_logits(news, text):
    explained = [news.explain(text, label) for label in news.labels]
    logits = [each.intercept + sum(amount for _, amount in each) for each in explained]
    assert np.allclose(softmax(logits), news.predict_proba([text])[0], atol=1e-5)
    if any(amount for each in explained for _, amount in each):
        assert explained[0].intercept == pytest.approx(
            news.explain("bank", news.labels[0]).intercept, abs=1e-4
        )
    likeliest = news.explain(text)
    assert [likeliest.label] == news.predict([text])
    assert [text[start:end] for start, end in likeliest.spans] == [piece for piece, _ in likeliest]
    bounds = [bound for span in sorted(likeliest.spans) for bound in span]
    assert bounds == sorted(bounds)


@pytest.mark.parametrize("tokenizer", ["basic", "word", "jieba", str.split, "hf"])
def test_the_deciding_word_comes_first(tokenizer, tmp_path):
    if tokenizer == "hf":
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "the", "cat", "dog", "bark", "##s"]
        (tmp_path / "vocab.txt").write_text("\n".join(words))
        tokenizer = f"hf:{tmp_path / 'vocab.txt'}"
    model = Classifier.train(PETS, tokenizer=tokenizer)
    assert model.explain("the DOG", "dog")[0][0] == "DOG"
    assert model.explain("cat dog barks", "dog")[-1][0] == "cat"


def test_several_labels_are_explained_one_by_one():
    model = Classifier.train([("red apple", [1, 2]), ("green car", [3])] * 5, multi_hot=False)
    scores = [model.explain("red car", label).score for label in model.labels]
    assert np.allclose(expit(scores), model.predict_proba(["red car"])[0], atol=1e-5)


@pytest.mark.parametrize("name", ["textcnn", "hybrid"])
def test_other_models_are_explained_by_leaving_words_out(name, tmp_path):
    options = {"pretrained": tiny_transformer(tmp_path)} if name == "hybrid" else {"epochs": 5}
    model = Classifier.train(SOURCE, model=name, **options)
    explained = model.explain("的了球是")
    assert (explained.label, explained[0][0], len(explained)) == ("sport", "球", 4)
    assert len(model.explain("的" * 5000)) <= 64
    assert model.explain("") == []


def test_a_model_of_format_1_and_refusals(model):
    old = Classifier.load(Path(__file__).parents[1] / "project" / "format-1" / "fasttext")
    assert {piece for piece, _ in old.explain("Rates rise")} == {"Rates", "rise"}
    with pytest.raises(InputError, match="no label 'owl'"):
        model.explain("cat", "owl")
    with pytest.raises(InputError, match="one text"):
        model.explain(["cat"])

"""A classifier of pairs: training, scoring, predicting, explaining and exporting."""

import csv
import random

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

import lexpack
from lexpack import Classifier, InputError
from tests.models.test_neural import bert_options, one_thread, tiny_transformer  # noqa: F401

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "key", *"abcd"]
COLUMNS = {"text": "left", "pair": "right"}


def rows(count, seed):
    """The label says which text has the key. Joining the two would hide that."""
    generator = random.Random(seed)
    for _ in range(count):
        texts = [generator.choices("abcd", k=generator.randint(1, 6)) for _ in range(2)]
        side = generator.randrange(2)
        texts[side].insert(generator.randint(0, len(texts[side])), "key")
        yield {"left": " ".join(texts[0]), "right": " ".join(texts[1]), "label": "AB"[side]}


def written(path, records):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, records[0])
        writer.writeheader()
        writer.writerows(records)
    return path


TRAIN, TEST = list(rows(300, 0)), list(rows(60, 1))
PAIRS, LABELS = [(e["left"], e["right"]) for e in TEST], [e["label"] for e in TEST]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_transformer(tmp_path_factory.mktemp("tiny"), tokens=TOKENS)


@pytest.fixture(scope="module")
def model(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    source = written(folder / "rows.csv", TRAIN)
    Classifier.train(source, folder / "model", epochs=8, dev=0.1, **COLUMNS, **bert_options(tiny))
    return Classifier.load(folder / "model")


def test_it_learns_which_text_has_the_key(model, tmp_path):
    assert model.predict(PAIRS) == LABELS
    assert model.predict(PAIRS[:1]) == LABELS[:1]
    assert model.predict([]) == []
    swapped = [{key: row[key] for key in ("label", "right", "left")} for row in TEST]
    assert model.evaluate(written(tmp_path / "other.csv", swapped)).accuracy == 1
    long = "a " * 50
    assert model.predict([(long, "key"), ("key", long)]) == ["B", "A"]


def test_a_table_of_pairs(model, cli, tmp_path):
    path = written(tmp_path / "new.csv", [{"right": b, "left": a} for a, b in PAIRS])
    assert model.predict_table(path)["prediction"].to_pylist() == LABELS
    assert cli("predict", model.path, path).out.split() == LABELS
    assert model.predict_table(PAIRS, text=0, pair=1)["prediction"].to_pylist() == LABELS
    (tmp_path / "lines.txt").write_text("a key\nb c\n")
    assert "second text" in cli("predict", model.path, tmp_path / "lines.txt").err


@pytest.mark.parametrize("is_built", [False, True])
def test_wrong_rows_show_both_texts(model, cli, tmp_path, is_built):
    source = written(tmp_path / "a.csv", [{"left": "a key", "right": "b c", "label": "B"}, *TEST])
    if is_built:
        source = lexpack.build(
            {"train": TEST, "test": source}, tmp_path / "d", encoder=model.encoder
        ).path
    (error,) = model.evaluate(source).errors.to_pylist()
    assert (error["text"].strip(), error["pair"].strip()) == ("a key", "b c")
    assert cli("evaluate", model.path, source, "--html", tmp_path / "page.html").code == 0
    assert ">key</mark>" in (tmp_path / "page.html").read_text("utf-8").partition("<hr>")[0]


def test_an_explanation_covers_both_texts(model):
    found = model.explain(("a b", "c key d"))
    assert (found.label, found[0][0], found.spans[0]) == ("B", "key", (6, 9))
    assert sorted(piece for piece, _ in found) == ["a", "b", "c", "d", "key"]


def test_an_exported_model_takes_pairs(model, tmp_path):
    model.export(tmp_path / "exported")
    peer = SentenceTransformer(str(tmp_path / "exported"), device="cpu")
    np.testing.assert_allclose(peer.encode(PAIRS), model.predict_proba(PAIRS), atol=1e-5)


def test_an_encoder_without_token_types(tmp_path):
    folder = tiny_transformer(tmp_path, "distilbert", TOKENS)
    data = lexpack.build(TRAIN[:40], tokenizer=f"hf:{folder}", **COLUMNS)
    model = Classifier.train(data, epochs=1, **bert_options(folder))
    assert model.predict_proba(PAIRS).shape == (len(PAIRS), 2)


def test_what_cannot_use_pairs_says_so(model, tiny):
    data = lexpack.build(TRAIN, tokenizer=f"hf:{tiny}", **COLUMNS)
    for name in ("fasttext", "textcnn"):
        for source, options in ((TRAIN, COLUMNS), (data, {})):
            with pytest.raises(InputError, match=f"The {name} model reads one text"):
                Classifier.train(source, model=name, **options)
    plain = Classifier.train(TRAIN, text="left")
    for attempt, message in [
        (lambda: Classifier.train(TRAIN, model="hybrid", **COLUMNS), "reads one text"),
        (lambda: lexpack.audit(TRAIN, **COLUMNS), "reads one text"),
        (lambda: Classifier.train(TRAIN, text="left", teacher=model, unlabelled=["a"]), "pairs"),
        (lambda: model.predict(["one text"]), "pairs of texts"),
        (lambda: model.explain("one text"), "pairs of texts"),
        (lambda: plain.predict_table(TEST, **COLUMNS), "single texts"),
        (lambda: plain.evaluate(TEST, **COLUMNS), "single texts"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()

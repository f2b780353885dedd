"""The estimate that training prints, and `balanced`."""

import random

import numpy as np
import pytest
from sklearn.metrics import f1_score

from benchmarks import labelled
from lexpack import Classifier


def noisy(count, seed, shares):
    """Rows whose one telling word is often another label's."""
    generator = random.Random(seed)
    rows = []
    for label in generator.choices(list(shares), shares.values(), k=count):
        told = label if generator.random() < 0.9 else generator.choice(list(shares))
        filler = "".join(chr(0x4E00 + generator.randrange(500)) for _ in range(6))
        rows.append((f"{told} {filler}", label))
    return rows


def test_random_labels_are_estimated_at_chance_even_with_duplicates():
    generator = random.Random(0)
    rows = [(f"text {generator.random()}", generator.choice("aab")) for _ in range(300)]
    rows += [(text.upper() + " ", label) for text, label in rows]
    estimate = Classifier.train(rows).summary["estimate"]
    assert (estimate["split"], estimate["rows"]) == ("train", 600)
    assert estimate["baseline"] == np.mean([label == "a" for _, label in rows])
    assert estimate["accuracy"] < estimate["baseline"] + 0.03


def test_a_label_with_one_row_counts_as_missed():
    rows = [(f"common {n}", "common") for n in range(30)] + [(c * 5, c) for c in "vwxyz"]
    assert Classifier.train(rows).summary["estimate"]["accuracy"] <= 30 / 35


@pytest.mark.parametrize("split", ["dev", "test"])
def test_a_split_of_the_data_gives_the_estimate(split):
    data = {"train": noisy(300, 0, {"a": 3, "b": 1}), split: noisy(100, 1, {"a": 1, "b": 2})}
    model = Classifier.train(data)
    texts, labels = zip(*data[split], strict=True)
    assert model.summary["estimate"] == {
        "split": split,
        "rows": 100,
        "accuracy": np.mean(np.equal(model.predict(texts), labels)),
        "macro_f1": pytest.approx(f1_score(labels, model.predict(texts), average="macro")),
        "baseline": labels.count("a") / 100,
    }


def test_the_command_always_prints_it(cli, tmp_path):
    rows = noisy(200, 0, {"cat": 3, "dog": 1})
    (tmp_path / "rows.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows))
    printed = cli("train", tmp_path / "rows.tsv", tmp_path / "model", "--balanced").out
    estimate = Classifier.load(tmp_path / "model").summary["estimate"]
    assert "200 held-out training rows" in printed
    assert all(f"{estimate[key]:.2%}" in printed for key in ("accuracy", "macro_f1", "baseline"))


def test_one_distinct_text_gives_no_estimate():
    assert (
        Classifier.train([("same", "a"), ("same", "b")], balanced=True).summary["estimate"] is None
    )


@pytest.mark.parametrize("multi_label", [False, True])
def test_balanced_finds_the_rare_label(multi_label, tmp_path):
    shares = {"apple": 50, "birch": 49, "cocoa": 1}
    data = {"train": noisy(4000, 0, shares), "test": noisy(4000, 1, shares)}
    plain = Classifier.train(data, multi_label=multi_label)
    Classifier.train(data, tmp_path, multi_label=multi_label, balanced=True)
    model = Classifier.load(tmp_path)
    before, after = plain.evaluate(data), model.evaluate(data)
    assert after.classes["cocoa"].recall > before.classes["cocoa"].recall + 0.2
    assert model.summary["estimate"]["macro_f1"] == after.averages["macro"].f1
    assert after.averages["macro"].f1 > before.averages["macro"].f1 + 0.03

    texts = [text for text, _ in data["test"]]
    likeliest = [model.labels[at] for at in model.predict_proba(texts).argmax(1)]
    assert [each[0] if multi_label else each for each in model.predict(texts)] == likeliest


def test_thresholds_do_not_flatter_the_estimate():
    generator = random.Random(0)
    tags = [f"tag{number}" for number in range(40)]
    rows = [(f"text {generator.random()}", generator.sample(tags, 2)) for _ in range(300)]
    # Giving every label to every row has the F1 that chance allows: 2 * 0.05 / 1.05.
    assert Classifier.train(rows, balanced=True).summary["estimate"]["macro_f1"] < 0.105


def test_the_estimate_is_near_the_test_score(real_data):
    train, test, _ = labelled.load(real_data, "waimai")
    model = Classifier.train(train[:1500])
    assert model.summary["estimate"]["accuracy"] == pytest.approx(
        model.evaluate(test).accuracy, abs=0.025
    )

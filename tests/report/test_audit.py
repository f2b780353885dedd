"""Finding mislabelled rows, and the pages that show them."""

import csv
import json
import random
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import lexpack
from benchmarks import labelled
from lexpack import Classifier, InputError
from tests.models.test_hybrid import WORDS, static_folder
from tests.models.test_teaching import rows

CLEAN = rows(1200, 0)
WRONG = [at for at, (_, label) in enumerate(CLEAN) if label == "fruit"][:30]
NOISY = [(text, "money" if at in WRONG else label) for at, (text, label) in enumerate(CLEAN)]


def test_planted_errors_come_first_with_their_lines(cli, tmp_path):
    (source := tmp_path / "rows.csv").write_text(
        "text,label\n" + "".join(f"{a},{b}\n" for a, b in NOISY)
    )
    result = lexpack.audit(source)
    assert average_precision_score(np.isin(range(1200), WRONG), result.scores) > 0.9
    assert result.estimated_wrong == pytest.approx(40, abs=25)
    assert result.confused()[0][:2] == ("money", "fruit")
    assert 0.85 < result.evaluation.accuracy < 1 - 25 / 1200
    suspects = result.suspects.to_pylist()
    assert [row["score"] for row in suspects] == sorted(
        (row["score"] for row in suspects), reverse=True
    )
    for row in suspects[:15]:
        assert (row["file"], row["line"]) == (str(source), row["row"] + 2)
        assert (row["text"], row["label"], row["suggested_label"]) == (*NOISY[row["row"]], "fruit")

    printed = cli("audit", source, "--out", tmp_path / "out.csv").out
    assert f"{source}:{suspects[0]['line']}: money -> fruit" in printed
    with (tmp_path / "out.csv").open() as file:
        assert [int(row["row"]) for row in csv.DictReader(file)] == [e["row"] for e in suspects]
    assert json.loads(cli("audit", source, "--json").out)["suspects"] == suspects
    assert "--overwrite" in cli("audit", source, "--out", tmp_path / "out.csv").err
    assert "also the data" in cli("audit", source, "--out", source, "--overwrite").err


def test_copies_of_a_wrong_row_do_not_vouch_for_each_other():
    text, label = NOISY[WRONG[0]]
    copies = [(text + " " * at, label) for at in range(20)]
    assert (lexpack.audit(NOISY + copies).scores[1200:] > 0.5).all()


def test_small_classes_are_not_all_in_doubt():
    rare = [(f"owl hoots {at}", "owl") for at in range(3)] + [("a lone wolf", "wolf")]
    result = lexpack.audit(NOISY + rare)
    assert (result.scores[1200:] <= 0.5).all()
    assert np.isfinite(lexpack.audit([("a", "x"), ("b", "y")]).scores).all()


def test_only_the_training_split_is_judged_and_a_dataset_will_do():
    data = {"train": NOISY, "test": CLEAN[:50]}
    assert np.array_equal(lexpack.audit(lexpack.build(data)).scores, lexpack.audit(NOISY).scores)


def test_several_labels_a_row():
    pairs = zip(rows(1500, 0), rows(1500, 1), strict=True)
    data = [(a + b, sorted({x, y})) for (a, x), (b, y) in pairs]
    wrong = [at for at, (_, labels) in enumerate(data) if len(labels) == 2][:40]
    noisy = [
        (text, labels[:1] if at in wrong else labels) for at, (text, labels) in enumerate(data)
    ]
    result = lexpack.audit(noisy)
    assert average_precision_score(np.isin(range(1500), wrong), result.scores) > 0.6
    first = result.suspects.to_pylist()[:10]
    assert (
        sum(
            data[row["row"]][1][-1] in set(row["suggested_label"]) - set(row["label"])
            for row in first
        )
        >= 5
    )


def test_hybrid_sees_what_ngrams_cannot(tmp_path):
    data = [(word, "ab"[(at + (at < 10)) % 2]) for at, word in enumerate(WORDS)]
    result = lexpack.audit(data, model="hybrid", pretrained=static_folder(tmp_path))
    assert set(result.suspects["row"].to_pylist()[:10]) == set(range(10))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (NOISY, {"folds": 1}, "folds is 1"),
        (NOISY, {"model": "bert"}, "choose from fasttext, hybrid"),
        ([("same", "a"), ("Same", "b")], {}, "same text"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(InputError, match=message):
        lexpack.audit(data, **options)


def test_real_rows_with_random_labels(real_data):
    train, generator = labelled.load(real_data, "banking77").train, random.Random(0)
    noisy = [(a, generator.choice(train)[1] if generator.random() < 0.1 else b) for a, b in train]
    is_wrong = [a != b for a, b in zip(train, noisy, strict=True)]
    result = lexpack.audit(noisy)
    assert average_precision_score(is_wrong, result.scores) > 0.9
    assert result.estimated_wrong == pytest.approx(sum(is_wrong), rel=0.3)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not any(name.startswith("on") for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("labels", [2, 300])
@pytest.mark.slow
def test_pages_keep_texts_as_text_and_stay_small(cli, tmp_path, labels, multi_label):
    markup = '"><img src=x onerror=alert(1)><script>'
    data = [
        (f"{markup} w{at % labels} {at}", f"{markup}{at % labels}") for at in range(4 * labels + 40)
    ]
    data[0] = (data[0][0] + " long" * 500, data[1][1])
    records = ({"text": a, "label": [b] if multi_label else b} for a, b in data)
    (source := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    options = ["--multi-label"] * multi_label
    assert cli("audit", source, "--html", tmp_path / "audit.html", *options).code == 0
    model = Classifier.train(data[1:], tmp_path / "model", multi_label=multi_label)
    scored = [(f"{markup} w0", data[1][1]), (f"{markup} w1", data[1][1])]
    lexpack.write_page(model.evaluate(scored), tmp_path / "scores.html")
    for name in ("audit.html", "scores.html"):
        page = Page(tmp_path / name)
        assert {"mark", "svg"} <= set(page.tags)
        assert not {"img", "script"} & set(page.tags)
        assert f"{markup} w" in page.text
        assert str(tmp_path) not in page.text
        assert len(page.tags) < 6000

"""`evaluate` scores training rows only when it is asked to."""

import json
import random
import shutil
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import lexpack
from lexpack import Classifier, InputError

_generator = random.Random(0)
# The labels are random, so only training rows can score well.
ROWS = [
    (" ".join(f"w{_generator.randrange(3000)}" for _ in range(8)), _generator.choice("ab"))
    for _ in range(600)
]


def write(path, rows=ROWS):
    path.parent.mkdir(exist_ok=True)
    lines = (f"{text},{label}\n" for text, label in rows)
    path.write_text("text,label\n" + "".join(lines))
    return path


@pytest.fixture(params=["file", "memory", "stored dataset", "dataset in memory"])
def trained(request, tmp_path):
    """Train with some options, and return the reloaded model and its raw source."""

    def trained(**options):
        source = ROWS if request.param == "memory" else write(tmp_path / "rows.csv")
        data = source
        if "dataset" in request.param:
            out = tmp_path / "data" if "stored" in request.param else None
            data, options = lexpack.build(source, out, **options), {}
        Classifier.train(data, tmp_path / "model", **options)
        return Classifier.load(tmp_path / "model"), source

    return trained


def test_the_training_source_is_scored_on_its_held_out_rows(trained):
    model, source = trained(dev=0.1, test=0.2, seed=3)
    # A built dataset has lost its unknown words, so these rows are spelled and predicted.
    held_out = lexpack.build(source, dev=0.1, test=0.2, seed=3, count_splits=["dev", "test"])
    expected = {}
    for name in ("dev", "test"):
        tokens, labels = held_out.vocab["tokens"], held_out.vocab["labels"]
        texts = [" ".join(tokens.decode(row["input_ids"])) for row in held_out[name]]
        truth = labels.decode(held_out[name].column("labels"))
        expected[name] = sum(map(str.__eq__, model.predict(texts), truth, strict=True)) / len(texts)
    for options in ({}, {"test": 0.2}, {"dev": 0.1, "test": 0.2, "seed": 3}):
        result = model.evaluate(source, **options)
        assert (result.rows, result.accuracy) == (120, expected["test"])
    assert model.evaluate(source, split="dev").accuracy == expected["dev"]
    assert model.evaluate(source, split="train").rows == 420


@pytest.mark.parametrize("options", [{"test": 0.2, "seed": 1}, {"test": 0.5}, {"seed": 1}])
def test_another_division_of_it_is_refused(trained, options):
    model, source = trained(test=0.2)
    with pytest.raises(InputError, match=r"trained on these rows.*--test 0\.2 --seed 0"):
        model.evaluate(source, **options)


@pytest.mark.parametrize("options", [{}, {"test": 0.2}])
def test_with_no_held_out_rows_it_stops_unless_train_is_named(trained, options):
    model, source = trained()
    with pytest.raises(InputError, match="train again with --test"):
        model.evaluate(source, **options)
    assert model.evaluate(source, split="train").accuracy > 0.95


def test_the_same_rows_in_another_form_are_held_out_too(trained, tmp_path):
    model, _ = trained(test=0.2)
    lines = (json.dumps({"text": text, "label": label}) for text, label in ROWS)
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    for source in (tmp_path / "rows.jsonl", iter(ROWS), {"train": iter(ROWS)}):
        assert model.evaluate(source).rows == 120


def test_a_dataset_that_was_divided_in_another_way_is_refused(trained, tmp_path):
    model, source = trained(test=0.2)
    for out in (None, tmp_path / "other"):
        other = lexpack.build(source, out, encoder=model.encoder, test=0.2, seed=9)
        with pytest.raises(InputError, match="trained on these rows"):
            model.evaluate(other)


def test_a_copy_of_one_training_file_is_known(tmp_path):
    for number in range(2):
        write(tmp_path / "data" / f"train-{number}.csv", ROWS[250 * number : 250 * number + 250])
    write(tmp_path / "data" / "test.csv", ROWS[500:])
    model = Classifier.train(tmp_path / "data")
    assert model.evaluate(tmp_path / "data").rows == 100
    assert model.evaluate(tmp_path / "data" / "test.csv").rows == 100
    copy = shutil.copy(tmp_path / "data" / "train-1.csv", tmp_path / "new.csv")
    for source in (copy, {"test": copy}):
        with pytest.raises(InputError, match="trained on these rows"):
            model.evaluate(source)


def test_other_data_that_is_largely_training_rows_gets_a_warning(caplog):
    model = Classifier.train(ROWS[:400])
    model.evaluate(ROWS[400:])
    assert "training row" not in caplog.text
    model.evaluate(ROWS[200:])
    assert 40 < int(caplog.text.split("About ")[1].split("%")[0]) < 60


def test_a_student_takes_only_texts_that_it_was_taught_for_training_rows(caplog):
    words = [word for text, _ in ROWS[:50] for word in text.split()]
    taught = [(f"{first} {second}", "a") for first, second in pairwise(words)]
    texts = [text for text, _ in taught] + [f"{word} lesson" for word in words]
    student = Classifier.train(ROWS[:50], teacher=Classifier.train(ROWS[:50]), unlabelled=texts)
    student.evaluate([(f"{word} other", "a") for word in words])
    for word in words[:20]:
        student.evaluate([(f"{word} other{number}", "a") for number in range(200)])
    assert "training row" not in caplog.text
    student.evaluate(taught)
    assert "training row" in caplog.text


def test_the_commands_print_one_figure(cli, tmp_path):
    source, model = write(tmp_path / "rows.csv"), tmp_path / "model"
    figure = cli("train", source, model, "--test", 0.1).out.split()[-1]
    assert f"Accuracy: {figure} of 60 rows" in cli("evaluate", model, source).out
    stored = b"".join(path.read_bytes() for path in model.rglob("*") if path.is_file())
    assert not any(text.encode() in stored for text, _ in ROWS)


def test_a_model_that_records_no_source_holds_no_rows_out():
    model = Classifier.load(Path(__file__).parents[1] / "project" / "format-1" / "fasttext")
    with pytest.raises(InputError, match="does not record"):
        model.evaluate(ROWS, test=0.1)


def test_another_sheet_of_the_training_workbook_is_other_data(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "rows.xlsx") as book:
        for name, rows in (("old", ROWS[:500]), ("new", ROWS[500:])):
            pd.DataFrame(rows, columns=["text", "label"]).to_excel(
                book, sheet_name=name, index=False
            )
    model = Classifier.train(path, sheet="old")
    assert model.evaluate(path, sheet="new").rows == 100
    with pytest.raises(InputError, match="trained on these rows"):
        model.evaluate(path)


def test_whole_numbers_match_however_they_were_written():
    rows = [("low", "1.0"), ("middle", "1.5"), ("high", "2.0")]
    model = Classifier.train(rows * 5, label=1)
    assert model.evaluate(rows[::2]).accuracy == 1

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import Classifier, ConflictError, DamagedError, InputError
from lexpack.sample import SAMPLE
from lexpack.storage.drafts import publishing, write_file
from lexpack.storage.manifest import Stored

PETS = [("a cat purrs", "cat"), ("the cat naps", "cat"), ("a dog barks", "dog")] * 5
TAGGED = [("red apple", ["fruit", "red"]), ("red car", ["red"]), ("ripe pear", ["fruit"])] * 10
TEXTS = ["球队赢得比赛", "The bank raised its rates", "", "qqq 龘"]


@pytest.fixture(scope="module")
def data():
    return lexpack.build(SAMPLE)


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    return Classifier.train(data, tmp_path_factory.mktemp("models") / "model")


def weights_of(path):
    return Stored.open(path, "model").files["weights.safetensors"].checksum


def test_learns_the_sample(model, data):
    assert model.labels == (SAMPLE / "class.txt").read_text().split()
    assert model.evaluate(data["test"]).accuracy == model.summary["accuracy"]["test"] > 0.8


def test_predicts_alike_after_moving_with_the_dataset_gone(tmp_path):
    lexpack.build(SAMPLE, tmp_path / "data")
    trained = Classifier.train(tmp_path / "data", tmp_path / "model")
    expected = trained.predict_proba(TEXTS)
    shutil.rmtree(tmp_path / "data")
    loaded = Classifier.load((tmp_path / "model").rename(tmp_path / "moved"))
    assert np.array_equal(loaded.predict_proba(TEXTS), expected)
    assert (loaded.labels, loaded.summary) == (trained.labels, trained.summary)


@given(st.lists(st.text() | st.sampled_from(TEXTS), max_size=5))
def test_every_way_of_predicting_agrees(model, texts):
    probabilities = model.predict_proba(texts)
    assert probabilities.shape == (len(texts), 4)
    assert np.allclose(probabilities.sum(1), 1)
    assert model.predict(texts) == [model.labels[best] for best in probabilities.argmax(1)]
    for text, row, ranked in zip(texts, probabilities, model.rank(texts, 9), strict=True):
        assert np.allclose(model.predict_proba([text])[0], row, atol=1e-6)
        assert ranked == sorted(zip(model.labels, row, strict=True), key=lambda pair: -pair[1])


def test_many_texts_get_the_answers_of_few(model):
    many = model.predict_proba(TEXTS * 20_000)
    assert np.allclose(many, np.tile(model.predict_proba(TEXTS), (20_000, 1)), atol=1e-6)


def test_a_text_with_nothing_known_gets_the_share_of_each_label():
    assert np.allclose(Classifier.train(PETS).predict_proba(["", "龘"]), [2 / 3, 1 / 3])


def test_one_bare_string_is_refused(model):
    with pytest.raises(InputError, match="list"):
        model.predict("a headline")


@pytest.mark.parametrize(
    "rows", [PETS[1:3], [("", "cat"), *PETS], [("cat " * 70_000, "cat"), *PETS]], ids=len
)
def test_trains_on_two_rows_and_on_empty_or_long_texts(rows):
    assert Classifier.train(rows).predict(["THE CAT NAPS", "dog barks"]) == ["cat", "dog"]


def test_a_label_absent_from_training_is_never_predicted():
    model = Classifier.train({"train": PETS, "dev": [("an owl hoots", "owl"), *PETS]})
    assert model.labels == ["cat", "dog", "owl"]
    assert model.predict_proba(["an owl hoots", "cat dog", ""])[:, 2].max() < 1e-4


def test_multi_label():
    model = Classifier.train(TAGGED)
    answers = model.predict(["red apple", "red car", "ripe pear", ""])
    assert list(map(sorted, answers[:3])) == [["fruit", "red"], ["red"], ["fruit"]]
    assert answers[3]
    assert model.evaluate(TAGGED, split="train").accuracy == 1


def test_multi_label_gives_no_label_only_if_training_rows_had_none():
    rare = [(f"word{number}", [f"tag{number % 5}"]) for number in range(20)]
    assert len(Classifier.train(rare, multi_label=True).predict([""])[0]) == 1
    assert Classifier.train([*rare, *[("plain", [])] * 5], multi_label=True).predict(["plain"]) == [
        []
    ]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (["no", "labels"], {}, "no labelled rows"),
        (PETS[:2], {}, "two labels"),
        (PETS, {"model": "svm"}, "choose from fasttext"),
        (PETS, {"learning_rate": 0.1}, "does not take --learning-rate"),
        (PETS, {"epochs": 0}, "epochs is 0"),
        (PETS, {"seed": -1}, "seed is -1"),
        (PETS, {"epoch": 3}, "epoch"),
    ],
)
def test_refusals_leave_no_folder(tmp_path, rows, options, message):
    with pytest.raises(InputError, match=message):
        Classifier.train(rows, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_build_options_are_refused_for_a_built_dataset(data):
    with pytest.raises(InputError, match="already built"):
        Classifier.train(data, tokenizer="char")


def test_a_second_text_field_is_not_ignored():
    rows = [{"a": text, "b": text, "label": label} for text, label in PETS]
    fields = {"a": lexpack.Text("a"), "b": lexpack.Text("b"), "label": lexpack.Label("label")}
    with pytest.raises(InputError, match="several text fields"):
        Classifier.train(rows, fields=fields)


def test_a_model_is_replaced_only_on_request_and_that_is_checked_first(tmp_path):
    Classifier.train(PETS, tmp_path)
    with pytest.raises(ConflictError, match="overwrite"):
        Classifier.train(tmp_path / "no such file", tmp_path)
    Classifier.train(TAGGED, tmp_path, overwrite=True)
    assert Classifier.load(tmp_path).labels == ["fruit", "red"]


def test_a_function_as_tokenizer_is_given_again(tmp_path):
    Classifier.train(PETS, tmp_path, tokenizer=str.split)
    assert Classifier.load(tmp_path, tokenizer=str.split).predict(["dog barks"]) == ["dog"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="cannot choose cores")
def test_the_seed_alone_fixes_the_model(tmp_path):
    rows = [(f"w{n % 40} x{n % 7} y{n % 11}", f"c{n % 40}") for n in range(400)]
    Classifier.train(rows, tmp_path / "all")
    Classifier.train(rows, tmp_path / "other", seed=1)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        Classifier.train(rows, tmp_path / "one")
    finally:
        os.sched_setaffinity(0, cores)
    assert weights_of(tmp_path / "one") == weights_of(tmp_path / "all")
    assert weights_of(tmp_path / "one") != weights_of(tmp_path / "other")


@pytest.mark.parametrize("options", [{"tokenizer": "char"}, {"max_size": 50}, {"specials": "last"}])
def test_a_dataset_with_other_ids_is_refused(model, options):
    with pytest.raises(InputError, match="another vocabulary"):
        model.evaluate(lexpack.build(SAMPLE, **options)["test"])


def test_a_table_is_not_taken_for_its_column_names(model):
    import pandas as pd

    for table in ({"text": ["a", "b"]}, pd.DataFrame({"text": ["a", "b"]})):
        with pytest.raises(InputError, match="one column of texts"):
            model.predict(table)
        assert len(model.predict(table["text"])) == 2


def test_each_form_of_the_same_data_scores_alike(model, data):
    assert model.evaluate(SAMPLE).to_json() == model.evaluate(SAMPLE / "test.txt").to_json()
    for same in (data, lexpack.build(SAMPLE)):
        assert model.evaluate(same).to_json() == model.evaluate(data["test"]).to_json()
    assert model.evaluate(SAMPLE, split="train").rows == 240


def test_a_vector_files_words_can_guide_the_vocabulary(tmp_path):
    (tmp_path / "vectors.txt").write_text("cat 0.1 0.2\ndog 0.3 0.4\n")
    options = {"pretrained_words": tmp_path / "vectors.txt", "pretrained_mode": "restrict"}
    assert Classifier.train(PETS, **options).encoder.vocab["tokens"].tokens[2:] == ["cat", "dog"]
    with pytest.raises(InputError, match="pretrained_words"):
        lexpack.build(PETS, pretrained=tmp_path / "vectors.txt")


def test_labels_are_matched_by_name(caplog):
    model = Classifier.train(PETS)
    assert model.evaluate([("a dog barks", "dog")]).accuracy == 1
    result = model.evaluate([("a dog barks", "dog"), ("a cat purrs", "ant")])
    assert result.labels == ["cat", "dog", "ant"]
    assert result.confusion.tolist() == [[0, 0, 0], [0, 1, 0], [1, 0, 0]]
    assert "ant" in caplog.text
    with pytest.raises(InputError, match="are not the model's"):
        model.evaluate([("a cat purrs", 0), ("a dog barks", 1)])


def test_the_columns_named_for_training_are_used_for_scoring():
    rows = [{"text": "same", "title": text, "kind": label} for text, label in PETS]
    model = Classifier.train(rows, text="title", label="kind")
    assert model.evaluate(rows, split="train").accuracy == 1
    assert model.evaluate(iter(PETS), split="train").accuracy == 1


KILLED_AT_STEP = """
import os, sys
import lexpack

steps = int(sys.argv[2])
def count(event, arguments):
    global steps
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (is_write or event in ("os.rename", "os.remove")) and sys.argv[1] in str(arguments[0]):
        steps -= 1
        if not steps:
            os._exit(9)

rows = [("one", "new"), ("two", "newer")]
lexpack.Classifier.train(rows)
while True:
    if not os.fork():
        sys.addaudithook(count)
        lexpack.Classifier.train(rows, sys.argv[1], overwrite=True)
        os._exit(0)
    was_killed = os.wait()[1]
    print(lexpack.Classifier.load(sys.argv[1]).predict(["one"])[0])
    if not was_killed:
        break
    lexpack.Classifier.train([("one", "old"), ("two", "older")], sys.argv[1], overwrite=True)
    steps += 1
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="cannot fork")
@pytest.mark.slow
def test_a_kill_at_any_step_of_saving_leaves_the_old_model_or_the_new(tmp_path):
    Classifier.train([("one", "old"), ("two", "older")], tmp_path)
    command = [sys.executable, "-c", KILLED_AT_STEP, tmp_path, "1"]
    seen = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert seen == ["old"] * seen.count("old") + ["new"] * seen.count("new")
    assert seen.count("old") > 5
    assert seen.count("new") > 1
    assert len(list(tmp_path.glob("data-*"))) == 1


def test_an_altered_file_is_refused(model, tmp_path):
    copy = shutil.copytree(model.path, tmp_path / "copy")
    (weights,) = copy.glob("data-*/weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(DamagedError, match="checksum"):
        Classifier.load(copy)


@given(st.data())
def test_arrays_with_valid_checksums_are_still_checked(model, tmp_path, data):
    stored = Stored.open(model.path, "model")
    files = {name: stored.read(name).to_pybytes() for name in stored.files}
    arrays = safetensors.numpy.load(files["weights.safetensors"])
    name = data.draw(st.sampled_from(sorted(arrays)))
    array = arrays[name].copy()
    array[data.draw(st.integers(0, len(array) - 1))] = np.int64(data.draw(st.integers(-9, 250)))
    changes = [array, array[1:], array[::-1], array[None], array.astype(float), array[:0]]
    arrays[name] = np.ascontiguousarray(changes[data.draw(st.integers(0, 5))])
    files["weights.safetensors"] = safetensors.numpy.save(arrays)
    with publishing(tmp_path, "model", overwrite=True) as draft:
        draft.commit(stored.content, [write_file(draft.folder, *each) for each in files.items()])
    try:
        probabilities = Classifier.load(tmp_path).predict_proba(TEXTS)
    except DamagedError as error:
        assert name in str(error) or "weights.safetensors" in str(error)
    else:
        assert np.isfinite(probabilities).all()

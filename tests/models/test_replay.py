"""A reading is stored with the dataset and the model, and replayed for other data."""

import json

import pytest

import lexpack
from lexpack import Classifier

EVENTS = {"sport": "the team won the final match", "weather": "rain kept falling all night"}
ROWS = [(f"{EVENTS[label]} on day {at}", label) for at in range(20) for label in EVENTS]
ANSWERS = "".join(f"{label}\n" for _, label in ROWS)


@pytest.fixture
def table(tmp_path):
    def table(name, header, pattern, encoding="utf-8"):
        lines = [header] * bool(header) + [pattern.format(*row) for row in ROWS]
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding)
        return tmp_path / name

    return table


def test_the_reading_is_stored_and_leaves_nothing_to_guess(table, tmp_path):
    path = table("a.csv", "id;body;topic", "7;{0};{1}")
    reading = lexpack.build(path, tmp_path / "data").reading
    assert reading == {
        "format": "csv",
        "separator": ";",
        "quote": '"',
        "escape": "",
        "header": True,
        "encoding": "utf-8",
        "text": "body",
        "label": "topic",
    }
    assert lexpack.load(tmp_path / "data").reading == reading
    assert lexpack.build(path, tmp_path / "data", **reading).reading == reading
    Classifier.train(tmp_path / "data", tmp_path / "model")
    assert Classifier.load(tmp_path / "model").reading == reading


def test_splits_in_different_layouts_each_have_their_own_values(table, tmp_path):
    table("train.csv", "text,topic", "{0},{1}")
    table("dev.jsonl", "", '{{"topic": "{1}", "text": "{0}"}}')
    table("test.txt", "", "{1}\t{0}")
    data = lexpack.build(tmp_path)
    assert data.reading["text"] == {"train": "text", "dev": "text", "test": 1}
    again = lexpack.build(tmp_path, **json.loads(json.dumps(data.reading)))
    assert {corpus.identity for corpus in (*data.values(), *again.values())} == {
        data["train"].identity
    }


def test_another_reading_of_the_same_file_is_not_reused(table, tmp_path):
    path = table("a.csv", "text,topic,label", "{0},{1},x")
    lexpack.build(path, tmp_path / "data")
    with pytest.raises(lexpack.ConflictError, match="label was 'label' and is now 'topic'"):
        lexpack.build(path, tmp_path / "data", label="topic")


def test_a_later_split_keeps_the_column_of_the_first(table, tmp_path):
    table("train.csv", "text,topic", "{0},{1}")
    table("test.csv", "text,topic,label", "{0},{1},other")
    assert lexpack.build(tmp_path).vocab["labels"].tokens == list(EVENTS)


@pytest.mark.parametrize(
    "fields", [None, {"words": lexpack.Text(), "kind": lexpack.Label()}], ids=["plain", "fields"]
)
def test_evaluate_uses_the_column_that_was_trained_on(table, tmp_path, fields):
    Classifier.train(table("a.csv", "text,topic", "{0},{1}"), tmp_path / "model", fields=fields)
    other = table("b.csv", "text,topic,label", "now {0},{1},sport")
    assert Classifier.load(tmp_path / "model").evaluate(other).accuracy == 1
    assert Classifier.load(tmp_path / "model").evaluate(other, label="label").accuracy == 0.5


def test_evaluate_replays_the_dialect_and_the_encoding_where_they_fit(table):
    options = {"separator": "@", "encoding": "utf-16"}
    model = Classifier.train(table("a.txt", "", "{0}@{1}", "utf-16"), **options)
    assert model.evaluate(table("b.txt", "", "now {0}@{1}", "utf-16")).accuracy == 1
    assert model.evaluate(table("c.txt", "", "{1}\tnow {0}")).accuracy == 1


def test_evaluate_counts_classes_as_training_did(tmp_path):
    (tmp_path / "classes.txt").write_text("sport\nweather\n")
    lines = [f"{1 + (label == 'weather')},{text}\n" for text, label in ROWS]
    (tmp_path / "train.csv").write_text("".join(lines))
    model = Classifier.train(tmp_path)
    (tmp_path / "test.csv").write_text("".join(lines[::2]).replace("day", "week"))
    assert model.evaluate(tmp_path / "test.csv").accuracy == 1


@pytest.mark.parametrize(
    ("name", "header", "pattern", "flags"),
    [
        ("b.csv", "id,title,body", "1,the team won the final match,{0}", []),
        ("b.jsonl", "", '{{"title": "rain all night", "body": "{0}"}}', []),
        ("b.txt", "body,topic", "{0},x", []),
        ("b.txt", "", "{0}", []),
        ("b.csv", "a,b", "the team won the final match,{0}", ["--text", "b"]),
        ("b.csv", "", "so, {0}", ["--format", "lines"]),
    ],
)
def test_predict_gives_one_answer_a_row(cli, table, tmp_path, name, header, pattern, flags):
    source = table("a.csv", "title,body,topic", "a few words,{0},{1}")
    cli("train", source, tmp_path / "model", "--text", "body")
    assert cli("predict", tmp_path / "model", table(name, header, pattern), *flags).out == ANSWERS


def test_plain_lines_stay_whole_for_a_model_of_labelled_lines(cli, table, tmp_path):
    cli("train", table("a.txt", "", "{0}\t{1}"), tmp_path / "model")
    (tmp_path / "b.txt").write_text("news\train kept falling\n\nnews\tthe team won\n")
    answers = cli("predict", tmp_path / "model", tmp_path / "b.txt").out.split()
    assert (len(answers), answers[::2]) == (3, ["weather", "sport"])

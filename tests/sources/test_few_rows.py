"""Files so small, or so regular, that few signs tell a text from a label or a header from a row."""

import random

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import lexpack
from lexpack import InputError, MultiLabel, Text


def tabbed(rows):
    return "".join(f"{first}\t{second}\n" for first, second in rows)


@pytest.mark.parametrize(
    "rows",
    [
        [("good", "positive"), ("bad", "negative")],
        [("hello", "greeting"), ("bye", "farewell")],
        [("好", "体育"), ("坏", "财经")],
        [("w1", "B"), ("w2", "O"), ("w3", "B")],
        [("僵尸来袭", "B-movie"), ("战队夺冠", "E-sports")],
        [("goal", "体育"), ("bond", "财经"), ("match", "体育")],
        [("a\tb", "pos"), ("c", "neg")],
        [("a", "100"), ("a", "200"), ("b", "300"), ("b", "400")],
    ],
)
def test_the_text_comes_first_unless_something_says_otherwise(read, write, rows):
    assert read(write("a.txt", tabbed(rows))) == rows


@pytest.mark.parametrize(
    "rows",
    [
        [("x", "a"), ("x", "b")],
        [("123", "pos"), ("456", "neg"), ("789", "pos")],
        [(str(number), "ab"[number % 2]) for number in range(30)],
    ],
)
def test_numbers_or_one_word_are_the_text_only_when_asked_for(read, write, rows):
    path = write("a.txt", tabbed(rows))
    with pytest.raises(InputError, match="cannot tell which column"):
        read(path)
    assert read(path, text=0, label=1) == rows


def test_well_known_labels_may_come_first(read, write):
    path = write("a.txt", "positive\tgood\nnegative\tbad\n")
    assert read(path) == [("good", "positive"), ("bad", "negative")]


def test_lists_of_labels_vary_more_than_repeated_texts(read, write):
    path = write("a.txt", "one\ta,b\none\tb,a\ntwo\ta\ntwo\ta,c\n")
    rows = read(path, {"text": Text(0), "label": MultiLabel()})
    assert rows == [("one", ["a", "b"]), ("one", ["b", "a"]), ("two", ["a"]), ("two", ["a", "c"])]


@pytest.mark.parametrize(("name", "mark"), [("a.txt", "\t"), ("a.csv", ",")])
@pytest.mark.parametrize(
    "rows",
    [
        [("meow meow", "cat"), ("woof woof", "dog")],
        [("hello there", "y"), ("world", "n")],
        [("review", "pos"), ("nice", "neg")],
        [("a", "NA"), ("b", "007"), ("c", "1")],
        [("ok", "pos"), ("a much longer text", "neg"), ("another long text", "neg")],
        [("ok", "label1"), ("a much longer text", "label2"), ("another long text", "label2")],
    ],
)
def test_a_first_row_is_not_lost_as_a_header(read, write, rows, name, mark):
    assert read(write(name, tabbed(rows).replace("\t", mark))) == rows


@pytest.mark.parametrize(
    ("test", "row"),
    [("text\tx\n", ("text", "x")), ("123\tx\n", ("123", "x")), ("x\te f\n", ("e f", "x"))],
)
def test_the_training_labels_explain_a_later_file(read, write, test, row):
    write("train.txt", "a b\tx\nc d\tz\n")
    assert read(write("test.txt", test).parent, split="test") == [row]


@pytest.mark.parametrize(
    "text",
    ["good film 1\nbad film 0\nfine 1\n", "很好 正面\n很差 负面\n", "it is pos\nnot so neg\n"],
)
def test_a_label_after_a_space_does_not_pass_as_text(read, write, text):
    path = write("a.txt", text)
    with pytest.raises(InputError, match="--format label-last"):
        read(path)
    assert read(path, format="lines") == [(line,) for line in text.splitlines()]
    assert read(path, format="label-last") == [tuple(e.rsplit(" ", 1)) for e in text.splitlines()]


def test_most_rows_may_have_lost_their_named_label(read, write):
    with pytest.raises(InputError, match=r"line 2: .* has no tab"):
        read(write("a.txt", "good\tpos\nno tab\nnone here\nnor here\nnor there\n"))


def test_first_words_that_recur_need_not_be_labels(read, write):
    choose = random.Random(0).choices
    for lines in (
        [" ".join(choose([f"w_{number}" for number in range(50)], k=8)) for _ in range(300)],
        ["apple pear", "apple plum", "pear apple", "pear plum"],
        [f"row number {number}" for number in range(3000)],
    ):
        assert read(write("a.txt", "\n".join(lines))) == [(line,) for line in lines]


def test_a_description_of_the_classes_is_passed_over_with_a_note(built, write, caplog):
    caplog.set_level("INFO", "lexpack")
    write("categories.json", '["x"]')
    assert built(write("train.txt", "a b\tx\n").parent) == [("a b", "x")]
    assert "Passed over" in caplog.text
    assert "categories.json" in caplog.text


def test_the_index_of_a_data_frame_is_no_label(read, tmp_path):
    frame = pd.DataFrame({"text": ["a b", "c d", "e f"]}, index=[5, 2, 5])
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    assert (
        read(tmp_path / "a.csv") == read(tmp_path / "a.parquet") == [("a b",), ("c d",), ("e f",)]
    )


@pytest.mark.parametrize(
    "rows",
    [
        [(None, "a", "x"), (None, "b", "z")],
        [("text", "label"), ("a", "x"), ("text", "label"), ("b", "z")],
    ],
)
def test_a_sheet_with_a_margin_or_a_repeated_header(read, tmp_path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == [("a", "x"), ("b", "z")]


def test_a_damaged_column_name(read, write):
    table, sink = pa.table({"text": ["a"], "label": ["x"]}), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(InputError, match="cannot be read as Arrow"):
        read(write("a.arrow", sink.getvalue().to_pybytes().replace(b"label", b"lab\xdfl")))


def test_an_integer_before_a_text_is_its_label():
    data = lexpack.build([(3, "some text"), (4, "other text")])
    assert data.vocab["labels"].tokens == ["3", "4"]
    assert data.vocab["tokens"].tokens[2:] == ["text", "some", "other"]

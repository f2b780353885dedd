"""Dialects, nested records, multi-hot labels, class lists, and files side by side."""

import csv
import io
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

import lexpack
from lexpack import InputError


def joined(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


def hot_rows(data):
    return next(iter(data["train"].batches(99)))["labels"].tolist()


@pytest.mark.parametrize("separator", ["@", "_!_", "|||", " :: ", "\x01", "；"])
def test_any_string_separates(built, write, rows, separator):
    assert built(write("a.txt", joined(rows, separator)), separator=separator) == rows


@pytest.mark.parametrize(
    "options", [{"quote": "'"}, {"escape": "\\"}, {"quote": "'", "escape": "\\"}]
)
def test_other_quotes_and_escapes(built, write, rows, options):
    rows, out = [*rows, ('it\'s "wet", they\\we said', "weather")], io.StringIO()
    marks = {"quotechar": options.get("quote", '"'), "escapechar": options.get("escape")}
    writer = csv.writer(out, quoting=csv.QUOTE_ALL, doublequote="escape" not in options, **marks)
    writer.writerows([("text", "label"), *rows])
    assert built(write("a.csv", out.getvalue()), **options) == rows


def test_no_quote_at_all(built, write):
    rows = [('"so" they say', "a"), ('"an open one', "b")]
    assert built(write("a.csv", joined([("text", "label"), *rows], ",")), quote="") == rows


@pytest.mark.parametrize("first", [0, 1])
def test_a_class_list_is_counted_from_0_or_1(built, write, first):
    write("classes.txt", "x\ny\nz\n")
    write("test.csv", f"{first + 1},a later text\n")
    folder = write("train.csv", "".join(f"{first + at},some text {at}\n" for at in range(3))).parent
    assert [label for _, label in built(folder)] == ["x", "y", "z"]
    assert built(folder, "test") == [("a later text", "y")]
    assert lexpack.build(folder).reading["first_class"] == first


def test_labels_that_fit_both_countings_stop(built, write):
    write("classes.txt", "x\ny\nz\n")
    path = write("train.tsv", joined((f"text {at}", "12"[at % 2]) for at in range(40)))
    with pytest.raises(InputError, match="from 0 or from 1"):
        built(path)
    assert built(path, first_class=0)[0][1] == "y"
    assert built(path, first_class=1)[0][1] == "x"


@pytest.mark.parametrize(
    ("spell", "names"),
    [
        (list, "012"),
        (lambda flags: list(map(float, flags)), "012"),
        (lambda flags: list(map(bool, flags)), "012"),
        (str, "012"),
        (lambda flags: dict(zip("abc", flags, strict=True)), "abc"),
        (lambda flags: str(dict(zip("abc", flags, strict=True))), "abc"),
    ],
)
@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_multi_hot_labels(tmp_path, spell, names, ending):
    flags = [[1, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0, 1]]
    records = [{"text": f"text {at}", "labels": spell(each)} for at, each in enumerate(flags)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    parquet.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    data = lexpack.build(tmp_path / f"a.{ending}")
    assert (data.vocab["labels"].tokens, hot_rows(data)) == (list(names), flags)


def test_lists_of_the_labels_0_and_1_are_not_multi_hot():
    rows = [("a", [0]), ("b", [1]), ("c", [0, 1])]
    assert hot_rows(lexpack.build(rows)) == [[1, 0], [0, 1], [1, 1]]


def test_a_multi_hot_list_of_another_length_stops():
    with pytest.raises(InputError, match=r"row 300: .*0 or 1 for each"):
        lexpack.build([("a", [0, 1, 1]), ("b", [1, 0, 0])] * 150 + [("c", [1, 0])])


@pytest.mark.parametrize("ending", ["jsonl", "json", "parquet"])
def test_dotted_paths_are_listed_and_followed(built, tmp_path, rows, ending):
    records = [{"data": {"text": a}, "votes": [{"choice": b}]} for a, b in rows]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    (tmp_path / "a.json").write_text(json.dumps(records))
    parquet.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"--text data\.text --label votes\.0\.choice"):
        built(tmp_path / f"a.{ending}")
    assert built(tmp_path / f"a.{ending}", text="data.text", label="votes.0.choice") == rows


def test_splits_as_the_keys_of_one_object(built, write, rows):
    parts = {"train": rows[:9], "val": rows[9:12], "test": rows[12:14], "oos_test": rows[14:16]}
    path = write("a.json", json.dumps({"version": 2, **parts}))
    assert [built(path, e) for e in ("train", "dev", "test", "oos_test")] == list(parts.values())


@pytest.mark.parametrize(("between", "indent"), [("", None), (" ", None), ("\n", 2)])
def test_objects_one_after_another(built, write, rows, between, indent):
    objects = (json.dumps({"text": a, "label": b}, indent=indent) for a, b in rows)
    assert built(write("a.json", between.join(objects))) == rows


@pytest.mark.parametrize(
    "names", [("train_text.txt", "train_labels.txt"), ("train/seq.in", "train/label")]
)
def test_files_side_by_side(built, write, tmp_path, rows, names):
    for name, column in zip(names, zip(*rows, strict=True), strict=True):
        path = write(name, "\r\n".join(column))
    assert built(tmp_path) == rows
    path.write_text("sport\n" * 239)
    with pytest.raises(InputError, match="has 239 lines, but"):
        built(tmp_path)


def test_a_file_of_tags_beside_texts_and_labels(write, tmp_path):
    write("train/seq.in", "fly to St. Louis\nwhat is it\n")
    write("train/seq.out", "O O B-to I-to\nO O O\n")
    write("train/label", "flight\nother\n")
    data = lexpack.build(tmp_path)
    row = data["train"][0]
    assert data.vocab["tokens"].decode(row["input_ids"]) == ["fly", "to", "St.", "Louis"]
    assert data.vocab["tags"].decode(row["tags"]) == ["O", "O", "B-to", "I-to"]
    assert data.vocab["labels"].tokens[row["labels"]] == "flight"


def test_minus_one_hides_labels_unless_training_has_it(built, write):
    write("test.tsv", "one text\t-1\nanother text\t-1\n")
    folder = write("train.tsv", "fine film\t1\ndull film\t0\n").parent
    assert built(folder, "test") == [("one text", None), ("another text", None)]
    write("train.tsv", "fine film\t1\n" * 300 + "dull film\t-1\n")
    assert built(folder, "test") == [("one text", "-1"), ("another text", "-1")]


def test_zstd_of_several_frames_and_cut_short(built, write, rows):
    frame = pa.compress(joined(rows).encode(), "zstd", asbytes=True)
    assert built(write("a.tsv.zst", frame * 2)) == rows * 2
    with pytest.raises(InputError, match="cut short"):
        built(write("a.tsv.zst", frame[:-9]))


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.arff", "@relation r\n@data\n'a b',x\n", "ARFF"),
        ("a.txt", "% notes\n@RELATION r\n@data\n'a b',x\n", "ARFF"),
        ("a.yml", "nlu:\n- intent: greet\n", "YAML"),
        ("a.txt", '<?xml version="1.0"?>\n<rows/>\n', "XML"),
        ("a.txt", "1 3:0.5 7:1\n-1 2:1\n", "LIBSVM"),
    ],
)
def test_a_format_that_is_not_read_is_named(built, write, name, content, named):
    with pytest.raises(InputError, match=named) as caught:
        built(write(name, content), skip_bad_rows=True)
    assert "skip-bad-rows" not in str(caught.value)

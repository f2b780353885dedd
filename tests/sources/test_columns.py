"""Choosing columns, in files and in memory."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lexpack
from lexpack import InputError, Label, MultiLabel, Tags, Text

ROWS = [("a fine film", "pos"), ("dull and long", "neg"), ("好看", "pos"), ("not for me", "neg")]
COLUMNS = dict(zip(("text", "label"), map(list, zip(*ROWS, strict=True)), strict=True))
KINDS = {"label": Label, "labels": MultiLabel, "tags": Tags}


def asking(text=(), label=(), kind="label"):
    return {"text": Text(text or None), "label": KINDS[kind](label or None)}


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"label": "category"}).assign(id=object()),
        lambda columns: pd.DataFrame(list(zip(*columns.values(), strict=True))),
        pl.DataFrame,
        lambda columns: pl.LazyFrame(columns).cast({"label": pl.Categorical}),
        pa.table,
        pa.record_batch,
        lambda columns: pa.concat_tables([pa.table(columns)[:1], pa.table(columns)[1:]]),
        datasets.Dataset.from_dict,
        lambda columns: pa.table(columns).to_pylist(),
        lambda columns: list(zip(*columns.values(), strict=True)),
    ],
)
def test_tables_in_memory(read, make, tmp_path):
    assert read(make(COLUMNS)) == ROWS
    assert lexpack.build(make(COLUMNS), tmp_path).sources is None


def test_hugging_face_order_and_class_names(read):
    data = datasets.Dataset.from_dict(COLUMNS).class_encode_column("label").select([3, 0])
    assert read(data) == [("not for me", "0"), ("a fine film", "1")]
    assert lexpack.build(datasets.DatasetDict(train=data)).vocab["labels"].tokens == ["neg", "pos"]


def test_hugging_face_test_split_labelled_minus_one_has_no_labels():
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["a", "b"])
    )
    splits = {
        name: datasets.Dataset.from_dict({"text": ["x", "y"], "label": labels}, features)
        for name, labels in (("train", [0, 1]), ("test", [-1, -1]))
    }
    test = lexpack.build(splits)["test"]
    assert list(test[0]) == ["input_ids"]
    assert len(test) == 2


@pytest.mark.parametrize("make", [list, tuple, np.array, pd.Series, pl.Series, pa.array])
def test_texts(read, make):
    assert read(make(["one", "二"])) == [("one",), ("二",)]


def test_token_lists_with_labels_tags_or_nothing(read):
    assert read([["a", "b"], [], ["c"]]) == [(["a", "b"],), ([],), (["c"],)]
    assert read([(["a", "b"], np.int64(3)), (["c"], 4.0)]) == [(["a", "b"], "3"), (["c"], "4")]
    tagged = [(["a", "b"], ["X", "Y"]), (["c"], ["X"])]
    assert list(lexpack.build(tagged).encoder.fields) == ["text", "tags"]
    with pytest.raises(InputError, match="row 2: it does not have one tag for each token"):
        read([*tagged, (["d"], [])], asking(kind="tags"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "has no rows"),
        (7, "Give a path"),
        ({"a", "b"}, "fixed order"),
        (COLUMNS, "maps split names"),
        ({"../up": ROWS}, "cannot name a split"),
        (["a", ("b", 1)], "row 1: .* not of the same form"),
        ([("a", 1), ("b", 1, 2)], "row 1: .* not of the same form"),
        ([("a", 1), (["b"], 1)], "row 1: texts and token lists are mixed"),
        ([("a", [1, 2]), ("b", None)], "row 1: it has no label"),
        ([("a", 1), ("b", None)], "row 1: it has no label"),
        (["a", b"b"], "row 1: b'b' is not text"),
        (["a", "\ud800"], "row 1: .* surrogate"),
        ([["a fine film", "pos"], ["a dull one", "neg"]], "as a tuple"),
        (pd.DataFrame({"text": ["a", "b"], "label": [1, np.nan]}), "row 1: it has no label"),
    ],
)
def test_unusable_objects(read, source, message):
    with pytest.raises(InputError, match=message):
        read(source)


@pytest.mark.parametrize(
    "header",
    [
        "id,reviewText,label",
        "n,sentence,Category",
        "idx,正文,类别",
        "a,b,c",
        "No.,What did you think?,情感（正/负）",
        "#,What's said! In full,Label",
        "id,text_a,gold_label",
    ],
)
def test_columns_by_name_or_content(read, write, header):
    rows = ROWS * 3
    rows = [(f"{text} {at}", label) for at, (text, label) in enumerate(rows)]
    body = "".join(f"{at},{text},{label}\n" for at, (text, label) in enumerate(rows))
    assert read(write("a.csv", f"{header}\n{body}")) == rows


def test_a_first_row_that_looks_like_names_is_data_if_its_label_recurs(read, write):
    rows = [("hello", "question"), ("is it far", "question"), ("it is near", "answer")]
    assert read(write("a.txt", "".join(f"{a}\t{b}\n" for a, b in rows))) == rows


def test_header_option_overrules(read, write):
    path = write("a.tsv", "text\tlabel\nhello there\tx\n")
    assert read(path, asking((0,), (1,)), header=False)[0] == ("text", "label")
    assert read(write("b.tsv", "p q\tr\nhello there\tx\n"), header=True) == [("hello there", "x")]


def test_columns_by_name_in_any_case_or_by_position(read, write):
    path = write("a.csv", " Left ,right,Kind\none,two,x\n")
    assert read(path, asking(("left",), ("KIND",))) == [("one", "x")]
    assert read(path, asking((1,), (-1,)), header=True) == [("two", "x")]
    with pytest.raises(InputError, match=r"has no column 3\. Its columns are"):
        read(path, asking((3,)))


def test_fields_find_their_own_names_or_share_the_text(read):
    table = [{"title": "t", "body": "b", "label": "x"}]
    assert read(table, {"body": Text(), "title": Text()}) == [("b", "t")]
    assert read(ROWS, {"a": Text(), "b": Text()})[2] == ("好看", "好看")


def test_several_labels_in_a_cell_or_a_list(read):
    rows = [("a", "4,27"), ("b", "x; y;"), ("c", "z")]
    assert [labels for _, labels in read(rows, asking(kind="labels"))] == [
        ["4", "27"],
        ["x", " y"],
        ["z"],
    ]
    assert read([("a", [1, 2]), ("b", [])]) == [("a", ["1", "2"]), ("b", [])]


def test_lists_spelled_in_a_cell_as_pandas_saves_them(read):
    rows = [("a", "['x', 'y']"), ("b", "[1, 2]"), ("c", "[]"), ("d", "[UNK]")]
    labels = [[e.strip() for e in each] for _, each in read(rows, asking(kind="labels"))]
    assert labels == [["x", "y"], ["1", "2"], [], ["[UNK]"]]


def test_later_splits_follow_the_first(read, write):
    write("train.csv", "id,title,body,label\n1,t,b,x\n")
    write("dev.csv", "label,body,title\ny,c,u\n")
    folder = write("test.csv", "id,body,title\n5,d,v\n").parent
    assert read(folder, asking(("body",)), "dev") == [("c", "y")]
    assert read(folder, asking(("body",), ("label",)), "test") == [("d",)]


def test_a_label_after_many_rows_without_is_not_ignored(read, write):
    path = write("a.csv", "text,label\n" + "a,\n" * 300 + "b,1\n")
    with pytest.raises(InputError, match="line 302: this row has a label"):
        read(path)


def test_notes_say_what_was_taken(write, caplog):
    with caplog.at_level("INFO", "lexpack"):
        lexpack.build(write("a.csv", "label,review\n1,fine\n"))
    (note,) = (each for each in caplog.messages if each.startswith("train: "))
    assert "a.csv, CSV with commas and a header on line 1" in note
    assert "text from column 'review', label from column 'label'" in note


@pytest.mark.parametrize(
    "options", [{"encoding": "nope"}, {"encoding": "hex"}, {"format": "xml"}, {"colour": 1}]
)
def test_bad_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        lexpack.build(ROWS, **options)


def test_several_label_columns_of_flags_or_of_names(read, write):
    path = write("a.csv", "text,rude,spam\nyou are,1,0\nwe are,1,1\nit is,0,0\n")
    with pytest.raises(InputError, match="cannot tell which column is the label"):
        read(path)
    with pytest.raises(InputError, match="--multi-label"):
        read(path, asking(label=(1, 2)))
    requests = asking(label=(1, 2), kind="labels")
    assert [labels for _, labels in read(path, requests)] == [["rude"], ["rude", "spam"], []]
    assert read([("a", "x", "y"), ("b", None, "z")], requests) == [("a", ["x", "y"]), ("b", ["z"])]
    with pytest.raises(InputError, match=r"row 300: .*'7'] is not a 0 or 1"):
        read([("a", True, 0)] * 300 + [("b", False, 7)], requests)


@pytest.mark.parametrize("first", [("Great movie", "rare"), ("what is it", "target")])
def test_a_short_first_row_with_a_rare_label_may_be_a_header(read, write, first):
    rows = [first, *[(f"a text that is a good deal longer, {at}", "usual") for at in range(4)]]
    path = write("a.csv", "".join(f'"{a}",{b}\n' for a, b in rows))
    with pytest.raises(InputError, match="--no-header"):
        read(path)
    assert read(path, header=False) == rows


def test_a_source_that_meets_no_request(read):
    with pytest.raises(InputError, match="has none of the fields"):
        read(["a text"], {"label": Label()})

"""The shapes in which public data sets and annotation tools deliver their rows."""

import json

import pytest

import lexpack
from lexpack import InputError


def table(header, rows, form="{0},{1}"):
    return "\n".join([*filter(None, [header]), *(form.format(*row) for row in rows)]) + "\n"


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("text,label_id", "{0},{1}"),
        ("Class Index,Description", "{1},{0}"),
        ("text,class_id,lang", "{0},{1},en"),
        ("v1,v2,,,", "{1},{0},,,"),
        ("Ticket Description,Ticket Type", "{0},{1}"),
        ("text,label,tokenized", "{0},{1},\"['{0}', 'and', 'more']\""),
    ],
)
def test_tables(built, write, rows, header, form):
    assert built(write("a.csv", table(header, rows, form))) == rows


@pytest.mark.parametrize(
    "wrap",
    [
        lambda records: {"version": 1, "dataset": {"examples": records}},
        lambda records: {"intents": [{"name": "sport"}], "utterances": records},
        lambda records: {"nlu": {"examples": records, "synonyms": [{"value": "a"}]}},
        lambda records: {
            "data": [each["text"] for each in records],
            "target": [each["label"] for each in records],
            "target_names": ["sport", "weather"],
        },
    ],
)
def test_the_rows_inside_a_json_object(built, write, rows, wrap):
    records = [{"text": text, "label": label} for text, label in rows]
    assert built(write("a.json", json.dumps(wrap(records)))) == rows


@pytest.mark.parametrize(
    ("name", "header", "form"),
    [
        ("test.csv", "id,text,lang", "{2},{0},en"),
        ("test.csv", "", "{2},{0}"),
        ("test.csv", "text,target", "{0},?"),
    ],
)
def test_a_test_split_does_not_find_labels_of_its_own(built, write, rows, name, header, form):
    folder = write("train.csv", table("text,target", rows)).parent
    write("sample_submission.csv", "id,target\n0,sport\n")
    write(name, table(header, [(*row, at) for at, row in enumerate(rows[:15])], form))
    assert built(folder, "test") == [(text, None) for text, _ in rows[:15]]


def test_positions_that_a_test_file_lacks_are_not_applied_to_it(built, write, rows):
    folder = write("train.tsv", table("", rows, "src\t{1}\t*\t{0}")).parent
    write("test.tsv", table("index\tsentence", list(enumerate(rows[:15])), "{0}\t{1[0]}"))
    assert built(folder, "test", text=3, label=1) == [(text, None) for text, _ in rows[:15]]


def test_a_file_called_eval_is_not_trained_on(built, write, rows):
    folder = write("train.csv", table("text,label", rows[:50])).parent
    write("eval.csv", table("text,label", rows[50:]))
    assert built(folder / "*.csv", "dev") == rows[50:]


@pytest.mark.parametrize(
    ("remark", "form", "options", "expected"),
    [
        ("", "{2}\t{1}", {}, ["B-PER", "O"]),
        ("# id 1\tdomain=en\n", "{1} _ _ {2}", {}, ["B-PER", "O"]),
        ("#\thttp://example.org\t[2009]\n", "{0}\t{1}\t{2}\t-", {}, ["B-PER", "O"]),
        ("", "{1} NN I-NP {2}", {"tags": 1}, ["NN", "NN"]),
    ],
)
def test_conll_columns(write, remark, form, options, expected):
    sentence = remark + table("", [(1, "Ann", "B-PER"), (2, "runs", "O")], form) + "\n"
    data = lexpack.build(write("a.conll", sentence * 3), **options)
    assert data.vocab["tokens"].decode(data["train"][2]["input_ids"]) == ["Ann", "runs"]
    assert data.vocab["tags"].decode(data["train"][2]["tags"]) == expected


@pytest.mark.parametrize("cell", ["('a', 'b')", '{""choices"": [""a"", ""b""]}'])
def test_spelled_lists_of_labels(write, rows, cell):
    data = lexpack.build(write("a.csv", table("text,label", rows[:9]) + f'more,"{cell}"\n'))
    assert data.vocab["labels"].decode(data["train"][-1]["labels"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": ("text,gold_label,category", "{0},{1},{1}")}, "--label gold_label"),
        ({"a.csv": ('What did you think of it?,"All in all, how was it?"', "{0},{1}")}, "--header"),
        ({"a.txt": ("| text | label |\n|---|---|", "| {0} | {1} |")}, "Markdown table"),
        ({"X_train.csv": ("text", "{0}"), "y_train.csv": ("label", "{1}")}, "labels and no texts"),
        ({"a.tsv": ("text\tlabel", '"{0}\nmore"\t{1}')}, "--quote '\"'"),
        ({"train.csv": ("", "{0},0"), "class.txt": ("1 good\n0 bad", "")}, "another order"),
    ],
)
def test_stops(write, rows, files, message):
    paths = [write(name, table(header, rows, form)) for name, (header, form) in files.items()]
    with pytest.raises(InputError, match=message):
        lexpack.build(paths)


def test_texts_with_unquoted_commas_are_not_taken_as_unlabelled(built, write):
    rows = [(f"text {at}" + ", and more" * (at % 3), str(at % 2)) for at in range(60)]
    path = write("a.txt", table("", rows))
    with pytest.raises(InputError, match="--format label-last --separator ,"):
        lexpack.build(path)
    assert built(path, format="label-last", separator=",") == rows


def test_a_model_of_two_joined_columns_refuses_a_file_with_one(write, rows):
    path = write("a.csv", table("title,body,label", rows, "{0},{0},{1}"))
    model = lexpack.Classifier.train(path, text=["title", "body"])
    with pytest.raises(InputError, match="no column 'title'"):
        model.evaluate(write("b.csv", table("body,label", rows)))

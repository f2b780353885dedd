"""The first rows propose a reading. Every later row confirms it, or stops the build at its line."""

import json

import pytest

import lexpack
from lexpack import InputError


def joined(rows, separator):
    return "".join(separator.join(row) + "\n" for row in rows)


def as_jsonl(records):
    return "".join(json.dumps(each) + "\n" for each in records)


@pytest.mark.parametrize(("name", "mark"), [("a.csv", ","), ("a.tsv", "\t")])
@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ([(f"another text {at}", "sport", "2020") for at in range(20)], "3 "),
        ([("label", "text"), ("sport", "another text")], "another header"),
        ([("sentence", "category"), ("another text", "sport")], "another header"),
        ([("sport", "another text of some length")], "change places"),
        ([("another text", "['sport']")], "list of labels"),
        ([("one text", "sport\rtwo texts", "weather")], "carriage return"),
    ],
)
def test_a_row_that_contradicts_the_reading(built, write, rows, name, mark, later, cause):
    path = write(name, joined([("text", "label"), *rows, *later], mark))
    with pytest.raises(InputError, match=f"line 242: .*{cause}"):
        built(path)


@pytest.mark.parametrize("marker", ["NA", "nan", "NULL", "#N/A", "?", "\\N"])
def test_a_missing_value_among_numeric_labels(built, write, rows, marker):
    rows = [(text, str(len(label))) for text, label in rows]
    path = write("a.tsv", joined([*rows, ("another text", marker)], "\t"))
    with pytest.raises(InputError, match="line 241: it has no label"):
        built(path)
    assert built(path, skip_bad_rows=True) == rows


@pytest.mark.parametrize("ending", ["jsonl", "json"])
@pytest.mark.parametrize("key", ["label", "topic"])
def test_a_label_key_that_first_appears_late(built, write, rows, ending, key):
    records = [{"text": text} for text, _ in rows] + [{"text": "a late one", key: "sport"}]
    path = write(f"a.{ending}", as_jsonl(records) if ending == "jsonl" else json.dumps(records))
    with pytest.raises(InputError, match=f"241: the key '{key}' first appears"):
        built(path)
    assert built(path, label=key, skip_bad_rows=True) == [("a late one", "sport")]
    assert built(path, label=False) == [(each["text"], None) for each in records]


def test_a_late_key_that_changes_no_choice_is_ignored(built, write, rows):
    records = [{"text": text, "label": label} for text, label in rows]
    records[-1] |= {"date": "May", "checked": True}
    assert built(write("a.jsonl", as_jsonl(records))) == rows


def test_a_list_of_labels_that_first_appears_late(built, write, rows):
    records = [{"text": a, "label": b} for a, b in [*rows, ("both", ["sport", "weather"])]]
    with pytest.raises(InputError, match=r"line 241: .*several labels.*--multi-label"):
        built(write("a.jsonl", as_jsonl(records)))


@pytest.mark.parametrize("count", [4, 240])
@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("a.csv", lambda rows: joined([("text", "label"), *rows], ",")),
        (
            "a.csv",
            lambda rows: joined([[f'"{e}"' for e in r] for r in [("text", "label"), *rows]], ","),
        ),
        ("a.tsv", lambda rows: joined([("Label", "Review"), *(row[::-1] for row in rows)], "\t")),
        ("a.txt", lambda rows: joined((row[::-1] for row in rows), "\t")),
        ("a.txt", lambda rows: "".join(f"__label__{label} {text}\n" for text, label in rows)),
        ("a.jsonl", lambda rows: as_jsonl({"text": a, "label": b} for a, b in rows)),
        ("a.json", lambda rows: json.dumps([{"text": a, "label": b} for a, b in rows], indent=1)),
    ],
)
def test_joined_files_read_as_one(built, write, rows, name, spell, count):
    assert built(write(name, ("\ufeff" + spell(rows[:count])) * 3)) == rows[:count] * 3


@pytest.mark.parametrize(
    ("label", "cause"),
    [(lambda at: f"user{at}", "hardly recur"), (lambda at: f"{at % 9 / 8}", "scores")],
)
def test_values_that_are_no_classes_are_taken_only_when_asked_for(built, write, rows, label, cause):
    rows = [(text, label(at)) for at, (text, _) in enumerate(rows)]
    path = write("a.csv", joined([("text", "label"), *rows], ","))
    with pytest.raises(InputError, match=cause):
        built(path)
    assert built(path, label="label") == rows


def test_scores_that_first_appear_late(built, write, rows):
    rows = [(text, str(len(label))) for text, label in rows]
    with pytest.raises(InputError, match=r"line 241: .*'2\.5' seem to be scores"):
        built(write("a.tsv", joined([*rows, ("another text", "2.5")], "\t")))


def test_tuples_with_the_label_first_are_not_taken_the_wrong_way_round(rows):
    with pytest.raises(InputError, match="hardly recur"):
        lexpack.build([(label, text) for text, label in rows])


def test_a_column_of_sentence_numbers_is_never_the_text(built, write, rows):
    table = [(str(at), *row) for at, row in enumerate(rows)]
    assert built(write("a.csv", joined([("sentence", "wording", "label"), *table], ","))) == rows


def test_token_numbers_are_never_the_tokens(write):
    data = lexpack.build(write("a.conll", "1\tOslo\tB-LOC\n2\twon\tO\n\n1\tyes\tO\n"))
    assert data.vocab["tokens"].decode(data["train"][0]["input_ids"]) == ["Oslo", "won"]


def test_prose_as_long_as_the_text_is_not_dropped_unasked(built, write, rows):
    table = [(text, f"it was reported that {text}", label) for text, label in rows]
    path = write("a.csv", joined([("question", "passage", "label"), *table], ","))
    with pytest.raises(InputError, match="--text question --text passage"):
        built(path)
    assert built(path, text="question") == rows


@pytest.mark.parametrize(
    "words",
    ["__label__a,__label__b", "__label__a, __label__b", "__label__a__label__b", "__label__"],
)
def test_malformed_label_words_never_become_classes(built, write, rows, words):
    lines = [f"__label__{label} {text}\n" for text, label in rows]
    with pytest.raises(InputError, match=r"line 241: .*not a well-formed label"):
        built(write("a.txt", "".join(lines) + f"{words} another text\n"))

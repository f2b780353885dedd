"""Files as users have them, through a whole build: the right rows, or a message that mends them."""

import gzip

import pytest

import lexpack
from lexpack import InputError

ROWS = [("a fine film", "1"), ("沉闷又冗长", "0"), ("worth it", "1")]


def joined(rows, separator="\t", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


TABBED, COMMAS = joined(ROWS), joined(ROWS, ",")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeff" + joined(ROWS, end="\r\n")),
        ("a.txt", TABBED.rstrip()),
        ("a.txt", "\n" + joined(ROWS, end="\n\n\t\n \t\t\n")),
        ("a.txt", TABBED.replace("0\n", "0\t\n")),
        ("a.txt", joined(ROWS, end="\t\n")),
        ("a.csv", "\ufefftext,label\r\n" + joined(ROWS, ",", "\r\n,\r\n,,,\r\n")),
        ("a.csv", "Reviews, May\n\n# exported, 2025, by hand\n Text , LABEL \n" + COMMAS),
        ("a.csv", "Reviews;\n;\ntext;label\n" + joined(ROWS, ";")),
        ("a.tsv", "# reviews\nSentence \t Label\n" + TABBED),
        ("a.tsv", "text\tlabel\n" + TABBED.replace("worth", "text\tlabel\nworth")),
        ("a.csv", "text,label\n" + COMMAS.replace("worth", "text,label\nworth")),
        ("a.txt", joined((text, f" {label} ") for text, label in ROWS)),
        ("a.csv", "text,label\n" + COMMAS.replace("film,1", "film,1.0")),
    ],
)
def test_as_the_clean_file(built, write, name, content):
    assert built(write(name, content)) == ROWS


def test_labels_that_differ_by_case(built, write):
    path = write("a.txt", "one text\tPos\nanother\tneg\na third\tpos\n")
    with pytest.raises(InputError, match=r"(?=.*'Pos')(?=.*'pos').*--label-case"):
        built(path)
    assert len({label for _, label in built(path, label_case="merge")}) == 2
    assert [label for _, label in built(path, label_case="keep")] == ["Pos", "neg", "pos"]


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.txt.gz"])
@pytest.mark.parametrize(
    ("encoding", "text", "line"),
    [
        ("gbk", "沉闷", 9001),
        ("latin-1", "café noir", 9001),
        ("utf-16", "沉闷", 1),
        ("utf-16-le", "x", 1),
    ],
)
def test_other_encodings(built, write, name, encoding, text, line):
    rows = [("some plain text", "0")] * 9000 + [(text, "1")]
    data = joined(rows, "," if name == "a.csv" else "\t").encode(encoding)
    path = write(name, gzip.compress(data) if name.endswith("gz") else data)
    with pytest.raises(InputError, match=f"{name}, line {line}: .*--encoding"):
        built(path)
    assert built(path, encoding=encoding)[-2:] == rows[-2:]


def test_a_wrong_encoding_names_the_line(built, write):
    with pytest.raises(InputError, match=r"line 2: .* not ASCII"):
        built(write("a.txt", TABBED), encoding="ascii")


@pytest.mark.parametrize(
    "text",
    ['"an open quote', '"quoted"', "an\textra tab", "null", "NA", "None", "nan", "007", ""]
    + [f"a{mark}b" for mark in "\x85\u2028\u2029\f\0\r"],
)
@pytest.mark.parametrize("is_label_first", [False, True])
def test_tab_separated_text_is_kept_as_written(built, write, text, is_label_first):
    rows = [(text, "0"), *ROWS, (text, "1")]
    assert (
        built(write("a.tsv", joined(row[::-1] if is_label_first else row for row in rows))) == rows
    )


def test_csv_quoting(built, write):
    path = write("a.csv", 'text,label\n"a, b",0\n"say ""hi""",1\n"two\nlines",0\n5" disk,1\n"",0\n')
    assert [text for text, _ in built(path)] == ["a, b", 'say "hi"', "two\nlines", '5" disk', ""]


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
def test_words_for_nothing_are_strings(built, write, name, separator):
    rows = [(word, word) for word in ("null", "NA", "None", "nan", "007")]
    assert built(write(name, joined([("text", "label"), *rows], separator))) == rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", TABBED + "no separator\nlast\t0\n"),
        ("a.txt", TABBED + "no label\t \nlast\t0\n"),
        ("a.csv", COMMAS + "no separator\nlast,0\n"),
        ("a.csv", COMMAS + "no label,\nlast,0\n"),
    ],
)
def test_bad_rows_stop_or_are_counted(built, write, caplog, name, content):
    with pytest.raises(InputError, match=f"{name}, line 4: .*--skip-bad-rows"):
        built(write(name, content))
    assert built(write(name, content), skip_bad_rows=True) == [*ROWS, ("last", "0")]
    assert any("1 " in each.message for each in caplog.records if each.levelname == "WARNING")


def test_text_that_spells_a_special_token(write):
    data = lexpack.build(write("a.txt", "<PAD> x <UNK> @@PADDING@@\t0\nx\t1\n"), tokenizer="word")
    lexicon = data.vocab["tokens"]
    assert sorted(lexicon.values()) == list(range(len(lexicon.tokens)))
    (batch,) = data["train"].batches(2)
    assert batch["attention_mask"].tolist() == [[1, 1, 1, 1], [1, 0, 0, 0]]


@pytest.mark.parametrize("labels", [["1", "2", "3"], ["-1", "0", "1"], ["2", "10", "700"]])
def test_labels_get_dense_ids_and_keep_their_names(write, labels):
    data = lexpack.build(write("a.txt", joined(("some text", label) for label in labels)))
    assert data["train"].column("labels").tolist() == [0, 1, 2]
    assert data.vocab["labels"].tokens == labels


def test_a_label_beyond_the_class_list(built, write):
    write("class.txt", "bad\ngood\n")
    with pytest.raises(InputError, match=r"train\.txt, line 5: .*2 classes"):
        built(write("train.txt", TABBED + "\nodd one\t2\n").parent)


def test_a_label_only_in_test_and_a_class_missing_from_it(built, write, caplog):
    write("test.txt", "new kind\t2\n")
    data = lexpack.build(write("train.txt", TABBED).parent)
    assert data.vocab["labels"].tokens == ["0", "1", "2"]
    assert data["test"].column("labels").tolist() == [2]
    assert "'2'" in caplog.text


@pytest.mark.parametrize("labels", [("4", "27", "4,27"), ("a", "b", "a;b")])
def test_several_labels_need_their_option(write, labels):
    path = write("a.txt", joined((f"text number {at}", each) for at, each in enumerate(labels)))
    with pytest.raises(InputError, match=r"line 3: .*--multi-label"):
        lexpack.build(path)
    (batch,) = lexpack.build(path, multi_label=True)["train"].batches(3)
    assert batch["labels"].tolist() == [[1, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize(
    ("ending", "train", "test"),
    [
        ("txt", TABBED, "fine\nworth it\n"),
        ("txt", TABBED, "fine\t\nworth it\t\n"),
        ("csv", "text,label\n" + COMMAS, "id,text\n0,fine\n1,worth it\n"),
        ("csv", "text,label\n" + COMMAS, "text,label\nfine,\nworth it,\n"),
        ("txt", joined((row[::-1] for row in ROWS), " "), "fine\nworth it\n"),
    ],
)
def test_a_test_split_without_labels(built, write, ending, train, test):
    write(f"test.{ending}", test)
    folder = write(f"train.{ending}", train).parent
    assert built(folder, "test") == [("fine", None), ("worth it", None)]
    assert "labels" not in next(iter(lexpack.build(folder)["test"].batches(2)))


@pytest.mark.parametrize("header", ["title,body,label", "text,topic,sentiment"])
def test_several_candidate_columns_are_listed(built, write, header):
    with pytest.raises(InputError, match=r"--text.*--label") as caught:
        built(write("a.csv", f"{header}\nbig news,it is so,x\n"))
    assert all(repr(name) in str(caught.value) for name in header.split(","))


def test_two_text_columns_are_joined(built, write):
    path = write("a.csv", "title,body,label\nBig news,It is so,x\n,Untitled,y\n")
    assert built(path, text=["title", "body"]) == [("Big news It is so", "x"), ("Untitled", "y")]


def test_more_tokens_than_sixteen_bits_count(write):
    words = [f"w{number}" for number in range(70_000)]
    data = lexpack.build(write("a.txt", " ".join(words) + "\t0\nw1\t1\n"), tokenizer="word")
    assert data.vocab["tokens"].decode(data["train"][0]["input_ids"]) == words


@pytest.mark.parametrize(
    ("name", "pattern"), [("a.txt", "{}\t0\nb\t1\n"), ("a.csv", '"{}",0\nb,1\n')]
)
def test_a_text_of_megabytes_works_and_one_past_the_limit_is_refused(write, name, pattern):
    data = lexpack.build(write(name, pattern.format("word " * 2**20)))
    assert data["train"].lengths().tolist() == [2**20, 1]
    path = write(name, pattern.format("a") + pattern.format("x" * (64 * 2**20 + 1)))
    with pytest.raises(InputError, match=r"line 3: .*64 MB"):
        lexpack.build(path)


@pytest.mark.parametrize(("rows", "batches"), [(33, 1), (255, 2), (256, 2)])
def test_batch_counts(write, rows, batches):
    corpus = lexpack.build(write("a.txt", "some text\t0\n" * rows))["train"]
    sizes = [len(batch["labels"]) for batch in corpus.batches(128)]
    assert (len(sizes), sum(sizes)) == (batches, rows)


@pytest.mark.parametrize("content", ["", "\n \n", "text\tlabel\n"])
def test_an_empty_training_file_is_an_error(write, content):
    with pytest.raises(InputError, match=r"train\.txt has no rows"):
        lexpack.build(write("train.txt", content))


def test_a_column_of_flags_for_each_label(write):
    path = write("a.csv", "text,rude,spam\nyou are,1,0\nwe are,1,1\nit is,0,0\n")
    data = lexpack.build(path, label=["rude", "spam"], multi_label=True)
    assert next(iter(data["train"].batches(3)))["labels"].tolist() == [[1, 0], [1, 1], [0, 0]]

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import BowCorpus, read_bow

ROWS = [("b a b", "x"), ("", "y"), ("我 a", "x"), ("", "z")]


def counted(corpus):
    return [{corpus.id2word[id]: count for id, count in document} for document in corpus]


def labels_of(data):
    return data.vocab["labels"].decode(data["train"].column("labels"))


@pytest.fixture
def data(tmp_path):
    return lexpack.build({"train": ROWS, "test": [("a new", "y")]}, tmp_path / "data")


@pytest.mark.parametrize("specials", ["first", "last"])
@given(st.lists(st.lists(st.sampled_from([*"abcde我", "<PAD>"])), max_size=8))
def test_counts_are_a_counters_without_padding_or_unknown(tiny_blocks, specials, rows):
    texts = ["a b", *map(" ".join, rows)]
    data = lexpack.build(texts, tokenizer="word", max_size=4, specials=specials)
    words = [word for word in data.vocab["tokens"] if word not in ("<PAD>", "<UNK>")]
    expected = [
        sorted(Counter(words.index(word) for word in text.split() if word in words).items())
        for text in texts
    ]
    for corpus in (data["train"].bow(), data.bow(texts)):
        assert list(corpus) == expected
        assert list(corpus.id2word.values()) == words


def test_no_texts_give_no_documents(data):
    assert data.bow([]).shape == (0, 3)


def test_berts_opening_and_closing_tokens_are_left_out(file):
    vocab = file("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n##b\n")
    data = lexpack.build([("ab a z", "x"), ("", "y")], tokenizer=f"hf:{vocab}")
    for corpus in (data["train"].bow(), data.bow(["ab a z", ""])):
        assert counted(corpus) == [{"a": 2, "##b": 1}, {}]
        assert list(corpus.id2word.values()) == ["[MASK]", "a", "##b"]


def test_a_datasets_vocabulary_reads_its_files(tmp_path, data):
    corpus = data["train"].bow()
    for name in ("x.low", "x.mm"):
        corpus.write(tmp_path / name, empty_documents="keep")
        (tmp_path / f"{name}.vocab").unlink()
        assert counted(read_bow(tmp_path / name, vocab=data.path)) == counted(corpus)


def test_a_chain_through_every_format_keeps_ids_rows_and_labels(cli, tmp_path, data):
    source = data.path
    for name in ("a.uci.gz", "matrix", "b.low", "c.mtx", "docword.d.txt"):
        flags = ["--empty-documents", "keep"] * (name == "b.low")
        assert cli("convert", source, tmp_path / name, *flags).code == 0
        source = tmp_path / name
        assert list(read_bow(source)) == list(data["train"].bow())
    assert (tmp_path / "b.low.labels").read_text() == "x\ny\nx\nz\n"

    assert cli("convert", source, tmp_path / "again", "--to", "dataset").code == 0
    again = lexpack.load(tmp_path / "again")
    assert list(again["train"].bow()) == list(data["train"].bow())
    assert again.vocab["tokens"].tokens == data.vocab["tokens"].tokens
    assert again.vocab["tokens"].counts.tolist() == data.vocab["tokens"].counts.tolist()
    assert labels_of(again) == ["x", "y", "x", "z"]


def test_train_is_taken_with_a_note_and_another_split_on_request(cli, tmp_path, data):
    assert "--split" in cli("convert", data.path, tmp_path / "train.uci").err
    run = cli("convert", data.path, tmp_path / "x.txt", "--to", "mm", "--split", "test", "--json")
    assert json.loads(run.out) | {"path": 0} == {
        "path": 0,
        "format": "mm",
        "documents": 1,
        "words": 3,
    }
    assert counted(read_bow(tmp_path / "x.txt", format="mm")) == [{"a": 1}]
    assert (tmp_path / "x.txt.labels").read_text() == "y\n"


def test_skipped_documents_take_their_labels_along(cli, tmp_path, data):
    command = ["convert", data.path, tmp_path / "x.dat"]
    assert "--empty-documents" in cli(*command).err
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    assert json.loads(cli(*command, "--empty-documents", "skip", "--json").out)["documents"] == 2
    assert (tmp_path / "x.dat").read_text("utf-8") == "2\nb b a\na 我\n"
    assert (tmp_path / "x.dat.labels").read_text() == "x\nx\n"


def test_several_labels_a_row_travel_too(cli, tmp_path):
    rows = [("a", ["x", "y"]), ("b", []), ("c", ["y"])]
    lexpack.build(rows, tmp_path / "data", multi_label=True)
    cli("convert", tmp_path / "data", tmp_path / "x.uci")
    assert (tmp_path / "x.uci.labels").read_text() == "x\ty\n\ny\n"
    back = ("convert", tmp_path / "x.uci", tmp_path / "again", "--to", "dataset")
    assert "--multi-label" in cli(*back).err
    assert cli(*back, "--multi-label").code == 0
    again = lexpack.load(tmp_path / "again")["train"]
    assert [row["labels"].tolist() for row in again] == [[0, 1], [], [1]]


def test_a_dataset_needs_no_labels_and_takes_any_word(cli, tmp_path):
    words = ["<UNK>", "new york"]
    BowCorpus.create(tmp_path / "m", [[], [(0, 1), (1, 2)], [(0, 1), (1, 1)]], id2word=words)
    assert cli("convert", tmp_path / "m", tmp_path / "data", "--to", "dataset").code == 0
    corpus = lexpack.load(tmp_path / "data")["train"].bow()
    assert list(corpus) == list(BowCorpus.load(tmp_path / "m"))


@pytest.mark.parametrize("target", [["x.mm"], ["matrix"], ["data", "--to", "dataset"]])
@pytest.mark.parametrize(("content", "found"), [("x\n", 1), ("x\ny\nz\n\n", 3)])
def test_labels_that_do_not_line_up_write_nothing(cli, tmp_path, file, target, content, found):
    source, labels = file("x.low", "2\na\nb\n"), file("labels.txt", content)
    run = cli("convert", source, tmp_path / target[0], *target[1:], "--labels", labels)
    assert run.code == 1
    assert f"{found} lines of labels, for 2 documents" in run.err
    assert sorted(tmp_path.iterdir()) == [labels, source]


def test_replacing_needs_overwrite_and_takes_the_old_labels_along(cli, tmp_path, file, data):
    out, source = tmp_path / "x.uci", file("x.low", "1\nq\n")
    cli("convert", data.path, out)
    assert "--overwrite" in cli("convert", source, out).err
    assert len(read_bow(out)) == 4
    assert cli("convert", source, out, "--overwrite").code == 0
    assert counted(read_bow(out)) == [{"q": 1}]
    assert not (tmp_path / "x.uci.labels").exists()


def test_a_matrix_is_laid_out_anew_in_place(cli, tmp_path, data):
    matrix = tmp_path / "m"
    cli("convert", data.path, matrix)
    assert cli("convert", matrix, matrix, "--shard-size", 3, "--dense", "--overwrite").code == 0
    assert [len(block) for block in BowCorpus.load(matrix).blocks()] == [3, 1]
    assert (tmp_path / "m.labels").read_text() == "x\ny\nx\nz\n"


def test_the_options_that_messages_name_mend_the_fault(cli, tmp_path):
    BowCorpus.create(tmp_path / "m", [[(0, 1.6)]], id2word=["a b"])
    command = ["convert", tmp_path / "m", tmp_path / "x.dat"]
    for flag in (["--round-weights"], ["--replace-spaces", "_"]):
        assert flag[0] in cli(*command).err
        command += flag
    assert cli(*command, "--write-vocab", tmp_path / "wordmap.txt").code == 0
    assert (tmp_path / "x.dat").read_text() == "1\na_b a_b\n"
    assert (tmp_path / "wordmap.txt").read_text() == "1\na_b 0\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["data", "x.txt"], "--to"),
        (["data", "x", "--to", "csv"], "choose from uci"),
        (["data", "x.uci", "--split", "dev"], "train, test"),
        (["data", "x.uci", "--dense"], "--dense has no use"),
        (["data", "x", "--to", "dataset"], "already"),
        (["data", "data", "--overwrite"], "holds a lexpack dataset"),
        (["data", "data", "--to", "uci", "--overwrite"], "folder"),
        (["absent.uci", "x.mm"], "does not exist"),
        ([".", "x.mm"], "not a lexpack"),
    ],
)
def test_a_mistake_gets_one_message(cli, tmp_path, monkeypatch, data, arguments, message):
    monkeypatch.chdir(tmp_path)
    run = cli("convert", *arguments)
    assert (run.code, run.out) == (1, "")
    assert message in run.err
    assert [path.name for path in tmp_path.iterdir()] == ["data"]

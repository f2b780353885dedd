"""Each file and each split is read, or is named in the message that stops the build."""

import pytest

import lexpack
from lexpack import InputError

ROW = "some text\t0\n"


def sizes(source, **options):
    return {name: len(corpus) for name, corpus in lexpack.build(source, **options).items()}


def test_a_glob_reads_every_match_whatever_its_name(write, tmp_path):
    for name in ("license.txt", "readme.txt", "vocab.txt", "notice.txt", "a.txt"):
        write(name, ROW)
    assert sizes(tmp_path / "*.txt") == {"train": 5}


@pytest.mark.parametrize("stem", ["citation", "notice", "license", "vocabulary", "changelog"])
def test_a_table_with_a_name_like_a_notice_is_data(write, tmp_path, stem):
    write(f"{stem}_train.tsv", ROW * 2)
    write(f"{stem}_test.tsv", ROW)
    assert sizes(tmp_path) == {"train": 2, "test": 1}


def test_a_class_folder_may_be_called_train(built, write, tmp_path):
    for name in ("bus", "car", "train"):
        for number in range(2):
            write(f"{name}/{number}.txt", f"by {name}")
    assert built(tmp_path)[::2] == [("by bus", "bus"), ("by car", "car"), ("by train", "train")]


def test_an_unsup_folder_is_an_unlabelled_split(built, write, tmp_path):
    for name in ("train/pos", "train/neg", "train/unsup", "test/pos"):
        write(f"{name}/1.txt", name)
    write("train/urls_pos.txt", "a link")
    assert built(tmp_path) == [("train/neg", "neg"), ("train/pos", "pos")]
    assert built(tmp_path, "unsup") == [("train/unsup", None)]


@pytest.mark.parametrize(("name", "options"), [("split", {}), ("part", {"split_column": "part"})])
def test_a_column_gives_the_splits(built, write, rows, name, options):
    names = ["train"] * 220 + ["Validation"] * 12 + ["test"] * 8
    lines = (f"{text},{label},{split}\n" for (text, label), split in zip(rows, names, strict=True))
    path = write("a.csv", f"text,label,{name}\n" + "".join(lines))
    found = [built(path, split, **options) for split in ("train", "dev", "test")]
    assert found == [rows[:220], rows[220:232], rows[232:]]
    assert built(path, split_column=False) == rows


def test_a_split_in_a_column_may_have_no_labels(built, write):
    path = write("a.csv", "text,label,split\nfine,1,train\nnew,,test\ndull,0,train\n")
    assert built(path, "test") == [("new", None)]


def test_a_row_that_names_no_split_stops(built, write):
    with pytest.raises(InputError, match="line 3: it names no split"):
        built(write("a.csv", "text,label,split\nfine,1,train\nnew,0,\ndull,0,test\n"))


def test_several_files_on_one_command_line(cli, write, tmp_path):
    files = [write("a.tsv", ROW), write("b.csv", "label,text\n1,other text\n")]
    assert cli("build", *files, tmp_path / "one").code == 0
    assert len(lexpack.load(tmp_path / "one")["train"]) == 2
    assert (
        cli("build", write("x_test.tsv", ROW), write("x_train.tsv", ROW), tmp_path / "two").code
        == 0
    )
    assert list(lexpack.load(tmp_path / "two")) == ["train", "test"]


def test_strings_that_all_name_files_are_no_corpus(built, write):
    paths = [write("a.tsv", ROW), write("b.tsv", ROW)]
    names = list(map(str, paths))
    with pytest.raises(InputError, match=r"names of files.*pathlib\.Path"):
        built(names)
    assert built(paths) == [("some text", "0")] * 2
    assert built(names, format="lines") == [(name, None) for name in names]

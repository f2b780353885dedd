"""Finding splits, class lists and class folders."""

from pathlib import Path

import pytest

import lexpack
from lexpack import InputError

ROW = "some text\t0\n"


@pytest.mark.parametrize(
    "names",
    [
        ("train.txt", "dev.txt", "test.txt"),
        ("cnews.train.txt", "cnews.val.txt", "cnews.test.txt"),
        ("stsa.binary.train", "stsa.binary.dev", "stsa.binary.test"),
        ("wnut17train.tsv", "Validation_Set.tsv", "myTestData.tsv"),
        ("训练集.txt", "验证集.txt", "测试集.txt"),
        ("train/part.txt", "valid/part.txt", "test/part.txt"),
        ("data/train.txt", "data/dev.txt", "data/test.txt"),
    ],
)
def test_split_names(write, tmp_path, caplog, names):
    for name in (*names, "README.md", "LICENSE", "vocab.pkl", "embedding.npz", ".DS_Store"):
        write(name, ROW)
    data = lexpack.build(tmp_path, tmp_path / "out")
    assert list(data) == ["train", "dev", "test"]
    assert list(data.sources) == [
        f"{e}/{Path(name).name}" for e, name in zip(data, names, strict=True)
    ]
    assert not caplog.records


def test_a_split_word_inside_another_word_is_none_and_the_file_stops_the_build(write, tmp_path):
    for name in ("train.txt", "latest.txt", "device.txt"):
        write(name, ROW)
    with pytest.raises(InputError, match=r"\['device.txt', 'latest.txt'\], of no split"):
        lexpack.build(tmp_path)


def test_shards_and_globs_are_read_in_numeric_order(read, write, tmp_path):
    for number in (10, 2, 1):
        write(f"train-{number}.txt", f"part {number}\t0\n")
    for source in (tmp_path, tmp_path / "train-*.txt", {"train": str(tmp_path / "*")}):
        assert [text for text, _ in read(source)] == ["part 1", "part 2", "part 10"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.txt", "train_small.txt"], "several candidates for the train split"),
        (["train.txt", "dev.txt", "val.txt"], "several candidates for the dev split"),
        (["a.txt", "b.txt"], "Give one file"),
        (["README.md"], "no data"),
        (["raw/a.csv", "clean/a.csv"], "looks like one folder for each class"),
        (["rows.txt", "docs/a/1.txt", "docs/b/1.txt"], "also holds .'rows.txt'"),
    ],
)
def test_unclear_folders(write, tmp_path, names, message):
    for name in names:
        write(name, ROW)
    with pytest.raises(InputError, match=message):
        lexpack.build(tmp_path)


def test_missing_paths(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        lexpack.build(tmp_path / "nothing.txt")
    with pytest.raises(InputError, match="No data file matches"):
        lexpack.build({"train": tmp_path / "*.txt"})


@pytest.mark.parametrize("name", ["class.txt", "classes.txt", "labels.txt"])
def test_class_list(write, name):
    write(name, "\ufeff体育 \r\nworld news\r\n\r\n")
    train = write("train.txt", ROW)
    for source in (train.parent, train, {"train": train}):
        data = lexpack.build(source, train.parent / "out")
        assert data.vocab["labels"].tokens == ["体育", "world news"]
        assert name in data.sources
    write(name, "a\nb\na\n")
    with pytest.raises(InputError, match="'a' twice"):
        lexpack.build(train)


def test_class_folders(read, write, tmp_path):
    write("spam/2.txt", "\ufeffBuy\r\nnow\r\n")
    write("spam/10.txt", "")
    write("spam/.DS_Store", b"\xff")
    write("test/old/1", "a class called test")
    assert read(tmp_path) == [("Buy\nnow", "spam"), ("", "spam"), ("a class called test", "test")]
    assert list(lexpack.build(tmp_path, tmp_path / "out").sources) == [
        "train/spam/2.txt",
        "train/spam/10.txt",
        "train/test/old/1",
    ]
    write("spam/3.txt", "好\n的".encode("gbk"))
    with pytest.raises(InputError, match=r"3\.txt, line 1: .*--encoding"):
        read(tmp_path)


def test_class_folders_inside_splits(read, write, tmp_path):
    for name in ("train/neg/a", "train/pos/b", "test/pos/c"):
        write(f"{name}.txt", name[-1])
    assert read(tmp_path) == [("a", "neg"), ("b", "pos")]
    assert read(tmp_path, split="test") == [("c", "pos")]


def test_dict_of_splits(read, write):
    source = {"extra": ["c"], "validation": write("x.txt", ROW), "train": [("a", 1)]}
    assert list(lexpack.build(source)) == ["train", "dev", "extra"]
    assert read(source, split="dev") == [("some text", "0")]


def test_an_empty_dev_file_is_an_empty_split(read, write):
    write("dev.txt", "\n")
    assert read(write("train.txt", ROW).parent, split="dev") == []

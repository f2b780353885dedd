"""Every public labelled set builds, with the rows that the standard library finds in it."""

import csv
import re

import pytest

import lexpack


def count_lines(path):
    return sum(bool(line.strip()) for line in path.read_bytes().split(b"\n"))


def count_records(path):
    with path.open(encoding="utf-8", newline="") as file:
        return len(list(csv.DictReader(file)))


def count_sentences(path):
    return len(re.split(r"\n\s*\n", path.read_text(encoding="utf-8").strip()))


def count_files(path):
    return len(list(path.glob("*/*.txt")))


@pytest.mark.parametrize(
    ("name", "options", "count", "files", "classes"),
    [
        ("thucnews", {}, count_lines, ["train.txt", "dev.txt", "test.txt"], 10),
        ("waimai_10k", {}, count_records, ["*.csv"], 2),
        ("tnews_fewclue", {}, count_lines, ["train*", "dev*", "test*"], 15),
        ("sogou_sample", {}, count_files, ["Sample"], 9),
        ("banking77", {}, count_records, ["train.csv", "test.csv"], 77),
        ("atis", {}, count_lines, ["train/label", "[dv]*/label", "test/label"], 26),
        ("trec", {"encoding": "latin-1"}, count_lines, ["*.train", "*.test"], 50),
        ("sst2", {}, count_lines, ["*.train", "*.dev", "*.test"], 2),
        ("goemotions", {"multi_label": True}, count_lines, ["train*", "dev*", "test*"], 28),
        ("cooking_fasttext", {}, count_lines, ["cooking*"], 736),
        ("wnut17", {}, count_sentences, ["*train*", "*.dev.*", "*.test.*"], 13),
    ],
)
def test_row_and_class_counts(real_data, name, options, count, files, classes):
    data = lexpack.build(real_data / name, **options)
    expected = [count(next((real_data / name).glob(pattern))) for pattern in files]
    assert [len(corpus) for corpus in data.values()] == expected
    assert len(data.vocab["tags" if name == "wnut17" else "labels"]) == classes

"""`lexpack.info` against a plain count of the same rows."""

import json
import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import InputError
from lexpack.report import repeats
from lexpack.sample import SAMPLE

FINDINGS = ("duplicates", "conflicts", "shared_with_train")


def findings(report, split):
    return tuple(report["splits"][split][key] for key in FINDINGS)


def text_of(report, split="train", column="input_ids"):
    return report["splits"][split]["texts"][column]


def assert_matches_a_plain_count(data, max_length):
    report = lexpack.info(data, max_length=max_length)
    rows = {
        name: [(tuple(row["input_ids"].tolist()), row["labels"]) for row in corpus]
        for name, corpus in data.items()
    }
    trained = Counter(each for ids, _ in rows["train"] for each in ids)
    ranked = sorted(range(2, len(data.vocab["tokens"])), key=lambda each: -trained[each])
    for name, own in rows.items():
        groups = defaultdict(set)
        for ids, label in own:
            groups[ids].add(label)
        in_train = {ids for ids, _ in rows["train"]}
        assert findings(report, name) == (
            len(own) - len(groups),
            sum(len(labels) > 1 for labels in groups.values()),
            None if name == "train" else sum(ids in in_train for ids, _ in own),
        )
        split, text = report["splits"][name], text_of(report, name)
        labels = Counter(label for _, label in own)
        expected = {label: labels[each] for label, each in data.vocab["labels"].items()}
        assert (split["rows"], split["labels"]) == (len(own), {"labels": expected})

        lengths = sorted(len(ids) for ids, _ in own)
        assert text["lengths"] == {
            "mean": sum(lengths) / len(own),
            "min": lengths[0],
            **{f"p{p}": lengths[math.ceil(p * len(own) / 100) - 1] for p in (50, 90, 95, 99)},
            "max": lengths[-1],
        }
        width, bins = text["histogram"].values()
        binned = Counter(min(length // width, len(bins) - 1) for length in lengths)
        assert bins == [binned[index] for index in range(len(bins))]
        cut = [length - max_length for length in lengths if length > max_length]
        assert text["truncation"] == [
            {"max_length": max_length, "rows": len(cut), "tokens": sum(cut)}
        ]
        counts, total = Counter(each for ids, _ in own for each in ids), max(sum(lengths), 1)
        assert (text["tokens"], text["empty_rows"]) == (sum(lengths), lengths.count(0))
        assert (text["unknown_tokens"], text["unknown_rate"]) == (counts[1], counts[1] / total)
        assert text["coverage"][-1]["size"] == len(ranked)
        for size, share in map(dict.values, text["coverage"]):
            assert share == sum(counts[each] for each in ranked[:size]) / total
        for example in (each for kind in split["examples"].values() for each in kind):
            other = example["same_as"]
            assert own[example["row"]][0] == rows[other["split"]][other["row"]][0]
    return report


TEXTS = st.builds(
    str.__add__, st.sampled_from(["", "ab" * 4, "ab" * 60]), st.text("ab猫", max_size=3)
)
ROWS = st.lists(st.tuples(TEXTS, st.sampled_from("xyz")), min_size=1, max_size=25)


@given(ROWS, ROWS, ROWS, st.integers(1, 12), st.sampled_from([2, None]))
def test_every_figure(dev, train, test, max_length, max_size):
    source = {"dev": dev, "train": [("a", "x"), *train], "test": test}
    assert_matches_a_plain_count(
        lexpack.build(source, tokenizer="char", max_size=max_size), max_length
    )


@given(ROWS, ROWS)
def test_equal_hashes_are_not_proof(monkeypatch, train, test):
    monkeypatch.setattr(repeats, "row_hashes", lambda corpus, *_: np.zeros(len(corpus), np.uint64))
    monkeypatch.setattr(repeats, "_PAIRS_AT_ONCE", 4)
    source = {"train": [("a", "x"), *train], "test": test}
    assert_matches_a_plain_count(lexpack.build(source, tokenizer="char"), 3)


def test_a_path_gives_the_same_plain_json(tmp_path):
    report = assert_matches_a_plain_count(lexpack.build(SAMPLE, tmp_path / "data"), 12)
    assert (
        json.loads(json.dumps(report)) == report == lexpack.info(tmp_path / "data", max_length=12)
    )


def test_ids_wider_than_two_bytes():
    rows = [(f"a{row} b{row % 35_000}", "x") for row in range(36_000)]
    data = lexpack.build({"train": rows, "test": [rows[-1], ("a1 b2", "x")]}, tokenizer="word")
    assert len(data.vocab["tokens"]) > 2**16
    assert findings(lexpack.info(data), "test") == (0, 0, 1)


def test_examples_name_both_rows():
    source = {"train": [("a b", "x"), ("c", "x"), ("a  b", "y")], "test": [("c", "y")]}
    splits = lexpack.info(lexpack.build(source))["splits"]
    assert splits["train"]["examples"]["conflicts"] == [
        {
            "row": 2,
            "tokens": ["a", "b"],
            "labels": ["y"],
            "same_as": {"split": "train", "row": 0, "labels": ["x"]},
        }
    ]
    assert splits["test"]["examples"]["shared_with_train"][0]["same_as"]["row"] == 1


def test_a_split_without_labels_has_no_conflicts():
    report = lexpack.info(lexpack.build({"train": [("a", "x")], "test": ["a", "a"]}))
    assert findings(report, "test") == (1, None, 2)
    assert report["splits"]["test"]["labels"] == {}


def test_sets_of_labels_conflict_only_where_they_differ(tmp_path):
    (tmp_path / "train.txt").write_text("one\ta,b\none\tb,a\ntwo\ta\ntwo\ta,c\n")
    report = lexpack.info(lexpack.build(tmp_path / "train.txt", text=0, label=1, multi_label=True))
    assert findings(report, "train") == (2, 1, None)
    assert report["splits"]["train"]["labels"] == {"labels": {"a": 4, "b": 2, "c": 1}}


def test_tags(tmp_path):
    (tmp_path / "train.conll").write_text("go\tO\nhome\tO\n\ngo\tO\nhome\tB-LOC\n")
    fields = {"words": lexpack.Text(start="<s>", characters=True), "ner": lexpack.Tags()}
    report = lexpack.info(lexpack.build(tmp_path / "train.conll", fields=fields))
    assert findings(report, "train") == (1, 1, None)
    assert report["splits"]["train"]["labels"] == {"tags": {"B-LOC": 1, "O": 3}}
    assert report["splits"]["train"]["examples"]["conflicts"][0]["labels"] == ["O", "B-LOC"]


def test_rows_of_two_texts_must_agree_in_both(tmp_path):
    (tmp_path / "train.csv").write_text("title,body\na,b c\na b,c\na,c\na,b c\n")
    fields = {"title": lexpack.Text("title"), "body": lexpack.Text("body")}
    report = lexpack.info(lexpack.build(tmp_path / "train.csv", fields=fields))
    assert findings(report, "train") == (1, None, None)
    assert (text_of(report)["tokens"], text_of(report, column="body_input_ids")["tokens"]) == (5, 6)


def test_cls_and_sep_count_in_lengths_alone(tmp_path):
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nrare\ncat\n")
    rows = [("cat cat rare dog", "x"), ("", "y")]
    data = lexpack.build(rows, tokenizer=f"hf:{tmp_path / 'vocab.txt'}")
    text = text_of(lexpack.info(data, max_length=4))
    assert (text["tokens"], text["unknown_rate"], text["empty_rows"]) == (4, 0.25, 1)
    assert (text["lengths"]["max"], text["truncation"][0]["tokens"]) == (6, 2)
    assert text["coverage"][0] == {"size": 1, "share": 0.5}


def test_a_callable_tokenizer_is_not_needed_again(tmp_path):
    lexpack.build(["a b", "a b"], tmp_path / "data", tokenizer=str.split)
    assert findings(lexpack.info(tmp_path / "data"), "train") == (1, None, None)


def test_wrong_arguments():
    data = lexpack.build(["a"])
    with pytest.raises(InputError, match="max_length"):
        lexpack.info(data, max_length=0)
    with pytest.raises(InputError, match="not a dataset"):
        lexpack.info(data["train"])


def test_thucnews(real_data):
    report = lexpack.info(lexpack.build(real_data / "thucnews", tokenizer="char"))
    assert findings(report, "train") == (1046, 46, None)
    assert findings(report, "dev") == (7, 0, 96)
    assert findings(report, "test") == (11, 1, 114)

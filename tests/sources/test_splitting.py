"""Setting rows aside as dev and test."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack.errors import InputError
from lexpack.sources import splitting
from lexpack.sources.source import open_source

SIDES = ("train", "dev", "test")
ROWS = [(f"text {at}", "big" if at < 150 else "mid" if at < 190 else "low") for at in range(200)]


@pytest.fixture
def divide(read):
    return lambda rows, **options: [
        read(rows, split=e, dev=0.1, test=0.2, **options) for e in SIDES
    ]


def test_each_class_is_shared_out_and_rows_keep_their_order(divide):
    sides = divide(ROWS)
    assert [Counter(label for _, label in side) for side in sides] == [
        {"big": 105, "mid": 28, "low": 7},
        {"big": 15, "mid": 4, "low": 1},
        {"big": 30, "mid": 8, "low": 2},
    ]
    assert all(side == sorted(side, key=ROWS.index) for side in sides)
    assert sorted(row for side in sides for row in side) == sorted(ROWS)


def test_the_seed_decides_and_the_layout_does_not(divide, write):
    path = write("a.txt", "".join(f"{text}\t{label}\n" for text, label in ROWS))
    assert divide(path, seed=3) == divide(ROWS, seed=3) != divide(ROWS, seed=4)


def test_labels_spelled_differently_are_one_stratum(divide):
    clean = [(f"text {at}", str(at % 3)) for at in range(90)]
    untidy = [(text, f" {label}.0" if at % 2 else label) for at, (text, label) in enumerate(clean)]
    assert [text for text, _ in divide(untidy)[1]] == [text for text, _ in divide(clean)[1]]


@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from(["big", "mid", "low"])), max_size=80))
def test_equal_texts_stay_together_whatever_their_labels(monkeypatch, repeats):
    monkeypatch.setattr(splitting, "_STEP", 7)
    rows = ROWS + [(f"text {at}", label) for at, label in repeats]
    splits = open_source(rows, dev=0.2, test=0.2).splits.values()
    sides = [
        [text for block in split.blocks(999) for text in block.read().columns["text"].to_pylist()]
        for split in splits
    ]
    assert sum(map(len, sides)) == len(rows)
    assert sum(len(set(side)) for side in sides) == len(ROWS)


def test_many_small_classes_give_the_right_total_and_all_reach_train(divide):
    rows = [(f"text {at}", str(at // 4)) for at in range(200)] + [("alone", "single")]
    train, dev, test = divide(rows)
    assert (len(dev), len(test)) == (20, 40)
    assert {label for _, label in train} == {label for _, label in rows}


@pytest.mark.parametrize(
    "make", [str, lambda at: [str(at), "x"], lambda at: (str(at), [at % 2, 5][: at % 3])]
)
def test_generators_of_texts_tokens_and_label_lists(read, make):
    assert len(read(map(make, range(100)), split="dev", dev=0.25)) == 25


def test_errors_still_name_the_line(write):
    path = write("a.txt", "".join(f"text {at}\t{at % 2}\n\n" for at in range(20)))
    rows = next(open_source(path, dev=0.5).splits["dev"].blocks(999)).read()
    number = int(rows.columns["text"][3].as_py().split()[1])
    assert rows.origin.locate(3) == f"{path}, line {2 * number + 1}"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (ROWS, {"dev": 10}, "give a share"),
        (ROWS, {"dev": 0.5, "test": 0.5}, "no rows for train"),
        (ROWS, {"dev": 0.001}, "takes none"),
        (ROWS, {"dev": 0.1, "seed": -1}, "seed"),
        ({"train": ROWS, "dev": ROWS}, {"dev": 0.1}, "has a dev split already"),
    ],
)
def test_refusals(read, source, options, message):
    with pytest.raises(InputError, match=message):
        read(source, **options)


def test_the_vocabulary_is_counted_on_train_alone():
    data = lexpack.build(ROWS, tokenizer="word", dev=0.1, test=0.2)
    assert [len(data[side]) for side in SIDES] == [140, 20, 40]
    assert len(data.vocab["tokens"]) == 2 + 1 + 140

"""Setting rows aside as dev and test."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import InputError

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
def test_equal_texts_stay_together_whatever_their_labels(repeats):
    rows = ROWS + [(f"text {at}", label) for at, label in repeats]
    data = lexpack.build(rows, dev=0.2, test=0.2, count_splits=SIDES)
    sides = [[tuple(row["input_ids"]) for row in split] for split in data.values()]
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


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (ROWS, {"dev": 10}, "give a share"),
        (ROWS, {"dev": 0.5, "test": 0.5}, "no rows for train"),
        (ROWS, {"dev": {"train": 0.1}}, "not a dict"),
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


@pytest.mark.parametrize(
    "variant",
    [
        str.upper,
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace(" ", "\u3000\u200b"),
        lambda text: text.replace(" ", ""),
        lambda text: text.replace("ß", "SS").replace("é", "e\u0301").replace("n", "ｎ"),
        lambda text: text + "哈哈",
    ],
)
def test_texts_that_a_model_cannot_tell_apart_stay_together(divide, variant):
    texts = [f"привет straße café n {at} 哈哈哈" for at in range(100)]
    numbers = {each: at for at, text in enumerate(texts) for each in (text, variant(text))}
    sides = divide([(text, str(at % 2)) for text, at in numbers.items()])
    assert [len(side) for side in sides] == [140, 20, 40]
    assert [len({numbers[text] for text, _ in side}) for side in sides] == [70, 10, 20]


@pytest.mark.parametrize("frequent", [["a"] * 60, ["a"] * 19, ["a", "b"] * 50, ["b"] * 130])
def test_a_frequent_text_does_not_upset_the_shares(frequent):
    rows = [("ok", label) for label in frequent]
    rows += [(f"{c} {at}", c) for c in "ab" for at in range(200 - frequent.count(c))]
    for seed in range(30):
        data = lexpack.build(rows, dev=0.1, test=0.1, seed=seed)
        assert [np.bincount(data[e].column("labels")).tolist() for e in SIDES[1:]] == [[20, 20]] * 2


def test_shares_stay_close_where_every_text_is_repeated():
    rows = [(f"text {at}", str(at % 20)) for at in range(200)] * 7
    data = lexpack.build(rows, dev=0.05, test=0.25)
    assert (len(data["dev"]), len(data["test"])) == (70, 350)


def test_a_stream_that_changes_its_order_is_read_once():
    class Shuffling:
        def __iter__(self):
            return iter(generator.sample(ROWS, len(ROWS)))

    generator = random.Random(0)
    data = lexpack.build(Shuffling(), dev=0.1, test=0.2, tokenizer="word", count_splits=SIDES)
    assert len({tuple(row["input_ids"]) for side in data.values() for row in side}) == len(ROWS)


def test_rows_that_are_parsed_again_get_the_same_sides(divide, shrink):
    expected = divide(ROWS)
    shrink(kept_rows=100)
    assert divide(ROWS) == expected

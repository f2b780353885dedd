import copy
import pickle
import random
import time
from datetime import timedelta

import pytest
import torch

from benchmarks import scripts
from lexpack import InputError
from lexpack.thucnews import DatasetIterater, build_iterator, fasttext, get_time_dif


@pytest.fixture
def split(configure):
    """Make a split whose labels are its row numbers."""

    def make(rows, **attributes):
        lines = "".join(f"{'abc'[: row % 4] * (row % 3)}\t{row}\n" for row in range(rows))
        return fasttext.build_dataset(configure("abc\t0", lines, **attributes), False)[2]

    return make


def listed(batches):
    return [([each.tolist() for each in inputs], y.tolist()) for inputs, y in batches]


def labels(batches):
    return [label for _, y in batches for label in y.tolist()]


@pytest.mark.parametrize(
    ("rows", "size", "batches"),
    [(10, 4, 3), (33, 128, 1), (255, 128, 2), (256, 128, 2), (0, 4, 0), (23_000, 1000, 23)],
)
def test_every_row_is_in_exactly_one_batch(split, rows, size, batches):
    compact, expected = split(rows), listed(scripts.batches(list(split(rows)), size))
    for dataset in (compact, list(split(rows))):
        iterator = DatasetIterater(dataset, size, torch.device("cpu"))
        assert len(iterator) == len(expected) == batches
        assert listed(iterator) == expected
        assert labels(iterator) == list(range(rows))


def test_a_look_at_a_row_leaves_the_split_compact_and_an_edit_still_holds(split):
    rows = split(100)
    row = rows[-99]
    assert rows.is_compact
    row[0][0] = 2
    assert next(DatasetIterater(rows, 4, "cpu"))[0][0][1, 0] == 2
    assert list(rows)[1] is row
    with pytest.raises(IndexError):
        split(100)[100]


def test_tensors_are_int64_on_the_device(split):
    for rows in (split(5), list(split(5))):
        inputs, y = next(iter(DatasetIterater(rows, 4, "meta")))
        assert [each.shape for each in (*inputs, y)] == [(4, 6), (4,), (4, 6), (4, 6), (4,)]
        assert {(each.dtype, each.device.type) for each in (*inputs, y)} == {(torch.int64, "meta")}


def test_loops_do_not_disturb_each_other(split):
    iterator = DatasetIterater(split(6), 4, "cpu")
    expected = listed(iterator)
    for inputs, y in iterator:
        inputs[0].zero_(), y.zero_()
        assert listed(iterator) == expected
        break
    assert listed(iterator) == expected
    assert listed([next(iterator), next(iterator)]) == expected
    assert next(iterator, None) is None
    assert listed([next(iterator)]) == expected[:1]


def test_shuffles_each_epoch_from_a_seed(split, configure):
    def epochs(rows):
        iterator = build_iterator(rows, configure(""), shuffle=True, seed=1)
        return [listed(iterator), listed(iterator)]

    first, second = epochs(split(50))
    assert first != second
    assert sorted(label for _, y in first for label in y) == list(range(50))
    assert epochs(list(split(50))) == [first, second]


@pytest.mark.parametrize("pad_size", [None, 0])
def test_without_a_pad_size_each_batch_is_padded(split, pad_size):
    rows = split(30, pad_size=pad_size)
    batches = listed(DatasetIterater(rows, 4, "cpu"))
    for (inputs, _), ((x, length, *hashes), _) in zip(
        batches, DatasetIterater(split(30, pad_size=9), 4, "cpu"), strict=True
    ):
        x, *hashes = (each[:, : length.max()].tolist() for each in (x, *hashes))
        assert inputs == [x, length.tolist(), *hashes]
    assert all(len(row[0]) == row[2] == len(row[3]) == len(row[4]) for row in rows)
    assert listed(DatasetIterater(rows[:9] + rows[9:], 4, "cpu")) == batches


def test_a_ragged_list_of_ones_own_needs_its_padding_id():
    rows = [([5, 6], 0, 2, [1, 1]), ([7], 1, 1, [1])]
    with pytest.raises(InputError, match="pad_id="):
        next(DatasetIterater(rows, 2, "cpu"))
    expected = [([[[5, 6], [7, 9]], [2, 1], [[1, 1], [1, 0]]], [0, 1])]
    assert listed(DatasetIterater(rows, 2, "cpu", pad_id=9)) == expected


@pytest.mark.parametrize(
    "action",
    [
        lambda rows: rows[-1],
        lambda rows: rows[3:8],
        lambda rows: rows[8:3],
        lambda rows: rows[::-2],
        lambda rows: rows[2:99][1::3],
        lambda rows: rows + rows[:2],
        lambda rows: [rows[0]] + rows,  # noqa: RUF005
        lambda rows: list(reversed(rows)),
        lambda rows: random.Random(0).shuffle(rows),
        lambda rows: random.Random(0).sample(rows, 3),
        lambda rows: rows.sort(key=lambda row: row[2]),
        lambda rows: rows.extend(rows[:3]),
        lambda rows: rows.pop(),
        lambda rows: rows[5][0].reverse(),
        lambda rows: pickle.loads(pickle.dumps(rows)),
        copy.copy,
        copy.deepcopy,
    ],
)
def test_a_split_behaves_as_a_list(split, action):
    rows, model = split(10), list(split(10))
    iterator = DatasetIterater(rows, 4, "cpu")
    assert action(rows) == action(model)
    assert listed(iterator) == listed(scripts.batches(model, 4))
    assert (len(rows), rows) == (len(model), model)


def test_time_is_rounded_to_seconds(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 161.7)
    assert get_time_dif(100) == timedelta(seconds=62)

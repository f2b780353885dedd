"""What copies of the scripts read, set and override on the iterator, and how they spell things."""

import random

import pytest
import torch

import lexpack.thucnews
from lexpack import InputError
from lexpack.thucnews import DatasetIterater, build_dataset, fasttext

EPOCH = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


@pytest.fixture(params=["compact", "list"])
def rows(request, configure):
    """Ten rows whose labels are their positions."""
    train = build_dataset(configure("".join(f"ab\t{row}\n" for row in range(10))), False)[1]
    return train if request.param == "compact" else list(train)


def labels(batches):
    return [y.tolist() for _, y in batches]


@pytest.mark.parametrize(("size", "full", "residue"), [(4, 2, True), (5, 2, False), (11, 0, True)])
def test_the_counts_describe_the_epoch(rows, size, full, residue):
    iterator = DatasetIterater(rows, size, "cpu")
    assert (iterator.n_batches, iterator.residue, iterator.index) == (full, residue, 0)
    assert [iterator.index for _ in iterator] == list(range(1, full + residue + 1))
    assert iterator.index == 0


def test_setting_the_counts_shortens_the_epoch(rows):
    iterator = DatasetIterater(rows, 4, "cpu")
    iterator.residue = False
    assert (len(iterator), labels(iterator)) == (2, EPOCH[:2])
    iterator.n_batches = 1
    assert (len(iterator), labels(iterator)) == (1, EPOCH[:1])


def test_setting_the_index_chooses_the_next_batch(rows):
    iterator = DatasetIterater(rows, 4, "cpu")
    assert (labels([next(iterator), next(iterator)]), iterator.index) == (EPOCH[:2], 2)
    iterator.index = 0
    assert labels([next(iterator)]) == EPOCH[:1]
    iterator.index = 1
    assert [labels(iterator), labels(iterator)] == [EPOCH[1:], EPOCH]


def test_to_tensor_makes_one_batch_of_any_rows(rows):
    (x, length), y = DatasetIterater([], 4, "cpu")._to_tensor(rows[1:8])
    assert list(zip(x.tolist(), y.tolist(), length.tolist(), strict=True)) == list(rows[1:8])


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_override_of_to_tensor_makes_every_batch(rows, shuffle):
    class WithRows(DatasetIterater):
        def _to_tensor(self, datas):
            assert type(datas) is list
            return datas, super()._to_tensor(datas)[1]

    ours, plain = (
        kind(rows, 4, "cpu", shuffle=shuffle, seed=0) for kind in (WithRows, DatasetIterater)
    )
    assert [datas for datas, _ in ours] == [[rows[at] for at in y] for y in labels(plain)]
    assert len(next(ours)[0]) == 4


def test_a_patch_of_to_tensor_is_called_too(rows, monkeypatch):
    iterator = DatasetIterater(rows, 4, "cpu")
    iterator._to_tensor = len
    assert list(iterator) == [4, 4, 2]
    monkeypatch.setattr(DatasetIterater, "_to_tensor", lambda self, datas: datas[0][1])
    assert list(DatasetIterater(rows, 4, "cpu")) == [0, 4, 8]


def test_a_subclass_may_step_by_itself(rows):
    class Backwards(DatasetIterater):
        def __init__(self, batches):
            self.batches, self.batch_size, self.device = batches, 4, torch.device("cpu")

        def __next__(self):
            if self.index == len(self):
                self.index = 0
                raise StopIteration
            self.index += 1
            return self._to_tensor(self.batches[::-1][4 * self.index - 4 : 4 * self.index])

    iterator = Backwards(rows)
    assert labels(iterator) == labels(iterator) == [[9, 8, 7, 6], [5, 4, 3, 2], [1, 0]]


def test_a_subclass_may_shuffle_when_a_loop_begins(rows):
    class Shuffled(DatasetIterater):
        def __iter__(self):
            random.Random(0).shuffle(self.batches)
            self.index = 0
            return self

    assert [at for y in labels(Shuffled(rows, 4, "cpu")) for at in y] == [row[1] for row in rows]


@pytest.mark.parametrize("module", [lexpack.thucnews, fasttext])
def test_use_word_is_another_spelling_of_ues_word(configure, module):
    for options in ({"use_word": True}, {"ues_word": True}):
        assert "ab" in module.build_dataset(configure("ab c\t0"), **options)[0]
    assert "a" in module.build_dataset(configure("ab c\t0"), use_word=False)[0]
    with pytest.raises(InputError, match="give only one"):
        module.build_dataset(configure("ab c\t0"), False, use_word=True)
    with pytest.raises(InputError, match="use_word is the string 'False'"):
        module.build_dataset(configure("ab c\t0"), use_word="False")


def test_setting_index_inside_a_loop_moves_that_loop():
    batches, labels = DatasetIterater([([row], row, 1) for row in range(5)], 1, "cpu"), []
    for _, label in batches:
        labels.append(label.item())
        if batches.index == 1:
            batches.index = 3
    assert labels == [0, 3, 4]
    assert len(list(batches)) == 5

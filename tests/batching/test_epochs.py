"""Which rows each batch holds: shuffling, buckets, budgets, ranks and resuming."""

import copy
import json
import pickle
import tracemalloc
from collections import Counter
from itertools import chain, islice, permutations, zip_longest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lexpack

GAMMA = 0x9E3779B97F4A7C15
lengths = st.lists(st.integers(0, 12), max_size=40).map(lambda some: [*some, 1])
orders = st.fixed_dictionaries(
    {
        "batch_size": st.integers(1, 9),
        "shuffle": st.booleans(),
        "seed": st.integers(0, 2**64 - 1),
        "bucket": st.booleans(),
        "max_tokens": st.none() | st.integers(1, 40),
        "max_length": st.none() | st.integers(1, 10),
        "drop_last": st.booleans(),
    }
)


def make(corpus, batch_size=8, **options):
    return corpus.batches(batch_size, include=["rows"], **options)


def rows_of(batches):
    return [batch["rows"].tolist() for batch in batches]


def mix(word):
    word %= 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def shuffled(items, seed, stream):
    items, state = list(items), mix(mix(seed + GAMMA) + stream)
    for last in range(1, len(items)):
        other = mix(state + last * GAMMA) % (last + 1)
        items[last], items[other] = items[other], items[last]
    return items


def model(lengths, epoch, batch_size, shuffle, seed, bucket, max_tokens, max_length, drop_last):
    widths = [max(1, min(length, max_length or length)) for length in lengths]
    rows = list(range(len(lengths)))
    if shuffle:
        rows = shuffled(rows, seed, 2 * epoch)
    if drop_last and not max_tokens:
        rows = rows[: len(rows) - len(rows) % batch_size]
    if bucket:
        pool = 100 * batch_size
        pools = [rows[first : first + pool] for first in range(0, len(rows), pool)]
        rows = [row for each in pools for row in sorted(each, key=widths.__getitem__)]

    def fits(batch):
        cells = len(batch) * max(widths[row] for row in batch)
        return len(batch) <= batch_size and cells <= (max_tokens or cells)

    batches = []
    for row in rows:
        if batches and fits([*batches[-1], row]):
            batches[-1].append(row)
        else:
            batches.append([row])
    if drop_last and batches and fits([*batches[-1], batches[-1][0]]):
        batches.pop()
    return shuffled(batches, seed, 2 * epoch + 1) if shuffle and bucket else batches


@given(lengths, orders, st.lists(st.integers(0, 40), max_size=5))
def test_epochs_match_the_model_however_rows_are_sharded(
    of_lengths, resharded, lengths, order, cuts
):
    batches = make(resharded(of_lengths(lengths), cuts), **order)
    for epoch in range(2):
        expected = model(lengths, epoch, **order)
        assert (batches.epoch, len(batches)) == (epoch, len(expected))
        assert rows_of(batches) == expected
        if not order["drop_last"]:
            assert sorted(chain(*expected)) == list(range(len(lengths)))


@pytest.mark.parametrize("max_tokens", [None, 100])
def test_many_pools_and_shards_match_the_model(of_lengths, resharded, max_tokens):
    lengths = np.random.default_rng(0).integers(0, 9, 20_000).tolist()
    corpus = resharded(of_lengths(lengths), range(0, 20_000, 19))
    order = {"batch_size": 30, "shuffle": True, "seed": 5, "bucket": True}
    order |= {"max_tokens": max_tokens, "max_length": None, "drop_last": False}
    batches = list(make(corpus, **order))
    assert rows_of(batches) == model(lengths, 0, **order)
    for batch in batches:
        assert batch["attention_mask"].sum(1).tolist() == [lengths[row] for row in batch["rows"]]


def test_the_order_is_pinned(of_lengths):
    batches = make(of_lengths([1] * 10), 10, shuffle=True, seed=0)
    assert rows_of(batches) + rows_of(batches) == [
        [6, 0, 7, 9, 5, 2, 1, 4, 8, 3],
        [4, 5, 7, 1, 3, 8, 2, 9, 0, 6],
    ]


def test_all_orders_are_equally_likely(of_lengths):
    batches = make(of_lengths([1] * 3), shuffle=True, seed=0)
    seen = Counter(tuple(rows_of(batches)[0]) for _ in range(1200))
    assert all(160 < seen[order] < 240 for order in permutations(range(3)))


@pytest.mark.parametrize(("rows", "count"), [(33, 1), (255, 2), (256, 2), (257, 3)])
def test_no_row_is_lost_and_no_batch_is_empty(of_lengths, rows, count):
    batches = of_lengths([2] * rows).batches(128)
    sizes = [len(batch["labels"]) for batch in batches]
    assert len(batches) == len(sizes) == count and sum(sizes) == rows and min(sizes) > 0


@pytest.mark.parametrize("options", [{}, {"bucket": True}, {"max_tokens": 9, "drop_last": True}])
def test_a_corpus_without_rows_has_no_batches(stored, options):
    batches = stored[:0].batches(4, shuffle=True, **options)
    assert len(batches) == 0 and list(batches) == []


@pytest.mark.parametrize("padding", ["longest", "max_length"])
def test_a_budget_alone_bounds_the_padded_cells(stored, padding):
    options = {"max_tokens": 60, "max_length": 15, "padding": padding, "bucket": True}
    batches = list(make(stored, None, shuffle=True, seed=0, **options))
    assert 45 < max(batch["input_ids"].size for batch in batches) <= 60
    assert sorted(chain(*rows_of(batches))) == list(range(len(stored)))


def test_an_abandoned_loop_changes_nothing(stored):
    batches = make(stored, shuffle=True, seed=1)
    first = rows_of(islice(batches, 3))
    whole = rows_of(batches)
    assert whole[:3] == first and len(whole) == 13
    assert rows_of(batches) != whole
    batches.set_epoch(0)
    assert rows_of(batches) == whole


def test_two_loops_at_once_move_on_by_one_epoch(stored):
    batches = make(stored, shuffle=True, seed=1)
    for left, right in zip(batches, batches, strict=True):
        assert left["rows"].tolist() == right["rows"].tolist()
    assert batches.epoch == 1


def test_without_a_seed_each_call_draws_one_from_numpy(stored):
    np.random.seed(3)
    first, second = (rows_of(make(stored, shuffle=True)) for _ in range(2))
    np.random.seed(3)
    list(make(stored))
    assert rows_of(make(stored, shuffle=True)) == first != second


@given(lengths, orders, st.integers(1, 7))
def test_ranks_stride_the_list(of_lengths, lengths, order, world_size):
    corpus, whole = of_lengths(lengths), model(lengths, 0, **order)
    ranks = [make(corpus, rank=rank, world_size=world_size, **order) for rank in range(world_size)]
    promised, taken = list(map(len, ranks)), list(map(rows_of, ranks))
    assert promised == list(map(len, taken))
    merged = [batch for batches in zip_longest(*taken) for batch in batches if batch]
    assert merged[: len(whole)] == whole
    if order["shuffle"]:
        assert set(promised) == {-(-len(whole) // world_size)}
        last_round = whole[len(whole) - len(whole) % world_size :]
        assert all(batch in last_round for batch in merged[len(whole) :])
    else:
        assert merged == whole


@given(lengths, orders, st.integers(1, 3), st.integers(1, 3))
def test_resuming_after_any_batch_on_any_ranks(of_lengths, lengths, order, before, after):
    corpus, whole = of_lengths(lengths), model(lengths, 4, **order)
    batches = make(corpus, world_size=before, **order)
    batches.set_epoch(4)
    states = [batches.state_dict(), *(batches.state_dict() for _ in batches)]
    for steps, state in enumerate(states):
        assert batches.state_dict(steps=steps) == state
        taken = []
        for rank in range(after):
            resumed = make(corpus, rank=rank, world_size=after, **{**order, "seed": 99})
            resumed.load_state_dict(json.loads(json.dumps(state)))
            resumed.set_epoch(4)
            taken.append(rows_of(resumed))
        merged = [batch for batches in zip_longest(*taken) for batch in batches if batch]
        left = whole[steps * before :]
        assert merged[: len(left)] == left
        assert len(merged) == len(left) + (-len(left) % after if order["shuffle"] else 0)
    following = model(lengths, 5, **order)[after - 1 :: after]
    assert rows_of(resumed)[: len(following)] == following


def test_a_state_from_between_loops_starts_the_next_epoch(stored):
    batches, resumed = make(stored, shuffle=True), make(stored, shuffle=True)
    list(batches)
    resumed.load_state_dict(batches.state_dict())
    assert (resumed.epoch, resumed.seed) == (1, batches.seed)
    assert rows_of(resumed) == rows_of(batches)


@pytest.mark.parametrize(
    "change",
    [
        {"batch_size": 9},
        {"shuffle": True},
        {"bucket": True},
        {"max_tokens": 50},
        {"drop_last": True},
        {"max_length": 5},
        {"truncation": "tail"},
    ],
)
def test_a_state_from_other_settings_is_refused(stored, change):
    with pytest.raises(lexpack.InputError, match=f"{next(iter(change))} was"):
        make(stored, **change).load_state_dict(make(stored).state_dict())


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_state_fits_the_same_rows_and_no_others(of_lengths, tmp_path, is_stored):
    first, same, other = (
        make(of_lengths(lengths, tmp_path / name if is_stored else None))
        for name, lengths in [("a", [1, 2]), ("b", [1, 2]), ("c", [2, 1])]
    )
    same.load_state_dict(first.state_dict())
    with pytest.raises(lexpack.InputError, match="another corpus"):
        other.load_state_dict(first.state_dict())


@pytest.mark.parametrize("change", [{"cursor": 14}, {"cursor": -1}, {"epoch": "1"}, {"seed": None}])
def test_an_impossible_state_is_refused_and_changes_nothing(stored, change):
    batches = make(stored, shuffle=True)
    state = batches.state_dict()
    for bad in ({**state, "seed": 5, **change}, {}, None):
        with pytest.raises(lexpack.InputError):
            batches.load_state_dict(bad)
    assert batches.state_dict() == state


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_goes_on_by_itself(stored, clone):
    batches = make(stored, shuffle=True, device="cpu")
    list(batches)
    other = clone(batches)
    taken = rows_of(other)
    assert (batches.epoch, other.epoch) == (1, 2)
    assert rows_of(batches) == taken


def test_planning_takes_at_most_16_bytes_a_row(of_lengths):
    corpus = of_lengths([1, 2]).take(np.arange(1_000_000) % 2)
    options = {"shuffle": True, "bucket": True, "max_tokens": 1}
    len(corpus[:9].batches(None, **options))
    tracemalloc.start()
    try:
        batches = corpus.batches(None, **options)
        for epoch in range(2):
            batches.set_epoch(epoch)
            assert len(batches) == len(corpus)
        assert tracemalloc.get_traced_memory()[1] < 16 * len(corpus)
    finally:
        tracemalloc.stop()

"""Packed batches, and padding on the left."""

from collections import defaultdict

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import lexpack
from lexpack import InputError

EXTRAS = ["labels", "cu_seq_lens", "seq_idx"]


def packed(corpus, budget, **options):
    return corpus.batches(None, max_tokens=budget, pack=True, **options)


def parts_of(batch):
    return np.split(batch["input_ids"][0], np.flatnonzero(batch["position_ids"][0] == 0)[1:])


def listed(batches):
    return [{key: np.asarray(value).tolist() for key, value in each.items()} for each in batches]


@given(
    lengths=st.lists(st.integers(0, 40), min_size=1, max_size=60),
    budget=st.integers(1, 50),
    shuffle=st.booleans(),
)
def test_every_token_is_given_once_and_only_long_rows_are_split(
    of_lengths, lengths, budget, shuffle
):
    corpus = of_lengths([1, *lengths])
    batches = packed(corpus, budget, shuffle=shuffle, seed=1, include=["rows", "lengths"])
    count, found = len(batches), defaultdict(list)
    for batch in batches:
        assert 0 < batch["input_ids"].shape[1] == batch["lengths"].sum() <= budget
        for row, part in zip(batch["rows"], parts_of(batch), strict=True):
            found[row].append(part.tolist())
        count -= 1
    assert count == 0
    arrange = sorted if shuffle else list
    for row, item in enumerate(corpus):
        ids = item["input_ids"].tolist()
        expected = [ids[start : start + budget] for start in range(0, len(ids), budget)]
        assert arrange(found[row]) == arrange(expected)


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.lognormal(3, 1, 3000),
        lambda random: random.lognormal(5, 1.3, 1000),
        lambda random: random.uniform(1, 256, 3000),
        lambda random: random.normal(22, 5, 3000),
    ],
)
def test_batches_are_99_percent_full(of_lengths, draw):
    corpus = of_lengths(draw(np.random.default_rng(0)).clip(1).astype(int).tolist())
    for shuffle in (False, True):
        batches = packed(corpus, 256, shuffle=shuffle, seed=0)
        assert corpus.lengths().sum() >= 0.99 * 256 * len(batches)


def test_many_pools_hold_every_row_once(stored, monkeypatch):
    monkeypatch.setattr("lexpack.batching.bins._LEAST_POOL_ROWS", 7)
    monkeypatch.setattr("lexpack.batching.bins._POOL_BATCHES", 2)
    rows = [
        row for batch in packed(stored, 30, shuffle=True, include="rows") for row in batch["rows"]
    ]
    assert sorted(rows) == list(range(len(stored)))


def test_the_keys_are_those_of_the_flattening_collator(stored):
    collate = transformers.DataCollatorWithFlattening(
        return_flash_attn_kwargs=True, return_seq_idx=True
    )
    for batch in packed(stored, 40, include=[*EXTRAS, "rows"], device="cpu"):
        rows = [{"input_ids": stored[row]["input_ids"]} for row in batch.pop("rows")]
        expected = collate(rows)
        assert listed([batch]) == listed([expected])
        for key, value in expected.items():
            assert getattr(batch[key], "dtype", int) == getattr(value, "dtype", int)
    assert next(iter(packed(stored, 40))).keys() == {"input_ids", "position_ids"}


@pytest.mark.parametrize("truncation", ["head", "tail", "both"])
def test_max_length_truncates_rows_as_in_padded_batches(truncation):
    field = lexpack.Text(tokenizer="char", start="<s>", end="</s>")
    corpus = lexpack.build(["abcdefghijkl"], fields={"text": field})["train"]
    options = {"max_length": 9, "truncation": truncation}
    parts = [batch["input_ids"] for batch in packed(corpus, 4, **options)]
    assert np.array_equal(np.hstack(parts), next(iter(corpus.batches(1, **options)))["input_ids"])


def test_epochs_ranks_and_resuming(stored):
    options = {"shuffle": True, "seed": 3, "include": "rows"}
    batches = packed(stored, 12, **options)
    first, second = listed(batches), listed(batches)
    assert first != second
    ranks = [listed(packed(stored, 12, rank=rank, world_size=3, **options)) for rank in range(3)]
    assert len(set(map(len, ranks))) == 1
    assert [each for step in zip(*ranks, strict=True) for each in step][: len(first)] == first
    batches.set_epoch(1)
    for step, _ in enumerate(batches, 1):
        resumed = packed(stored, 12, shuffle=True, include="rows")
        resumed.load_state_dict(batches.state_dict())
        assert listed(resumed) == second[step:]
    with pytest.raises(InputError, match="pack was True"):
        stored.batches(None, max_tokens=12, shuffle=True).load_state_dict(resumed.state_dict())


@pytest.mark.slow
def test_dataloader_workers_share_an_epoch(stored):
    options = {"shuffle": True, "seed": 0, "include": EXTRAS}
    loader = torch.utils.data.DataLoader(packed(stored, 12, **options), None, num_workers=2)
    assert listed(loader) == listed(packed(stored, 12, **options))


def test_a_state_from_before_packing_still_loads(stored):
    batches = stored.batches(8)
    next(iter(batches))
    state = {k: v for k, v in batches.state_dict().items() if k not in ("pack", "padding_side")}
    resumed = stored.batches(8)
    resumed.load_state_dict(state)
    assert listed(resumed) == listed(stored.batches(8))[1:]


def test_drop_last_leaves_out_the_emptiest_batch(of_lengths):
    for lengths, kept in [([4, 4, 3, 5, 2], [8, 8]), ([4, 4], [8]), ([19], [8, 8])]:
        batches = packed(of_lengths(lengths), 8, drop_last=True)
        assert [batch["input_ids"].size for batch in batches] == kept


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (8, {"max_tokens": 9}, "None as batch_size"),
        (None, {}, "Give max_tokens"),
        (None, {"max_tokens": 9, "bucket": True}, "no bucket"),
        (None, {"max_tokens": 9, "ngrams": 2}, "leave out ngrams"),
        (None, {"max_tokens": 9, "padding_side": "left"}, "leave out padding_side"),
        (None, {"max_tokens": 9, "include": ["mask"]}, "cu_seq_lens"),
    ],
)
def test_options_that_do_not_fit_packing_are_refused(stored, size, options, message):
    with pytest.raises(InputError, match=message):
        stored.batches(size, pack=True, **options)


@pytest.mark.parametrize(
    "options", [{}, {"max_length": 3}, {"max_length": 9, "padding": "max_length"}]
)
def test_left_padding_moves_every_array_that_follows_the_tokens(options):
    rows = [(["ab", "c", "def", "g"], list("WXYZ")), (["hi"], ["X"]), (["j", "kl"], ["Y", "Z"])]
    fields = {"text": lexpack.Text(characters=True, end="</s>"), "tags": lexpack.Tags()}
    corpus = lexpack.build(rows, fields=fields)["train"]
    (right,) = corpus.batches(3, ngrams=2, **options)
    (left,) = corpus.batches(3, ngrams=2, padding_side="left", **options)
    assert left.keys() == {"input_ids", "attention_mask", "ngram_ids", "char_ids", "tags"}
    for row, length in enumerate(right["attention_mask"].sum(1)):
        for key, array in right.items():
            assert np.array_equal(left[key][row], np.roll(array[row], -length, 0))
    collated = corpus.collate(list(corpus), ngrams=2, padding_side="left", device=None, **options)
    assert listed([collated]) == listed([left])

"""Batches and corpora inside torch's and Hugging Face's machinery, in real processes."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
from functools import partial
from itertools import chain, islice

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import lexpack

OPTIONS = {"shuffle": True, "seed": 7, "bucket": True, "max_tokens": 40, "include": ["rows"]}
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks")
forking = partial(DataLoader, batch_size=None, num_workers=2, multiprocessing_context="fork")


def rows_of(batches):
    return [batch["rows"].tolist() for batch in batches]


@pytest.mark.parametrize(
    "workers",
    [
        {},
        pytest.param({"num_workers": 2, "multiprocessing_context": "fork"}, marks=needs_fork),
        {"num_workers": 2, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
    ids=["none", "forked", "spawned and persistent"],
)
@pytest.mark.slow
def test_a_loader_gives_what_a_plain_loop_gives(stored, workers):
    batches, plain = (stored.batches(6, rank=1, world_size=2, **OPTIONS) for _ in range(2))
    loader = DataLoader(batches, batch_size=None, **workers)
    assert rows_of(islice(loader, 2)) == rows_of(islice(plain, 2))
    for epoch in range(2):
        assert (batches.epoch, len(loader)) == (epoch, len(plain))
        assert rows_of(loader) == rows_of(plain)
    for each in (batches, plain):
        each.set_epoch(9)
    assert rows_of(loader) == rows_of(plain)


@needs_fork
def test_a_worker_without_a_batch_does_not_hold_the_epoch_back(stored):
    batches = stored.batches(200, shuffle=True, include=["rows"])
    epochs = [rows_of(forking(batches)) for _ in range(3)]
    batches.set_epoch(0)
    assert epochs == [rows_of(batches) for _ in range(3)]


@needs_fork
def test_resuming_through_workers(stored):
    batches = stored.batches(6, **OPTIONS)
    whole, states = [], []
    for step, batch in enumerate(forking(batches), 1):
        whole.append(batch["rows"].tolist())
        states.append(batches.state_dict(steps=step))
        with pytest.raises(lexpack.InputError, match="steps="):
            batches.state_dict()
    batches.set_epoch(1)
    assert batches.state_dict() == {**states[0], "epoch": 1, "cursor": 0}
    for step in (3, len(whole) - 1):
        resumed = stored.batches(6, **OPTIONS)
        resumed.load_state_dict(states[step - 1])
        assert rows_of(forking(resumed)) == whole[step:]
    assert rows_of(forking(resumed)) == rows_of(batches)


@needs_fork
def test_batches_made_inside_workers_without_a_seed_repeat_no_row(stored):
    class Stream(IterableDataset):
        def __iter__(self):
            yield from stored.batches(6, shuffle=True, include=["rows"])

    first, second = (list(chain(*rows_of(forking(Stream())))) for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(len(stored))) and first != second


@needs_fork
def test_another_child_process_leaves_the_epoch_alone(stored):
    batches = stored.batches(6, **OPTIONS)
    child = multiprocessing.get_context("fork").Process(target=list, args=(batches,))
    child.start()
    child.join()
    assert (child.exitcode, batches.epoch) == (0, 0)


@pytest.mark.slow
def test_torch_is_not_imported_until_the_user_does(stored):
    script = """
import sys, lexpack
batches = lexpack.load(sys.argv[1])["train"].batches(8, shuffle=True)
assert len(list(batches)) == 13 and not {"torch", "pandas"} & sys.modules.keys()
from torch.utils.data import DataLoader
assert len(list(DataLoader(batches, batch_size=None))) == 13
"""
    subprocess.run([sys.executable, "-c", script, stored.shards.stored.root], check=True)


@needs_fork
def test_single_rows_through_a_loader(stored):
    loader = forking(stored, batch_size=8, collate_fn=partial(stored.collate, max_length=9))
    for made, expected in zip(loader, stored.batches(8, max_length=9, device="cpu"), strict=True):
        torch.testing.assert_close(made, expected)


def test_a_transformer_takes_batches_and_trainers_rows(stored):
    from transformers import BertConfig, BertForSequenceClassification
    from transformers.trainer_utils import RemoveColumnsCollator

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = BertConfig(
        vocab_size=len(stored.vocab["tokens"]), num_hidden_layers=1, num_labels=3, **sizes
    )
    model = BertForSequenceClassification(config).eval()
    collate = RemoveColumnsCollator(stored.collate, ["input_ids", "labels"])
    loss = model(**collate([stored[row] for row in range(8)])).loss
    assert loss == model(**next(iter(stored.batches(8, device="cpu")))).loss


RANK = """
import datetime, json, sys
import torch, torch.distributed as dist
import lexpack

path, meeting, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
timeout = datetime.timedelta(seconds=120)
dist.init_process_group("gloo", f"file://{meeting}", timeout, world_size=2, rank=rank)
corpus = lexpack.load(path)["train"]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.EmbeddingBag(20, 3))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
shared = dict(rank=rank, world_size=2, include=["rows"], device="cpu")


def train(batches):
    rows, states = [], []
    for batch in batches:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch["input_ids"]), batch["labels"]).backward()
        optimizer.step()
        rows.append(batch["rows"].tolist())
        states.append(batches.state_dict())
    return {"rows": rows, "states": states}


print(json.dumps({
    "five": train(corpus[:5].batches(2, shuffle=True, seed=7, **shared)),
    "budget": train(corpus.batches(6, shuffle=True, seed=7, bucket=True, max_tokens=40, **shared)),
    "scored": [row for batch in corpus.batches(8, **shared) for row in batch["rows"].tolist()],
    "weights": model.module.weight.tolist(),
}))
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_two_gloo_ranks_train_in_step(stored, tmp_path):
    loopback = next((name for _, name in socket.if_nameindex() if name in ("lo", "lo0")), None)
    if loopback is None:
        pytest.skip("no loopback interface by a known name")
    command = [sys.executable, "-c", RANK, stored.shards.stored.root, tmp_path / "meeting"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([*command, rank], env=environment, stdout=subprocess.PIPE) for rank in "01"
    ]
    try:
        first, second = (
            json.loads(rank.communicate(timeout=300)[0].splitlines()[-1]) for rank in ranks
        )
    finally:
        for rank in ranks:
            rank.kill()

    assert first["weights"] == second["weights"]
    assert len(first["five"]["rows"]) == len(second["five"]["rows"]) == 2
    assert set(chain(*first["five"]["rows"], *second["five"]["rows"])) == set(range(5))
    assert sorted(first["scored"] + second["scored"]) == list(range(len(stored)))
    assert first["budget"]["states"] == second["budget"]["states"]
    alone = stored.batches(6, **OPTIONS)
    alone.load_state_dict(first["budget"]["states"][2])
    seen = chain(*first["budget"]["rows"][:3], *second["budget"]["rows"][:3], *rows_of(alone))
    assert sorted(seen) == list(range(len(stored)))


class Reshuffling(IterableDataset):
    def __init__(self, corpus):
        self.corpus = corpus

    def __iter__(self):
        return iter(self.corpus.batches(6, shuffle=True, include=["rows"]))


@needs_fork
def test_batches_made_inside_persistent_workers_get_a_new_order_each_epoch(stored):
    loader = forking(Reshuffling(stored), persistent_workers=True)
    epochs = [tuple(chain.from_iterable(rows_of(loader))) for _ in range(3)]
    assert len(set(epochs)) == 3
    assert all(sorted(epoch) == list(range(len(stored))) for epoch in epochs)


def test_batches_need_no_writable_folder(stored, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("Read-only file system")

    with monkeypatch.context() as patched:
        patched.setattr(os, "open", refuse)
        patched.setattr("multiprocessing.sharedctypes._new_value", refuse)
        assert sum(map(len, rows_of(stored.batches(6, **OPTIONS)))) == len(stored)


@pytest.mark.slow
def test_torch_may_be_imported_after_the_batches_are_made():
    program = (
        "import lexpack; batches = lexpack.build(['a', 'b c'])['train'].batches(1); import torch; "
        "print(len(list(torch.utils.data.DataLoader(batches, batch_size=None))))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2\n"

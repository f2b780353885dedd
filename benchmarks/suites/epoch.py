"""One shuffled epoch as torch tensors. lexpack reads from disk, and the peers from RAM."""

import random
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any

import datasets
import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import lexpack
from benchmarks import scripts, workloads
from benchmarks.harness import Bench

BATCH, WIDTH = 128, 32
KEYS = ("input_ids", "attention_mask", "labels")

type Epoch = Callable[[], Iterable[Mapping[str, torch.Tensor]]]


def compare(bench: Bench, job: str, epochs: Mapping[str, Epoch], **verdict: Any) -> None:
    """Time a bare loop over each epoch, once all are known to hold the same rows."""

    def drain(epoch: Epoch) -> None:
        for _ in epoch():
            pass

    def check(_: object) -> None:
        digests = {name: digest(epoch()) for name, epoch in epochs.items()}
        for name, each in digests.items():
            assert np.array_equal(each, digests["lexpack"]), f"{name} has other rows"

    tools = {name: partial(drain, epoch) for name, epoch in epochs.items()}
    bench.compare(job, tools, check=check, **verdict)


def digest(batches: Iterable[Mapping[str, torch.Tensor]]) -> np.ndarray:
    """Return a sorted hash of each row, which neither order nor the width of padding changes."""
    hashes = []
    for batch in batches:
        mask, total = batch["attention_mask"].numpy(), 0
        for name, tensor in batch.items():
            cells = tensor.numpy()
            if cells.ndim == 3:
                cells = cells @ np.arange(1, cells.shape[2] + 1) ** 3
            if cells.ndim == 2:
                cells = (cells * mask) @ np.arange(1, cells.shape[1] + 1) ** 2
            total = total + cells * int.from_bytes(name.encode()[:4])
        hashes.append(total)
    return np.sort(np.concatenate(hashes))


def indexed(tensors: Mapping[str, torch.Tensor]) -> Iterable[dict[str, torch.Tensor]]:
    for rows in torch.randperm(len(tensors["input_ids"])).split(BATCH):
        yield {name: tensor[rows] for name, tensor in tensors.items()}


def selected(tensors: Mapping[str, torch.Tensor]) -> Iterable[dict[str, torch.Tensor]]:
    for rows in torch.randperm(len(tensors["input_ids"])).split(BATCH):
        yield {name: tensor.index_select(0, rows) for name, tensor in tensors.items()}


def in_ram(tensors: Mapping[str, torch.Tensor]) -> dict[str, Epoch]:
    """Both ways of taking rows from tensors that were padded beforehand, at no charge."""
    return {
        "tensors in RAM, x[rows]": partial(indexed, tensors),
        "tensors in RAM, index_select": partial(selected, tensors),
    }


def padded_whole(corpus: lexpack.Corpus, **options: Any) -> dict[str, torch.Tensor]:
    (whole,) = corpus.batches(len(corpus), device="cpu", **options)
    return whole


def ragged_rows(corpus: lexpack.Corpus, max_length: int) -> list[tuple[torch.Tensor, int]]:
    return [(torch.from_numpy(row["input_ids"][:max_length]), row["labels"]) for row in corpus]


def pad_rows(rows: list[tuple[torch.Tensor, int]], pad_id: int) -> dict[str, torch.Tensor]:
    """The usual collate function."""
    texts, labels = zip(*rows, strict=True)
    ids = pad_sequence(list(texts), batch_first=True, padding_value=pad_id)
    return dict(zip(KEYS, (ids, (ids != pad_id).long(), torch.tensor(labels)), strict=True))


def bucketed(rows: list[tuple[torch.Tensor, int]], pad_id: int) -> Epoch:
    """Sort pools of 100 batches by length and shuffle the batches, as torchtext's iterator did."""
    lengths = torch.tensor([len(ids) for ids, _ in rows])

    def epoch() -> Iterable[dict[str, torch.Tensor]]:
        pools = torch.randperm(len(rows)).split(100 * BATCH)
        groups = [each for pool in pools for each in pool[lengths[pool].argsort()].split(BATCH)]
        random.shuffle(groups)
        return (pad_rows([rows[row] for row in group.tolist()], pad_id) for group in groups)

    return epoch


def ours(corpus: lexpack.Corpus, **options: Any) -> Epoch:
    return partial(corpus.batches, BATCH, shuffle=True, device="cpu", **options)


def headlines(bench: Bench) -> None:
    path = workloads.news(bench)
    data = lexpack.build(
        path, bench.fresh_path(), tokenizer="char", max_size=10_000, specials="last"
    )
    train, pad_id = lexpack.load(data.path)["train"], data.vocab["tokens"].pad_id
    fixed = {"max_length": WIDTH, "padding": "max_length"}

    _, rows = scripts.load(path)
    ids, labels, lengths = (torch.tensor(column) for column in zip(*rows, strict=True))
    mask = (torch.arange(WIDTH) < lengths[:, None]).long()
    tensors = dict(zip(KEYS, (ids, mask, labels), strict=True))
    loader = DataLoader(TensorDataset(*tensors.values()), BATCH, shuffle=True)
    table = datasets.Dataset.from_dict({name: each.numpy() for name, each in tensors.items()})

    def scripts_epoch() -> Iterable[dict[str, torch.Tensor]]:
        # The scripts neither shuffle nor make a mask, and are not charged for either.
        for ((x, _), y), masks in zip(scripts.batches(rows, BATCH), mask.split(BATCH), strict=True):
            yield dict(zip(KEYS, (x, masks, y), strict=True))

    epochs = {
        "lexpack": ours(train, **fixed),
        **in_ram(tensors),
        "the scripts": scripts_epoch,
        "DataLoader(TensorDataset)": lambda: (dict(zip(KEYS, b, strict=True)) for b in loader),
        "HF datasets": lambda: table.with_format("torch").shuffle().iter(BATCH),
    }
    compare(bench, "epoch, news, 128 × 32", epochs, target=2)

    ngrams = {**fixed, "ngrams": 3}
    epochs = {"lexpack": ours(train, **ngrams), **in_ram(padded_whole(train, **ngrams))}
    compare(bench, "epoch, news, with 2- and 3-grams", epochs)

    ragged = ragged_rows(train, WIDTH)
    epochs = {
        "lexpack": ours(train, max_length=WIDTH, bucket=True),
        "pools and pad_sequence": bucketed(ragged, pad_id),
    }
    compare(bench, "epoch, news, length buckets", epochs)

    shuffled = partial(DataLoader, batch_size=BATCH, shuffle=True)
    epochs = {
        "lexpack": partial(shuffled, train, collate_fn=partial(train.collate, max_length=WIDTH)),
        "a list and pad_sequence": partial(
            shuffled, ragged, collate_fn=partial(pad_rows, pad_id=pad_id)
        ),
    }
    compare(bench, "epoch, news, single rows through a DataLoader", epochs)


def documents(bench: Bench) -> None:
    """Headlines joined into 9,000 documents of 1 to 39 each, cut at 512 characters."""
    rows, generator = iter(workloads.read_rows(workloads.news(bench))), random.Random(0)
    groups = (list(islice(rows, generator.randint(1, 39))) for _ in range(9_000))
    texts = [("。".join(text for text, _ in group), group[0][1]) for group in groups if group]
    train = lexpack.build(texts, bench.fresh_path(), tokenizer="char")["train"]
    epochs = {"lexpack": ours(train, max_length=512), **in_ram(padded_whole(train, max_length=512))}
    compare(bench, "epoch, long documents, 128 × 512", epochs)


def tagging(bench: Bench) -> None:
    fields = {"words": lexpack.Text(tokenizer="word", characters=True), "ner": lexpack.Tags()}
    train = lexpack.build(
        bench.data / "wnut17" / "wnut17train.conll", bench.fresh_path(), fields=fields
    )["train"]
    epochs = {
        "lexpack": ours(train, char_width=16),
        **in_ram(padded_whole(train, char_width=16)),
    }
    compare(bench, "epoch, WNUT17, with characters and tags", epochs, target=1)


def run(bench: Bench) -> None:
    datasets.disable_progress_bars()
    headlines(bench)
    documents(bench)
    tagging(bench)

"""Packing tokenized prose into one shuffled epoch of 2,048-token tensors, with labels."""

import datasets
import numpy as np
from transformers import DataCollatorWithFlattening
from trl import pack_dataset

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench

BUDGET = 2048


def run(bench: Bench) -> None:
    field = lexpack.Text(0, tokenizer="hf:openai-community/gpt2", end="<|endoftext|>")
    corpus = lexpack.build(workloads.prose(bench), bench.fresh_path(), fields={"text": field})
    corpus = corpus["train"]
    table = datasets.Dataset.from_dict({"input_ids": [row["input_ids"] for row in corpus]})
    collate = DataCollatorWithFlattening()
    datasets.disable_progress_bars()

    def ours():
        options = {"shuffle": True, "include": ["labels"], "device": "cpu"}
        return corpus.batches(None, max_tokens=BUDGET, pack=True, **options)

    def theirs():
        packed = pack_dataset(table, BUDGET, strategy="bfd_split").shuffle().with_format("numpy")
        for row in packed:
            parts = np.split(row["input_ids"], np.cumsum(row["seq_lengths"])[:-1])
            yield collate([{"input_ids": part} for part in parts])

    def check(_: object) -> None:
        tokens = sum(np.bincount(ids, minlength=2**16) for ids, _ in corpus.blocks())
        for name, epoch in epochs.items():
            batches = [batch["input_ids"][0].numpy() for batch in epoch()]
            assert max(map(len, batches)) <= BUDGET
            assert np.array_equal(np.bincount(np.concatenate(batches), minlength=2**16), tokens)
            fill = 100 * tokens.sum() / BUDGET / len(batches)
            bench.record(f"how full the batches are, {name}", fill, "%")

    epochs = {"lexpack": ours, "TRL and the flattening collator": theirs}
    tools = {name: lambda e=epoch: sum(1 for _ in e()) for name, epoch in epochs.items()}
    bench.compare("packing prose into 2,048-token batches", tools, check=check, target=20)

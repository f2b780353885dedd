"""Hugging Face tokenizers: building from a file, and encoding one text as a server would.

Every tool has its tokenizer loaded. Peers remember the words that they have met, and a build meets
its text once. So each round of a build has newly loaded peers. All end with their ids in memory.
"""

import json
from functools import partial
from itertools import chain
from pathlib import Path

import awkward
import gigatoken
import nanotoken
import numpy as np
import polars as pl
import tokenizers
import tokie
from huggingface_hub import hf_hub_download

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench
from lexpack.runtime.threads import cores

LIBRARY = f"tokenizers {tokenizers.__version__}"
# Each model with its goals on news and on prose. None leaves that workload out.
GOALS = {
    "google-bert/bert-base-chinese": (5, None),
    "google-bert/bert-base-uncased": (None, 2),
    "openai-community/gpt2": (1, 1.5),
    "FacebookAI/roberta-base": (1, 1.5),
    "answerdotai/ModernBERT-base": (1, 1.5),
    "HuggingFaceTB/SmolLM2-135M-Instruct": (1, 1.5),
    "FacebookAI/xlm-roberta-base": (1.5, 2),
}


def library_tokenizer(definition: str):
    loaded = tokenizers.Tokenizer.from_str(definition)
    return loaded.compile() if hasattr(loaded, "compile") else loaded


def tokie_tokenizer(file: Path):
    loaded = tokie.Tokenizer.open(str(file))
    loaded.threads(cores())
    return loaded


# How to load each peer from a tokenizer.json, and its fastest way from a column to ids. Unless
# told otherwise, two of them use one thread in a child process such as this.
PEERS = {
    LIBRARY: (
        lambda file: library_tokenizer(file.read_text("utf-8")),
        lambda peer, texts: peer.encode_batch(texts.to_list()),
    ),
    "tokie": (
        tokie_tokenizer,
        lambda peer, texts: peer.batch(texts.to_list())[0],
    ),
    "nanotoken": (
        lambda file: nanotoken.Tokenizer.from_json(file.read_text("utf-8")),
        lambda peer, texts: peer.encode_batch(texts.to_list(), parallel=True).ids,
    ),
    "gigatoken": (
        lambda file: gigatoken.Tokenizer.from_json(file.read_bytes()),
        lambda peer, texts: peer.encode_batch(awkward.from_arrow(texts.to_arrow()), parallel=True),
    ),
}


def flat_ids(name: str, output) -> np.ndarray:
    if name == "lexpack":
        return np.concatenate([block.values for block in output["train"].blocks()])
    if name == LIBRARY:
        return np.fromiter(chain.from_iterable(row.ids for row in output), np.int64)
    return np.asarray(awkward.flatten(output) if name == "gigatoken" else output)


def check_builds(outputs) -> None:
    """Lexpack must equal the library on every row. Other peers are timed even where they do not."""
    expected, corpus = flat_ids(LIBRARY, outputs[LIBRARY]), outputs["lexpack"]["train"]
    assert corpus.lengths().tolist() == [len(row.ids) for row in outputs[LIBRARY]]
    bare = expected[~np.isin(expected, corpus.columns[0].markers)]
    for name, output in outputs.items():
        if not np.array_equal(ids := flat_ids(name, output), expected):
            assert name != "lexpack"
            fault = "adds no special tokens" if np.array_equal(ids, bare) else "gives other ids"
            print(f"({name} {fault})")


def compare_builds(bench: Bench, job: str, path: Path, model: str, target: float) -> None:
    def load_peers() -> None:
        for name in list(loaded):
            try:
                loaded[name] = PEERS[name][0](file)
            except Exception:  # Not every peer reads every kind of tokenizer.
                del loaded[name]

    def run_peer(name: str):
        return PEERS[name][1](loaded[name], workloads.read_frame(path)["text"])

    file, loaded = bench.fresh_path("tokenizer.json"), dict.fromkeys(PEERS)
    definition = json.loads(lexpack.Text(tokenizer=f"hf:{model}").loaded.definition)
    file.write_text(json.dumps({**definition, "padding": None}), encoding="utf-8")
    load_peers()
    tools = {
        "lexpack": partial(lexpack.build, path, tokenizer=f"hf:{model}"),
        **{name: partial(run_peer, name) for name in loaded},
    }
    job = f"build in memory, {model}, {job}"
    bench.compare(job, tools, check=check_builds, target=target, setup=load_peers)


def compare_serving(bench: Bench, job: str, texts: list[str], definition: str) -> None:
    """Encode texts that the encoder was not built from, one call each."""
    library = library_tokenizer(Path(definition).read_text("utf-8"))
    encoder = lexpack.build(["a"], tokenizer=f"hf:{definition}").encoder
    counted = lexpack.build(workloads.news(bench)).encoder

    def each(encode):
        def run_all():
            for text in texts:
                encode(text)

        return run_all

    def check(outputs):
        for text in texts:
            expected = library.encode(text).ids
            assert (
                encoder.ids(text).tolist() == encoder([text])["input_ids"][0].tolist() == expected
            )

    def model_inputs(text):
        row = library.encode(text)
        return {"input_ids": np.array([row.ids]), "attention_mask": np.array([row.attention_mask])}

    tools = {
        "lexpack ids(text)": each(encoder.ids),
        "lexpack ids(text), basic": each(counted.ids),
        "lexpack encoder([text])": each(lambda text: encoder([text])),
        LIBRARY: each(library.encode),
        f"{LIBRARY}, to arrays": each(model_inputs),
    }
    bench.compare(f"one text, {len(texts):,} times, {job}", tools, check=check, target=1)


def run(bench: Bench) -> None:
    chinese, english = (
        hf_hub_download(f"google-bert/bert-base-{name}", "tokenizer.json")
        for name in ("chinese", "uncased")
    )
    paths = {"news": workloads.news(bench), "prose": workloads.prose(bench)}
    for model, goals in GOALS.items():
        for (job, path), goal in zip(paths.items(), goals, strict=True):
            if goal:
                compare_builds(bench, job, path, model, goal)
    headlines = [text for text, _ in workloads.read_rows(bench.data / "thucnews" / "dev.txt")]
    compare_serving(bench, "headlines", headlines, chinese)
    queries = pl.read_csv(bench.data / "banking77" / "train.csv")["text"].to_list()
    compare_serving(bench, "banking queries", queries[:10_000], english)

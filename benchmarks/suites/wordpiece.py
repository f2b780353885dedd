"""BERT's WordPiece: building from a file, and encoding one text as a server would.

Every tool has its tokenizer loaded, except that lexpack reads and hashes the file for each build.
Peers remember the words that they have met, and a build meets its text once. So each round of a
build has newly loaded peers, and nanotoken's time on text that it remembers is given apart.
"""

from functools import partial
from itertools import chain
from pathlib import Path

import nanotoken
import numpy as np
import polars as pl
import tokenizers
import tokie
from huggingface_hub import hf_hub_download

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench, seconds_of

LIBRARY = f"tokenizers {tokenizers.__version__}"


def library_tokenizer(definition: str):
    loaded = tokenizers.Tokenizer.from_file(definition)
    return loaded.compile() if hasattr(loaded, "compile") else loaded


def flat_ids(name: str, output) -> np.ndarray:
    if name.startswith("lexpack"):
        return np.concatenate([block.values for block in output["train"].blocks()])
    if name == LIBRARY:
        return np.fromiter(chain.from_iterable(row.ids for row in output), np.int64)
    return output[0] if name == "tokie" else np.asarray(output.ids)


def check_builds(outputs) -> None:
    """Lexpack must equal the library. Other peers are timed even where they do not."""
    expected = flat_ids(LIBRARY, outputs[LIBRARY])
    for name, output in outputs.items():
        if not np.array_equal(flat_ids(name, output), expected):
            assert not name.startswith("lexpack")
            print(f"({name} does not give the library's ids)")


def compare_builds(bench: Bench, job: str, path: Path, definition: str, target: float) -> None:
    def texts():
        return workloads.read_frame(path)["text"]

    def new_nanotoken():
        return nanotoken.Tokenizer.from_json(Path(definition).read_text(encoding="utf-8"))

    def load_peers():
        peers.update(
            library=library_tokenizer(definition),
            tokie=tokie.Tokenizer.from_json(definition),
            nanotoken=new_nanotoken(),
        )

    def with_tokie():
        return peers["tokie"].encode_batch_flat(texts().to_list(), add_special_tokens=True)

    # Unless told otherwise, nanotoken uses one thread in a child process such as this.
    peers, practised = {}, new_nanotoken()
    build = partial(lexpack.build, path, tokenizer=f"hf:{definition}")
    tools = {
        "lexpack": lambda: build(bench.fresh_path()),
        "lexpack, in memory": build,
        LIBRARY: lambda: peers["library"].encode_batch(texts().to_list()),
        "tokie": with_tokie,
        "nanotoken": lambda: peers["nanotoken"].encode_batch(texts().to_list(), parallel=True),
    }
    job = f"build, WordPiece, {job}"
    bench.compare(job, tools, check=check_builds, target=target, setup=load_peers)
    again = partial(seconds_of, lambda: practised.encode_batch(texts().to_list(), parallel=True))
    fastest = min(again() for _ in range(bench.repeats + 1))
    bench.record(f"{job}, nanotoken on text that it has cached", fastest * 1000, "ms")


def compare_serving(bench: Bench, job: str, texts: list[str], definition: str) -> None:
    """Encode texts that the encoder was not built from, one call each."""
    library = library_tokenizer(definition)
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
    compare_builds(bench, "news", workloads.news(bench), chinese, 3)
    compare_builds(bench, "prose", workloads.prose(bench), english, 2)
    headlines = [text for text, _ in workloads.read_rows(bench.data / "thucnews" / "dev.txt")]
    compare_serving(bench, "headlines", headlines, chinese)
    queries = pl.read_csv(bench.data / "banking77" / "train.csv")["text"].to_list()
    compare_serving(bench, "banking queries", queries[:10_000], english)

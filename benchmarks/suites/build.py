"""Building with a counted vocabulary: from a file to the ids of every row."""

import compileall
import subprocess
import sys
import tempfile
from functools import partial
from os import environ
from pathlib import Path

import numpy as np
import polars as pl

import lexpack
from benchmarks import scripts, workloads
from benchmarks.harness import Bench, seconds_of


def with_polars(path: Path, tokenizer: str, engine: str) -> tuple[pl.Series, pl.DataFrame]:
    """Split, count, and cast to an Enum. Tokens of equal count are left in any order."""
    text = pl.col("text")
    split = text.str.split("" if tokenizer == "char" else " ")
    frame = workloads.read_frame(path).lazy().with_columns(split).collect(engine=engine).lazy()
    counts = frame.select(text.explode()).group_by(text).len().sort("len", descending=True)
    vocabulary = counts.collect(engine=engine)["text"]
    ids = text.cast(pl.List(pl.Enum(vocabulary))).to_physical()
    return vocabulary, frame.with_columns(ids).collect(engine=engine)


def check(outputs) -> None:
    """Every tool must give the same tokens, position by position, and the same labels."""
    vocabulary, frame = outputs["Polars, streaming"]
    for name, data in outputs.items():
        if name.startswith("lexpack"):
            lexicon = data.vocab["tokens"]
            ours = np.concatenate([block.values for block in data["train"].blocks()])
            as_ours = np.array([lexicon[token] for token in vocabulary])
            assert np.array_equal(as_ours[frame["text"].explode().to_numpy()], ours)
            assert np.array_equal(frame["text"].list.len(), data["train"].lengths())
            assert np.array_equal(frame["label"], data["train"].column("labels"))
            if "the scripts" in outputs:
                assert list(outputs["the scripts"][0])[:-2] == lexicon.tokens[2:10_002]


def compare_builds(bench: Bench, job: str, path: Path, tokenizer: str, target: float) -> None:
    build = partial(lexpack.build, path, tokenizer=tokenizer)
    tools = {
        "lexpack": lambda: build(bench.fresh_path()),
        "lexpack, in memory": build,
        "Polars, in-memory": partial(with_polars, path, tokenizer, "in-memory"),
        "Polars, streaming": partial(with_polars, path, tokenizer, "streaming"),
    }
    if path.stat().st_size < 50_000_000:
        tools["the scripts"] = partial(scripts.load, path, word=tokenizer == "word")
    bench.compare(f"build, {tokenizer}, {job}", tools, check=check, target=target)


def compare_processes(bench: Bench, path: Path) -> None:
    def command(*arguments, **options):
        return subprocess.run([sys.executable, "-m", *arguments], capture_output=True, **options)

    def ours(**options):
        return command("lexpack", "build", path, bench.fresh_path(), "--tokenizer=char", **options)

    compileall.compile_dir(Path(lexpack.__file__).parent, quiet=1)  # As installing does.

    def check_exits(outputs):
        assert all(output.returncode == 0 for output in outputs.values())

    tools = {"lexpack": ours, "the scripts": partial(command, "benchmarks.scripts", path, "char")}
    seconds = bench.compare("whole process, char, news", tools, check=check_exits, target=2)
    with tempfile.TemporaryDirectory() as cache:
        first = seconds_of(partial(ours, check=True, env={**environ, "NUMBA_CACHE_DIR": cache}))
    bench.record(
        "first run", first, "s", f"{first / seconds['lexpack']:.1f}× a cached run (most 10×)"
    )


def run(bench: Bench) -> None:
    compare_builds(bench, "news", workloads.news(bench), "char", 4)
    compare_builds(bench, "news×10", workloads.spliced_news(bench, 10), "char", 8)
    compare_builds(bench, "prose", workloads.prose(bench), "word", 5)
    compare_processes(bench, workloads.news(bench))

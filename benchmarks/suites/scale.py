"""Time and memory as the corpus grows. Each job runs in a process of its own.

Memory is the peak of Linux's RssAnon, read every 5 ms. It includes Python, NumPy and Numba, and
leaves out mapped shards, which the system can drop at any time.
"""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench

TIMED = """
import sys, time, lexpack
from lexpack.sample import SAMPLE
source, out, tokenizer = sys.argv[1:]
list(lexpack.build(SAMPLE, tokenizer=tokenizer)["train"].batches(8, shuffle=True))
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
BUILD = "lexpack.build(source, out, tokenizer=tokenizer)"
EPOCH = """
corpus = lexpack.load(out)["train"]
batches = corpus.batches(128, max_length=32, shuffle=True, bucket={})
assert sum(len(batch["labels"]) for batch in batches) == len(corpus)
"""
PREDICT = "lexpack.Classifier.load(out).predict_table(source, out + '.csv')"
GPT2 = "hf:openai-community/gpt2"


def measure(bench: Bench, job: str, code: str, *arguments) -> None:
    """Time some Python code in a warm process."""
    output, memory = watched("-c", TIMED.format(code), *arguments)
    bench.record(job, float(output), "s", memory)


def measure_command(bench: Bench, job: str, *arguments) -> None:
    """Time a command, from its start."""
    start = time.perf_counter()
    _, memory = watched("-m", "lexpack", *arguments)
    bench.record(job, time.perf_counter() - start, "s", memory)


def watched(*arguments) -> tuple[str, str]:
    """Run Python, and return what it printed and its peak memory."""
    command, peak = [sys.executable, *arguments], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        while child.poll() is None:
            if used := re.search(
                r"RssAnon:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text()
            ):
                peak = max(peak, int(used[1]) * 1024)
            time.sleep(0.005)
        assert child.returncode == 0
        return child.stdout.read(), f"{peak / 1e6:,.0f} MB at most"


def distinct_words():
    """A million rows of ten new words and ten of a thousand common ones."""
    for row in range(1_000_000):
        words = (f"w{row * 10 + each:x}q common{(row * 7 + each) % 1000}" for each in range(10))
        yield f"{' '.join(words)}\t{row % 10}\n"


def run(bench: Bench) -> None:
    for times, size in ((20, "200 MB"), (200, "2 GB")):
        arguments = workloads.spliced_news(bench, times), bench.fresh_path(), "char"
        measure(bench, f"build, {size}", BUILD, *arguments)
        assert len(lexpack.load(arguments[1])["train"]) == 180_000 * times
        measure(bench, f"shuffled epoch, {size}", EPOCH.format(False), *arguments)
        measure(bench, f"bucketed epoch, {size}", EPOCH.format(True), *arguments)
        source, out, _ = arguments
        shutil.rmtree(out)
        measure_command(bench, f"lexpack build, {size}", "build", source, out, "--tokenizer=char")
        shutil.rmtree(out)
        measure(bench, f"build, GPT-2, {size}", BUILD, source, out, GPT2)
        shutil.rmtree(out)
        lexpack.Classifier.train(workloads.news(bench), out)
        measure(bench, f"predict to a CSV file, {size}", PREDICT, *arguments)
        Path(f"{out}.csv").unlink()
        measure_command(
            bench, f"lexpack predict, {size}", "predict", out, source, f"--out={out}.csv"
        )
        shutil.rmtree(out.parent)
    arguments = workloads.kept(bench, "distinct.txt", distinct_words), bench.fresh_path(), "word"
    measure(bench, "build, ten million distinct words", BUILD, *arguments)
    assert len(lexpack.load(arguments[1]).vocab["tokens"]) == 10_001_002

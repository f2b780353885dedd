"""Where a build's time goes: its floor, its stages, its serial share, and what options cost."""

import os
import statistics
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench, seconds_of

MANY_CORES = 16


class TimingExecutor(ThreadPoolExecutor):
    """Runs each task at once, in the caller's thread, and notes its time under its kind."""

    def __init__(self) -> None:
        super().__init__(1)
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def submit(self, task, /, *arguments):
        done, start = Future(), time.perf_counter()
        done.set_result(task(*arguments))
        kind = getattr(task, "__name__", type(task).__name__)
        self.seconds[kind].append(time.perf_counter() - start)
        return done


def stages_of(build) -> dict[str, float]:
    """Time one build on one thread, and work out what many cores would take.

    The estimate lets no serial work overlap with a task, and no pass end before its longest task.
    """
    executor = TimingExecutor()
    total = seconds_of(partial(build, executor=executor))
    passes = {kind: sum(each) for kind, each in executor.seconds.items()}
    serial = total - sum(passes.values())
    spread = sum(max(*each, sum(each) / MANY_CORES) for each in executor.seconds.values())
    return {"one thread": total, **passes, "serial": serial, f"{MANY_CORES} cores": serial + spread}


def write_and_flush(path: Path, content: np.ndarray) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def profile(bench: Bench, job: str, path: Path, tokenizer: str) -> None:
    build = partial(lexpack.build, path, tokenizer=tokenizer)
    stored = build(bench.fresh_path()).path
    content = np.ones(sum(e.stat().st_size for e in stored.rglob("*") if e.is_file()), np.uint8)
    text, copy = np.ones(path.stat().st_size, np.uint8), content.copy()

    def floor() -> None:
        with path.open("rb", 0) as file:
            file.readinto(text)
        copy[:] = content

    runs = [{"floor": seconds_of(floor), **stages_of(build)} for _ in range(bench.repeats)]
    for stage in runs[0]:
        median = statistics.median(run[stage] for run in runs)
        bench.record(f"stages, {job}: {stage}", 1000 * median, "ms")

    def in_memory_and_written() -> lexpack.Dataset:
        write_and_flush(bench.fresh_path(), content)
        return build()

    def check(built) -> None:
        assert len({sum(map(len, data.values())) for data in built.values()}) == 1

    def on_disk(**options) -> lexpack.Dataset:
        return build(bench.fresh_path(), **options)

    tools = {"lexpack, on disk": on_disk, "in memory, and a plain write": in_memory_and_written}
    bench.compare(f"build to disk, {job}", tools, check=check, target=1 / 1.1)
    tools = {"lexpack, --dev and --test": partial(on_disk, dev=0.1, test=0.1), "without": on_disk}
    bench.compare(f"holding out, {job}", tools, check=check, target=1 / 1.5)


def run(bench: Bench) -> None:
    news, prose = workloads.news(bench), workloads.prose(bench)
    profile(bench, "char, news", news, "char")
    profile(bench, "char, news×10", workloads.spliced_news(bench, 10), "char")
    profile(bench, "word, prose", prose, "word")
    profile(bench, "WordPiece, news", news, f"hf:{bench.data / 'bert_base_chinese' / 'vocab.txt'}")
    profile(bench, "GPT-2, prose", prose, "hf:openai-community/gpt2")

"""`lexpack.info` of a stored dataset, which may take as long as three builds of it."""

import tracemalloc
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import lexpack
from benchmarks import workloads
from benchmarks.harness import Bench


def run(bench: Bench) -> None:
    news = workloads.news(bench)
    repeated = workloads.kept(bench, "news-repeated.txt", lambda: [news.read_text("utf-8")] * 10)
    for job, source, tokenizer in (
        ("news", news, "char"),
        ("news×10", workloads.spliced_news(bench, 10), "char"),
        ("news, every row 10 times", repeated, "char"),
        ("prose", workloads.prose(bench), "word"),
    ):
        stored = _build(bench, source, tokenizer).path
        tools = {
            "lexpack info": partial(lexpack.info, stored),
            "one build": partial(_build, bench, source, tokenizer),
        }
        bench.compare(f"info: {job}", tools, check=_check, target=1 / 3)

        tracemalloc.start()
        rows = lexpack.info(stored)["splits"]["train"]["rows"]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        bench.record(f"info: peak allocation, {job}", peak / rows, "bytes a row")


def _build(bench: Bench, source: Path, tokenizer: str) -> lexpack.Dataset:
    return lexpack.build(source, bench.fresh_path(), tokenizer=tokenizer)


def _check(results: Mapping[str, Any]) -> None:
    """Count the duplicates again, with a Python set."""
    train, distinct = results["one build"]["train"], set()
    for ids, offsets in train.blocks():
        content, ends = ids.tobytes(), (offsets * ids.itemsize).tolist()
        distinct.update(map(content.__getitem__, map(slice, ends, ends[1:], strict=False)))
    assert results["lexpack info"]["splits"]["train"]["duplicates"] == len(train) - len(distinct)

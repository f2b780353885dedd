"""The same headlines in each layout, at 10 MB and 100 MB, against the tab-separated build."""

import csv
import gzip
import hashlib
import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

import lexpack
from benchmarks.harness import Bench
from benchmarks.workloads import news, read_rows, spliced_news

type Rows = list[tuple[str, str]]


def write_csv(rows: Rows, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def write_json_lines(rows: Rows, path: Path, opener: Callable[..., Any] = open) -> None:
    with opener(path, "wt", encoding="utf-8") as file:
        for text, label in rows:
            print(json.dumps({"text": text, "label": int(label)}, ensure_ascii=False), file=file)


def write_parquet(rows: Rows, path: Path) -> None:
    texts, labels = zip(*rows, strict=True)
    parquet.write_table(pa.table({"text": texts, "label": list(map(int, labels))}), path)


def write_json(rows: Rows, path: Path) -> None:
    items = [{"text": text, "label": int(label)} for text, label in rows]
    path.write_text(json.dumps(items, ensure_ascii=False), encoding="utf-8")


def write_lines(pattern: str, rows: Rows, path: Path, opener: Callable[..., Any] = open) -> None:
    with opener(path, "wt", encoding="utf-8", newline="\n") as file:
        file.writelines(pattern.format(text=text, label=label) for text, label in rows)


def write_eight(ending: str, write: Callable[[Rows, Path], None], rows: Rows, folder: Path) -> None:
    folder.mkdir()
    for part in range(8):
        own = rows[part * len(rows) // 8 : (part + 1) * len(rows) // 8]
        write(own, folder / f"train-{part}.{ending}")


# Layouts by their goal: the most times as long as the tab-separated build that they may take.
LAYOUTS = {
    1.25: {"eight Parquet files": ("parquets", partial(write_eight, "parquet", write_parquet))},
    1.5: {
        "eight .jsonl.gz files": (
            "gzips",
            partial(write_eight, "jsonl.gz", partial(write_json_lines, opener=gzip.open)),
        )
    },
    2: {
        "CSV": ("csv", write_csv),
        "JSON Lines": ("jsonl", write_json_lines),
        "Parquet": ("parquet", write_parquet),
    },
    3: {"JSON array": ("json", write_json)},
    None: {
        "label first": ("spaced", partial(write_lines, "{label} {text}\n")),
        "fastText": ("fasttext", partial(write_lines, "__label__{label} {text}\n")),
        "gzip": ("tsv.gz", partial(write_lines, "{text}\t{label}\n", opener=gzip.open)),
    },
}


def build(bench: Bench, path: Path) -> lexpack.Dataset:
    return lexpack.build(path, bench.fresh_path(), tokenizer="char")


def check(built: Mapping[str, lexpack.Dataset]) -> None:
    expected, *others = map(digest, built.values())
    assert all(other == expected for other in others), "a layout gave other rows"


def digest(data: lexpack.Dataset) -> tuple[Any, ...]:
    corpus, ids = data["train"], hashlib.sha256()
    for values, _ in corpus.blocks():
        ids.update(values)
    parts = (corpus.lengths().tolist(), corpus.column("labels").tolist())
    return data.vocab["tokens"].tokens, ids.digest(), *parts


def run(bench: Bench) -> None:
    for size, source in (("10 MB", news(bench)), ("100 MB", spliced_news(bench, 10))):
        # fastText's layout cannot hold spaces at the ends of a text, so no layout has them.
        rows = [(text.strip(), label) for text, label in read_rows(source)]

        def file(ending: str, write: Callable[[Rows, Path], None], rows: Rows = rows) -> Path:
            path = bench.work / f"layout-{len(rows)}.{ending}"
            if not path.exists():
                write(rows, draft := bench.fresh_path())
                draft.replace(path)
            return path

        tabbed = file("tsv", partial(write_lines, "{text}\t{label}\n"))
        for goal, layouts in LAYOUTS.items():
            tools = {"tab-separated": partial(build, bench, tabbed)}
            for name, layout in layouts.items():
                tools[f"lexpack, {name}"] = partial(build, bench, file(*layout))
            job = f"build, char, {size} of news, {', '.join(layouts)}"
            bench.compare(job, tools, check=check, target=goal and 1 / goal)

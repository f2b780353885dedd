"""The texts that the suites share, as `text<TAB>label` files made once and kept."""

import gzip
import random
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks.harness import Bench

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")


def kept(bench: Bench, name: str, lines: Callable[[], Iterable[str]]) -> Path:
    """Return a file in the work folder, written from `lines()` if it is not there yet."""
    path = bench.work / name
    if not path.exists():
        partial = bench.fresh_path()
        with partial.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(lines())
        partial.replace(path)
    return path


def read_rows(path: Path) -> list[tuple[str, str]]:
    """Read a workload as (text, label) pairs."""
    lines = path.read_text(encoding="utf-8").split("\n")
    return [tuple(line.rsplit("\t", 1)) for line in lines if line]


def read_frame(path: Path):
    """Read a workload with Polars, the quickest reader that a peer can be given."""
    import polars as pl  # Suites without this peer do not need it.

    schema = {"text": pl.String, "label": pl.UInt8}
    return pl.read_csv(path, separator="\t", has_header=False, quote_char=None, schema=schema)


def news(bench: Bench) -> Path:
    """The 180,000 THUCNews training headlines: 9.9 MB."""
    return bench.data / "thucnews" / "train.txt"


def spliced_news(bench: Bench, times: int) -> Path:
    """`times` as many headlines as `news`, each made of halves of two real ones."""

    def lines() -> Iterable[str]:
        rows = read_rows(news(bench))
        heads = [text[: len(text) // 2] for text, _ in rows]
        tails = [f"{text[len(text) // 2 :]}\t{label}\n" for text, label in rows]
        generator = random.Random(0)
        for _ in range(times):
            generator.shuffle(tails)
            yield "".join(map(str.__add__, heads, tails, strict=True))

    return kept(bench, f"news-x{times}.txt", lines)


def gcide() -> str:
    """The text of Debian's dict-gcide."""
    if not GCIDE.exists():
        raise SystemExit("This workload needs Debian's package dict-gcide.")
    return gzip.decompress(GCIDE.read_bytes()).decode("latin-1")


def prose(bench: Bench) -> Path:
    """The paragraphs of Debian's dict-gcide, with made-up labels: 35 MB, 5.4 million words."""

    def lines() -> Iterable[str]:
        paragraphs = (" ".join(each.split()) for each in re.split(r"\n\s*\n", gcide()))
        for number, paragraph in enumerate(filter(None, paragraphs)):
            yield f"{paragraph}\t{number % 10}\n"

    return kept(bench, "prose.txt", lines)

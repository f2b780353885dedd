"""Public data sets as lists of (text, label) pairs, with their training and test rows apart."""

import csv
import random
from pathlib import Path
from typing import NamedTuple

from benchmarks.workloads import read_rows

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Labelled(NamedTuple):
    """A data set, and the encoder that suits its language."""

    train: list[tuple[str, str]]
    test: list[tuple[str, str]]
    encoder: str


def shuffled(rows: list, seed: int) -> list:
    return random.Random(seed).sample(rows, len(rows))


def load(data: Path, name: str) -> Labelled:
    """Read one of thucnews, banking77, sst2, trec and waimai. waimai's test is a random fifth."""
    folder = data / name
    if name == "waimai":
        rows = shuffled([row[::-1] for row in _csv(data / "waimai_10k/waimai_10k.csv")], 0)
        return Labelled(rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 :], MULTILINGUAL)
    read, pattern, encoder = {
        "thucnews": (read_rows, "{}.txt", MULTILINGUAL),
        "banking77": (_csv, "{}.csv", ENGLISH),
        "sst2": (_label_first, "stsa.binary.{}", ENGLISH),
        "trec": (_label_first, "TREC.{}", ENGLISH),
    }[name]
    return Labelled(*(read(folder / pattern.format(split)) for split in ("train", "test")), encoder)


def _csv(path: Path) -> list[tuple[str, ...]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(map(tuple, csv.reader(file)))[1:]


def _label_first(path: Path) -> list[tuple[str, ...]]:
    lines = path.read_text(encoding="latin-1" if "TREC" in path.name else "utf-8").split("\n")
    return [tuple(line.split(" ", 1)[::-1]) for line in lines if line]

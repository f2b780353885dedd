"""What is in a dataset: its rows, labels, lengths and vocabulary coverage."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.dataset.dataset import Dataset, load
from lexpack.errors import InputError, check_whole, quote
from lexpack.options import StrPath
from lexpack.report.duplicates import TARGET_KINDS, TRAIN, find_duplicates
from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import kernel
from lexpack.schema import Column

PERCENTILES = (50, 90, 95, 99)

_USUAL_MAX_LENGTHS = (32, 64, 128, 256, 512)
_HISTOGRAM_BINS = 40


def info(data: Dataset | StrPath, *, max_length: int | None = None) -> dict[str, Any]:
    """Return a dataset's statistics and duplicates, as the JSON values that `lexpack info` prints.

    Every figure is exact. Rows are compared as encoded, so two texts that differ only in unknown
    tokens are the same. Memory follows the number of rows and the vocabulary, never the text.

    Args:
        data: a dataset, or the folder of one.
        max_length: say what this limit truncates. By default, the usual limits from 32 to 512.
    """
    if max_length is not None:
        check_whole("max_length", max_length, 1)
    if isinstance(data, str | os.PathLike):
        data = load(data)
    if not isinstance(data, Dataset):
        raise InputError(f"{quote(data)} is not a dataset. Give what build or load returns.")
    corpora = list(data.values())
    texts = {
        column.name: _text_statistics(data, column, max_length)
        for column in corpora[0].columns
        if column.kind == "tokens"
    }
    findings = find_duplicates(corpora)
    return {
        "path": None if data.path is None else str(data.path),
        "vocabulary": {namespace: len(lexicon) for namespace, lexicon in data.vocab.items()},
        "splits": {
            name: {
                "rows": len(corpus),
                "texts": {column: by_split[name] for column, by_split in texts.items()},
                "labels": _label_counts(corpus),
                **findings[name],
            }
            for name, corpus in data.items()
        },
    }


def _label_counts(corpus: Corpus) -> dict[str, dict[str, int]]:
    counts = {}
    for column in corpus.columns:
        if column.kind in TARGET_KINDS:
            if column.kind == "label":
                found = np.bincount(corpus.column(column.name), minlength=column.size)
            else:
                found = _occurrences(corpus, column, 0, 0)
            names = corpus.vocab[column.namespace]
            counts[column.name] = dict(zip(names, found[: len(names)].tolist(), strict=True))
    return counts


def _text_statistics(data: Dataset, column: Column, max_length: int | None) -> dict[str, Any]:
    """Describe one text column in each split, on scales that the splits share."""
    lengths = {name: _Lengths(corpus.lengths(column.name)) for name, corpus in data.items()}
    bulk = max(each.percentile(99) for each in lengths.values())
    bin_width = bulk // _HISTOGRAM_BINS + 1
    longest = max(each.percentile(100) for each in lengths.values())
    usual = [limit for limit in _USUAL_MAX_LENGTHS if limit < longest]
    limits = usual if max_length is None else [int(max_length)]

    counts = {
        name: _occurrences(each, column, column.head, column.tail) for name, each in data.items()
    }
    lexicon = data.vocab[column.namespace]
    unknown = {
        name: 0 if lexicon.unk_id is None else int(counts[name][lexicon.unk_id]) for name in data
    }
    coverage = _coverage(counts, lexicon.special_ids)
    return {
        name: {
            "tokens": int(counts[name].sum()),
            "unknown_tokens": unknown[name],
            "unknown_rate": unknown[name] / max(int(counts[name].sum()), 1),
            "empty_rows": own.rows - own.longer_than(column.fixed),
            "lengths": own.summary(),
            "histogram": {"bin_width": bin_width, "rows": own.histogram(bin_width, bulk)},
            "truncation": [own.cut_by(limit) for limit in limits],
            "coverage": coverage[name],
        }
        for name, own in lengths.items()
    }


class _Lengths:
    """The distribution of a split's row lengths."""

    def __init__(self, lengths: Array) -> None:
        self.rows = len(lengths)
        self._values, self._counts = np.unique(lengths, return_counts=True)

    def percentile(self, percent: int) -> int:
        """Return the least length that this share of the rows fits in; 0 without rows."""
        place = np.searchsorted(100 * self._counts.cumsum(), percent * self.rows)
        return int(self._values[place]) if self.rows else 0

    def summary(self) -> dict[str, float]:
        return {
            "mean": int(self._values @ self._counts) / max(self.rows, 1),
            "min": self.percentile(0),
            **{f"p{percent}": self.percentile(percent) for percent in PERCENTILES},
            "max": self.percentile(100),
        }

    def longer_than(self, limit: int) -> int:
        return int(self._counts[self._values > limit].sum())

    def cut_by(self, limit: int) -> dict[str, int]:
        excess = np.maximum(self._values - min(limit, self.percentile(100)), 0)
        tokens = int(excess @ self._counts)
        return {"max_length": limit, "rows": self.longer_than(limit), "tokens": tokens}

    def histogram(self, bin_width: int, top: int) -> list[int]:
        """Count rows in bins from 0 to the one that holds `top`, then in one for all the rest."""
        last = top // bin_width + 1
        bins = np.minimum(self._values // bin_width, last)
        return [int(rows) for rows in np.bincount(bins, self._counts, last + 1)]


def _coverage(counts: Mapping[str, Array], specials: list[int]) -> dict[str, list[dict[str, Any]]]:
    """Return the share of each split that the commonest 1, 2, 5, 10, … training tokens cover."""
    ranking = counts[TRAIN] if TRAIN in counts else next(iter(counts.values()))
    ids = np.delete(np.arange(len(ranking)), specials)
    ids = ids[np.argsort(-ranking[ids], kind="stable")]
    round_sizes = (digit * 10**power for power in range(10) for digit in (1, 2, 5))
    sizes = [size for size in round_sizes if size < len(ids)] + [len(ids)] * bool(len(ids))
    coverage = {}
    for name, own in counts.items():
        covered, total = own[ids].cumsum(), max(int(own.sum()), 1)
        coverage[name] = [{"size": size, "share": int(covered[size - 1]) / total} for size in sizes]
    return coverage


def _occurrences(corpus: Corpus, column: Column, head: int, tail: int) -> Array:
    """Count each id of a list column, without the `head`, middle and `tail` ids of every row."""
    counts = np.zeros(column.size, np.int64)
    for ids, offsets in corpus.blocks(column.name):
        _count(ids, offsets, head, tail, counts)
    np.subtract.at(counts, list(column.markers[head : head + column.middle]), len(corpus))
    return counts


@kernel
def _count(ids: Array, offsets: Array, head: int, tail: int, counts: Array) -> None:
    """Count ids between the head and tail tokens: [2, 0, 0, 1] with one of each gives [2, 0, 0]."""
    for row in range(len(offsets) - 1):
        for position in range(offsets[row] + head, offsets[row + 1] - tail):
            counts[ids[np.uint64(position)]] += 1

"""Duplicates, conflicting labels, and rows that leak from train into other splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.report.repeats import are_equal, find_repeats, starts_of
from lexpack.runtime.buffers import Array
from lexpack.schema import Column

TRAIN = "train"
TARGET_KINDS = ("label", "labels", "tags")

_EXAMPLES = 3
_EXAMPLE_TOKENS = 40


def find_duplicates(splits: Sequence[Corpus]) -> dict[str, dict[str, Any]]:
    """Return the findings for each split. Rows are the same where all their token ids are."""
    corpora = sorted(splits, key=lambda corpus: corpus.name != TRAIN)
    texts = [column for column in corpora[0].columns if column.kind == "tokens"]
    starts, repeats = starts_of(corpora), find_repeats(corpora, texts)
    findings = {}
    for index, corpus in enumerate(corpora):
        is_inside = (repeats.rows >= starts[index]) & (repeats.rows < starts[index + 1])
        rows, firsts = repeats.rows[is_inside] - starts[index], repeats.firsts[is_inside]
        is_again = firsts[1:] == firsts[:-1]
        later, earlier = rows[1:][is_again], rows[:-1][is_again]
        pairs = {"duplicates": (later, corpus, earlier)}
        if targets := [column for column in corpus.columns if column.kind in TARGET_KINDS]:
            differing = np.flatnonzero(_differ(corpus, targets, later, earlier))
            one_each = differing[np.diff(firsts[1:][is_again][differing], prepend=-1) != 0]
            pairs["conflicts"] = (later[one_each], corpus, earlier[one_each])
        if index and corpora[0].name == TRAIN:
            is_shared = firsts < starts[1]
            pairs["shared_with_train"] = (rows[is_shared], corpora[0], firsts[is_shared])
        findings[corpus.name] = {
            **dict.fromkeys(("duplicates", "conflicts", "shared_with_train")),
            **{kind: len(found[0]) for kind, found in pairs.items()},
            "examples": {kind: _examples(corpus, *found) for kind, found in pairs.items()},
        }
    return findings


def _differ(corpus: Corpus, targets: Sequence[Column], rows: Array, others: Array) -> Array:
    differs = np.zeros(len(rows), np.bool_)
    for column in targets:
        if column.kind == "label":
            labels = corpus.column(column.name)
            differs |= labels[rows] != labels[others]
        else:
            differs |= ~are_equal([corpus], [column], rows, others)
    return differs


def _examples(corpus: Corpus, rows: Array, other: Corpus, others: Array) -> list[dict[str, Any]]:
    """Describe the pairs that come first in `corpus`."""
    earliest = np.arange(len(rows))
    if len(rows) > _EXAMPLES:
        earliest = np.argpartition(rows, _EXAMPLES)[:_EXAMPLES]
    return [
        {
            "row": int(rows[pair]),
            "tokens": _decoded(corpus, rows[pair], ("tokens",)),
            "labels": _decoded(corpus, rows[pair], TARGET_KINDS),
            "same_as": {
                "split": other.name,
                "row": int(others[pair]),
                "labels": _decoded(other, others[pair], TARGET_KINDS),
            },
        }
        for pair in sorted(earliest, key=rows.item)
    ]


def _decoded(corpus: Corpus, row: int, kinds: Sequence[str]) -> list[str]:
    item = corpus[row]

    def names(column: Column) -> list[str]:
        ids = np.atleast_1d(item[column.name])
        inner = ids[column.head : len(ids) - column.tail]
        inner = inner[inner >= 0][:_EXAMPLE_TOKENS]  # A word's later pieces have no tag.
        # Not `decode`, which would make a string of every token in the lexicon.
        return [corpus.vocab[column.namespace].strings[each].as_py() for each in inner.tolist()]

    return [name for column in corpus.columns if column.kind in kinds for name in names(column)]

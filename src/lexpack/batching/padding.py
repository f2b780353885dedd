"""Ragged rows to a batch of padded arrays."""

import operator
import sys
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np
import pyarrow as pa

from lexpack.batching import filling
from lexpack.batching.columns import Column
from lexpack.batching.devices import mover
from lexpack.batching.ngrams import MOST_BUCKETS, fill_ngrams
from lexpack.batching.spans import LENGTH, Found, RowFinder
from lexpack.errors import InputError, check_choice, check_whole
from lexpack.runtime.buffers import Array, narrowest
from lexpack.store.shards import Shards

# What torch's and Hugging Face's losses ignore.
NO_TAG = -100

Batch = dict[str, Any]
# Adds a column's arrays to a batch, given its spans, the first to read and their number. It
# returns what the filling kernels return.
_Step = Callable[[Batch, Array, int, int], int]


class PadOptions(TypedDict, total=False):
    """The options that shape a batch. `Corpus.batches` describes them."""

    max_length: int | None
    padding: str
    truncation: str
    char_width: int | None
    ngrams: int | None
    ngram_buckets: int
    include: Collection[str]
    device: Any


def whole_or_none(name: str, value: int | None, least: int) -> int | None:
    """Check an optional whole number, and return it as a Python int that fits a kernel."""
    if value is None:
        return None
    check_whole(name, value, least)
    return min(operator.index(value), sys.maxsize)


class Padder:
    """Makes batches of some columns. The options are checked once, here.

    Attributes:
        settings: the options that decide the ids in a batch, as JSON values.
    """

    def __init__(
        self,
        columns: tuple[Column, ...],
        *,
        max_length: int | None = None,
        padding: str = "longest",
        truncation: str = "head",
        char_width: int | None = None,
        ngrams: int | None = None,
        ngram_buckets: int = 2**18,
        include: Collection[str] = (),
        device: Any = None,
    ) -> None:
        check_choice("padding", padding, ("longest", "max_length"))
        check_choice("truncation", truncation, ("head", "tail", "both"))
        check_whole("ngram_buckets", ngram_buckets, 2)
        if ngram_buckets > MOST_BUCKETS:
            raise InputError(f"ngram_buckets is {ngram_buckets}; give at most {MOST_BUCKETS}.")
        if padding == "max_length" and max_length is None:
            raise InputError("padding is 'max_length', so give max_length too.")
        self._include = (include,) if isinstance(include, str) else tuple(include)
        for name in self._include:
            check_choice("A name in include", name, ("lengths", "rows"))
        max_length = whole_or_none("max_length", max_length, 1)
        self.limit = max_length or sys.maxsize
        self.least_width = self.limit if padding == "max_length" else 1
        self._truncation = truncation
        self._char_width = whole_or_none("char_width", char_width, 1)
        self._ngrams = whole_or_none("ngrams", ngrams, 2)
        self._buckets = int(ngram_buckets)
        self._move = None if device is None else mover(device)
        self.settings = {
            "max_length": max_length,
            "padding": padding,
            "truncation": truncation,
            "char_width": self._char_width,
            "ngrams": self._ngrams,
            "ngram_buckets": self._buckets,
        }
        # Tokens go first: characters and tags take their width from them.
        ordered = sorted(columns, key=lambda column: column.kind != "tokens")
        named = {column.name: column for column in columns}
        self._steps = [
            (each, self._step(each, named[each.follows or each.name])) for each in ordered
        ]

    def __call__(self, found: Found, first: int, count: int) -> Batch:
        """Pad `count` of the found rows, from the one at `first`, into new arrays."""
        batch: Batch = {}
        for column, step in self._steps:
            faulty = step(batch, found.spans[column.name], first, count)
            if faulty >= 0:
                raise found.finder.bad_id(found.rows[faulty], column)
        if "rows" in self._include:
            batch["rows"] = found.rows[first : first + count].copy()
        if self._move is not None:
            for name, array in batch.items():
                batch[name] = self._move(array)
        return batch

    def _step(self, column: Column, text: Column) -> _Step:
        dtype = narrowest(column.size)
        match column.kind:
            case "tokens":
                return partial(self._tokens, column, dtype, self._front(text))
            case "characters":
                return partial(self._characters, column, text, dtype, self._front(text))
            case "tags":
                return partial(_tags, column, text, dtype, self._front(text))
            case "label":
                return partial(_label, column, dtype)
            case "labels":
                return partial(_multi_hot, column, dtype)

    def _front(self, text: Column) -> int:
        """Return how many tokens a row that is too long keeps from its start."""
        room = self.limit - text.head - text.tail
        if room < 0:
            raise InputError(
                f"max_length is {self.limit}, but every row of {text.name} keeps "
                f"{text.head + text.tail} start and end tokens. Give at least that."
            )
        return text.head + {"head": room, "tail": 0, "both": room - room // 2}[self._truncation]

    def _tokens(
        self,
        column: Column,
        dtype: Any,
        front: int,
        batch: Batch,
        spans: Array,
        first: int,
        count: int,
    ) -> int:
        width = min(max(filling.longest(spans, first, count), self.least_width), self.limit)
        prefix = column.name.removesuffix("input_ids")
        ids = batch[column.name] = np.empty((count, width), np.int64)
        mask = batch[prefix + "attention_mask"] = np.empty((count, width), np.int64)
        faulty = filling.fill_tokens(
            spans, first, dtype, column.size, front, column.pad_id, ids, mask
        )
        if self._ngrams or "lengths" in self._include:
            lengths = np.minimum(spans[first : first + count, LENGTH], width)
            if self._ngrams:
                ngrams = np.zeros((count, width, self._ngrams - 1), np.int64)
                fill_ngrams(ids, lengths, self._buckets, ngrams)
                batch[prefix + "ngram_ids"] = ngrams
            if "lengths" in self._include:
                batch[prefix + "lengths"] = lengths
        return faulty

    def _characters(
        self,
        column: Column,
        text: Column,
        dtype: Any,
        front: int,
        batch: Batch,
        spans: Array,
        first: int,
        count: int,
    ) -> int:
        width = batch[text.name].shape[1]
        depth = self._char_width or filling.longest_token(spans, first, count, front, width) or 1
        ids = batch[column.name] = np.full((count, width, depth), column.pad_id, np.int64)
        return filling.fill_characters(spans, first, dtype, column.size, front, ids)


def _tags(
    column: Column,
    text: Column,
    dtype: Any,
    front: int,
    batch: Batch,
    spans: Array,
    first: int,
    count: int,
) -> int:
    tags = batch[column.name] = np.full(batch[text.name].shape, NO_TAG, np.int64)
    return filling.fill_tags(spans, first, dtype, column.size, front, text.head, text.tail, tags)


def _label(column: Column, dtype: Any, batch: Batch, spans: Array, first: int, count: int) -> int:
    labels = batch[column.name] = np.empty(count, np.int64)
    return filling.fill_label(spans, first, dtype, column.size, labels)


def _multi_hot(
    column: Column, dtype: Any, batch: Batch, spans: Array, first: int, count: int
) -> int:
    labels = batch[column.name] = np.zeros((count, column.size), np.float32)
    return filling.fill_multi_hot(spans, first, dtype, column.size, labels)


def pad(batch: pa.RecordBatch, columns: Collection[Column], **options: Unpack[PadOptions]) -> Batch:
    """Pad all the rows of a valid record batch. Of `columns`, those that it has are used."""
    names = batch.schema.names
    present = tuple(column for column in columns if column.name in names)
    found = RowFinder(Shards(batch.schema, [batch]), present).find(np.arange(batch.num_rows))
    return Padder(present, **options)(found, 0, batch.num_rows)

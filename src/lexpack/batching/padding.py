"""Ragged rows to a batch of padded arrays."""

import operator
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypedDict, Unpack

import numpy as np
import pyarrow as pa

from lexpack.batching.finder import LENGTH, ColumnIds, Found, find_rows
from lexpack.batching.kernels import (
    MOST_BUCKETS,
    fill_characters,
    fill_multi_hot,
    fill_ngrams,
    fill_tags,
    fill_tokens,
    longest_token,
)
from lexpack.batching.order import Order
from lexpack.batching.pytorch import mover
from lexpack.errors import InputError, check_choice, check_whole
from lexpack.runtime.buffers import Ragged, narrowest
from lexpack.schema import Column

# What torch's and Hugging Face's losses ignore.
NO_TAG = -100
_INT64 = np.dtype(np.int64)

Batch = dict[str, Any]
# Each batch being made, with where its rows begin and end among those found. One stage for each
# column adds its arrays; the stages are generators, so what is the same for all is worked out once.
_Stream = Iterator[tuple[Batch, int, int]]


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
        self._include = (include,) if isinstance(include, str) else tuple(include or ())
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
        self._columns = sorted(columns, key=lambda column: column.kind != "tokens")
        self._texts = {each.name: each for each in columns if each.kind == "tokens"}
        self._fronts = {name: self._front(text) for name, text in self._texts.items()}

    def __call__(self, found: Found, bounds: Sequence[int]) -> Iterator[Batch]:
        """Yield a batch of new arrays for the found rows between each bound and the next."""
        stream: _Stream = (({}, first, last) for first, last in pairwise(bounds))
        for column in self._columns:
            match column.kind:
                case "tokens":
                    stream = self._tokens(stream, found, column, bounds)
                case "characters":
                    stream = self._characters(stream, found, column)
                case "tags":
                    stream = self._tags(stream, found, column)
                case "label":
                    stream = _label(stream, found, column)
                case "labels":
                    stream = _multi_hot(stream, found, column)
        move, has_rows = self._move, "rows" in self._include
        for batch, first, last in stream:
            if has_rows:
                batch["rows"] = found.rows[first:last].copy()
            if move is not None:
                for name, array in batch.items():
                    batch[name] = move(array)
            yield batch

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
        self, stream: _Stream, found: Found, column: Column, bounds: Sequence[int]
    ) -> _Stream:
        name, size, pad_id = column.name, column.size, column.pad_id
        spans, dtype, front = found.spans[name], narrowest(size), self._fronts[name]
        prefix, has_lengths = name.removesuffix("input_ids"), "lengths" in self._include
        mask_name = f"{prefix}attention_mask"
        widths = [self.least_width] * (len(bounds) - 1)
        if self.least_width < self.limit and len(spans):
            longest = np.maximum.reduceat(spans[:, LENGTH], bounds[:-1])
            widths = np.minimum(np.maximum(longest, 1), self.limit).tolist()
        for (batch, first, last), width in zip(stream, widths, strict=True):
            shape = (last - first, width)
            ids = batch[name] = np.empty(shape, _INT64)
            mask = batch[mask_name] = np.empty(shape, _INT64)
            if not fill_tokens(spans, first, dtype, size, front, pad_id, ids, mask):
                found.refuse(column)
            if self._ngrams or has_lengths:
                lengths = np.minimum(spans[first:last, LENGTH], width)
            if self._ngrams:
                ngrams = batch[f"{prefix}ngram_ids"] = np.zeros((*shape, self._ngrams - 1), _INT64)
                fill_ngrams(ids, lengths, self._buckets, np.empty(width, np.uint64), ngrams)
            if has_lengths:
                batch[f"{prefix}lengths"] = lengths
            yield batch, first, last

    def _characters(self, stream: _Stream, found: Found, column: Column) -> _Stream:
        text, dtype = self._texts[str(column.follows)], narrowest(column.size)
        spans, front = found.spans[column.name], self._fronts[text.name]
        for batch, first, last in stream:
            count, width = batch[text.name].shape
            depth = self._char_width or longest_token(spans, first, count, front, width)
            ids = batch[column.name] = np.full((count, width, depth or 1), column.pad_id, _INT64)
            if not fill_characters(spans, first, dtype, column.size, front, ids):
                found.refuse(column)
            yield batch, first, last

    def _tags(self, stream: _Stream, found: Found, column: Column) -> _Stream:
        text, dtype = self._texts[str(column.follows)], narrowest(column.size)
        spans, front = found.spans[column.name], self._fronts[text.name]
        for batch, first, last in stream:
            tags = batch[column.name] = np.full(batch[text.name].shape, NO_TAG, _INT64)
            if not fill_tags(spans, first, dtype, column.size, front, text.head, text.tail, tags):
                found.refuse(column)
            yield batch, first, last


def _label(stream: _Stream, found: Found, column: Column) -> _Stream:
    labels = found.spans[column.name]
    if labels.max(initial=-1) >= column.size:
        found.refuse(column)
    for batch, first, last in stream:
        batch[column.name] = labels[first:last].copy()
        yield batch, first, last


def _multi_hot(stream: _Stream, found: Found, column: Column) -> _Stream:
    spans, dtype = found.spans[column.name], narrowest(column.size)
    for batch, first, last in stream:
        labels = batch[column.name] = np.zeros((last - first, column.size), np.float32)
        if not fill_multi_hot(spans, first, dtype, column.size, labels):
            found.refuse(column)
        yield batch, first, last


def pad(batch: pa.RecordBatch, columns: Collection[Column], **options: Unpack[PadOptions]) -> Batch:
    """Pad all the rows of a valid record batch. Of `columns`, those that it has are used."""
    names = batch.schema.names
    column_ids = {
        each: ColumnIds.of(batch.column(each.name), each) for each in columns if each.name in names
    }
    return pad_columns(column_ids, batch.num_rows, **options)


def pad_columns(
    column_ids: Mapping[Column, ColumnIds], count: int, **options: Unpack[PadOptions]
) -> Batch:
    """Pad all `count` rows of some columns."""
    return next(
        Padder(tuple(column_ids), **options)(find_rows(column_ids, np.arange(count)), (0, count))
    )


def pad_by_length(
    ids: Ragged, column: Column, max_tokens: int, **options: Unpack[PadOptions]
) -> Iterator[Batch]:
    """Pad rows of tokens into batches of similar length. `include=["rows"]` says which is which."""
    column_ids = ColumnIds(ids.values.astype(narrowest(column.size)), ids.offsets.astype(np.int32))
    padder = Padder((column,), **options)
    widths = column_ids.lengths().clip(1, min(padder.limit, 2**31 - 1))
    order = Order(None, shuffle=False, bucket=True, max_tokens=max_tokens, drop_last=False)
    plan = order.plan(len(widths), lambda: widths, 0, 0)
    rows, bounds = plan.select(np.arange(len(plan)))
    return padder(find_rows({column: column_ids}, rows), bounds)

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
    NO_TAG,
    fill_characters,
    fill_multi_hot,
    fill_ngrams,
    fill_tags,
    fill_tokens,
    longest_token,
    shift_right,
)
from lexpack.batching.order import Order
from lexpack.batching.pairs import fill_pairs
from lexpack.batching.pytorch import mover
from lexpack.errors import InputError, check_choice, check_whole
from lexpack.runtime.buffers import Array, Ragged, narrowest
from lexpack.schema import Column

_INT64 = np.dtype(np.int64)
# How many halves of a truncated text come from its start.
_HALVES = {"head": 2, "tail": 0, "both": 1}

type Batch = dict[str, Any]
# Each batch being made, with where its rows begin and end among those found. One stage for each
# column adds its arrays; the stages are generators, so what is the same for all is worked out once.
type _Stream = Iterator[tuple[Batch, int, int]]


class PadOptions(TypedDict, total=False):
    """The options that shape a batch. `Corpus.batches` describes them."""

    max_length: int | None
    padding: str
    padding_side: str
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


def included(include: Collection[str], choices: Collection[str]) -> tuple[str, ...]:
    """Check the option `include`, which is one name or several."""
    names = (include,) if isinstance(include, str) else tuple(include or ())
    for name in names:
        check_choice("A name in include", name, choices)
    return names


class Padder:
    """Makes batches of some columns. The options are checked once, here.

    Attributes:
        settings: the options that decide the ids in a batch, as JSON values.
        limit: the most tokens that a row keeps.
        least_width: the width of a batch whose rows are empty.
        fronts: for each text, how many tokens a row that is too long keeps from its start.
    """

    def __init__(
        self,
        columns: tuple[Column, ...],
        *,
        max_length: int | None = None,
        padding: str = "longest",
        padding_side: str = "right",
        truncation: str = "head",
        char_width: int | None = None,
        ngrams: int | None = None,
        ngram_buckets: int = 2**18,
        include: Collection[str] = (),
        device: Any = None,
    ) -> None:
        check_choice("padding", padding, ("longest", "max_length"))
        check_choice("padding_side", padding_side, ("right", "left"))
        check_choice("truncation", truncation, _HALVES)
        check_whole("ngram_buckets", ngram_buckets, 2)
        if ngram_buckets > MOST_BUCKETS:
            raise InputError(f"ngram_buckets is {ngram_buckets}; give at most {MOST_BUCKETS}.")
        if padding == "max_length" and max_length is None:
            raise InputError("padding is 'max_length', so give max_length too.")
        self._include = included(include, ("lengths", "rows"))
        max_length = whole_or_none("max_length", max_length, 1)
        self.limit = max_length or sys.maxsize
        self.least_width = self.limit if padding == "max_length" else 1
        self._halves, self._pads_left = _HALVES[truncation], padding_side == "left"
        self._char_width = whole_or_none("char_width", char_width, 1)
        self._ngrams = whole_or_none("ngrams", ngrams, 2)
        self._buckets = int(ngram_buckets)
        self._move = None if device is None else mover(device)
        self.settings = {
            "max_length": max_length,
            "padding": padding,
            "padding_side": padding_side,
            "truncation": truncation,
            "char_width": self._char_width,
            "ngrams": self._ngrams,
            "ngram_buckets": self._buckets,
        }
        # Tokens go first: characters and tags take their width from them.
        self._columns = sorted(columns, key=lambda column: column.kind != "tokens")
        self._texts = {each.name: each for each in columns if each.kind == "tokens"}
        self._pairs = {each.follows: each for each in columns if each.kind == "pair"}
        self.fronts = {name: self._front(text) for name, text in self._texts.items()}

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
        if self._pads_left:
            stream = self._shifted(stream, found)
        move, has_rows = self._move and self.move, "rows" in self._include
        for batch, first, last in stream:
            if has_rows:
                batch["rows"] = found.rows[first:last].copy()
            if move is not None:
                move(batch)
            yield batch

    def move(self, batch: Batch) -> None:
        """Make each array of a batch a tensor, if a device was given."""
        if (move := self._move) is not None:
            for name, array in batch.items():
                batch[name] = move(array)

    def _front(self, text: Column) -> int:
        room = self.limit - text.fixed
        if room < 0:
            raise InputError(
                f"max_length is {self.limit}, but every row of {text.name} keeps "
                f"{text.fixed} start and end tokens. Give at least that."
            )
        return text.head + (room * self._halves + 1) // 2

    def _tokens(
        self, stream: _Stream, found: Found, column: Column, bounds: Sequence[int]
    ) -> _Stream:
        name, size, pad_id = column.name, column.size, column.pad_id
        spans, dtype, front = found.spans[name], narrowest(size), self.fronts[name]
        prefix, has_lengths = name.removesuffix("input_ids"), "lengths" in self._include
        mask_name, pair = f"{prefix}attention_mask", self._pairs.get(name)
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
            if pair is not None:
                batch[pair.name] = self._pair_types(found, column, pair, slice(first, last), ids)
            if self._ngrams or has_lengths:
                lengths = np.minimum(spans[first:last, LENGTH], width)
            if self._ngrams:
                ngrams = batch[f"{prefix}ngram_ids"] = np.zeros((*shape, self._ngrams - 1), _INT64)
                fill_ngrams(ids, lengths, self._buckets, np.empty(width, np.uint64), ngrams)
            if has_lengths:
                batch[f"{prefix}lengths"] = lengths
            yield batch, first, last

    def _pair_types(
        self, found: Found, text: Column, pair: Column, rows: slice, ids: Array
    ) -> Array:
        """Return a batch's token types, and truncate its `ids` again as pairs."""
        spans, firsts = found.spans[text.name][rows], found.spans[pair.name][rows]
        types, template = np.zeros_like(ids), np.array(pair.markers, _INT64)
        shape, dtype = (text.head, text.middle, text.tail), narrowest(text.size)
        if not fill_pairs(
            spans, firsts, dtype, text.size, shape, self._halves, template, ids, types
        ):
            found.refuse(text)
        return types

    def _shifted(self, stream: _Stream, found: Found) -> _Stream:
        """Move the padding to the left, in each array that has a place for each token."""
        texts = {column.name: column.follows for column in self._columns if column.follows}
        for name in self._texts:
            keys = ("input_ids", "attention_mask", *["ngram_ids"] * bool(self._ngrams))
            texts |= {name.removesuffix("input_ids") + key: name for key in keys}
        for batch, first, last in stream:
            for key, text in texts.items():
                count, width, *depth = batch[key].shape
                lengths = np.minimum(found.spans[text][first:last, LENGTH], width)
                shift_right(batch[key].reshape(count, -1), lengths, depth[0] if depth else 1)
            yield batch, first, last

    def _characters(self, stream: _Stream, found: Found, column: Column) -> _Stream:
        text, dtype = self._texts[str(column.follows)], narrowest(column.size)
        spans, front = found.spans[column.name], self.fronts[text.name]
        for batch, first, last in stream:
            count, width = batch[text.name].shape
            depth = self._char_width or longest_token(spans, first, count, front, width)
            ids = batch[column.name] = np.empty((count, width, depth or 1), _INT64)
            if not fill_characters(spans, first, dtype, column.size, front, column.pad_id, ids):
                found.refuse(column)
            yield batch, first, last

    def _tags(self, stream: _Stream, found: Found, column: Column) -> _Stream:
        text, dtype = self._texts[str(column.follows)], narrowest(column.size)
        spans, front = found.spans[column.name], self.fronts[text.name]
        for batch, first, last in stream:
            tags = batch[column.name] = np.full(batch[text.name].shape, NO_TAG, _INT64)
            if not fill_tags(spans, first, dtype, column.size, front, text.head, text.tail, tags):
                found.refuse(column)
            if column.pad_id:
                tags[tags == column.pad_id] = NO_TAG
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
    ids: Ragged,
    columns: Sequence[Column],
    max_tokens: int,
    firsts: Array | None = None,
    **options: Unpack[PadOptions],
) -> Iterator[Batch]:
    """Pad rows of tokens into batches of similar length. `include=["rows"]` says which is which.

    `ids` are those of the first of `columns`. For pairs, `firsts` are the second column.
    """
    text = ColumnIds(ids.values.astype(narrowest(columns[0].size)), ids.offsets.astype(np.int32))
    column_ids = {columns[0]: text}
    if firsts is not None:
        column_ids[columns[1]] = ColumnIds(firsts.astype(narrowest(columns[1].size)))
    padder = Padder(tuple(column_ids), **options)
    widths = text.lengths().clip(1, min(padder.limit, 2**31 - 1))
    order = Order(None, shuffle=False, bucket=True, max_tokens=max_tokens, drop_last=False)
    plan = order.plan(len(widths), lambda: widths, 0, 0)
    rows, bounds = plan.select(np.arange(len(plan)))
    return padder(find_rows(column_ids, rows), bounds)

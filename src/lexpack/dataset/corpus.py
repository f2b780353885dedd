"""One split of a dataset: its rows, one at a time, in blocks or in batches."""

from __future__ import annotations  # `inspect.signature` would look for names that are not loaded.

import operator
import pickle
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, Unpack, overload

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import ArrayLike

import lexpack
from lexpack.batching.batches import Batches
from lexpack.batching.finder import ColumnIds, RowFinder
from lexpack.batching.items import Item, Reader, columns_of_items, reader_of
from lexpack.batching.order import Order
from lexpack.batching.padding import Batch, PadOptions, pad_columns, whole_or_none
from lexpack.errors import InputError, check_choice, check_keys
from lexpack.runtime.buffers import Array, Ragged, number_array
from lexpack.schema import Column, schema_of
from lexpack.storage.manifest import json_checksum
from lexpack.storage.shards import Shards

if TYPE_CHECKING:
    from lexpack.dataset.encoder import Encoder
    from lexpack.dataset.originals import Originals
    from lexpack.vocab.vocabulary import Vocabulary

_TAKEN_SHARD_ROWS = 65_536


class Corpus(Sequence[Item]):
    """The encoded rows of one split, unpadded, in the order of their source.

    `corpus[i]` is a dict with a key for each column: an int64 array of ids, or an int for a single
    label. A stored corpus is memory-mapped, and pickles as its path and build identity.

    Attributes:
        name: the split's name.
        columns: what each row holds.
        vocab: what the ids stand for.
    """

    def __init__(
        self,
        name: str,
        shards: Shards,
        columns: tuple[Column, ...],
        vocab: Vocabulary,
        encoder: Callable[[], Encoder],
    ) -> None:
        self.name = name
        self.shards = shards
        self.columns = columns
        self.vocab = vocab
        self.originals: Originals | None = None  # Only a build for a model keeps them.
        self.extended: tuple[str, ...] = ()  # The namespaces that these rows added to.
        self.finder = RowFinder(shards, columns)
        self._encoder = encoder
        self._named = {column.name: column for column in columns}
        self._starts: list[int] = shards.starts.tolist()
        self._readers: dict[int, list[tuple[str, Reader]]] = {}

    @property
    def encoder(self) -> Encoder:
        """What gives new texts the same ids."""
        return self._encoder()

    @cached_property
    def identity(self) -> str:
        """A checksum of the rows. It comes from the manifest, or in memory from reading them."""
        if (stored := self.shards.stored) is not None:
            return json_checksum([stored.files[name].checksum for name in self.shards.names])
        digests = {name: [xxhash.xxh3_128() for _ in range(3)] for name in self._named}
        for shard in range(len(self.shards)):
            for name, column_ids in self.finder.column_ids(shard).items():
                digests[name][0].update(column_ids.ids.data)
                digests[name][1].update(column_ids.lengths().data)
                if column_ids.token_offsets is not None:
                    digests[name][2].update(np.diff(column_ids.token_offsets).data)
        return json_checksum(
            {name: [each.hexdigest() for each in digests[name]] for name in digests}
        )

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: SupportsIndex) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> Corpus: ...

    def __getitem__(self, index: SupportsIndex | slice) -> Item | Corpus:
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        row, size = operator.index(index), self._starts[-1]
        if not -size <= row < size:
            raise IndexError(f"There is no row {row} among the {size:,} of {self.name}.")
        row %= size
        shard = bisect_right(self._starts, row) - 1
        row -= self._starts[shard]
        item = {}
        for name, read in self._readers.get(shard) or self._open(shard):
            item[name] = read(row)
        return item

    def __repr__(self) -> str:
        stored = self.shards.stored
        place = "in memory" if stored is None else f"at {stored.root}"
        return f"<Corpus {self.name!r}: {len(self):,} rows of {', '.join(self._named)}, {place}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if (stored := self.shards.stored) is not None:
            return _reopen, (stored.root, stored.identity, self.name)
        encoder = self._encoder
        try:
            pickle.dumps(encoder)
        except AttributeError, TypeError, pickle.PicklingError:
            encoder = _lost_encoder  # Workers need the rows, not the lambda that tokenized them.
        return Corpus, (self.name, self.shards, self.columns, self.vocab, encoder)

    def blocks(self, column: str = "input_ids") -> Iterator[Ragged]:
        """Yield each shard's flat ids and offsets, read-only and without copying.

        The ids have the narrowest unsigned type that holds them; the offsets are int32, from 0.
        In a block of characters the offsets are those of tokens, not of rows.
        """
        lists = [each.name for each in self.columns if not each.is_scalar]
        check_choice("column", column, lists)
        return (self._checked(shard, column).ragged() for shard in range(len(self.shards)))

    def column(self, name: str) -> Array:
        """Return a column of single labels, as int64."""
        check_choice("column", name, [each.name for each in self.columns if each.kind == "label"])
        parts = [self._checked(shard, name).ids for shard in range(len(self.shards))]
        return np.concatenate([np.zeros(0, np.int64), *parts])

    def lengths(self, column: str = "input_ids") -> Array:
        """Return the number of tokens in each row, before truncation, as int64. It reads no ids."""
        check_choice("column", column, self._named)
        parts = [
            self.finder.column_ids(shard)[column].lengths() for shard in range(len(self.shards))
        ]
        return np.concatenate([np.zeros(0, np.int64), *parts])

    def take(self, rows: ArrayLike) -> Corpus:
        """Copy rows, given by position or by a boolean mask, into a corpus in memory."""
        chosen, size = np.asarray(rows), len(self)
        if chosen.dtype == bool and chosen.shape == (size,):
            chosen = np.flatnonzero(chosen)
        if chosen.ndim != 1 or (len(chosen) and chosen.dtype.kind not in "iu"):
            raise InputError(f"take needs a list of positions, or a mask of {size:,} booleans.")
        if len(chosen) and not -size <= int(chosen.min()) <= int(chosen.max()) < size:
            raise IndexError(f"Some of these rows are not among the {size:,} of {self.name}.")
        chosen = chosen.astype(np.int64) % max(size, 1)
        firsts = range(0, len(chosen), _TAKEN_SHARD_ROWS)
        taken = [self._gathered(chosen[first : first + _TAKEN_SHARD_ROWS]) for first in firsts]
        shards = Shards(self.shards.schema, taken)
        corpus = Corpus(self.name, shards, self.columns, self.vocab, self._encoder)
        corpus.originals = self.originals and self.originals.take(chosen)
        return corpus

    def tags_as_labels(self) -> Corpus:
        """Return these rows with `tags` called `labels`, as token-classification models expect.

        Any other `labels` are left out. No ids are copied.
        """
        check_choice("The column of tags", "tags", self._named)
        kept = [each for each in self.columns if each.name != "labels"]
        columns = tuple(replace(e, name="labels") if e.name == "tags" else e for e in kept)
        schema, names = schema_of(columns), [each.name for each in kept]
        batches = [pa.record_batch(e.select(names).columns, schema=schema) for e in self.shards]
        return Corpus(self.name, Shards(schema, batches), columns, self.vocab, self._encoder)

    def collate(self, rows: Sequence[Item], **options: Unpack[PadOptions]) -> Batch:
        """Pad a list of rows into torch tensors, for a `DataLoader` or Hugging Face's `Trainer`.

        It takes the options of `batches` that shape a batch, as in
        `functools.partial(corpus.collate, max_length=128)`. `device=None` gives NumPy arrays.
        """
        check_keys(options, PadOptions.__annotations__, "option", " for collate")
        if "rows" in options.get("include", ()):
            raise InputError("collate cannot include rows: it is not told their positions.")
        options.setdefault("device", "cpu")
        return pad_columns(columns_of_items(rows, self._named), len(rows), **options)

    def batches(
        self,
        batch_size: int | None,
        *,
        max_length: int | None = None,
        padding: str = "longest",
        padding_side: str = "right",
        truncation: str = "head",
        shuffle: bool = False,
        seed: int | None = None,
        bucket: bool = False,
        max_tokens: int | None = None,
        pack: bool = False,
        drop_last: bool = False,
        char_width: int | None = None,
        ngrams: int | None = None,
        ngram_buckets: int = 2**18,
        include: Collection[str] = (),
        device: Any = None,
        rank: int = 0,
        world_size: int = 1,
    ) -> Batches:
        """Return the corpus as padded batches: dicts of arrays that own their memory.

        Each loop over the result is an epoch, with every row once. An epoch takes about 16 bytes
        of memory a row at most, and reads ids only as their batch is made.

        Args:
            batch_size: the most rows in a batch. It may be None where `max_tokens` is given.
            max_length: the most tokens in a row, start and end tokens included.
            padding: pad to the batch's `"longest"` row, or always to `"max_length"`.
            padding_side: put padding on the `"right"`, or on the `"left"` as generation needs.
            truncation: keep the `"head"`, the `"tail"` or `"both"` ends of a longer row. Of a pair
                of texts, the longer one is truncated first.
            shuffle: give each epoch a new order, over the whole corpus.
            seed: with the epoch, fixes that order. None draws from NumPy's global generator.
            bucket: put rows of like length together, so that there is less padding.
            max_tokens: the most cells in `input_ids`, padding included. A longer row goes alone.
            pack: put whole rows end to end, up to `max_tokens` and without padding, as
                `input_ids` and `position_ids` of shape [1, tokens]. A longer row is split.
            drop_last: leave out the rows that do not fill a last batch.
            char_width: truncate or pad each token's `char_ids` to this, not to the longest token.
            ngrams: add `ngram_ids`, the hashed 2- to N-grams that end at each position.
            ngram_buckets: n-gram ids are below this, and 0 means none.
            include: add `"lengths"`, and `"rows"` (positions in the corpus). With `pack`, also a
                language model's `"labels"`, `"cu_seq_lens"` and `"seq_idx"`.
            device: give torch tensors on this device, and not NumPy arrays.
            rank: which of the processes that share each epoch this is.
            world_size: how many they are. When shuffling, all take as many steps.
        """
        order = Order(
            batch_size=whole_or_none("batch_size", batch_size, 1),
            shuffle=bool(shuffle),
            bucket=bool(bucket),
            max_tokens=whole_or_none("max_tokens", max_tokens, 1),
            drop_last=bool(drop_last),
            pack=bool(pack),
        )
        options = PadOptions(
            max_length=max_length,
            padding=padding,
            padding_side=padding_side,
            truncation=truncation,
            char_width=char_width,
            ngrams=ngrams,
            ngram_buckets=ngram_buckets,
            include=include,
            device=device,
        )
        return Batches(self, order, options, seed=seed, rank=rank, world_size=world_size)

    def bow(self, column: str = "input_ids") -> lexpack.BowCorpus:
        """Count each row's tokens. Padding and unknown tokens are left out."""
        check_choice(
            "column", column, [each.name for each in self.columns if each.kind == "tokens"]
        )
        text = self._named[column]
        return lexpack.BowCorpus.from_ids(
            self.blocks(column),
            self.vocab[text.namespace],
            text.markers,
            extended=text.namespace in self.extended,
        )

    def _checked(self, shard: int, name: str) -> ColumnIds:
        self.finder.check_ids(shard, self._named[name])
        return self.finder.column_ids(shard)[name]

    def _open(self, shard: int) -> list[tuple[str, Reader]]:
        """Check all of a shard's ids, so that reading a row need not."""
        checked = {name: self._checked(shard, name) for name in self._named}
        self._readers[shard] = [
            (name, reader_of(checked, column, self._named[column.follows or name]))
            for name, column in self._named.items()
        ]
        return self._readers[shard]

    def _gathered(self, rows: Array) -> pa.RecordBatch:
        parts, order = [], []
        for shard, places, local in self.shards.locate(rows):
            if shard not in self._readers:
                self._open(shard)
            parts.append(self.shards[shard].take(number_array(local)))
            order.append(places)
        return pa.concat_batches(parts).take(number_array(np.concatenate(order).argsort()))


def _lost_encoder() -> NoReturn:
    raise InputError(
        "This corpus was pickled without its encoder, whose tokenizer cannot be pickled. "
        "Build with a function that is defined at the top level of a module."
    )


def _reopen(root: Path, identity: str, name: str) -> Corpus:
    corpus: Corpus | None = lexpack.load(root).get(name)
    if corpus is None or corpus.shards.stored is None or corpus.shards.stored.identity != identity:
        raise InputError(
            f"{root} now holds another build than the one that this corpus was pickled from. "
            "Open it again with lexpack.load, or restore that build."
        )
    return corpus

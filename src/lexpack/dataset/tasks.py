"""The two tasks that workers run: scanning blocks, and writing a shard.

Either may be run again at any time, even after its result was used. So each run writes files under
new names, and deletes nothing.
"""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.encoding.columns import Numbering, finish, scan
from lexpack.encoding.fields import Field
from lexpack.encoding.interned import Interned, count_rows, count_types, first_positions
from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, Ragged, string_array, string_bytes, strings_of
from lexpack.schema import Column, schema_of
from lexpack.sources.source import Block, Origin
from lexpack.storage.manifest import FileEntry
from lexpack.storage.paths import Location
from lexpack.storage.shards import write_shard
from lexpack.storage.spill import Spill

# A task sends back this much of its blocks' distinct strings. The others wait in its folder.
SENT_BYTES = 2**24


class Held:
    """Arrays that wait for the second pass: in memory or, given a folder, in a new file there."""

    def __init__(self, arrays: Sequence[Array], folder: Location | None) -> None:
        self._spill = Spill(arrays, folder) if folder else None
        self._arrays = () if folder else arrays

    def get(self) -> Sequence[Array]:
        return self._spill.arrays() if self._spill else self._arrays

    def discard(self) -> None:
        self._arrays = ()
        if self._spill:
            self._spill.discard()


class TypeCounts(NamedTuple):
    """One column's distinct strings in one block, with those of their counts that are needed.

    Attributes:
        counts: how often each occurs. None for tokens of a split that is not counted.
        row_counts: how many rows hold each. None unless a vocabulary rule needs that.
        first_rows: for labels, the first row that has each, so that an error can name it.
    """

    types: pa.Array
    counts: Array | None = None
    row_counts: Array | None = None
    first_rows: Array | None = None


class _HeldCounts:
    """A column's `TypeCounts`, waiting in a folder."""

    def __init__(self, counts: TypeCounts, folder: Location) -> None:
        numbers = {k: v for k, v in counts._asdict().items() if isinstance(v, np.ndarray)}
        self._names = list(numbers)
        self._spill = Spill([*string_bytes(counts.types), *numbers.values()], folder)

    def take(self) -> TypeCounts:
        data, offsets, *numbers = self._spill.arrays()
        self._spill.discard()
        named = dict(zip(self._names, numbers, strict=True))
        return TypeCounts(string_array(data, offsets), **named)


class Scanned(NamedTuple):
    """What scanning a block sends back. `provisional` has ids, then offsets, for each column."""

    size: int
    rows: int
    skipped: int
    origin: Origin
    columns: dict[str, TypeCounts]
    provisional: Held
    texts: pa.Array | None
    held_columns: Mapping[str, _HeldCounts]

    def with_all_columns(self) -> "Scanned":
        """Read the counts that wait in a folder. It can be called only once."""
        taken = {name: each.take() for name, each in self.held_columns.items()}
        return self._replace(columns=self.columns | taken, held_columns={})


class ScanJob(NamedTuple):
    """Blocks for one worker. The ids of all but the first `room` bytes wait in any `folder`."""

    blocks: Callable[[], Iterable[Block]]
    folder: Location | None
    room: int


@dataclass(frozen=True)
class ScanTask:
    """Scans the blocks of one split.

    Attributes:
        is_counted: whether this split's tokens are counted.
        by_row: the namespaces whose rules need to know how many rows hold each token.
        keeps_ids: whether the rows' ids are wanted, and not only the counts.
        keeps_texts: whether the first text field is sent back too.
    """

    fields: Mapping[str, Field]
    columns: Mapping[str, tuple[Column, ...]]
    is_counted: bool
    by_row: frozenset[str]
    keeps_ids: bool
    keeps_texts: bool

    def __call__(self, job: ScanJob) -> list[Scanned]:
        results, room, sent = list[Scanned](), job.room, 0
        for block in job.blocks():
            room -= block.size
            scanned = self._scan(block, job.folder if room < 0 else None)
            if job.folder and sent > SENT_BYTES:
                scanned = self._with_tokens_held(scanned, job.folder)
            sent += sum(each.types.nbytes for each in scanned.columns.values())
            results.append(scanned)
        return results

    def _with_tokens_held(self, scanned: Scanned, folder: Location) -> Scanned:
        names = [e.name for group in self.columns.values() for e in group if e.kind == "tokens"]
        held = {name: _HeldCounts(scanned.columns[name], folder) for name in names}
        emptied = dict.fromkeys(names, TypeCounts(strings_of([])))  # The columns keep their order.
        return scanned._replace(columns=scanned.columns | emptied, held_columns=held)

    def _scan(self, block: Block, spill: Location | None) -> Scanned:
        rows = block.read()
        pieces: dict[str, Interned] = {}
        counts, waiting = {}, list[Array]()
        for name, columns in self.columns.items():
            for column, each in zip(
                columns, scan(self.fields[name], rows.columns[name]), strict=True
            ):
                if column.kind == "tags" and column.follows:
                    _check_aligned(each, pieces[column.follows], rows.origin)
                pieces[column.name] = each
                counts[column.name] = self._count(column, each, pieces)
                # A single label's offsets only count the rows.
                waiting += (
                    each.ids,
                    each.offsets[: 0 if column.kind == "label" else None].astype(np.int32),
                )
        held = Held(waiting if self.keeps_ids else (), spill)
        size = len(pieces["input_ids"].offsets) - 1
        texts = rows.columns[next(iter(self.columns))] if self.keeps_texts else None
        return Scanned(block.size, size, rows.skipped, rows.origin, counts, held, texts, {})

    def _count(
        self, column: Column, pieces: Interned, others: Mapping[str, Interned]
    ) -> TypeCounts:
        if column.kind not in ("tokens", "characters"):
            first_rows = np.searchsorted(pieces.offsets, first_positions(pieces.ids), "right") - 1
            return TypeCounts(pieces.types, count_types(pieces), first_rows=first_rows)
        if not self.is_counted:
            return TypeCounts(pieces.types)
        if column.namespace not in self.by_row:
            return TypeCounts(pieces.types, count_types(pieces))
        if column.follows:
            pieces = pieces._replace(offsets=pieces.offsets[others[column.follows].offsets])
        return TypeCounts(pieces.types, count_types(pieces), count_rows(pieces))


def _check_aligned(tags: Interned, tokens: Interned, origin: Origin) -> None:
    tag_counts, token_counts = np.diff(tags.offsets), np.diff(tokens.offsets)
    for row in np.flatnonzero(tag_counts != token_counts)[:1].tolist():
        raise InputError(
            f"{origin.locate(row)}: there are {tag_counts[row]} tags for {token_counts[row]} "
            "tokens. Give one tag a token; tokenizer='word' splits text only at its spaces."
        )


@dataclass(frozen=True)
class ShardJob:
    """Blocks that make one shard, each with the numbering of each column's types in it."""

    columns: tuple[Column, ...]
    blocks: Sequence[tuple[Held, Sequence[Numbering]]]
    folder: Location | None


def make_shard(job: ShardJob) -> "FileEntry | pa.RecordBatch":
    """Give blocks their final ids, and write them into the job's folder or return them."""
    parts = []
    for held, numberings in job.blocks:
        arrays = iter(held.get())
        provisional = {column.name: Ragged(next(arrays), next(arrays)) for column in job.columns}
        pairs = zip(job.columns, numberings, strict=True)
        parts.append([finish(column, provisional, numbering) for column, numbering in pairs])
    joined = [pa.concat_arrays(chunks) for chunks in zip(*parts, strict=True)]
    del parts
    batch = pa.RecordBatch.from_arrays(joined, schema=schema_of(job.columns))
    return write_shard(job.folder, secrets.token_hex(8), batch) if job.folder else batch

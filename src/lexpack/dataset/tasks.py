"""The two tasks that workers run: scanning blocks, and writing a shard.

Either may be run again at any time, even after its result was used. So each run writes files under
new names, and deletes nothing.
"""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from lexpack.encoding.columns import Numbering, finish, scan
from lexpack.encoding.fields import Field, Tags, Text, tagged_text
from lexpack.encoding.interned import Interned, count_ids, count_rows, count_types, first_positions
from lexpack.encoding.sequences import texts_of
from lexpack.encoding.tags import lined_up, with_span_tags
from lexpack.runtime.buffers import Array, Ragged, string_array, string_bytes, strings_of
from lexpack.schema import Column, schema_of
from lexpack.sources.source import Block, Origin, Rows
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
        types: None for a pretrained tokenizer, whose whole vocabulary `counts` is then about.
        counts: how often each occurs. None for tokens of a split that is not counted.
        row_counts: how many rows hold each. None unless a vocabulary rule needs that.
        first_rows: for labels, the first row that has each, so that an error can name it.
    """

    types: pa.Array
    counts: Array | None = None
    row_counts: Array | None = None
    first_rows: Array | None = None

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self if each is not None)


class _HeldCounts:
    """A column's `TypeCounts`, waiting in a folder."""

    def __init__(self, counts: TypeCounts, folder: Location) -> None:
        numbers = {k: v for k, v in counts._asdict().items() if isinstance(v, np.ndarray)}
        self._names, self._has_types = list(numbers), counts.types is not None
        types = counts.types if self._has_types else strings_of([])
        self._spill = Spill([*string_bytes(types), *numbers.values()], folder)

    def take(self) -> TypeCounts:
        data, offsets, *numbers = self._spill.arrays()
        self._spill.discard()
        named = dict(zip(self._names, numbers, strict=True))
        return TypeCounts(string_array(data, offsets) if self._has_types else None, **named)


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

    def with_all_columns(self) -> Scanned:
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
    skips_bad_rows: bool

    def __call__(self, job: ScanJob) -> list[Scanned]:
        results, room, sent = list[Scanned](), job.room, 0
        for block in job.blocks():
            room -= block.size
            scanned = self._scan(block, job.folder if room < 0 else None)
            if job.folder and sent > SENT_BYTES:
                scanned = self._with_tokens_held(scanned, job.folder)
            sent += sum(each.nbytes for each in scanned.columns.values())
            results.append(scanned)
        return results

    def _with_tokens_held(self, scanned: Scanned, folder: Location) -> Scanned:
        names = [e.name for group in self.columns.values() for e in group if e.kind == "tokens"]
        held = {name: _HeldCounts(scanned.columns[name], folder) for name in names}
        emptied = dict.fromkeys(names, TypeCounts(strings_of([])))  # The columns keep their order.
        return scanned._replace(columns=scanned.columns | emptied, held_columns=held)

    def _scan(self, block: Block, spill: Location | None) -> Scanned:
        rows = with_span_tags(block.read(), self.fields, skips_bad_rows=self.skips_bad_rows)
        pieces: dict[str, Interned] = {}
        counts, waiting = {}, list[Array]()
        for name, columns in self.columns.items():
            field = self.fields[name]
            scanned = scan(field, self._strings(name, rows))
            for column, each in zip(columns, scanned, strict=True):
                pieces[column.name] = each
                counts[column.name] = self._count(column, each, pieces)
                if isinstance(field, Tags):
                    text = tagged_text(field, self.fields)
                    tokens = np.diff(pieces[str(column.follows)].offsets)
                    if pieces[str(column.follows)].types is None:
                        tokens -= column.head + column.tail
                    each = lined_up(each, cast(Text, self.fields[text]), rows, text, tokens)
                # The offsets of one number a row only count the rows.
                waiting += (
                    each.ids,
                    each.offsets[: 0 if column.is_scalar else None].astype(np.int32),
                )
        held = Held(waiting if self.keeps_ids else (), spill)
        size = len(pieces["input_ids"].offsets) - 1
        texts = self._strings(next(iter(self.columns)), rows) if self.keeps_texts else None
        return Scanned(block.size, size, rows.skipped, rows.origin, counts, held, texts, {})

    def _strings(self, name: str, rows: Rows) -> pa.Array:
        field = self.fields[name]
        return (
            texts_of(name, field, rows.columns) if isinstance(field, Text) else rows.columns[name]
        )

    def _count(
        self, column: Column, pieces: Interned, others: Mapping[str, Interned]
    ) -> TypeCounts:
        if pieces.types is None:
            is_needed = self.is_counted and column.kind == "tokens"
            return TypeCounts(None, _uses(column, pieces) if is_needed else None)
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


def _uses(column: Column, rows: Interned) -> Array:
    """Count the tokens of a pretrained column, apart from those that every row is given."""
    counts = count_ids(rows.ids, column.size)
    np.subtract.at(counts, list(column.markers), len(rows.offsets) - 1)
    return counts


@dataclass(frozen=True)
class ShardJob:
    """Blocks that make one shard, each with the numbering of each column's types in it."""

    columns: tuple[Column, ...]
    blocks: Sequence[tuple[Held, Sequence[Numbering | None]]]
    folder: Location | None


def make_shard(job: ShardJob) -> FileEntry | pa.RecordBatch:
    """Give blocks their final ids, and write them into the job's folder or return them."""
    parts = []
    for held, numberings in job.blocks:
        arrays = iter(held.get())
        provisional = {column.name: Ragged(next(arrays), next(arrays)) for column in job.columns}
        pairs = zip(job.columns, numberings, strict=True)
        parts.append([finish(column, provisional, numbering) for column, numbering in pairs])
    joined = parts[0] if len(parts) == 1 else list(map(pa.concat_arrays, zip(*parts, strict=True)))
    del parts
    batch = pa.RecordBatch.from_arrays(joined, schema=schema_of(job.columns))
    return write_shard(job.folder, secrets.token_hex(8), batch) if job.folder else batch

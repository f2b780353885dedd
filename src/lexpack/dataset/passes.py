"""The two passes of a build: scan and count every block, then number and store it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from lexpack.dataset.encoder import Encoder
from lexpack.dataset.originals import Originals
from lexpack.dataset.recipe import Recipe
from lexpack.dataset.tallies import Tallies
from lexpack.dataset.tasks import Held, ScanJob, Scanned, ScanTask, ShardJob, make_shard
from lexpack.dataset.workers import Workers
from lexpack.errors import InputError
from lexpack.runtime.progress import log, track
from lexpack.schema import Column
from lexpack.sources.source import Block, Split
from lexpack.storage.drafts import Draft
from lexpack.storage.manifest import FileEntry

# The provisional ids of this much text wait in memory; the rest wait in the draft's folder.
HELD_BYTES = 2**27
LEAST_SHARD_BYTES, _MOST_SHARD_BYTES = 2**22, 2**28
_MOST_BLOCKS_A_JOB = 32
# Unpacking is a few times as fast as scanning, so more workers than this would wait for the caller.
_WORKERS_THAT_ONE_READER_FEEDS = 8

type ShardsBySplit = dict[str, tuple[tuple[Column, ...], list[Any]]]
"""Each split's columns and shards. A shard is a file's entry or, in memory, a record batch."""


class _Waiting(NamedTuple):
    """A scanned block: its provisional ids, and each type's index in its column's numbering."""

    size: int
    provisional: Held
    indexes: Held


class Passes:
    """One build. Making it runs the first pass, which settles the vocabulary.

    Args:
        recipe: what to build.
        workers: where tasks run.
        draft: takes the shards, and ids that wait for them. With None, all stays in memory.
        keep_rows: False if only the vocabulary is wanted.
        keep_texts: fill `originals` with each split's blocks of texts.
    """

    def __init__(
        self,
        recipe: Recipe,
        workers: Workers,
        draft: Draft | None,
        *,
        keep_rows: bool = True,
        keep_texts: bool = False,
    ) -> None:
        self._keep_rows, self._keep_texts = keep_rows, keep_texts
        self.originals: dict[str, list[Originals]] = {name: [] for name in recipe.source.splits}
        self._recipe, self._workers, self._draft = recipe, workers, draft
        # Asking for the shared folder also shows, before any work, that the output can be written.
        shared = draft.shared_scratch() if draft else None
        self._own_scratch = draft.scratch if draft else None
        self._scratch = self._own_scratch if workers.share_memory else shared
        # Holding a small share of a large source would save little time.
        sizes = (split.size or 0 for split in recipe.source.splits.values())
        self._room = HELD_BYTES if max(sizes) <= 4 * HELD_BYTES else 0
        self._waiting: dict[str, list[_Waiting]] = {name: [] for name in recipe.source.splits}
        tallies = Tallies(recipe)
        with recipe.source.snapshot.unchanged():
            for name in sorted(self._waiting, key=lambda name: name not in recipe.counted):
                self._scan(name, tallies)
            vocab, self._numberings = tallies.settle()
        self.encoder = Encoder(recipe.fields, vocab, reading=tallies.reading)

    def _columns(self, split: str) -> tuple[Column, ...]:
        """Return the columns that a split has."""
        names = {column.name for columns in self._planned(split).values() for column in columns}
        return tuple(column for column in self.encoder.columns if column.name in names)

    def make_shards(self) -> ShardsBySplit:
        """Run the second pass."""
        total = sum(block.size for blocks in self._waiting.values() for block in blocks)
        # Each worker holds a shard twice, so shards grow slowly: 12 MB for 200 MB, 26 MB for 2 GB.
        size = min(max(round(math.cbrt(total * 2**43)), LEAST_SHARD_BYTES), _MOST_SHARD_BYTES)
        if self._draft is None:
            size = 0  # In memory, joining blocks would only copy them.
        groups = [
            (split, number, blocks)
            for split, waiting in self._waiting.items()
            for number, blocks in enumerate(_grouped(waiting, size))
        ]
        shards: dict[str, list[Any]] = {split: [] for split in self._waiting}
        jobs = (self._job(split, blocks) for split, _, blocks in groups)
        with track("Writing", total) as advance, self._workers.map(make_shard, jobs) as results:
            for (split, number, blocks), shard in zip(groups, results, strict=True):
                if self._draft and self._scratch and isinstance(shard, FileEntry):
                    shard = self._draft.adopt(shard, self._scratch, f"{split}-{number:05}.arrow")
                shards[split].append(shard)
                for block in blocks:
                    block.provisional.discard()
                    block.indexes.discard()
                    advance(block.size)
        return {split: (self._columns(split), each) for split, each in shards.items()}

    def _planned(self, split: str) -> Mapping[str, tuple[Column, ...]]:
        names = self._recipe.source.splits[split].names
        return {name: columns for name, columns in self._recipe.columns.items() if name in names}

    def _scan(self, name: str, tallies: Tallies) -> None:
        recipe, split = self._recipe, self._recipe.source.splits[name]
        by_row = frozenset(
            key for key, rules in recipe.rules.items() if rules.needs_document_counts
        )
        is_counted = name in recipe.counted
        scanner = ScanTask(
            recipe.fields,
            self._planned(name),
            is_counted,
            by_row,
            self._keep_rows,
            self._keep_texts,
            bool(recipe.source.reading.get("skip_bad_rows")),
        )
        rows = skipped = 0
        with (
            track(f"Reading {name}", split.size) as advance,
            self._workers.map(scanner, self._scan_jobs(split)) as results,
        ):
            for block in map(Scanned.with_all_columns, chain.from_iterable(results)):
                folder = None if self._has_room else self._own_scratch
                indexes = Held(tallies.add(block, name), folder)
                if block.rows and self._keep_rows:
                    self._waiting[name].append(_Waiting(block.size, block.provisional, indexes))
                if block.texts is not None:
                    self.originals[name].append(Originals(block.texts, block.origin))
                rows, skipped = rows + block.rows, skipped + block.skipped
                advance(block.size)
        if skipped:
            log.warning("Skipped %d bad row%s of %s.", skipped, "s" * (skipped > 1), name)
        if not rows and name == "train":
            raise InputError("The training split has no rows.")

    def _scan_jobs(self, split: Split) -> Iterator[ScanJob]:
        """Give a worker a whole stream, unless the others would then wait for it.

        Otherwise the stream is divided here, and each block is a job.
        """
        size = self._workers.block_bytes(split.size)
        streams = list(split.streams(size))
        total = split.size or sum(each.size or 0 for each in streams)
        most = max(size, 1.5 * total / min(self._workers.count, _WORKERS_THAT_ONE_READER_FEEDS))
        # A thread cannot be interrupted in a job, and without a folder all its counts are held.
        if self._workers.share_memory or not self._scratch:
            most = min(most, _MOST_BLOCKS_A_JOB * size)
        for stream in streams:
            if stream.size is not None and stream.size <= most:
                yield self._scan_job(stream.blocks, stream.size)
            else:
                yield from (self._scan_job(partial(list, [e]), e.size) for e in stream.blocks())

    def _scan_job(self, blocks: Callable[[], Iterable[Block]], size: int) -> ScanJob:
        self._room -= size
        return ScanJob(blocks, self._scratch, size if self._has_room else 0)

    @property
    def _has_room(self) -> bool:
        return self._workers.share_memory and self._room >= 0

    def _job(self, split: str, blocks: Sequence[_Waiting]) -> ShardJob:
        columns = self._columns(split)
        numberings = [self._numberings.get(column.name) for column in columns]
        parts = []
        for block in blocks:
            pairs = zip(numberings, block.indexes.get(), strict=True)
            local = [each and each._replace(table=each.table.take(types)) for each, types in pairs]
            parts.append((block.provisional, local))
        return ShardJob(columns, parts, self._scratch)


def _grouped(blocks: Sequence[_Waiting], size: int) -> Iterator[list[_Waiting]]:
    group, held = [], 0
    for block in blocks:
        group.append(block)
        held += block.size
        if held >= size:
            yield group
            group, held = [], 0
    if group:
        yield group

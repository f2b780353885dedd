"""Epochs of batches, on any number of ranks and workers, that can be resumed."""

import itertools
import operator
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np

from lexpack.batching.finder import RowFinder
from lexpack.batching.order import GAMMA, Epoch, Order
from lexpack.batching.packing import Packer
from lexpack.batching.padding import Batch, Padder, PadOptions
from lexpack.batching.pytorch import Position, loader_worker, register_as_iterable_dataset
from lexpack.errors import InputError, check_whole, quote
from lexpack.runtime.buffers import Array
from lexpack.schema import Column

# Rows are looked up about this many at a time, which spreads the cost of a call over many batches.
_ROWS_AT_ONCE = 16_384
_STATE_VERSION = 1
# What a state means where it lacks these, as one saved by an earlier lexpack does.
_OPTIONAL_SETTINGS = {"pack": False, "padding_side": "right"}
_draws: dict[int, Iterator[int]] = defaultdict(itertools.count)


class RowSource(Protocol):
    """What `Batches` needs of a corpus."""

    columns: tuple[Column, ...]
    finder: RowFinder

    @property
    def identity(self) -> str: ...

    def __len__(self) -> int: ...


def _below(name: str, value: Any, limit: int) -> int:
    check_whole(name, value, 0)
    if value >= limit:
        raise InputError(f"{name} is {quote(value)}; give a number below {limit}.")
    return operator.index(value)


def _drawn_seed(rows: int) -> int:
    worker = loader_worker()
    if worker is None:
        return int(np.random.randint(2**63, dtype=np.int64))
    # Each worker has its own global generator, but all must draw the same order. A persistent
    # worker keeps its seed from epoch to epoch, so its draws are counted. There is a count for each
    # size of corpus, because in an abandoned epoch only some workers may reach a second corpus.
    return int(worker.seed - worker.id + next(_draws[rows]) * int(GAMMA)) % 2**64


class Batches:
    """The batches of a corpus, one epoch a loop. `Corpus.batches` makes one.

    A finished loop moves to the next epoch; an abandoned one changes nothing, so the next loop
    begins where that one did. It can be the dataset of a `DataLoader` with `batch_size=None`.
    """

    def __init__(
        self,
        corpus: RowSource,
        order: Order,
        options: PadOptions,
        *,
        seed: int | None,
        rank: int,
        world_size: int,
    ) -> None:
        check_whole("world_size", world_size, 1)
        if seed is None and order.shuffle and world_size > 1:
            raise InputError("Shuffling on several ranks needs a seed; give them all the same one.")
        self._corpus, self._order, self._options = corpus, order, options
        self._maker = self._new_maker()
        self._rank, self._world_size = _below("rank", rank, world_size), int(world_size)
        self._planned: dict[tuple[int, int], Epoch] = {}
        self._position = Position()
        register_as_iterable_dataset(Batches)
        if seed is not None:
            self._position.record.seed = _below("seed", seed, 2**64)
        elif order.shuffle:
            self._position.record.seed = _drawn_seed(len(corpus))

    @property
    def seed(self) -> int:
        """The seed that was given, drawn or loaded."""
        return int(self._position.record.seed)

    @property
    def epoch(self) -> int:
        """The epoch of the current or next loop, from 0."""
        return int(self._position.record.epoch)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next loop's epoch. Naming the present one keeps a loaded position."""
        epoch = _below("epoch", epoch, 2**62)
        self._position.seek(epoch, self._position.record.start if epoch == self.epoch else 0)

    def __len__(self) -> int:
        """The number of batches that this rank takes in the whole of the present epoch."""
        return len(self._steps(0, self._total(self.epoch)))

    def __iter__(self) -> Iterator[Batch]:
        # Not a generator: a worker must learn its epoch now, before another can finish it.
        worker = loader_worker()
        return self._loop(worker, *self._position.begin(worker))

    def state_dict(self, *, steps: int | None = None) -> dict[str, Any]:
        """Return the position after the latest batch, as a few JSON values.

        Ranks that have taken as many steps have the same state.

        Args:
            steps: how many batches of the latest loop have been used. Give it where something
                reads ahead, as a DataLoader's workers do.
        """
        record = self._position.record
        epoch, cursor = record.epoch, record.cursor
        if steps is not None:
            epoch = record.loop_epoch
            taken = _below("steps", steps, sys.maxsize) * self._world_size
            cursor = min(record.loop_start + taken, self._total(epoch))
        elif record.by_workers:
            raise InputError(
                "A DataLoader's workers read ahead, so say how many batches this loop has used: "
                "state_dict(steps=...). Between loops, call set_epoch first."
            )
        return {"seed": record.seed, "epoch": epoch, "cursor": cursor, **self._settings()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop take the rest of a saved epoch, under its seed.

        The ranks, `device` and `include` may differ. Another corpus or setting is refused.
        """
        settings = self._settings()
        needed = {"seed", "epoch", "cursor", *settings} - _OPTIONAL_SETTINGS.keys()
        if not isinstance(state, Mapping) or not needed <= state.keys():
            raise InputError(f"{quote(state)} is not the state_dict of a lexpack Batches.")
        state = {**_OPTIONAL_SETTINGS, **state}
        if state["corpus"] != settings["corpus"]:
            raise InputError("This state is from another corpus, or another build of this one.")
        changes = [
            f"{name} was {quote(state[name])} and is now {quote(value)}"
            for name, value in settings.items()
            if state[name] != value
        ]
        if changes:
            raise InputError(f"This state is from other settings: {'; '.join(changes)}.")
        seed, epoch = _below("seed", state["seed"], 2**64), _below("epoch", state["epoch"], 2**62)
        cursor = _below("cursor", state["cursor"], self._total(epoch, seed) + 1)
        self._position.record.seed = seed
        self._position.seek(epoch, cursor)

    def __repr__(self) -> str:
        ranks = f", rank {self._rank} of {self._world_size}" if self._world_size > 1 else ""
        return f"<Batches: {len(self):,} in epoch {self.epoch}{ranks}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_maker": None, "_planned": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        register_as_iterable_dataset(Batches)
        self._maker = self._new_maker()

    def _new_maker(self) -> Padder | Packer:
        if self._order.pack and self._order.max_tokens:
            return Packer(self._corpus.columns, self._order.max_tokens, **self._options)
        return Padder(self._corpus.columns, **self._options)

    def _settings(self) -> dict[str, Any]:
        origin = {"version": _STATE_VERSION, "corpus": self._corpus.identity}
        return {**origin, **asdict(self._order), **self._maker.settings}

    def _widths(self) -> Array:
        """Return each row's width when padded alone; of several texts, the widest counts."""
        finder, starts = self._corpus.finder, self._corpus.finder.shards.starts
        least, texts = 0, finder.columns[:1]
        if isinstance(self._maker, Padder):
            least = self._maker.least_width
            texts = tuple(column for column in finder.columns if column.kind == "tokens")
        widths = np.full(len(self._corpus), min(least, 2**31 - 1), np.int32)
        for shard in range(len(finder.shards)):
            part = widths[starts[shard] : starts[shard + 1]]
            for column in texts:
                np.maximum(part, finder.column_ids(shard)[column.name].lengths(), out=part)
        return np.minimum(widths, min(self._maker.limit, 2**31 - 1), out=widths)

    def _plan(self, epoch: int, seed: int | None = None) -> Epoch:
        key = (self.seed if seed is None else seed, epoch) if self._order.shuffle else (0, 0)
        if (plan := self._planned.get(key)) is None:
            self._planned = {}  # Free the old plan first.
            plan = self._order.plan(len(self._corpus), self._widths, *key)
            self._planned = {key: plan}
        return plan

    def _total(self, epoch: int, seed: int | None = None) -> int:
        count = self._order.count(len(self._corpus))
        return len(self._plan(epoch, seed)) if count is None else count

    def _steps(self, start: int, total: int) -> range:
        """Return the first batch of each round in which this rank takes one."""
        return range(start, total if self._order.shuffle else total - self._rank, self._world_size)

    def _loop(self, worker: Any, epoch: int, start: int) -> Iterator[Batch]:
        plan, position = self._plan(epoch), self._position
        total = len(plan)
        steps = self._steps(start, total)
        if worker is not None:
            steps = steps[worker.id :: worker.num_workers]
        stride = max(1, _ROWS_AT_ONCE * total // max(1, len(plan.rows)))
        for step in range(0, len(steps), stride):
            rounds = np.array(steps[step : step + stride])
            # A short last round hands out its own batches again.
            batches = self._made(plan, rounds + self._rank % (total - rounds))
            cursors = np.minimum(rounds + self._world_size, total).tolist()
            for batch, cursor in zip(batches, cursors, strict=True):
                if (record := position.mapped).epoch == epoch:
                    record.cursor = cursor
                yield batch
        self._position.finish(worker, epoch)

    def _made(self, plan: Epoch, batches: Array) -> Iterator[Batch]:
        rows, bounds = plan.select(batches)
        found = self._corpus.finder.find(rows)
        if isinstance(self._maker, Padder):
            return self._maker(found, bounds)
        assert plan.parts is not None
        return self._maker(found, bounds, plan.parts[batches])

"""Holding out rows of `train` as dev and test: seeded, stratified, and with duplicates together.

Rows with equal keys are a group, and the keys put the groups in a random order. Each group goes to
the first held-out side that still has room for it, so one frequent text cannot upset the shares.
If the groups are too large to fill a side exactly, a second pass comes as near as it can.
"""

import functools
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, option
from lexpack.runtime.buffers import Array, list_parts
from lexpack.runtime.jit import kernel, prefetch
from lexpack.runtime.threads import in_parallel
from lexpack.sources.duplicates import hash_texts
from lexpack.sources.labels import whole_number
from lexpack.sources.rows import take
from lexpack.sources.source import Block, Request, Rows, Source, Split, Stream, in_split_order
from lexpack.sources.values import distinct, is_list

# Test is filled before dev, so that asking for a dev split does not change test.
_SIDES = ("train", "test", "dev")
_ROWS_AT_ONCE = 2**16
_KEYS_AHEAD = 32
_KEPT_BYTES = 2**27


def divide(keys: Array, strata: Array, shares: Sequence[float]) -> Array:
    """Return each row's side: 0 to stay, or 1 plus the position of its share.

    Rows with equal keys get one side, and each stratum keeps a row on side 0.

    Args:
        keys: a random uint64 for each row. They are overwritten.
        strata: a uint32 for each row, such as the id of its label.
        shares: how much of each stratum goes to each further side.
    """
    row_bits = len(keys).bit_length()
    sizes = np.zeros(int(strata.max()) + 1, np.int64)
    for start in range(0, len(keys), _ROWS_AT_ONCE):  # A key's low bits make way for its row.
        part = keys[start : start + _ROWS_AT_ONCE]
        part[:] = part >> row_bits << row_bits | np.arange(start, start + len(part), dtype="u8")
        np.add.at(sizes, strata[start : start + len(part)], 1)
    keys.sort()
    # Rounding running totals keeps the overall share right among many small strata.
    totals = np.cumsum(np.where(sizes > 1, sizes, 0))
    sides = np.zeros(len(keys), np.uint8)
    for side, share in enumerate(shares, 1):
        room = np.diff(np.rint(totals * share).astype(np.int64), prepend=0)
        for may_exceed in (False, True):
            _fill_side(keys, row_bits, strata, side, may_exceed, room, sizes, sides)
    return sides


@kernel
def _fill_side(
    keys: Array,
    row_bits: int,
    strata: Array,
    side: int,
    may_exceed: bool,
    room: Array,
    staying: Array,
    sides: Array,
) -> None:
    """Move groups from side 0 to `side`, while their strata have room there.

    With room for 3 rows, groups of 2, 2 and 1 rows give the sides 1, 0 and 1. If it `may_exceed` a
    stratum's room, it takes a group wherever that brings the total nearer to its target.
    """
    shift, wanted = np.uint64(row_bits), 0
    row_of = (np.uint64(1) << shift) - np.uint64(1)
    for each in room:
        wanted += each
    end = 0
    while end < len(keys) and wanted > 0:
        start, has_room = end, False
        coming = keys[min(end + _KEYS_AHEAD, len(keys) - 1)] & row_of
        prefetch(strata, coming)
        prefetch(sides, coming)
        while end < len(keys) and keys[end] >> shift == keys[start] >> shift:
            has_room |= room[strata[keys[end] & row_of]] > 0
            end += 1
        if not has_room or sides[keys[start] & row_of] or end - start > 2 * wanted:
            continue
        fits = True
        for key in keys[start:end]:
            stratum = strata[key & row_of]
            room[stratum] -= 1
            staying[stratum] -= 1
            fits &= staying[stratum] > 0 and (may_exceed or room[stratum] >= 0)
        for key in keys[start:end]:
            if fits:
                sides[key & row_of] = side
                wanted -= 1
            else:
                room[strata[key & row_of]] += 1
                staying[strata[key & row_of]] += 1


def _keys(rows: Rows, requests: tuple[Request, ...], seed: int) -> Array:
    texts = [rows.columns[each.name] for each in requests if each.kind == "text"]
    keys = np.full(len(texts[0]), seed % 2**64, np.uint64)
    for column in texts:
        keys = hash_texts(column, keys)
    return keys


def _labels(rows: Rows, requests: tuple[Request, ...]) -> tuple[list[str], Array]:
    """Return the distinct strata in order of appearance, and each row's: its first label."""
    names = [e.name for e in requests if e.kind in ("label", "labels") and e.name in rows.columns]
    if not names:
        return [""], np.zeros(len(next(iter(rows.columns.values()))), np.intp)
    column: pa.Array = rows.columns[names[0]]
    items, offsets = list_parts(column) if is_list(column.type) else (column, None)
    cells, codes = distinct(items)
    written = (str(each).strip() for each in cells)
    labels = [whole_number(each) or each.casefold() for each in written]
    if offsets is None:
        return labels, codes
    codes = np.append(codes, len(labels))[np.where(np.diff(offsets), offsets[:-1], -1)]
    labels.append("")
    present, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return [labels[code] for code in present[order]], np.argsort(order)[codes]


@dataclass(frozen=True)
class _Parsed:
    """A block that has been read."""

    rows: Rows
    size: int

    def read(self) -> Rows:
        return self.rows


def _survey(
    blocks: Iterator[Block], requests: tuple[Request, ...], shares: Mapping[str, float], seed: int
) -> tuple[list[Array], list[Block]]:
    """Read the blocks, and return for each the position in `_SIDES` of each of its rows.

    It also returns the first blocks as they were parsed, so that they need not be parsed again.
    """

    def read(block: Block) -> tuple[_Parsed, Array, list[str], Array]:
        rows = block.read()
        return _Parsed(rows, block.size), _keys(rows, requests, seed), *_labels(rows, requests)

    numbered: dict[str, int] = {}
    # These grow in place, where joining NumPy arrays would hold all rows twice.
    keys, strata, ends = array("Q"), array("I"), []
    kept, room = list[Block](), _KEPT_BYTES
    for parsed, block_keys, labels, codes in in_parallel(read, blocks):
        known = [numbered.setdefault(each, len(numbered)) for each in labels]
        keys.frombytes(block_keys.view(np.uint8).data)
        strata.frombytes(np.array(known, np.uint32).take(codes).view(np.uint8).data)
        ends.append(len(keys))
        if (room := room - parsed.size) >= 0:
            kept.append(parsed)
    if not keys:
        raise InputError("The source has no rows to split.")
    wanted = [shares.get(side, 0) for side in _SIDES[1:]]
    sides = divide(np.frombuffer(keys, np.uint64), np.frombuffer(strata, np.uint32), wanted)
    for side in shares:
        if _SIDES.index(side) not in sides:
            raise InputError(
                f"{option(side)} is {shares[side]}, which takes none of the {len(sides):,} rows: "
                "equal texts stay together, and each class keeps a row in train. "
                "Give a larger share."
            )
    return np.split(sides, ends[:-1]), kept


@dataclass(frozen=True)
class _SideBlock:
    """The rows of a block that belong to one side."""

    block: Block
    side: str
    sides: Array

    @property
    def size(self) -> int:
        return self.block.size

    def read(self) -> Rows:
        rows = self.block.read()
        if len(next(iter(rows.columns.values()))) != len(self.sides):
            raise InputError("The source changed while it was being read. Try again.")
        chosen = np.flatnonzero(self.sides == _SIDES.index(self.side))
        return take(rows, chosen, rows.skipped if self.side == "train" else 0)


def check_shares(shares: Mapping[str, float]) -> None:
    if sum(shares.values()) >= 1:
        raise InputError(f"{option('dev')} and {option('test')} leave no rows for train.")


def set_aside(source: Source, shares: Mapping[str, float], seed: int) -> Source:
    """Return the source with these shares of its `train` split as further splits.

    The first use of any of them reads `train`, and holds 13 bytes a row meanwhile. The
    first 128 MB are parsed only then, and kept. Each split parses any others again.
    """
    for name in shares:
        if name in source.splits:
            raise InputError(f"The source has a {name} split already; leave out {option(name)}.")
    if "train" not in source.splits or all(each.kind != "text" for each in source.requests):
        raise InputError("Rows can be held out only from a train split that has a text.")
    train, requests, seed = source.splits["train"], source.requests, int(seed)
    survey = functools.cache(lambda size: _survey(train.blocks(size), requests, shares, seed))

    def blocks_of(side: str, size: int) -> Iterator[Block]:
        sides, kept = survey(size)
        blocks = chain(kept, islice(train.blocks(size), len(kept), None))
        return (_SideBlock(block, side, own) for own, block in zip(sides, blocks, strict=False))

    def split_of(side: str) -> Split:
        return replace(train, streams=lambda size: [Stream(lambda: blocks_of(side, size))])

    splits = {**source.splits, **{side: split_of(side) for side in ("train", *shares)}}
    notes = [
        f"{side}: {share * 100:g}% of train, with seed {seed}." for side, share in shares.items()
    ]
    ordered = {name: splits[name] for name in in_split_order(splits)}
    return replace(source, splits=ordered, notes=(*source.notes, *notes))

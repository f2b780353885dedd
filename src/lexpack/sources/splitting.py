"""Setting rows of `train` aside as dev and test: seeded, stratified, and with equal texts together.

Each row's text and the seed give it a key. One pass over the split finds, for each label, the keys
below which its rows go to test and to dev. Any worker can then place any row from that row alone.
"""

import functools
import re
from array import array
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, option
from lexpack.runtime.buffers import Array, list_parts, numbers, read_only, string_bytes
from lexpack.runtime.kernels import kernel
from lexpack.runtime.parallel import in_parallel
from lexpack.sources.model import Block, Request, Rows, Source, Split, in_split_order
from lexpack.sources.rows import take
from lexpack.sources.values import is_list

_KEY_BITS, _STRATUM_BITS = 40, 24
_SIDES = ("test", "dev", "train")
_BLOCK_BYTES = 2**21
_STEP = 2**16


@kernel
def _fold_texts(data: Array, offsets: Array, hashes: Array) -> None:
    """Continue FNV-1a over each text, blind to ASCII whitespace and case as tokenizers may be."""
    for row in range(len(hashes)):
        state = hashes[row]
        for index in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            byte = data[index]
            if byte > 32:
                folded = np.uint64(byte | 32 if 65 <= byte <= 90 else byte)
                state = (state ^ folded) * np.uint64(0x100000001B3)
        hashes[row] = state


def _mixed(values: Array) -> Array:
    """Scramble uint64 values with the finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ (values >> shift)) * factor
    return values


def _keys(rows: Rows, requests: tuple[Request, ...], seed: int) -> Array:
    texts = [rows.columns[each.name] for each in requests if each.kind == "text"]
    hashes = _mixed(np.full(len(texts[0]), (seed + 1) % 2**64, np.uint64))
    for column in texts:
        items, starts = list_parts(column) if is_list(column.type) else (column, None)
        data, offsets = string_bytes(items)
        _fold_texts(data, offsets if starts is None else read_only(offsets[starts]), hashes)
    return _mixed(hashes) >> _STRATUM_BITS


def _labels(rows: Rows, requests: tuple[Request, ...]) -> tuple[list[str], Array]:
    """Return the distinct strata in order of appearance, and each row's: its first label."""
    names = [e.name for e in requests if e.kind in ("label", "labels") and e.name in rows.columns]
    if not names:
        return [""], np.zeros(len(next(iter(rows.columns.values()))), np.intp)
    column: pa.Array = rows.columns[names[0]]
    items, offsets = list_parts(column) if is_list(column.type) else (column, None)
    coded = items.dictionary_encode()
    labels = [
        re.sub(r"\.0*$", "", each.strip().casefold()) for each in coded.dictionary.to_pylist()
    ]
    codes = numbers(coded.indices)
    if offsets is not None:
        codes = np.append(codes, len(labels))[np.where(np.diff(offsets), offsets[:-1], -1)]
        labels.append("")
    present, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return [labels[code] for code in present[order]], np.argsort(order)[codes]


@dataclass(frozen=True)
class _Cuts:
    """Where each stratum is cut.

    Attributes:
        strata: the number of each label.
        limits: for test and for dev, the key in each stratum below which rows go there.
        shared: the keys, ascending, of texts that have several labels.
        homes: the stratum that places each of those.
    """

    strata: Mapping[str, int]
    limits: Array
    shared: Array
    homes: Array

    def sides(self, keys: Array, labels: list[str], codes: Array) -> Array:
        strata = np.array([self.strata.get(label, 0) for label in labels], np.intp)[codes]
        is_shared = np.isin(keys, self.shared)
        strata[is_shared] = self.homes[np.searchsorted(self.shared, keys[is_shared])]
        sides: Array = (keys >= self.limits[:, strata]).sum(axis=0)
        return sides


def _survey(train: Split, requests: tuple[Request, ...], seed: int) -> tuple[Array, dict[str, int]]:
    """Return each row's key above its stratum in one uint64, and the strata."""

    def read(block: Block) -> tuple[Array, list[str], Array]:
        rows = block.read()
        return _keys(rows, requests, seed), *_labels(rows, requests)

    strata: dict[str, int] = {}
    packed = array("Q")  # It grows in place, where joining NumPy arrays would hold all twice.
    for keys, labels, codes in in_parallel(read, train.blocks(_BLOCK_BYTES)):
        known = [strata.setdefault(each, len(strata) % 2**_STRATUM_BITS) for each in labels]
        packed.frombytes((keys << _STRATUM_BITS | np.array(known, np.uint64)[codes]).tobytes())
    return np.frombuffer(packed, np.uint64), strata


def _regroup(packed: Array) -> tuple[Array, Array]:
    """Sort rows by stratum and then key, in place, with each text in the first of its strata."""
    packed.sort()
    shared: dict[int, int] = {}
    previous = np.array([packed[0]], np.uint64)
    for start in range(0, len(packed), _STEP):
        part = np.concatenate([previous, packed[start : start + _STEP]])
        keys = part >> _STRATUM_BITS
        firsts = part[np.searchsorted(keys, keys)]
        homes = firsts & (2**_STRATUM_BITS - 1)
        shared.update(
            zip(keys[part != firsts].tolist(), homes[part != firsts].tolist(), strict=True)
        )
        packed[start : start + _STEP] = (homes << _KEY_BITS | keys)[1:]
        previous = firsts[-1:]
    packed.sort()
    return np.array(list(shared), np.uint64), np.array(list(shared.values()), np.intp)


def _find_cuts(
    train: Split, requests: tuple[Request, ...], shares: Mapping[str, float], seed: int
) -> _Cuts:
    packed, strata = _survey(train, requests, seed)
    if not len(packed):
        raise InputError("The source has no rows to split.")
    shared, homes = _regroup(packed)
    count = min(len(strata), 2**_STRATUM_BITS)
    starts = np.searchsorted(packed, np.arange(count, dtype=np.uint64) << _KEY_BITS)
    sizes = np.diff(starts, append=len(packed))
    # Rounding running totals keeps the overall share right among many small classes.
    totals = np.cumsum(np.where(sizes > 1, sizes, 0))
    taken, limits, placed = np.zeros(count, np.intp), [], 0
    for side in _SIDES[:2]:
        taken += np.diff(np.rint(totals * shares.get(side, 0)).astype(np.intp), prepend=0)
        bounds = packed.take(starts + np.minimum(taken, sizes - 1), mode="clip")
        before, placed = placed, int((np.searchsorted(packed, bounds) - starts)[sizes > 0].sum())
        if side in shares and placed == before:
            raise InputError(
                f"{option(side)} is {shares[side]}, which takes none of the {len(packed):,} rows: "
                "equal texts stay together, and each class keeps a row in train. Give more."
            )
        limits.append(bounds & (2**_KEY_BITS - 1))
    return _Cuts(strata, np.array(limits), shared, homes)


@dataclass(frozen=True)
class _SideBlock:
    block: Block
    side: str
    requests: tuple[Request, ...]
    seed: int
    cuts: _Cuts

    @property
    def size(self) -> int:
        return self.block.size

    def read(self) -> Rows:
        rows = self.block.read()
        sides = self.cuts.sides(
            _keys(rows, self.requests, self.seed), *_labels(rows, self.requests)
        )
        chosen = np.flatnonzero(sides == _SIDES.index(self.side))
        return take(rows, chosen, rows.skipped if self.side == "train" else 0)


def check_shares(shares: Mapping[str, float]) -> None:
    if sum(shares.values()) >= 1:
        raise InputError(f"{option('dev')} and {option('test')} leave no rows for train.")


def set_aside(source: Source, shares: Mapping[str, float], seed: int) -> Source:
    """Return the source with these shares of its `train` split as further splits.

    The first use of any of them reads `train` once more, and holds 8 bytes a row meanwhile.
    """
    for name in shares:
        if name in source.splits:
            raise InputError(f"The source has a {name} split already; leave out {option(name)}.")
    if "train" not in source.splits or all(each.kind != "text" for each in source.requests):
        raise InputError("Only a train split with a text can be divided.")
    train, requests, seed = source.splits["train"], source.requests, int(seed)
    cuts = functools.cache(lambda: _find_cuts(train, requests, shares, seed))

    def blocks_of(side: str) -> Callable[[int], Iterator[Block]]:
        return lambda size: (
            _SideBlock(e, side, requests, seed, cuts()) for e in train.blocks(size)
        )

    splits = {**source.splits}
    splits |= {side: replace(train, blocks=blocks_of(side)) for side in ("train", *shares)}
    notes = [
        f"{side}: {share * 100:g}% of train, with seed {seed}." for side, share in shares.items()
    ]
    ordered = {name: splits[name] for name in in_split_order(splits)}
    return replace(source, splits=ordered, notes=(*source.notes, *notes))

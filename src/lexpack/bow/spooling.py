"""Keeping a stream of blocks for random access, in bounded memory."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from lexpack.bow.block import Block

MEMORY_BYTES = 64 * 2**20


def spool(blocks: Iterable[Block]) -> list[Block]:
    """Keep the first 64 MB of blocks in memory, and map the rest from a temporary file.

    The file has no name, so the system frees it with the last block, even after a crash.
    """
    kept: list[Block] = []
    size = 0
    stream = filter(len, blocks)
    for block in stream:
        size += block.ids.nbytes + block.weights.nbytes + block.offsets.nbytes
        if size > MEMORY_BYTES:
            return kept + _mapped(chain([block], stream))
        kept.append(block)
    return kept


def _mapped(blocks: Iterator[Block]) -> list[Block]:
    places = []
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            for array in (block.ids, block.weights, block.offsets):
                places.append((array.dtype, len(array), file.tell()))
                file.write(np.ascontiguousarray(array).data)
                file.write(bytes(-array.nbytes % 8))
        file.flush()
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    arrays = [np.frombuffer(content, *place) for place in places]
    return [Block(*arrays[start : start + 3]) for start in range(0, len(arrays), 3)]

"""Documents as lists of words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lexpack.bow.bags import row_runs
from lexpack.runtime.buffers import Array, Ragged, offsets_from


@dataclass(frozen=True)
class OrderedRows:
    """Rows of a vocabulary's ids, and the id of each among a corpus's words, or -1."""

    blocks: Sequence[Ragged]
    new_ids: Array

    def parts(self) -> Iterator[Ragged]:
        """Yield views of the rows, each of the size of one task."""
        for values, offsets in self.blocks:
            for rows in row_runs(offsets.astype(np.int64)):
                bounds = offsets[rows.start : rows.stop + 1]
                yield Ragged(values[bounds[0] : bounds[-1]], bounds - bounds[0])

    def word_ids(self) -> Iterator[Ragged]:
        """Yield the rows as ids of words, without the tokens that have none."""
        for values, offsets in self.parts():
            ids = self.new_ids.take(values)
            yield Ragged(ids[ids >= 0], offsets_from(ids >= 0)[offsets])


class TokenLists:
    """Each document as a new list of words. Every loop starts again, and holds few at a time."""

    def __init__(
        self, blocks: Callable[[], Iterable[Ragged]], words: Iterable[str], size: int
    ) -> None:
        self._blocks, self._words, self._size = blocks, np.array(list(words), object), size

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[list[str]]:
        for ids, offsets in self._blocks():
            words = self._words.take(ids).tolist()
            yield from (words[start:stop] for start, stop in pairwise(offsets.tolist()))

    def __repr__(self) -> str:
        return f"<{self._size:,} lists of tokens>"

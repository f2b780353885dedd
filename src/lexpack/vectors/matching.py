"""Choosing the rows of a vector file that a lexicon needs."""

from collections.abc import Generator

import numpy as np

from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Array
from lexpack.vectors.reading import Block, VectorFile
from lexpack.vocab.lexicon import Lexicon

_SHOWN_WORDS = 5


class Matcher:
    """Finds the first row of each token of a lexicon, by comparing bytes.

    Attributes:
        found: whether each id has had its row.
        duplicates: how many later rows of such words were passed over.
    """

    def __init__(self, file: VectorFile, lexicon: Lexicon) -> None:
        self.found = np.zeros(len(lexicon), np.bool_)
        self.duplicates = 0
        self._file = file
        self._lexicon = lexicon
        self._first_words: list[str] = []
        self._too_wide: dict[int, InputError] = {}

    def matches(self) -> Generator[tuple[Block, Array, Array], None, None]:
        """Yield each block that has wanted rows, with those rows and their ids."""
        for block in self._file.blocks():
            if not self._first_words:
                shown = min(len(block.rows.starts), _SHOWN_WORDS)
                self._first_words = list(map(block.word, range(shown)))
            rows, ids = self._match(block)
            if len(rows):
                yield block, rows, ids
        self._check_outcome()

    def _match(self, block: Block) -> tuple[Array, Array]:
        ids = self._find(block, block.rows.word_ends)
        if block.rows.surplus.any():
            self._check_widths(block, ids)
        rows = np.flatnonzero(ids >= 0)
        distinct, firsts = np.unique(ids[rows], return_index=True)
        chosen = rows[np.sort(firsts[~self.found[distinct]])]
        self.found[distinct] = True
        self.duplicates += len(rows) - len(chosen)
        return chosen, ids[chosen]

    def _find(self, block: Block, ends: Array) -> Array:
        ids = self._lexicon.interner.find(block.data, block.rows.starts, ends)
        if self._lexicon.pad_id is not None:
            ids[ids == self._lexicon.pad_id] = -1
        return ids

    def _check_widths(self, block: Block, ids: Array) -> None:
        is_short = (ids >= 0) & (block.rows.surplus < 0)
        if is_short.any():
            raise self._file.wrong_width(block, int(is_short.argmax()))
        # `route 66 ...` is another word if `route` has its own row, and else is a row too wide.
        stems = self._find(block, block.rows.stem_ends)
        for row in np.flatnonzero((ids < 0) & (stems >= 0)).tolist():
            if not self.found[stems[row]] and stems[row] not in self._too_wide:
                self._too_wide[int(stems[row])] = self._file.wrong_width(block, row)

    def _check_outcome(self) -> None:
        for token_id, error in self._too_wide.items():
            if not self.found[token_id]:
                raise error
        is_ordinary = self._lexicon.is_ordinary()
        if not (self.found & is_ordinary).any():
            shown = self._lexicon.decode(np.flatnonzero(is_ordinary)[:_SHOWN_WORDS])
            raise InputError(
                f"No word of {self._file.path} is in the vocabulary. The file starts with "
                f"{quote(self._first_words)}, and the vocabulary with {quote(shown)}. Both must "
                "have the same language, letter case and kind of token, and the file be UTF-8."
            )

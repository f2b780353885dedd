"""The embedding matrix of a lexicon, from the rows of a vector file that match its tokens."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from lexpack.errors import InputError, check_whole, quote
from lexpack.options import StrPath
from lexpack.runtime.buffers import Array
from lexpack.runtime.progress import log
from lexpack.runtime.threads import map_ordered, threads
from lexpack.vectors.file import VectorFile, VectorRows, open_vectors
from lexpack.vectors.numbers import fill_rows
from lexpack.vectors.saved import write_matrix
from lexpack.vocab.lexicon import Lexicon

# With fewer vectors than this, one column is too small a sample, so all are pooled.
_ROWS_FOR_COLUMNS = 30
_CHUNK_VALUES = 2**17

_SHOWN_WORDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Vectors:
    """A vector for each id of a lexicon. Padding and unknown count in no coverage figure.

    Attributes:
        matrix: float32, one row an id.
        found: whether each row came from the file.
        lexicon: the lexicon whose ids these are.
        duplicates: how many rows were passed over because their token already had a vector.
    """

    matrix: Array
    found: Array
    lexicon: Lexicon
    duplicates: int = 0

    @property
    def coverage(self) -> float:
        """The share of distinct tokens that the file has, from 0 to 1."""
        return float(self.found[self.lexicon.is_ordinary()].mean())

    @property
    def token_coverage(self) -> float | None:
        """That share with each token weighted by its count; None for a lexicon without counts."""
        counts = self.lexicon.counts * self.lexicon.is_ordinary()
        return float(counts[self.found].sum() / counts.sum()) if counts.any() else None

    def missing(self, limit: int | None = 10) -> list[tuple[str, int]]:
        """Return the most frequent tokens that the file lacks, with their counts."""
        if limit is not None:
            check_whole("limit", limit, 0)
        ids = np.flatnonzero(~self.found & self.lexicon.is_ordinary())
        ids = ids[np.argsort(-self.lexicon.counts[ids], kind="stable")[:limit]]
        return list(zip(self.lexicon.decode(ids), self.lexicon.counts[ids].tolist(), strict=True))

    def save(self, path: StrPath) -> None:
        """Write the matrix as .npy, or under the key `embeddings` as .npz or .safetensors."""
        write_matrix(path, self.matrix)

    def __repr__(self) -> str:
        rows, width = self.matrix.shape
        return f"<Vectors {rows:,} × {width:,}, {self.coverage:.1%} found>"


def load_vectors(
    path: StrPath, lexicon: Lexicon, *, seed: int = 0, member: str | None = None
) -> Vectors:
    """Make the embedding matrix of `lexicon` from a file of pretrained word vectors.

    The file is read once and only the rows that match are parsed, so memory follows the matrix.
    Tokens match exactly, and the first row of a word wins. The padding row is zero. Every other
    row that the file lacks is drawn from a normal with the mean and spread of those that it has.

    Args:
        path: word2vec (text or binary), GloVe or fastText `.vec`; plain, compressed or archived.
        lexicon: the tokens to look for, such as `data.vocab["tokens"]`.
        seed: fixes the rows that are drawn.
        member: the file to read from an archive of several.

    Raises:
        InputError: the file is cut short, a row that matches is malformed, or no word matches.
    """
    check_whole("seed", seed, 0)
    if not isinstance(lexicon, Lexicon):
        raise InputError(
            f'{quote(lexicon)} is not a Lexicon. Give data.vocab["tokens"], or Lexicon(tokens).'
        )
    with open_vectors(path, member) as file, threads() as pool:
        matcher = Matcher(file, lexicon)
        with closing(matcher.matches()) as matches:
            # Only a row that has the width that the header claims is a reason to allocate.
            first = next(matches)
            matrix = np.zeros((len(lexicon), file.layout.width), np.float32)
            fill_rows(file, *first, matrix)
            for _ in map_ordered(pool, lambda match: fill_rows(file, *match, matrix), matches):
                pass
    if matcher.duplicates:
        log.warning(
            "%s has duplicate words: the first row of each was kept, and %d passed over.",
            path,
            matcher.duplicates,
        )
    draw_missing(matrix, matcher.found, lexicon.pad_id, seed)
    return Vectors(matrix, matcher.found, lexicon, matcher.duplicates)


def draw_missing(matrix: Array, found: Array, pad_id: int | None, seed: int) -> None:
    missing = np.flatnonzero(~found)
    missing = missing[missing != pad_id]
    if len(missing):
        mean, spread = _moments(matrix, int(found.sum()))
        generator, largest = np.random.default_rng(seed), np.finfo(np.float32).max
        for ids in _chunks(missing, matrix.shape[1]):
            noise = generator.standard_normal((len(ids), matrix.shape[1]), np.float32)
            matrix[ids] = (noise * spread + mean).clip(-largest, largest)


def _moments(matrix: Array, rows: int) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation over `rows` rows; the others are zero."""
    sums = np.zeros((2, matrix.shape[1]))
    for chunk in _chunks(matrix, matrix.shape[1]):
        values = chunk.astype(np.float64)
        sums += values.sum(axis=0), np.einsum("ij,ij->j", values, values)
    mean, square = (sums if rows >= _ROWS_FOR_COLUMNS else sums.mean(axis=1)) / rows
    return mean, np.sqrt(np.maximum(square - mean**2, 0))


def _chunks(array: Array, width: int) -> Iterator[Array]:
    step = _CHUNK_VALUES // width
    return (array[start : start + step] for start in range(0, len(array), step))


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

    def matches(self) -> Generator[tuple[VectorRows, Array, Array]]:
        """Yield each block that has wanted rows, with those rows and their ids."""
        for block in self._file.blocks():
            if not self._first_words:
                shown = min(len(block.rows.starts), _SHOWN_WORDS)
                self._first_words = list(map(block.word, range(shown)))
            rows, ids = self._match(block)
            if len(rows):
                yield block, rows, ids
        self._check_outcome()

    def _match(self, block: VectorRows) -> tuple[Array, Array]:
        ids = self._find(block, block.rows.word_ends)
        if block.rows.surplus.any():
            self._check_widths(block, ids)
        rows = np.flatnonzero(ids >= 0)
        distinct, firsts = np.unique(ids[rows], return_index=True)
        chosen = rows[np.sort(firsts[~self.found[distinct]])]
        self.found[distinct] = True
        self.duplicates += len(rows) - len(chosen)
        return chosen, ids[chosen]

    def _find(self, block: VectorRows, ends: Array) -> Array:
        ids = self._lexicon.interner.find(block.data, block.rows.starts, ends)
        if self._lexicon.pad_id is not None:
            ids[ids == self._lexicon.pad_id] = -1
        return ids

    def _check_widths(self, block: VectorRows, ids: Array) -> None:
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

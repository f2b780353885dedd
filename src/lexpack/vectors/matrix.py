"""The embedding matrix of a lexicon."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from lexpack.errors import InputError, check_whole, quote
from lexpack.options import StrPath
from lexpack.runtime.buffers import Array
from lexpack.runtime.parallel import map_ordered, threads
from lexpack.runtime.progress import log
from lexpack.vectors.matching import Matcher
from lexpack.vectors.parsing import fill_rows
from lexpack.vectors.reading import open_vectors
from lexpack.vectors.saved import write_matrix
from lexpack.vocab.lexicon import Lexicon

# With fewer vectors than this, one column is too small a sample, so all are pooled.
_ROWS_FOR_COLUMNS = 30
_CHUNK_VALUES = 2**17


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

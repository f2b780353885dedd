"""Checking documents on their way in, and their weights on the way out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np

from lexpack.bow.bags import MAX_DIM, TASK_ENTRIES, WHOLE_LIMIT, Bags, narrowed, row_runs
from lexpack.bow.matrix import Matrix
from lexpack.errors import InputError, option, quote
from lexpack.runtime.buffers import Array, Ragged, offsets_from

# The outputs that write a word as many times as its count.
_REPEATING = ("low", "token lists")
_MAX_TOKENS = 2**25


def is_matrix(documents: object) -> bool:
    """Recognise a SciPy or NumPy matrix, or a table that NumPy can view as one."""
    return hasattr(documents, "tocsr") or len(getattr(documents, "shape", ())) == 2


def blocks_of(documents: Any, dim: int | None) -> Iterator[Bags]:
    """Check documents of `(id, weight)` pairs, or the rows of a matrix, reading them once."""
    if not isinstance(documents, Matrix):
        documents = _matrix_blocks(documents) if is_matrix(documents) else _pair_blocks(documents)
    first = 0
    for block in documents:
        yield _checked(block, first, dim).in_order()
        first += len(block)


def _matrix_blocks(matrix: Any) -> Iterator[Bags]:
    matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else np.asarray(matrix)
    if matrix.ndim != 2 or not np.can_cast(matrix.dtype, np.float64):
        raise InputError(
            f"The matrix has shape {matrix.shape} and type {matrix.dtype}; give one with two "
            "dimensions, of whole numbers or floats of up to 64 bits."
        )
    if isinstance(matrix, np.ndarray):
        for rows in row_runs(np.arange(len(matrix) + 1) * matrix.shape[1]):
            yield Bags.from_dense(matrix[rows])
    else:
        whole = Bags(matrix.indices, matrix.data, matrix.indptr.astype(np.int64))
        yield from (whole[rows] for rows in row_runs(whole.offsets))


def _pair_blocks(documents: Iterable[Any]) -> Iterator[Bags]:
    if isinstance(documents, str | bytes | Mapping) or not hasattr(documents, "__iter__"):
        raise InputError(
            f"documents is {quote(documents)}; give lists of (id, weight) pairs, or a matrix."
        )
    pairs: list[Any] = []
    lengths: list[int] = []
    first = 0
    for document in documents:
        if not hasattr(document, "__iter__"):
            raise _not_a_pair(first + len(lengths), document)
        before = len(pairs)
        pairs.extend(document.items() if isinstance(document, Mapping) else document)
        lengths.append(len(pairs) - before)
        if len(pairs) + len(lengths) >= TASK_ENTRIES:
            yield _from_pairs(pairs, lengths, first)
            first += len(lengths)
            pairs, lengths = [], []
    yield _from_pairs(pairs, lengths, first)


def _from_pairs(pairs: list[Any], lengths: list[int], first: int) -> Bags:
    if not pairs:
        return Bags.empty(len(lengths))
    offsets = offsets_from(np.array(lengths, np.int64))
    try:
        flat = list(chain.from_iterable(pairs))
        ids, weights = np.array(flat[::2]), np.array(flat[1::2])
        is_plain = set(map(len, pairs)) == {2} and _are_numbers(ids) and _are_numbers(weights)
    except TypeError, ValueError:
        is_plain = False
    # Among floats, NumPy would round a huge whole number without a word.
    if not is_plain or np.abs(weights).max() >= np.float64(WHOLE_LIMIT):
        for entry, pair in enumerate(pairs):
            if not _is_pair(pair):
                raise _not_a_pair(first + int(np.searchsorted(offsets, entry, "right")) - 1, pair)
    return Bags(ids, weights, offsets)


def _are_numbers(values: Array) -> bool:
    return values.ndim == 1 and np.can_cast(values.dtype, np.float64)


def _is_pair(pair: Any) -> bool:
    return (
        isinstance(pair, tuple | list | np.ndarray)
        and len(pair) == 2
        and all(isinstance(each, Real) and _are_numbers(np.array([each])) for each in pair)
        and not (isinstance(pair[1], Integral) and abs(int(pair[1])) >= WHOLE_LIMIT)
    )


def _not_a_pair(document: int, found: object) -> InputError:
    return InputError(
        f"Document {document} holds {quote(found)}, where an (id, weight) pair belongs. A weight "
        "is a float, or a whole number below 2**53. To count words in texts, use Dataset.bow."
    )


def _checked(block: Bags, first: int, dim: int | None) -> Bags:
    """Copy a block into our own types, refusing what they would not hold exactly."""

    def refuse(wrong: Array, values: Array, what: str, rule: str) -> None:
        if wrong.any():
            entry = int(wrong.argmax())
            document = first + block.row_of(entry)
            raise InputError(f"Document {document} has the {what} {values[entry]}, but {rule}.")

    ids, weights = block.ids, block.weights
    refuse((ids < 0) | (ids != np.floor(ids)), ids, "id", "ids are whole numbers from 0")
    if dim is None:
        refuse(ids >= MAX_DIM, ids, "id", f"lexpack holds up to {MAX_DIM} columns")
    else:
        refuse(ids >= dim, ids, "id", f"the width is {dim}, so ids end at {dim - 1}")
    if weights.dtype.kind == "f":
        refuse(~np.isfinite(weights), weights, "weight", "weights must be finite")
        weights = weights.astype(np.promote_types(weights.dtype, np.float32))
    else:
        inexact = np.abs(weights.astype(np.float64)) >= WHOLE_LIMIT
        refuse(inexact, weights, "weight", "whole weights must be below 2**53")
        weights = narrowed(weights)
    return Bags(ids.astype(np.int32), weights, block.offsets)


def as_given(block: Bags) -> Bags:
    """Leave a block as it is."""
    return block


def as_counts(rows: Matrix, output: str, round_weights: bool) -> Callable[[Bags], Bags]:
    """Check that `output` can hold every weight, and return what makes a block's weights whole."""
    is_float = rows.dtype.kind == "f"
    for first, block in rows.numbered():
        counts = np.rint(block.weights) if is_float else block.weights
        faults = {}
        if is_float:
            faults["is too large for a count"] = ~(np.abs(counts) < np.float64(WHOLE_LIMIT))
        if output in _REPEATING:
            faults["is not a number of times to write a word"] = counts < 0
        if is_float and not round_weights:
            faults[f"is a count only if rounded with {option('round_weights')}"] = (
                counts != block.weights
            )
        for cause, wrong in faults.items():
            if wrong.any():
                entry = int(wrong.argmax())
                raise InputError(
                    f"Document {first + block.row_of(entry)} cannot be written as {output}: its "
                    f"weight {block.weights[entry]} {cause}. Matrix Market holds any weight."
                )
    return _rounded if is_float else as_given


def token_ids(rows: Matrix, ready: Callable[[Bags], Bags], size: int) -> Iterator[Ragged]:
    """Return blocks of about `size` ids, in which a document has each id as often as its count."""
    return (part for block in rows for part in _repeated(ready(block), size))


def empty_rows(rows: Matrix, round_weights: bool) -> Array:
    """Return the positions of the documents that have no word, or none once they are rounded."""
    found = [np.zeros(0, np.int64)]
    for first, block in rows.numbered():
        if round_weights:
            block = block.where(np.rint(block.weights) != 0)
        found.append(first + np.flatnonzero(np.diff(block.offsets) == 0))
    return np.concatenate(found)


def _repeated(block: Bags, size: int) -> Iterator[Ragged]:
    offsets = offsets_from(np.minimum(block.weights.astype(np.int64), _MAX_TOKENS + 1))[
        block.offsets
    ]
    if (lengths := np.diff(offsets)).max() > _MAX_TOKENS:
        total = block[np.array([lengths.argmax()])].weights.sum(dtype=np.float64)
        raise InputError(f"A document has {total:.0f} tokens, past the limit of {_MAX_TOKENS}.")
    for run in row_runs(offsets, size):
        part = block[run]
        yield Ragged(
            part.ids.repeat(part.weights), offsets[run.start : run.stop + 1] - offsets[run.start]
        )


def _rounded(block: Bags) -> Bags:
    counts = np.rint(block.weights).astype(np.int64)
    return Bags(block.ids, counts, block.offsets).where(counts != 0)

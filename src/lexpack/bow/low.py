"""GibbsLDA++'s list-of-words format: a count, then one line of words for each document."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from lexpack.bow.bags import Bags, narrowed, row_runs
from lexpack.bow.file import (
    NEWLINE,
    RETURN,
    SPACE,
    TAB,
    BowFile,
)
from lexpack.bow.matrix import Matrix
from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, offsets_from, read_only, string_bytes
from lexpack.runtime.interner import Interner
from lexpack.runtime.jit import WINDOW, bytes_between, kernel, trailing_zeros
from lexpack.runtime.spans import COPY_SPARE, copy_span
from lexpack.runtime.threads import in_parallel
from lexpack.storage.lines import MAX_ROW_BYTES, PART_BYTES, Lines
from lexpack.vocab.lexicon import checked_strings, refuse_bare_string

type LineSplitter = Callable[[str], Iterable[str]]
_TOO_LONG = MAX_ROW_BYTES + 1
_SEPARATORS = 1 << SPACE | 1 << TAB | 1 << RETURN | 1 << NEWLINE


def read_low(lines: BowFile, split: LineSplitter | None) -> tuple[Matrix, pa.Array]:
    """Return the documents, and their words numbered in order of first appearance."""
    [documents] = lines.next_numbers(1, "the number of documents")
    chunks = _counted(lines, documents)
    if split is None:
        parts = in_parallel(_count_words, chunks)
    else:  # A user's function need not be safe in threads.
        parts = (_count_split(chunk.texts(), split) for chunk in chunks)
    words = Interner()
    rows = Matrix.of(
        Bags(words.add_strings(own).astype(np.int32).take(block.ids), block.weights, block.offsets)
        for block, own in parts
    )
    return rows, words.strings()


def _counted(lines: BowFile, documents: int) -> Iterator[Lines]:
    """Yield the lines of the documents. Blank lines count, but for those beyond the last."""
    header = last_filled = lines.read
    for chunk in lines:
        wanted = header + documents + 1 - chunk.first
        if wanted >= chunk.count:
            yield chunk
            continue
        if filled := chunk.content.rstrip():
            last_filled = chunk.first + filled.count(b"\n")
        if wanted > 0:
            end = np.flatnonzero(np.frombuffer(chunk.content, np.uint8) == NEWLINE)[wanted - 1] + 1
            yield chunk._replace(content=chunk.content[:end], count=wanted)
    if not last_filled <= header + documents <= lines.read:
        found = (last_filled if last_filled > header + documents else lines.read) - header
        raise lines.error(
            header,
            f"the header gives {documents} documents, but the file has {found}, counting blank "
            "lines as empty ones. Fetch it again if it was cut short, or correct the header.",
        )


def _count_words(chunk: Lines) -> tuple[Bags, pa.Array]:
    data, room = np.frombuffer(chunk.content, np.uint8), len(chunk.content) // 2 + 1
    starts, ends = np.empty(room, np.int64), np.empty(room, np.int64)
    bounds = np.zeros(chunk.count + 1, np.int64)
    _find_words(data, starts, ends, bounds)
    own = Interner(min(int(bounds[-1]) + 1, 2**14))
    ids = own.add(data, starts[: bounds[-1]], ends[: bounds[-1]])
    words = own.strings()
    try:
        words.validate(full=True)
    except pa.ArrowInvalid:
        chunk.texts()  # Raises the error that names the line.
        raise
    return _counted_in_order(ids, bounds, len(words)), words


def _count_split(texts: list[str], split: LineSplitter) -> tuple[Bags, pa.Array]:
    tokens: list[str] = []
    bounds = [0]
    for text in texts:
        refuse_bare_string(found := split(text))
        tokens.extend(found)
        bounds.append(len(tokens))
    own = Interner()
    ids = own.add_strings(checked_strings(tokens))
    words = own.strings()
    return _counted_in_order(ids, np.array(bounds), len(words)), words


def _counted_in_order(tokens: Array, bounds: Array, dim: int) -> Bags:
    """Count each row's ids in order of first appearance, as gensim does. SciPy would sort them."""
    ids, counts = np.empty(len(tokens), np.int32), np.empty(len(tokens), np.int32)
    offsets = np.zeros(len(bounds), np.int64)
    tokens, bounds = tokens.astype(np.int32, copy=False), bounds.astype(np.int64)
    _tally(tokens, bounds, np.zeros(dim, np.int32), ids, counts, offsets)
    return Bags(ids[: offsets[-1]].copy(), narrowed(counts[: offsets[-1]]), offsets)


@kernel
def _tally(
    tokens: Array, bounds: Array, latest: Array, ids: Array, counts: Array, offsets: Array
) -> None:
    """The row [3, 0, 3] gives the ids [3, 0] and the counts [2, 1].

    `latest` has 1 + the last entry of each id, which tells whether this row has one yet.
    """
    used = 0
    for row in range(len(bounds) - 1):
        first = used
        for position in range(bounds[row], bounds[row + 1]):
            token = tokens[np.uint64(position)]
            # This is written without a branch, since whether a token is new cannot be predicted.
            seen = latest[np.uint32(token)]
            is_new = seen <= first
            entry = used if is_new else seen - 1
            counts[np.uint64(used)] = 0
            ids[np.uint64(entry)] = token
            counts[np.uint64(entry)] += 1
            latest[np.uint32(token)] = entry + 1
            used += is_new
        offsets[row + 1] = used


@kernel
def _find_words(data: Array, starts: Array, ends: Array, bounds: Array) -> None:
    r"""Split at spaces, tabs and line ends, as GibbsLDA++ does. `data` ends in LF.

    The line `ab c\n` gives the starts [0, 3], the ends [2, 4] and the bounds [0, 2].
    """
    count = line = start = 0
    for group in range(0, len(data), WINDOW):
        # One bit for each byte up to a space, so that no branch waits on where a word ends.
        candidates = bytes_between(data, group, 0, SPACE)
        while candidates:
            position = group + trailing_zeros(candidates)
            candidates &= candidates - np.uint64(1)
            byte = data[np.uint64(position)]
            if _SEPARATORS >> byte & 1:
                starts[np.uint64(count)], ends[np.uint64(count)] = start, position
                count += position > start
                start = position + 1
                if byte == NEWLINE:
                    line += 1
                    bounds[line] = count


def write_low(
    file: IO[bytes], rows: Matrix, words: pa.Array, ready: Callable[[Bags], Bags]
) -> None:
    """Write each word as often as its weight in the block that `ready` makes."""
    data, bounds = string_bytes(words)
    data = np.concatenate([data, np.zeros(COPY_SPARE, np.uint8)])  # Keeps every read a whole word.

    def spell(task: tuple[Bags, int]) -> memoryview:
        block, size = task
        out = np.empty(size + COPY_SPARE, np.uint8)
        _repeat_words(block.ids, block.weights, block.offsets, data, bounds, out)
        return out[:size].data

    file.write(b"%d\n" % len(rows))
    tasks = (
        task for first, block in rows.numbered() for task in _runs(ready(block), first, bounds)
    )
    for content in in_parallel(spell, tasks):
        file.write(content)


def _runs(block: Bags, first: int, bounds: Array) -> Iterator[tuple[Bags, int]]:
    """Divide a block by the bytes that it will be written as, and give each run's size."""
    block = Bags(read_only(block.ids), block.weights.astype(np.int64), block.offsets)
    sizes = np.empty(len(block), np.int64)
    _measure(block.ids, block.weights, block.offsets, bounds, sizes)
    if sizes.max() > MAX_ROW_BYTES:
        raise InputError(
            f"Document {first + int(sizes.argmax())} would be a line longer than the limit of "
            "64 MB. Write UCI or Matrix Market instead."
        )
    offsets = offsets_from(sizes)
    for run in row_runs(offsets, 4 * PART_BYTES):
        yield block[run], offsets[run.stop] - offsets[run.start]


@kernel
def _measure(ids: Array, counts: Array, offsets: Array, bounds: Array, sizes: Array) -> None:
    r"""Count each row's bytes as a line: `cat` twice takes 8, as in `cat cat\n`."""
    for row in range(len(sizes)):
        size = 0
        for entry in range(offsets[row], offsets[row + 1]):
            id = np.uint32(ids[np.uint64(entry)])
            width = bounds[id + np.uint32(1)] - bounds[id] + 1
            # Capped, so that an absurd count cannot wrap the sum around.
            size += min(width * min(counts[np.uint64(entry)], _TOO_LONG), _TOO_LONG)
        sizes[row] = max(size, 1)


@kernel
def _repeat_words(
    ids: Array, counts: Array, offsets: Array, data: Array, bounds: Array, out: Array
) -> None:
    r"""Write each row as a line: `cat` twice and `a` once give `cat cat a\n`.

    A copy may run past the end of a word. The next write covers those bytes.
    """
    end = 0
    for row in range(len(offsets) - 1):
        line = end
        for entry in range(offsets[row], offsets[row + 1]):
            id = np.uint32(ids[np.uint64(entry)])
            start, stop = bounds[id], bounds[id + np.uint32(1)]
            for _ in range(counts[np.uint64(entry)]):
                copy_span(data, start, stop, out, end)
                end += stop - start + 1
                out[np.uint64(end - 1)] = SPACE
        end = max(end, line + 1)
        out[np.uint64(end - 1)] = NEWLINE

"""Reading lines of `document word weight`: the body of UCI and Matrix Market files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.bow.bags import MAX_DIM, WHOLE_LIMIT, Bags, narrowed
from lexpack.bow.file import NEWLINE, RETURN, SPACE, TAB, BowFile, shown
from lexpack.bow.matrix import Matrix
from lexpack.runtime.buffers import Array, numbers, string_array
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.threads import in_parallel
from lexpack.storage.lines import Lines

MAX_DOCUMENTS = 2**31 - 1
# An empty document takes no room in the file but some in memory, so a claim to many is limited.
MAX_EMPTY = 10**7
_ZERO, _MINUS = b"0-"
_TOO_LARGE = 10**17


@dataclass(frozen=True)
class Header:
    """What a file says that it holds, and the line that gives the number of entries."""

    documents: int
    dim: int
    entries: int
    line: int

    def check(self, lines: BowFile) -> None:
        """Refuse sizes past the limits. No memory is allocated just because a header asks."""
        most_documents = min(self.entries + MAX_EMPTY, MAX_DOCUMENTS)
        if self.documents > most_documents or self.dim > MAX_DIM:
            raise lines.error(
                self.line,
                f"the header claims {self.documents} documents, {self.dim} words and "
                f"{self.entries} entries. The limits are {MAX_DOCUMENTS} documents, at most "
                f"{MAX_EMPTY} more than there are entries, and {MAX_DIM} words.",
            )


class Entries(NamedTuple):
    """Cells of a matrix, with documents and ids counted from 0."""

    documents: Array
    ids: Array
    weights: Array

    @classmethod
    def join(cls, parts: Iterable[Entries]) -> Entries:
        none = cls(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.uint8))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def at(self, places: slice | Array) -> Entries:
        return Entries(*(values[places] for values in self))

    def block(self, start: int, stop: int) -> Bags:
        """Return entries in order of document as the documents from `start` to `stop`."""
        offsets = np.searchsorted(self.documents, np.arange(start, stop + 1, dtype=np.int32))
        return Bags(self.ids, self.weights, offsets.astype(np.int64, copy=False)).in_order()

    def rows(self, documents: int) -> Matrix:
        """Sort the entries of a whole matrix, in memory."""
        return Matrix.of([self.at(np.argsort(self.documents, kind="stable")).block(0, documents)])


def read_entries(lines: BowFile, header: Header) -> Matrix:
    """Read the rest of a file. It streams for as long as the documents come in order."""
    header.check(lines)
    parts = _counted(in_parallel(partial(_parse, lines, header), lines), lines, header)
    unordered: list[Entries] = []
    rows = Matrix.of(_ordered_blocks(parts, header.documents, unordered))
    if not unordered:
        return rows
    earlier = (_entries_of(block, first) for first, block in rows.numbered())
    return Entries.join([*earlier, *unordered]).rows(header.documents)


def _ordered_blocks(parts: Iterator[Entries], count: int, rest: list[Entries]) -> Iterator[Bags]:
    """Yield finished documents. Once one comes out of turn, put all that is left in `rest`."""
    unfinished: list[Entries] = []
    start = latest = seen = 0
    for part in parts:
        documents = part.documents
        seen += len(documents)
        is_ordered = documents[0] >= latest and (documents[:-1] <= documents[1:]).all()
        # A leap over many empty documents is believed only when the total has been checked.
        if not is_ordered or documents[-1] > seen + MAX_EMPTY:
            rest += [*unfinished, part, *parts]
            return
        if documents[-1] > latest:
            latest, cut = int(documents[-1]), np.searchsorted(documents, documents[-1])
            yield Entries.join([*unfinished, part.at(slice(cut))]).block(start, latest)
            unfinished, start, part = [], latest, part.at(slice(cut, None))
        unfinished.append(part)
    yield Entries.join(unfinished).block(start, count)


def _entries_of(block: Bags, first: int) -> Entries:
    documents = np.arange(first, first + len(block), dtype=np.int32)
    return Entries(np.repeat(documents, np.diff(block.offsets)), block.ids, block.weights)


def _counted(parts: Iterable[Entries], lines: BowFile, header: Header) -> Iterator[Entries]:
    total = 0
    for part in parts:
        total += len(part.ids)
        if len(part.ids):
            yield part
    if total != header.entries:
        raise lines.error(
            header.line,
            f"the header gives {header.entries} entries, but the file has {total}. "
            "Fetch it again if it was cut short, or correct the header.",
        )


def _parse(lines: BowFile, header: Header, chunk: Lines) -> Entries:
    room = min(chunk.count, len(chunk.content) // len(b"1 1 1\n"))
    documents, ids = np.empty(room, np.int32), np.empty(room, np.int32)
    weights = np.empty(room, np.int64)
    # Weights that are not plain whole numbers are set aside as text, for Arrow to convert.
    text, aside = np.empty(len(chunk.content), np.uint8), np.empty((3, room + 1), np.int64)
    count, others, read = _scan(
        np.frombuffer(chunk.content, np.uint8),
        header.documents,
        header.dim,
        documents,
        ids,
        weights,
        text,
        aside,
    )
    if read < chunk.count:
        raise lines.error(chunk.first + read, _explain(chunk.line(read), header))
    if not others:
        return Entries(documents[:count], ids[:count], narrowed(weights[:count]))
    strings = string_array(text, aside[0, : others + 1])
    reals = _reals(strings)
    if reals is None:
        while len(strings) > 1:
            half = len(strings) // 2
            strings = strings[:half] if _reals(strings[:half]) is None else strings[half:]
        read = int(aside[2, strings.offset])
        raise lines.error(chunk.first + read, _explain(chunk.line(read), header))
    mixed = weights[:count].astype(np.float64)
    mixed[aside[1, :others]] = reals
    return Entries(documents[:count], ids[:count], mixed)


def _reals(strings: pa.Array) -> Array | None:
    try:
        reals = numbers(strings.cast(pa.float64()))
    except pa.ArrowInvalid, UnicodeError:
        return None
    return reals if np.isfinite(reals).all() else None


def _explain(line: bytes, header: Header) -> str:
    fields = line.split(maxsplit=3)
    if len(fields) != 3 or not all(field.isdigit() and len(field) < 40 for field in fields[:2]):
        return f"expected a document, a word and a weight, but found {shown(line)}."
    for what, field, most in (
        ("document", fields[0], header.documents),
        ("word", fields[1], header.dim),
    ):
        if not 1 <= int(field) <= most:
            return (
                f"it names {what} {int(field)}, but the header gives {most} {what}s, numbered "
                "from 1. Correct the line or the header."
            )
    return f"{shown(line)} does not end in a finite number, or in a whole one below 2**53."


@kernel
def _scan(
    data: Array,
    most_documents: int,
    dim: int,
    documents: Array,
    ids: Array,
    weights: Array,
    text: Array,
    aside: Array,
) -> tuple[int, int, int]:
    """Parse lines up to the first wrong one. `data` ends in LF, at which every loop stops.

    The line `1 5 2` gives document 0, id 4 and weight 2. A weight such as `0.5` is copied to
    `text`, and the rows of `aside` get its offset there, its entry and its line. It returns the
    numbers of entries, of such weights, and of lines read. Its speed is bound by one branch for
    each digit.
    """
    position = count = others = line = used = 0
    aside[0, 0] = 0
    while position < len(data):
        position = _skip_blanks(data, position)
        if data[np.uint64(position)] != NEWLINE:
            document, position = _whole(data, position)
            word, end = _whole(data, _skip_blanks(data, position))
            start = _skip_blanks(data, end)
            if not (1 <= document <= most_documents and 1 <= word <= dim and start > end):
                break
            is_negative = data[np.uint64(start)] == _MINUS
            weight, end = _whole(data, start + is_negative)
            is_other = end == start + is_negative
            while data[np.uint64(end)] > SPACE:
                is_other = True
                end += 1
            position = _skip_blanks(data, end)
            if data[np.uint64(position)] != NEWLINE or end == start:
                break
            if is_other:
                for source in range(start, end):
                    text[used] = data[source]
                    used += 1
                aside[0, others + 1], aside[1, others], aside[2, others] = used, count, line
                others += 1
            elif weight >= WHOLE_LIMIT:
                break
            entry = np.uint64(count)
            documents[entry], ids[entry] = document - 1, word - 1
            weights[entry] = -weight if is_negative else weight
            count += 1
        position += 1
        line += 1
    return count, others, line


@inline
def _skip_blanks(data: Array, position: int) -> int:
    while True:
        byte = data[np.uint64(position)]
        if byte != SPACE and byte != TAB and byte != RETURN:
            return position
        position += 1


@inline
def _whole(data: Array, position: int) -> tuple[int, int]:
    """Return the value of the digits here, 0 if there are none, and where they end."""
    value = 0
    while True:
        digit = np.uint8(data[np.uint64(position)] - _ZERO)
        if digit > 9:
            return value, position
        value = min(value * 10 + int(digit), _TOO_LARGE)
        position += 1

"""What every layout has in common: a table of columns, and the plan for reading it in segments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, option
from lexpack.runtime.buffers import Array, number_array
from lexpack.sources.chunks import Chunk, TextFile
from lexpack.sources.reading import Reading
from lexpack.sources.source import ClassList, Origin, RequestKind
from lexpack.storage.files import is_packed
from lexpack.storage.lines import RowEnd
from lexpack.storage.paths import Location
from lexpack.storage.urls import Url

SAMPLE_ROWS = 200
_USUAL_COMPRESSION = 4
CORRECT_OR_SKIP = f"Correct the row, or leave out such rows with {option('skip_bad_rows')}."


class Address(NamedTuple):
    """A column's position in a table, and the keys that lead on from there into nested records."""

    position: int
    path: tuple[str, ...] = ()


@dataclass(frozen=True)
class Pick:
    """A request, and the columns that meet it in one table.

    Attributes:
        flagged: where the cells are 0 or 1, the label that each stands for. They are those of
            several columns, or of one list.
        missing: the cells that mean that a row has no label, folded.
    """

    name: str
    kind: RequestKind
    columns: tuple[Address, ...]
    flagged: tuple[str, ...] = ()
    missing: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Plan:
    """What to take from one table, and what each of its rows is checked against.

    Attributes:
        given: the options that the user gave for the table.
        is_certain: whether the layout fits so well that a row which does not fit is a bad row.
        labels: those of the first rows, and those that were expected.
        header: the names in the header row. It is empty where a header could be but is not,
            and None where no row can be one.
        check_key: for records, takes the origin, row, name and value of a key that the first
            records lack, and raises if that key could change the choice of columns.
        also: the positions of columns that are needed besides those of the picks.
        kept: columns to pass on as they are, each with its name. Unless it is None, the rows
            are to be answered, so a row of empty cells is a row too.
        keeps_late_keys: for records, also pass on the keys that the first records lack.
        is_preview: the rows are read to choose a reading, and will be read again.
    """

    picks: tuple[Pick, ...]
    given: Reading = field(default_factory=dict)
    is_certain: bool = True
    labels: frozenset[str] = frozenset()
    header: tuple[str, ...] | None = None
    check_key: Callable[[Origin, int, str, Any], None] | None = None
    also: tuple[int, ...] = ()
    kept: tuple[tuple[str, Address], ...] | None = None
    keeps_late_keys: bool = False
    is_preview: bool = False

    @property
    def columns(self) -> list[int]:
        """The positions of all the columns that are needed."""
        picked = (each.position for pick in self.picks for each in pick.columns)
        return sorted({*picked, *self.also, *(at.position for _, at in self.kept or ())})

    @property
    def has_paths(self) -> bool:
        return any(each.path for pick in self.picks for each in pick.columns)

    def is_text(self, position: int) -> bool:
        texts = (each for pick in self.picks if pick.kind == "text" for each in pick.columns)
        return any(each.position == position for each in texts)

    def reject(self, origin: Origin, row: int, fault: str) -> None:
        """Stop at a bad row, unless bad rows are to be skipped.

        Where the layout is not certain, the rows that seem to fit may be misread too, so no row is
        skipped.
        """
        if self.is_preview or (self.is_certain and self.given.get("skip_bad_rows")):
            return
        remedy = (
            CORRECT_OR_SKIP
            if self.is_certain and self.kept is None
            else f"Correct the row or, if the file has another layout, give {option('format')}."
        )
        raise InputError(f"{origin.locate(row)}: {fault}. {remedy}")


@dataclass(frozen=True)
class Cells:
    """The planned columns of a segment: any Arrow arrays, or Python values.

    They are given by position. A record's late keys are given by name.
    """

    columns: Mapping[Any, pa.Array | Sequence[Any]]
    origin: Origin
    skipped: int = 0

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def without(self, is_left_out: Array, *, are_bad: bool = True) -> Cells:
        """Leave out some rows. Bad ones are counted as skipped."""
        if not is_left_out.any():
            return self
        rows = np.flatnonzero(~is_left_out)
        columns = {
            at: each.take(number_array(rows))
            if isinstance(each, pa.Array)
            else [each[row] for row in rows.tolist()]
            for at, each in self.columns.items()
        }
        skipped = self.skipped + are_bad * (len(self) - len(rows))
        return Cells(columns, kept(self.origin, rows), skipped)


class Segment(Protocol):
    """A picklable run of a table's rows."""

    @property
    def size(self) -> int: ...

    def parse(self, plan: Plan) -> Cells: ...


type Segmenter = Callable[[Plan, int], Iterator[Segment]]


class Packed(ABC):
    """A `Segmenter` that has to read a table to divide it. A worker can do that for a part."""

    @abstractmethod
    def streams(self, plan: Plan, size: int) -> Iterable[tuple[Segmenter, int]]:
        """Yield the parts that can be read alone, each picklable and with its unpacked size."""

    def __call__(self, plan: Plan, size: int) -> Iterator[Segment]:
        return (each for part, _ in self.streams(plan, size) for each in part(plan, size))


@dataclass(frozen=True)
class Table:
    """A file, folder or object in memory whose first rows have been looked at.

    Attributes:
        layout: how it is read, in words.
        reading: how it is read, in keywords.
        header: the columns' names, if it has any.
        sample: for each column, the Python values of the first rows. Empty without rows.
        segments: given a plan and a size in bytes, yields segments of about that size.
        has_own_names: the layout itself says which column is which, as fastText's does.
        is_certain: most of the first rows fit the layout.
        unseen: the names in `header` that were asked for, and that the first records lack.
        classes: the class names of columns that carry their own.
        files: those that the rows come from, if there are several.
    """

    name: str
    layout: str
    reading: Reading
    header: Sequence[str] | None
    sample: Sequence[Sequence[Any]]
    segments: Segmenter
    size: int | None = None
    has_own_names: bool = False
    is_certain: bool = True
    unseen: Sequence[str] = ()
    classes: Mapping[int, ClassList] = field(default_factory=dict)
    files: Sequence[Location] = ()

    @property
    def is_empty(self) -> bool:
        return not any(self.sample)


@dataclass(frozen=True)
class ReadySegment:
    """A segment whose cells the caller has read already."""

    cells: Cells
    size: int

    def parse(self, plan: Plan) -> Cells:
        return self.cells


type Parser = Callable[[Chunk, Plan], Cells]


@dataclass(frozen=True)
class _ChunkSegment:
    chunk: Chunk
    parser: Parser

    @property
    def size(self) -> int:
        return self.chunk.size

    def parse(self, plan: Plan) -> Cells:
        return self.parser(self.chunk, plan)


@dataclass(frozen=True)
class _Chunks:
    file: TextFile
    start: int
    parser: Parser
    row_end: RowEnd | None

    def __call__(self, plan: Plan, size: int) -> Iterator[Segment]:
        chunks = self.file.chunks(self.start, size, self.row_end)
        return (_ChunkSegment(each, self.parser) for each in chunks)


@dataclass(frozen=True)
class _WholeFile(Packed):
    chunks: _Chunks

    def streams(self, plan: Plan, size: int) -> Iterable[tuple[Segmenter, int]]:
        path = self.chunks.file.path
        return [(self.chunks, path.stat().st_size * (_USUAL_COMPRESSION if is_packed(path) else 1))]


def chunk_segments(
    file: TextFile, start: int, parser: Parser, row_end: RowEnd | None = None
) -> Segmenter:
    """Return the `segments` of a table that is a text file from `start` on."""
    chunks = _Chunks(file, start, parser, row_end)
    # `row_end` has to see every byte, which is cheap only on a local disk.
    is_cheap = file.is_plain and not (row_end and isinstance(file.path, Url))
    return chunks if is_cheap else _WholeFile(chunks)


def rows_per_segment(sample: Sequence[Sequence[Any]], size: int) -> int:
    """Return how many rows like those of the sample make about `size` bytes."""
    total = sum(2 * len(str(cell)) for column in sample for cell in column[:50])
    return max(size * min(len(sample[0]), 50) // max(total, 1), 1)


@dataclass(frozen=True)
class Kept:
    """The origin of some of another origin's rows."""

    origin: Origin
    rows: Array

    def locate(self, row: int) -> str:
        return self.origin.locate(int(self.rows[row]))


def kept(origin: Origin, rows: Array) -> Origin:
    """Return the origin of `rows`, which ascend. It holds them only if some were left out."""
    if len(rows) == 0 or rows[-1] == len(rows) - 1:
        return origin
    return Kept(origin, rows.astype(np.int32))

"""What every layout has in common: a table of columns, read in pieces and checked as rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, option
from lexpack.runtime.buffers import Array, list_parts, number_array, string_bytes
from lexpack.sources import values
from lexpack.sources.chunks import MAX_ROW_BYTES, Chunk, TextFile, too_long
from lexpack.sources.model import ClassList, Kind, Origin, Rows

SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Reading:
    """The user's options that bear on reading one file."""

    encoding: str = "utf-8"
    format: str | None = None
    header: bool | None = None
    sheet: str | None = None
    names: frozenset[str] = frozenset()
    """Column names that the user or the first file gave: a row of them is a header."""
    cells: frozenset[str] = frozenset()
    """What a first file without a header holds: a row with any of it is data."""


@dataclass(frozen=True)
class Pick:
    """A request, and the positions of the columns that meet it in one table.

    Attributes:
        flagged: the label that each column stands for, where the columns hold 0 or 1.
    """

    name: str
    kind: Kind
    columns: tuple[int, ...]
    flagged: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """What to take from one table.

    Attributes:
        vacant: label columns that were empty in the sample, which must stay so.
    """

    picks: tuple[Pick, ...]
    skip_bad_rows: bool = False
    vacant: tuple[int, ...] = ()

    @property
    def columns(self) -> list[int]:
        return sorted({column for pick in self.picks for column in pick.columns} | {*self.vacant})

    def is_text(self, column: int) -> bool:
        return any(pick.kind == "text" and column in pick.columns for pick in self.picks)

    def reject(self, origin: Origin, row: int, fault: str) -> None:
        """Stop at a bad row, unless bad rows are to be skipped."""
        if not self.skip_bad_rows:
            raise InputError(
                f"{origin.locate(row)}: {fault}. Mend the row, or leave out such rows with "
                f"{option('skip_bad_rows')}."
            )


@dataclass(frozen=True)
class Cells:
    """The planned columns of one piece, by position, in any Arrow type and perhaps with nulls."""

    columns: Mapping[int, pa.Array]
    origin: Origin
    skipped: int = 0

    def only(self, rows: Array) -> "Cells":
        """Keep the rows at these ascending positions, and count the others as skipped."""
        columns = {at: each.take(number_array(rows)) for at, each in self.columns.items()}
        before = len(next(iter(self.columns.values())))
        return Cells(columns, kept(self.origin, rows), self.skipped + before - len(rows))


class Piece(Protocol):
    """A picklable run of a table's rows."""

    @property
    def size(self) -> int: ...

    def parse(self, plan: Plan) -> Cells: ...


@dataclass(frozen=True)
class Table:
    """A file, folder or object in memory whose first rows have been looked at.

    Attributes:
        layout: how it is read, in words.
        header: the columns' names, if it has any.
        sample: for each column, the Python values of the first rows. Empty without rows.
        pieces: given a plan and a size in bytes, yields pieces of about that size.
        classes: the class names of columns that carry their own.
        files: those that a folder's rows come from.
    """

    name: str
    layout: str
    header: Sequence[str] | None
    sample: Sequence[Sequence[Any]]
    pieces: Callable[[Plan, int], Iterator[Piece]]
    size: int | None = None
    classes: Mapping[int, ClassList] = field(default_factory=dict)
    files: Sequence[Path] = ()

    @property
    def is_empty(self) -> bool:
        return not any(self.sample)


Parser = Callable[[Chunk, Plan], Cells]


@dataclass(frozen=True)
class _ChunkPiece:
    chunk: Chunk
    parser: Parser

    @property
    def size(self) -> int:
        return self.chunk.size

    def parse(self, plan: Plan) -> Cells:
        return self.parser(self.chunk, plan)


def chunk_pieces(
    file: TextFile, start: int, parser: Parser, cut: Callable[[bytes], int] | None = None
) -> Callable[[Plan, int], Iterator[Piece]]:
    """Return the `pieces` of a table that is a text file from `start` on."""
    return lambda plan, size: (_ChunkPiece(each, parser) for each in file.chunks(start, size, cut))


@dataclass(frozen=True)
class Numbered:
    """The origin of rows that are counted, such as those of a spreadsheet."""

    prefix: str
    first: int

    def locate(self, row: int) -> str:
        return f"{self.prefix} {self.first + row}"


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


def take(rows: Rows, chosen: Array, skipped: int) -> Rows:
    """Return the rows at the ascending positions `chosen`."""
    columns = {name: each.take(number_array(chosen)) for name, each in rows.columns.items()}
    return Rows(columns, kept(rows.origin, chosen), skipped)


@dataclass(frozen=True)
class TableBlock:
    """A piece of a table and the plan for it: the `Block` of every layout."""

    piece: Piece
    plan: Plan

    @property
    def size(self) -> int:
        return self.piece.size

    def read(self) -> Rows:
        cells = self.piece.parse(self.plan)
        for column in self.plan.vacant:
            present = ~values.is_blank(
                values.convert([cells.columns[column]], "labels", cells.origin)
            )
            if present.any():
                raise InputError(
                    f"{cells.origin.locate(int(present.argmax()))}: this row has a label, but the "
                    "first rows have none. Label every row of the split, or none."
                )
        columns = {
            pick.name: values.convert(
                [cells.columns[column] for column in pick.columns],
                pick.kind,
                cells.origin,
                pick.flagged,
            )
            for pick in self.plan.picks
        }
        rows = Rows(columns, cells.origin, cells.skipped)
        is_bad = np.zeros(len(next(iter(columns.values()))), bool)
        for fault, has_fault in self._faults(rows, cells):
            if has_fault.any():
                self.plan.reject(rows.origin, int(has_fault.argmax()), fault)
                is_bad |= has_fault
        if is_bad.any():
            return take(rows, np.flatnonzero(~is_bad), rows.skipped + int(is_bad.sum()))
        return rows

    def _faults(self, rows: Rows, cells: Cells) -> Iterator[tuple[str, Array]]:
        token_counts = None
        for pick in sorted(self.plan.picks, key=lambda pick: pick.kind != "text"):
            column, raw = rows.columns[pick.name], cells.columns[pick.columns[0]]
            if pick.kind == "label":
                yield "it has no label", values.is_blank(column)
            elif pick.kind == "labels" and len(pick.columns) > 1:
                continue  # Any of the cells may be empty.
            elif pick.kind == "labels" and values.is_list(raw.type):
                yield (
                    "it has no label",
                    values.is_null(raw),
                )  # An empty list says that none applies.
            elif pick.kind == "labels":
                yield (
                    "it has no label",
                    values.is_blank(values.convert([raw], "label", rows.origin)),
                )
            elif pick.kind == "tags" and token_counts is not None:
                is_uneven = np.diff(list_parts(column)[1]) != token_counts
                yield "it does not have one tag for each token", is_uneven
            elif pick.kind == "text" and values.is_list(column.type):
                if token_counts is None:
                    token_counts = np.diff(list_parts(column)[1])
            elif pick.kind == "text" and column.nbytes > MAX_ROW_BYTES:
                lengths = np.diff(string_bytes(column).offsets)
                if lengths.max() > MAX_ROW_BYTES:
                    raise too_long(rows.origin.locate(int(lengths.argmax())))

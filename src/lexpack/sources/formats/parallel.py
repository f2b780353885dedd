"""Files side by side, line for line, as the columns of one table: `seq.in`, `seq.out`, `label`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError
from lexpack.runtime.spans import gather
from lexpack.sources.chunks import TextFile, read_head
from lexpack.sources.files import ParallelFiles, column_name
from lexpack.sources.source import Numbered
from lexpack.sources.table import SAMPLE_ROWS, Cells, Plan, ReadySegment, Segment, Table
from lexpack.sources.values import is_blank


def _lines(file: TextFile, size: int) -> Iterator[pa.Array]:
    """Yield a file's lines in arrays, blank ones included."""
    for chunk in file.chunks(0, size):
        data = chunk.read().data
        stops = np.flatnonzero(data == 10)
        if len(data) and data[-1] != 10:
            stops = np.append(stops, len(data))
        starts = np.append(0, stops + 1)[:-1]
        has_return = (stops > starts) & (data.take(stops - 1, mode="clip") == 13)
        yield gather(data, starts, stops - has_return)


@dataclass(frozen=True)
class _Columns:
    files: Sequence[TextFile]
    name: str

    def __call__(self, plan: Plan, size: int) -> Iterator[Segment]:
        readers = [filter(len, _lines(file, size)) for file in self.files]
        held: list[Any] = [next(reader, None) for reader in readers]
        line = 1
        while all(each is not None for each in held):
            count = min(map(len, held))
            parts = [each[:count] for each in held]
            # The copy keeps a pickled segment from taking a whole chunk along.
            columns = {at: pa.concat_arrays([parts[at]]) for at in plan.columns}
            cells = Cells(columns, Numbered(f"{self.name}, line", line))
            is_empty = np.logical_and.reduce(list(map(is_blank, parts)))
            yield ReadySegment(cells.without(is_empty, are_bad=False), sum(e.nbytes for e in parts))
            pairs = zip(held, readers, strict=True)
            held, line = (
                [e[count:] if len(e) > count else next(r, None) for e, r in pairs],
                line + count,
            )
        self._check_ends(held, readers, line - 1)

    def _check_ends(
        self, held: Sequence[pa.Array], readers: Sequence[Iterator[pa.Array]], lines: int
    ) -> None:
        """Refuse a file that has more than blank lines left when another has ended."""
        shortest = next(file for file, each in zip(self.files, held, strict=True) if each is None)
        for file, first, reader in zip(self.files, held, readers, strict=True):
            if first is not None and not all(is_blank(e).all() for e in chain([first], reader)):
                raise InputError(
                    f"{shortest.path} has {lines:,} lines, but {file.path} goes on at line "
                    f"{lines + 1}. Files side by side need one line for each row. Check that they "
                    "belong together, and that no text has a line break."
                )


def open_parallel(part: ParallelFiles, encoding: str) -> Table:
    heads = [read_head(TextFile(path, encoding)) for path in part.paths]
    for head in heads:
        lines = head.filled(SAMPLE_ROWS)
        if 10 * sum("\t" in line.strip() for line in lines) > 9 * len(lines):
            raise InputError(
                f"{head.file.path} seems to be one column beside other files, but has "
                "tab-separated columns. Give it alone, or save the columns as one table."
            )
    rows = zip(*(head.lines[:SAMPLE_ROWS] for head in heads), strict=False)
    sample = list(zip(*(row for row in rows if "".join(row).strip()), strict=True))
    name = " + ".join([str(part.paths[0]), *(path.name for path in part.paths[1:])])
    segments = _Columns([head.file for head in heads], name)
    if not sample:
        list(segments(Plan((), also=(0,)), 2**20))  # One file may be empty beside others.
    header = list(map(column_name, part.paths))
    return Table(
        name,
        "files side by side",
        {"format": "parallel"},
        header,
        sample,
        segments,
        files=part.paths,
    )

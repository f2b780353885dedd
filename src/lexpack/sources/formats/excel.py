"""Spreadsheets, which python-calamine reads one whole sheet at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any

import numpy as np

from lexpack.errors import InputError, quote, require
from lexpack.sources.headers import with_header
from lexpack.sources.names import split_in
from lexpack.sources.reading import Hints, Reading, ambiguous, narrowed
from lexpack.sources.source import Numbered
from lexpack.sources.table import (
    SAMPLE_ROWS,
    Cells,
    Plan,
    ReadySegment,
    Segment,
    Table,
    kept,
    rows_per_segment,
)
from lexpack.sources.values import text_of
from lexpack.storage.files import open_binary
from lexpack.storage.paths import Location


def open_workbook(path: Location, hints: Hints) -> dict[str | None, Callable[[Hints], Table]]:
    """Return what opens the one sheet that is meant, or each sheet if all are named as splits."""
    calamine = require("python_calamine", "excel")
    try:
        with open_binary(path) as file:
            book = calamine.CalamineWorkbook.from_filelike(BytesIO(file.read()))
        titles, wanted = book.sheet_names, hints.given.get("sheet")
        if wanted is None and hints.earlier.get("sheet") in titles:
            wanted = hints.earlier["sheet"]
        chosen = (title for title in titles if wanted in (None, title))
        sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen]
    except calamine.CalamineError as error:
        raise InputError(f"{path} cannot be read as a spreadsheet: {error}") from None
    # A sheet of one cell is a note.
    sheets = narrowed(sheets, lambda each: each.height, lambda each: each.height * each.width > 1)
    if len(sheets) == 1:
        return {None: partial(_open_sheet, path, sheets[0], {"sheet": sheets[0].name})}
    splits = {split_in(sheet.name): sheet for sheet in sheets}
    if None in splits or len(splits) < len(sheets) or not sheets:
        offered = [sheet.name for sheet in sheets] or titles
        raise ambiguous(f"{path} has the sheets {quote(titles)}.", ({"sheet": e} for e in offered))
    return {split: partial(_open_sheet, path, sheet, {}) for split, sheet in splits.items()}


def _value(cell: Any) -> Any:
    """Return a cell as it was typed. A spreadsheet keeps whole numbers as floats."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    return None if cell == "" else cell


def _open_sheet(path: Location, sheet: Any, reading: Reading, hints: Hints) -> Table:
    rows = sheet.to_python(skip_empty_area=False) if sheet.height else []
    filled = np.flatnonzero([any(str(cell).strip() for cell in row) for row in rows])
    first = [list(map(text_of, rows[at])) for at in filled[:SAMPLE_ROWS]]
    origin = Numbered(f"{path}, row" if reading else f"{path}, sheet {quote(sheet.name)}, row", 1)

    def open_at(index: int | None) -> Table:
        header, layout, start = None, f"the sheet {quote(sheet.name)}", 0
        if index is not None:
            header, start = first[index], index + 1
            layout += f" with a header in row {filled[index] + 1}"
        sample = list(zip(*first[start:], strict=True))

        def segments(plan: Plan, size: int) -> Iterator[Segment]:
            step = rows_per_segment(sample, size)
            for at in range(start, len(filled), step):
                part = filled[at : at + step]
                columns = {e: [_value(rows[row][e]) for row in part.tolist()] for e in plan.columns}
                yield ReadySegment(Cells(columns, kept(origin, part)), size)

        own = {"format": "excel", **reading, "header": header is not None}
        return Table(str(path), layout, own, header, sample, segments)

    return with_header(first, hints, open_at)

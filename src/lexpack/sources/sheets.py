"""Spreadsheets, which python-calamine reads one whole sheet at a time."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from lexpack.errors import InputError, option, quote
from lexpack.files.opening import open_binary
from lexpack.runtime.extras import require
from lexpack.runtime.progress import log
from lexpack.sources.memory import ValuesPiece, rows_per_piece
from lexpack.sources.names import TEXT, find_header, folded
from lexpack.sources.tables import SAMPLE_ROWS, Numbered, Piece, Plan, Reading, Table, kept
from lexpack.sources.values import text_of


def _has_named_text(sheet: Any) -> bool:
    return any(folded(str(cell)) in TEXT for row in sheet.to_python(nrows=12) for cell in row)


def _read_sheet(path: Path, wanted: str | None) -> tuple[str, list[list[Any]]]:
    calamine = require("python_calamine", "excel")
    try:
        with open_binary(path) as file:
            book = calamine.CalamineWorkbook.from_filelike(BytesIO(file.read()))
        names = [name for name in book.sheet_names if wanted in (None, name)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        sheets = [sheet for sheet in sheets if sheet.height]
    except calamine.CalamineError as error:
        raise InputError(f"{path} cannot be read as a spreadsheet: {error}") from None
    if len(sheets) > 1 and len(tables := list(filter(_has_named_text, sheets))) == 1:
        others = [sheet.name for sheet in sheets if sheet is not tables[0]]
        log.warning(
            "Not read, since they name no text column: the sheets %s of %s.", quote(others), path
        )
        sheets = tables
    if len(sheets) > 1 or not names:
        raise InputError(
            f"{path} has the sheets {quote(book.sheet_names)}; choose one with {option('sheet')}."
        )
    return (sheets[0].name, sheets[0].to_python(skip_empty_area=False)) if sheets else ("", [])


def open_sheet(path: Path, reading: Reading) -> Table:
    title, rows = _read_sheet(path, reading.sheet)
    filled = np.flatnonzero([any(str(cell).strip() for cell in row) for row in rows])
    first = [list(map(text_of, rows[at])) for at in filled[:SAMPLE_ROWS]]
    header, layout = None, f"the sheet {quote(title)}"
    if (found := find_header(first, reading, is_usual=True)) is not None:
        layout += f" with a header in row {filled[found] + 1}"
        header, first, filled = first[found], first[found + 1 :], filled[found + 1 :]
        if len(header) > 1:  # Pasting tables below each other leaves copies of it.
            first = [row for row in first if row != header]
            filled = filled[[rows[at] != header for at in filled.tolist()]]
    sample = list(zip(*first, strict=True))

    def pieces(plan: Plan, size: int) -> Iterator[Piece]:
        step = rows_per_piece(sample, size)
        for start in range(0, len(filled), step):
            part = filled[start : start + step]
            columns = {at: [rows[row][at] for row in part.tolist()] for at in plan.columns}
            yield ValuesPiece(columns, kept(Numbered(f"{path}, row", 1), part), size)

    return Table(str(path), layout, header, sample, pieces)

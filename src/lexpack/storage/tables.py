"""Writing Arrow tables as CSV, TSV, JSON Lines or Parquet: streaming, and whole or not at all."""

import json
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from lexpack.errors import InputError
from lexpack.runtime.buffers import string_bytes, strings_of
from lexpack.runtime.progress import log
from lexpack.schema import LABEL_SEPARATORS
from lexpack.storage.files import check_replaceable, is_archive, plain_name, replacing

LABEL_LISTS = {b"lexpack": b"labels"}
"""The metadata of a column of label lists. CSV has them as `a,b`, where that is clear."""

_MIXED = pa.json_(pa.large_string())
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str)
_NOT_EXACT = (pa.ArrowException, OverflowError, TypeError, ValueError)
# A spreadsheet runs a cell that starts with one of these signs, unless the cell is a number.
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠].|[\t\r])"
_NUMBER = r"^\s*[+\-](?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][+\-]?[0-9]+)?%?$"
# A reader may take any of these for the separator.
_NEEDS_QUOTES = r'[",;\t\r\n]'
_ROWS_A_GROUP, _BYTES_A_GROUP = 1 << 17, 1 << 24


def check_table_path(path: Path, *, overwrite: bool) -> None:
    """Refuse a name of an unknown format, or a file that is in the way."""
    _writer_for(path)
    check_replaceable(path, overwrite=overwrite)


def write_table(
    tables: Iterable[pa.Table], path: Path, *, overwrite: bool, are_alike: bool = True
) -> None:
    """Write one table or more, end to end, in the format that the file's name gives.

    Unless they `are_alike` in their schemas, they may wait in a temporary file.
    """
    check_table_path(path, overwrite=overwrite)
    writer = _writer_for(path)
    with replacing(path) as file:
        writer(tables if are_alike or writer is _write_json_lines else unified(tables), file)
        check_replaceable(path, overwrite=overwrite)


def exact_array(cells: Sequence[Any]) -> pa.Array:
    """Copy Python values into an array of their own type or, if they have no one type, of JSON."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {date, datetime}:  # As a spreadsheet gives a column of times, some at midnight.
        return pa.array([datetime.combine(e, time()) if type(e) is date else e for e in cells])
    if len(kinds) < 2 and not kinds & {dict, list}:
        with suppress(*_NOT_EXACT):
            return pa.array(cells, from_pandas=True)
    texts = pa.array([json.dumps(each, default=str) for each in cells], pa.large_string())
    return pa.ExtensionArray.from_storage(_MIXED, texts)


def python_values(column: pa.Array) -> list[Any]:
    """Return a column's cells. For an `exact_array`, they are those that it was made of."""
    cells: list[Any] = column.to_pylist()
    return [each and json.loads(each) for each in cells] if column.type == _MIXED else cells


def _typed(table: pa.Table) -> pa.Table:
    """Give each column of JSON the one type that fits its values, or else make it strings."""
    for at, field in enumerate(table.schema):
        if field.type == _MIXED:
            cells, column = python_values(table[at]), None
            with suppress(*_NOT_EXACT):
                column = pa.array(cells, from_pandas=True)
            is_usable = column is not None and "struct<>" not in str(column.type)
            table = table.set_column(at, field.name, column if is_usable else _spelled(cells))
    return table


def unified(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Give tables one schema, with every column of any of them. The last table's order holds."""
    fields: dict[str, pa.Field] = {}
    sizes, too_large = [], set()
    with tempfile.TemporaryFile() as file:
        for table in map(_typed, tables):
            for field, column in zip(table.schema, table.columns, strict=True):
                if not _fits_float(column):
                    too_large.add(field.name)
                common = _common(fields.pop(field.name, field), field)
                loses_digits = field.name in too_large and pa.types.is_floating(common.type)
                fields[field.name] = common.with_type(pa.large_string()) if loses_digits else common
            stream = pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, table.schema) as writer:
                writer.write_table(table)
            sizes.append(file.write(stream.getvalue()))
        file.seek(0)
        for size in sizes:
            table = pa.ipc.open_stream(file.read(size)).read_all()
            columns = [_conformed(table, field) for field in fields.values()]
            yield pa.Table.from_arrays(columns, schema=pa.schema(fields.values()))


def _fits_float(column: pa.ChunkedArray) -> bool:
    try:
        return not pa.types.is_integer(column.type) or column.cast(pa.float64()) is not None
    except pa.ArrowInvalid:
        return False


def _common(one: pa.Field, other: pa.Field) -> pa.Field:
    schemas = [pa.schema([one]), pa.schema([other])]
    with suppress(pa.ArrowException):
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).with_nullable(True)
    return pa.field(one.name, pa.large_string())


def _conformed(table: pa.Table, field: pa.Field) -> Any:
    if field.name not in table.schema.names:
        return pa.nulls(len(table), field.type)
    column = table[field.name]
    if column.type == field.type:
        return column
    cells = column.to_pylist()
    return _spelled(cells) if field.type == pa.large_string() else pa.array(cells, field.type)


def _spelled(cells: Iterable[Any]) -> pa.Array:
    def spell(cell: Any) -> str | None:
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            return None
        text = json_text(cell) if isinstance(cell, dict | list | tuple) else str(cell)
        return text.encode(errors="backslashreplace").decode()

    return pa.array(map(spell, cells), pa.large_string())


def json_text(value: Any) -> str:
    """Return a cell or a row as JSON. A date, or another type that JSON lacks, becomes a string."""
    try:
        return _ENCODER.encode(value)
    except ValueError:  # JSON has no NaN and no infinity.
        return json_text(
            json.loads(json.dumps(value, default=str), parse_constant=lambda name: None)
        )


def _writer_for(path: Path) -> Callable[[Iterable[pa.Table], IO[bytes]], None]:
    writers: dict[str, Callable[[Iterable[pa.Table], IO[bytes]], None]] = {
        ".csv": partial(_write_delimited, separator=","),
        ".tsv": partial(_write_delimited, separator="\t"),
        ".jsonl": _write_json_lines,
        ".ndjson": _write_json_lines,
        ".parquet": _write_parquet,
    }
    suffix = Path(plain_name(path)).suffix.lower()
    if suffix not in writers or is_archive(path):
        raise InputError(f"{path} names no table format. End it in one of {', '.join(writers)}.")
    return writers[suffix]


def _write_json_lines(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    for table in tables:
        names, rows = table.schema.names, zip(*map(python_values, table.columns), strict=True)
        lines = (f"{json_text(dict(zip(names, row, strict=True)))}\n" for row in rows)
        file.write("".join(lines).encode(errors="backslashreplace"))


def _write_parquet(tables: Iterable[pa.Table], file: IO[bytes]) -> None:
    from pyarrow import parquet

    rest = iter(tables)
    first, group = next(rest), list[pa.Table]()
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], rest):
            group.append(table)
            if (
                sum(map(len, group)) >= _ROWS_A_GROUP
                or sum(e.nbytes for e in group) >= _BYTES_A_GROUP
            ):
                writer.write_table(pa.concat_tables(group))
                group.clear()
        if group:
            writer.write_table(pa.concat_tables(group))


def _write_delimited(tables: Iterable[pa.Table], file: IO[bytes], separator: str) -> None:
    import pyarrow.compute as pc

    between, nothing, newline = strings_of([separator, "", "\n"])
    escaped: list[int] = []
    cells = partial(_cells, escaped=escaped)
    for number, table in enumerate(tables):
        if not number:
            names = cells(strings_of(table.schema.names)).to_pylist()
            file.write((separator.join(names) + "\n").encode())
        for batch in table.to_batches():
            columns = map(cells, map(_strings, batch.columns, batch.schema, strict=True))
            rows = pc.binary_join_element_wise(*columns, between)
            data, offsets = string_bytes(pc.binary_join_element_wise(rows, nothing, newline))
            file.write(data[offsets[0] : offsets[-1]].data)
    if sum(escaped):
        log.info(
            f"Put an apostrophe before {sum(escaped):,} cells that a spreadsheet would run as "
            "formulas. JSON Lines and Parquet keep such cells exactly."
        )


def _strings(column: pa.Array, field: pa.Field) -> pa.Array:
    if field.metadata == LABEL_LISTS:
        lists = [list(map(str, each)) for each in column.to_pylist()]
        is_clear = not any(map(LABEL_SEPARATORS.search, set(chain(*lists))))
        return _spelled(map(",".join, lists) if is_clear else lists)
    with suppress(pa.ArrowException):
        return column.cast(pa.large_string())
    return _spelled(column.to_pylist())


def _cells(strings: pa.Array, escaped: list[int]) -> pa.Array:
    """Escape formulas with an apostrophe, counting them in `escaped`, and quote where needed."""
    import pyarrow.compute as pc

    nothing, apostrophe, mark = strings_of(["", "'", '"'])
    cells = strings.fill_null(nothing)
    is_formula = pc.match_substring_regex(cells, "(?s)" + _FORMULA)
    if is_formula.true_count:
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(cells, _NUMBER))
        escaped.append(is_formula.true_count)
        cells = pc.if_else(
            is_formula, pc.binary_join_element_wise(apostrophe, cells, nothing), cells
        )
    needs_quotes = pc.match_substring_regex(cells, _NEEDS_QUOTES)
    if needs_quotes.true_count:
        doubled = pc.replace_substring(cells, '"', '""')
        quoted = pc.binary_join_element_wise(mark, doubled, mark, nothing)
        cells = pc.if_else(needs_quotes, quoted, cells)
    return cells

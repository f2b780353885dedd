"""JSON Lines: one object a line, parsed by PyArrow where it can be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.errors import quote
from lexpack.runtime.buffers import Array
from lexpack.sources.chunks import Chunk, Head
from lexpack.sources.formats.arrow import is_sound
from lexpack.sources.formats.json_values import objects_in
from lexpack.sources.formats.memory import keys_of, record_cells
from lexpack.sources.reading import Hints
from lexpack.sources.scanner import find_fields
from lexpack.sources.source import Origin
from lexpack.sources.table import SAMPLE_ROWS, Cells, Kept, Plan, Table, chunk_segments, kept
from lexpack.sources.values import is_null, whole


def _arrow_type(cells: Sequence[Any]) -> pa.DataType:
    """Guess a column's type. A wrong guess costs only speed."""
    first = next((cell for cell in cells if cell not in (None, [])), "")
    if isinstance(first, list):
        return pa.list_(pa.int64() if isinstance(first[0], int) else pa.large_string())
    return {int: pa.int64(), bool: pa.bool_()}.get(type(first), pa.large_string())


@dataclass(frozen=True)
class Objects:
    """Parses lines with PyArrow, or with Python where they do not all fit the schema."""

    schema: pa.Schema

    @classmethod
    def like(cls, keys: Sequence[str], sample: Sequence[Sequence[Any]]) -> Objects:
        return cls(pa.schema(list(zip(keys, map(_arrow_type, sample), strict=True))))

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data = chunk.read().data
        bounds, _, lines = find_fields(data, "\n", 1)
        are_braced = (data[bounds[0]] == ord("{")) & (data[bounds[1] - 2] == ord("}"))
        if len(lines) and are_braced.all():
            cells = self.cells(data, bounds[0], bounds[1] - 1, kept(chunk.lines(), lines), plan)
            if cells is not None:
                return cells
        return self._with_python(chunk, plan, data.tobytes().decode().split("\n"), lines)

    def cells(
        self, data: Array, starts: Array, stops: Array, origin: Origin, plan: Plan
    ) -> Cells | None:
        """Parse objects that have only spaces between them, or return None if Python has to."""
        table, keys = self._with_arrow(data, plan), self.schema.names
        if table is None or len(table) != len(starts):
            return None
        for key in table.schema.names:
            if plan.check_key and key not in keys and table[key].null_count < len(table):
                row = int(is_null(whole(table[key])).argmin())
                value = objects_in(data[starts[row] : stops[row]].tobytes().decode())
                plan.check_key(origin, row, key, value[0][key])
        return Cells({at: whole(table[keys[at]]) for at in plan.columns}, origin)

    def _with_arrow(self, data: Array, plan: Plan) -> pa.Table | None:
        from pyarrow import json as arrow_json

        if plan.has_paths:
            return None
        others = "error" if plan.keeps_late_keys else "infer" if plan.check_key else "ignore"
        try:
            table = arrow_json.read_json(
                pa.BufferReader(pa.py_buffer(data)),
                arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                arrow_json.ParseOptions(
                    explicit_schema=pa.schema([self.schema.field(at) for at in plan.columns]),
                    unexpected_field_behavior=others,
                ),
            )
            table.schema.names  # noqa: B018  Names are decoded, and so checked, only when asked for.
        except pa.ArrowInvalid, UnicodeDecodeError:
            return None
        # PyArrow does not tell a null from a missing key, and lets some lone surrogates through.
        needs_python = any(
            (each.null_count and plan.is_text(at)) or not is_sound(whole(each))
            for at, each in zip(plan.columns, table.columns, strict=False)
        )
        return None if needs_python else table

    def _with_python(self, chunk: Chunk, plan: Plan, texts: list[str], lines: Array) -> Cells:
        records, places, skipped = [], [], 0
        for line in lines.tolist():
            if not (found := objects_in(texts[line])):
                plan.reject(chunk.lines(), line, f"{quote(texts[line])} is not one JSON object")
                skipped += 1
            records += found
            places += [line] * len(found)
        origin = Kept(chunk.lines(), np.array(places, np.int32))
        cells = record_cells(records, self.schema.names, plan, origin)
        return replace(cells, skipped=cells.skipped + skipped)


def open_lines(head: Head, hints: Hints) -> Table:
    records = [each for line in head.filled(SAMPLE_ROWS) for each in objects_in(line)]
    keys, unseen = keys_of(records, hints)
    keys = [key for key in keys if key.isprintable()]
    sample = [[each.get(key) for each in records] for key in keys]
    return Table(
        str(head.file.path),
        "JSON Lines",
        {"format": "jsonl"},
        keys,
        sample,
        chunk_segments(head.file, 0, Objects.like(keys, sample)),
        head.file.size_from(0),
        unseen=unseen,
    )

"""Turning a segment of a table into rows, and checking each row against the plan."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Array, list_parts, number_array, string_bytes, strings_of
from lexpack.sources import names, values
from lexpack.sources.kept import kept_columns
from lexpack.sources.scanner import may_be_among
from lexpack.sources.source import Rows
from lexpack.sources.spans import span_column
from lexpack.sources.table import Address, Cells, Pick, Plan, Segment, Table, kept
from lexpack.storage.lines import MAX_ROW_BYTES, too_long

_PREVIEW_BYTES = 2**18
SAVE_APART = "Save the rows from there on as a file of their own, and give both files."


def take(rows: Rows, chosen: Array, skipped: int) -> Rows:
    """Return the rows at the ascending positions `chosen`."""
    columns, others = (
        {name: each.take(number_array(chosen)) for name, each in arrays.items()}
        for arrays in (rows.columns, rows.kept)
    )
    return Rows(columns, kept(rows.origin, chosen), skipped, others)


def without_bad(rows: Rows, is_bad: Array) -> Rows:
    """Leave out some rows, and count them as skipped."""
    if not is_bad.any():
        return rows
    return take(rows, np.flatnonzero(~is_bad), rows.skipped + int(is_bad.sum()))


def column_at(cells: Cells, at: Address, reject: values.Reject, is_text: bool = False) -> pa.Array:
    """Return one column as an Arrow array of a simple type, or of lists of one."""
    column = cells.columns[at.position]
    is_plain = isinstance(column, pa.Array) and not at.path
    if is_plain and not pa.types.is_struct(column.type) and not pa.types.is_map(column.type):  # type: ignore[union-attr]
        return column
    return values.column_of(_values_at(cells, at), reject, is_text=is_text)


def _values_at(cells: Cells, at: Address) -> Sequence[Any]:
    column = cells.columns[at.position]
    found = column.to_pylist(maps_as_pydicts="strict") if isinstance(column, pa.Array) else column
    return [values.dig(cell, at.path) for cell in found] if at.path else found


def preview(table: Table, plan: Plan, at: Address) -> Iterator[tuple[Cells, pa.Array]]:
    """Yield a whole column in segments, as strings, to settle what the first rows leave open."""
    plan = replace(plan, picks=(*plan.picks, Pick("", "label", (at,))), is_preview=True)
    for segment in table.segments(plan, _PREVIEW_BYTES):
        if len(cells := without_headers(segment.parse(plan), plan)):
            strings = values.spelled(column_at(cells, at, lambda row, fault: None), cells.origin)
            if values.is_list(strings.type):
                space = strings_of([" "])[0]
                strings = values.compute().binary_join(strings, space)
            yield cells, strings


def first_value(table: Table, plan: Plan, at: Address, absent: frozenset[str]) -> str | None:
    """Return where a column first has a cell that is not one of `absent`."""
    for cells, strings in preview(table, plan, at):
        found, codes = values.distinct(strings)
        for code, cell in enumerate(found):
            if names.folded(cell) not in absent:
                return cells.origin.locate(int((codes == code).argmax()))
    return None


def growing_counts(table: Table, plan: Plan, at: Address) -> Iterator[Counter[str]]:
    """Count a column's filled cells. It yields after each segment, so the caller can stop early."""
    counts: Counter[str] = Counter()
    for _, strings in preview(table, plan, at):
        cells, codes = values.distinct(strings)
        for cell, count in zip(cells, np.bincount(codes).tolist(), strict=True):
            counts[cell.strip()] += count
        del counts[""]
        yield counts


@dataclass(frozen=True)
class TableBlock:
    """A segment of a table and the plan for it: the `Block` of every layout."""

    segment: Segment
    plan: Plan

    @property
    def size(self) -> int:
        return self.segment.size

    def read(self) -> Rows:
        cells = without_headers(self.segment.parse(self.plan), self.plan)
        is_bad = np.zeros(len(cells), bool)

        def reject(row: int, fault: str) -> None:
            self.plan.reject(cells.origin, row, fault)
            is_bad[row] = True

        columns: dict[str, pa.Array] = {}
        for pick in sorted(self.plan.picks, key=lambda pick: pick.kind != "text"):
            if pick.kind == "spans":
                columns[pick.name] = span_column(_values_at(cells, pick.columns[0]), reject)
                continue
            raw = [column_at(cells, at, reject, pick.kind == "text") for at in pick.columns]
            if pick.kind in ("label", "labels") and len(raw) == 1:
                for row in np.flatnonzero(_lacks_label(raw[0], pick, cells)).tolist():
                    cell = values.spelled(raw[0][row : row + 1], cells.origin)[0].as_py()
                    reject(row, "it has no label" + f", but {quote(cell)}" * bool(cell))
            column = values.convert(raw, pick.kind, cells.origin, pick.flagged, reject)
            if pick.kind == "text":
                _check_size(column, cells)
            elif pick.kind == "label" and not pa.types.is_integer(column.type):
                _check_order(next(iter(columns.values()), None), column, cells, self.plan)
            elif pick.kind == "tags":
                for row in _uneven_rows(column, columns):
                    reject(row, "it does not have one tag for each token")
            columns[pick.name] = column
        columns = {pick.name: columns[pick.name] for pick in self.plan.picks}
        rows = Rows(columns, cells.origin, cells.skipped, kept_columns(cells, self.plan))
        return without_bad(rows, is_bad)


def _lacks_label(raw: pa.Array, pick: Pick, cells: Cells) -> Array:
    if values.is_list(raw.type) and pick.kind == "labels":
        return values.is_null(raw)  # An empty list says that no label applies.
    if pa.types.is_integer(raw.type) and not pick.missing & {"-1"}:
        return values.is_null(raw)
    strings = values.spelled(raw, cells.origin)
    lacks = values.is_blank(strings)
    if pick.missing and not values.is_list(strings.type):
        for row in np.flatnonzero(may_be_among(strings, pick.missing)).tolist():
            lacks[row] |= names.folded(strings[row].as_py()) in pick.missing
    return lacks


def _check_size(texts: pa.Array, cells: Cells) -> None:
    if texts.nbytes > MAX_ROW_BYTES and not values.is_list(texts.type):
        lengths = np.diff(string_bytes(texts).offsets)
        if lengths.max() > MAX_ROW_BYTES:
            raise too_long(cells.origin.locate(int(lengths.argmax())))


def _uneven_rows(tags: pa.Array, columns: Mapping[str, pa.Array]) -> list[int]:
    tokens = next((each for each in columns.values() if values.is_list(each.type)), tags)
    tokens = tags if tokens.type.value_type.num_fields else tokens  # Those are spans.
    is_uneven = np.diff(list_parts(tags)[1]) != np.diff(list_parts(tokens)[1])
    return np.flatnonzero(is_uneven).tolist()


def _check_order(texts: pa.Array | None, labels: pa.Array, cells: Cells, plan: Plan) -> None:
    """Stop where a label stands in place of the text, and something long in place of the label."""
    if texts is None or not plan.labels or values.is_list(texts.type):
        return
    longest = max(len(label.encode()) for label in plan.labels)
    is_long = np.diff(string_bytes(labels).offsets) > longest + 8
    if is_long.any():
        for row in np.flatnonzero(is_long & may_be_among(texts, plan.labels)).tolist():
            if texts[row].as_py().strip() in plan.labels:
                raise InputError(
                    f"{cells.origin.locate(row)}: the text is {quote(texts[row].as_py())} and the "
                    f"label is {quote(labels[row].as_py())}, so the columns seem to change places "
                    f"here. {SAVE_APART}"
                )


def without_headers(cells: Cells, plan: Plan) -> Cells:
    """Leave out the copies of the header that joining files leaves, and stop at any other."""
    if plan.header is None or len(cells.columns) < 2 or not len(cells):
        return cells
    own = list(map(names.folded, plan.header))
    known = names.TEXT.union(names.LABEL, names.METADATA, plan.header, own)
    arrays, is_copy = {}, np.ones(len(cells), bool)
    for at in sorted(cells.columns, key=plan.is_text):  # Labels rule out most rows most quickly.
        arrays[at] = column_at(cells, Address(at), lambda row, fault: None, is_text=True)
        is_copy &= may_be_among(arrays[at], known)
        if not is_copy.any():
            return cells
    for row in np.flatnonzero(is_copy).tolist():
        found = {at: names.folded(arrays[at][row].as_py()) for at in sorted(arrays)}
        is_copy[row] = bool(own) and all(found[at] == own[at] for at in found)
        named = set(found.values()) - {""}
        is_header = named.issubset(own) or (named & names.TEXT and named & names.LABEL)
        if is_header and len(named) > 1 and not is_copy[row]:
            as_data = "" if own else " If it is data, give --no-header (header=False in Python)."
            raise InputError(
                f"{cells.origin.locate(row)}: {quote(list(found.values()))} is another header, so "
                f"the columns may change here. {SAVE_APART}{as_data}"
            )
    return cells.without(is_copy, are_bad=False)

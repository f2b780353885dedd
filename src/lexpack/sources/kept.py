"""Passing a source's own columns on, unchanged, so that they can stand beside a model's answers."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from lexpack.errors import InputError, quote
from lexpack.options import ColumnKey
from lexpack.sources.table import Address, Cells, Plan
from lexpack.sources.values import dig, is_missing
from lexpack.storage.tables import exact_array

if TYPE_CHECKING:
    from lexpack.sources.choice import Choice

Keep = Sequence[ColumnKey] | Literal["all"]


def with_kept(plan: Plan, choice: Choice, keep: Keep) -> Plan:
    """Return a plan that also passes on all of its table's columns, or those that are named."""
    table, columns = choice.table, choice.columns
    if keep == "all":
        chosen = [each for each in columns.top if each.name not in table.unseen]
    else:
        chosen = []
        for key in keep:
            if (found := columns.find(key)) is None:
                raise InputError(f"{table.name} has no column {quote(key)}. {columns.listing}.")
            chosen.append(found)
    texts = plan.picks[0].columns
    kept: dict[str, Address] = {}
    for column in chosen:
        unnamed = "text" if texts == (column.at,) else f"column_{column.at.position}"
        name = column.name if table.header and column.name is not None else unnamed
        kept[unused_name(name, kept)] = column.at
    return replace(plan, kept=tuple(kept.items()), keeps_late_keys=keep == "all")


def unused_name(name: str, taken: Container[str]) -> str:
    """Number a repeated name, as pandas does: `id`, `id.1`, `id.2`."""
    return next(e for e in chain([name], (f"{name}.{n}" for n in count(1))) if e not in taken)


def kept_columns(cells: Cells, plan: Plan) -> dict[str, pa.Array]:
    """Return the columns that a plan keeps."""
    found = {}
    for name, at in plan.kept or ():
        column = cells.columns[at.position]
        if at.path:
            rows = column.to_pylist() if isinstance(column, pa.Array) else column
            column = [dig(cell, at.path) for cell in rows]
        found[name] = column
    found |= {key: each for key, each in cells.columns.items() if isinstance(key, str)}
    return {name: _array(column) for name, column in found.items()}


def _array(column: pa.Array | Sequence[Any]) -> pa.Array:
    if not isinstance(column, pa.Array):
        return exact_array(column)
    if "extension<pandas." not in str(column.type):
        return column
    # To any other reader, a period or an interval would be only the numbers that store it.
    values = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return exact_array([None if is_missing(each) else str(each) for each in values.to_pandas()])

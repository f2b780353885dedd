"""A column that names each row's split."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lexpack.errors import quote
from lexpack.sources import names
from lexpack.sources.columns import TableColumn, TableColumns
from lexpack.sources.reading import ambiguous
from lexpack.sources.rows import column_at, growing_counts, without_headers
from lexpack.sources.table import Address, Cells, Plan, Segment, Table
from lexpack.sources.values import distinct, spelled

_MOST_SPLITS = 50


def split_column(columns: TableColumns) -> TableColumn | None:
    """Return the column that `split_column` names, or by default the one called `split`."""
    key = columns.hints.given.get("split_column")
    if key is None:
        earlier = columns.hints.earlier.get("split_column", "split")
        return columns.find(earlier) if isinstance(earlier, str) else None
    return None if key is False else columns.find(key)


def splits_in(table: Table, plan: Plan, column: TableColumn) -> dict[str, frozenset[str]]:
    """Read the whole column, and return each split that it names with its spellings there."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for counts in growing_counts(table, plan, column.at):
        for cell in counts:
            spellings[names.split_named(cell) or cell].add(cell)
        strange = [name for name in spellings if not is_split_name(name)]
        if strange or len(spellings) > _MOST_SPLITS:
            raise ambiguous(
                f"{table.name}: the column {quote(column.name)} holds values such as "
                f"{quote(strange or list(spellings))}, which do not name splits. Write train, dev "
                "and test in it, or leave it unused.",
                [{"split_column": False}],
            )
    return {name: frozenset(cells) for name, cells in spellings.items()}


def is_split_name(name: str) -> bool:
    return name.replace("-", "_").replace(".", "_").isidentifier()


def only_split(table: Table, at: Address, cells: frozenset[str], is_first: bool) -> Table:
    """Return the rows of a table that have one of `cells`. The first split counts the bad rows."""
    return replace(table, segments=partial(_segments, table, at, cells, is_first))


def _segments(
    table: Table, at: Address, cells: frozenset[str], is_first: bool, plan: Plan, size: int
) -> Iterator[Segment]:
    wider = replace(plan, also=(*plan.also, at.position))
    return (_SplitSegment(each, at, cells, is_first) for each in table.segments(wider, size))


@dataclass(frozen=True)
class _SplitSegment:
    segment: Segment
    at: Address
    cells: frozenset[str]
    is_first: bool

    @property
    def size(self) -> int:
        return self.segment.size

    def parse(self, plan: Plan) -> Cells:
        plan = replace(plan, also=(*plan.also, self.at.position))
        whole = without_headers(self.segment.parse(plan), plan)
        column = spelled(column_at(whole, self.at, lambda row, fault: None), whole.origin)
        found, codes = distinct(column)
        is_blank = np.array([not cell.strip() for cell in found], bool)[codes]
        if is_blank.any():
            plan.reject(whole.origin, int(is_blank.argmax()), "it names no split")
        is_own = np.array([cell.strip() in self.cells for cell in found], bool)[codes]
        skipped = (whole.skipped + int(is_blank.sum())) * self.is_first
        return replace(whole.without(~is_own), skipped=skipped)

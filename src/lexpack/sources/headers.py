"""Whether a table of rows starts with a header, and which row that is."""

import re
from collections.abc import Callable, Sequence

from lexpack.errors import quote
from lexpack.sources import names
from lexpack.sources.profile import Profile
from lexpack.sources.reading import Hints, ambiguous
from lexpack.sources.rows import growing_counts
from lexpack.sources.table import Address, Pick, Plan, Table

Row = Sequence[str]

_NAME = re.compile(r"[\w .:#/()?%&：（）？-]{0,40}")
_NUMBERED = re.compile(r"([^\d\s]{1,20})\d+")
_TITLE_ROWS = 12


def with_header(rows: Sequence[Row], hints: Hints, open_at: Callable[[int | None], Table]) -> Table:
    """Open a table with the header that its rows show, or stop if they fit with and without one.

    Args:
        rows: the first rows that are not blank.
        hints: the options, and the names and labels to expect.
        open_at: opens the table with the row of this index as its header, or with none. Rows above
            a header are titles or comments.
    """
    stated = hints.given.get("header")
    if stated is False or not rows:
        return open_at(None)
    if (index := named_row(rows, hints)) is not None:
        return open_at(index)
    index = next((at for at, row in enumerate(rows[:_TITLE_ROWS]) if not _is_remark(row)), 0)
    if 10 * sum(len(row) == len(rows[index]) for row in rows[index:]) < 9 * len(rows[index:]):
        index = 0
    if _is_generated(rows[0], _below(rows, 0)):
        return open_at(0)
    row, columns = [cell.strip() for cell in rows[index]], _below(rows, index)
    if stated:
        return open_at(index)
    is_data = _is_data(row, columns, hints)
    if not is_data and (_has_known_name(row, columns, hints) or _tops_numbers(row, columns)):
        return open_at(index)
    if (is_data or not _stands_out(row, columns)) and not _tops_classes(row, columns):
        return open_at(None)
    if "header" in hints.earlier:
        return open_at(index if hints.earlier["header"] else None)
    if _recurs_later(row, columns, open_at(index)):
        return open_at(None)
    raise ambiguous(
        f"{open_at(None).name}: cannot tell whether the row {quote(row)} is a header or data.",
        [{"header": True}, {"header": False}],
    )


def named_row(rows: Sequence[Row], hints: Hints) -> int | None:
    """Return the row that names a text and a label or two expected columns, below any titles."""
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        found = set(map(names.folded, row))
        has_label = found & names.PLAIN_LABEL or (found & names.LABEL and _are_names(row))
        if len(found & hints.names) > 1 or (found & names.TEXT and has_label):
            return index
        if not _is_remark(row) and (_has_number(row) or _is_like(row, _below(rows, index))):
            break
    return None


def _below(rows: Sequence[Row], index: int) -> list[Profile]:
    """Return the columns under a row, without the few copies of it that joining files leaves."""
    row = rows[index]
    below = [each for each in rows[index + 1 :] if len(each) == len(row)]
    if 5 * below.count(row) < len(below) or not names.PLAIN_LABEL.isdisjoint(
        map(names.folded, row)
    ):
        below = [each for each in below if each != row]
    return [Profile([each[at] for each in below]) for at in range(len(row))]


def _is_remark(row: Row) -> bool:
    return sum(bool(cell.strip()) for cell in row) < 2 or row[0].startswith("# ")


def _has_number(row: Row) -> bool:
    return any(map(names.NUMBER.fullmatch, row))


def _are_names(row: Row) -> bool:
    is_missing = not names.MISSING.isdisjoint(map(names.folded, row))
    return all(_NAME.fullmatch(e.strip()) for e in row) and not is_missing and not _has_number(row)


def _is_like(row: Row, columns: Sequence[Profile]) -> bool:
    """Tell whether a cell recurs in its column, or goes with it as `pos` does with `neg`."""
    for cell, column in zip(map(str.strip, row), columns, strict=True):
        form = names.COMMON_LABEL
        if numbered := _NUMBERED.fullmatch(cell):
            form = re.compile(rf"{re.escape(numbered[1])}\d+")
        if cell in column.counts or (form.fullmatch(cell) and column.share(form) > 0.5):
            return True
    return False


def _is_generated(row: Row, columns: Sequence[Profile]) -> bool:
    """Recognise `0,1` or `v1,v2` above columns without names, and `,text` above row numbers."""
    given = list(filter(None, row))
    stem = given[0][:-1] if given else ""
    if given[1:] and any(given == [f"{stem}{e + at}" for at in range(len(given))] for e in (0, 1)):
        return not all(column.is_numeric for column in columns) and (bool(stem) or given[0] == "0")
    return row[0] == "" and names.folded(row[-1]) in names.TEXT and columns[0].is_numeric


def _is_data(row: Row, columns: Sequence[Profile], hints: Hints) -> bool:
    has_names = _are_names(row) or not names.PLAIN_LABEL.isdisjoint(map(names.folded, row))
    return not has_names or not hints.labels.isdisjoint(row) or _is_like(row, columns)


def _has_known_name(row: Row, columns: Sequence[Profile], hints: Hints) -> bool:
    found = list(map(names.folded, row))
    if (hints.names | names.PLAIN_LABEL).intersection(found):
        return True
    # A class may be called `cat` or `question`. Its text is then prose, and is not the class.
    if (names.LABEL - {"cat", "cats", "y"}).intersection(found) and not _has_prose(row):
        return True
    longest = max(range(len(row)), key=lambda at: columns[at].length)
    is_named = not _has_prose(row) and names.words_of(row[longest])[-1] in names.TEXT
    return is_named if columns[0].cells else not names.TEXT.isdisjoint(found)


def _has_prose(row: Row) -> bool:
    return any(Profile([cell]).is_prose for cell in row)


def _tops_numbers(row: Row, columns: Sequence[Profile]) -> bool:
    """Recognise words above a column of numbers, or of true and false."""
    if _is_remark(row) or len(columns[0].cells) < 2:
        return False
    are_typed = (
        e.is_numeric or set(map(str.lower, e.counts)) == {"true", "false"} for e in columns
    )
    # Beside prose, the word may as well stand for a missing label.
    return any(e.is_row_number for e in columns) if _has_prose(row) else any(are_typed)


def _tops_classes(row: Row, columns: Sequence[Profile]) -> bool:
    """Recognise a long header above short classes, such as a survey question."""
    return any(
        len(each.filled) >= 10 and each.lone_share < 0.2 and Profile([cell]).is_prose
        for cell, each in zip(row, columns, strict=True)
        if each.filled and len(cell) > 2 * max(map(len, each.counts)) and not _is_remark(row)
    )


def _stands_out(row: Row, columns: Sequence[Profile]) -> bool:
    """Tell whether names that recur nowhere are unlike the rows below in some other way too."""
    if _is_remark(row) or len(columns[0].cells) < 2:
        return False
    cell, text = max(zip(row, columns, strict=True), key=lambda pair: pair[1].length)
    if 2 * len(cell) < text.length or any(column.is_numeric for column in columns):
        return True
    if _has_prose(row) and 4 * len(cell) > 3 * text.length:
        return False
    words = [Profile([each]).words for each in (cell, *text.filled)]
    has_classes = any(len(each.filled) >= 10 and each.lone_share < 0.2 for each in columns)
    return has_classes or words[0] < min(words[1:], default=0)


def _recurs_later(row: Row, columns: Sequence[Profile], table: Table) -> bool:
    """Look through the whole file for the cell that would be the first row's label."""
    at = min(range(len(row)), key=lambda at: (columns[at].variety, columns[at].length))
    others = tuple(Address(each) for each in range(len(table.sample)) if each != at)
    plan = Plan((Pick("text", "text", others[:1]),), header=tuple(row))
    return any(row[at] in counts for counts in growing_counts(table, plan, Address(at)))

"""From a table's chosen columns to its plan, and to the checks that all its rows must pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from lexpack.errors import InputError, option, quote
from lexpack.sources.choice import Choice
from lexpack.sources.columns import TableColumn
from lexpack.sources.labels import (
    LabelCheck,
    first_score,
    hardly_recur,
)
from lexpack.sources.reading import Reading, ambiguous
from lexpack.sources.rows import growing_counts
from lexpack.sources.source import Origin, Request
from lexpack.sources.table import Address, Pick, Plan
from lexpack.sources.values import (
    FLAGS,
)


def label_check(choice: Choice, request: Request, listed: Sequence[str]) -> LabelCheck:
    """Return the check of all a request's labels. Run it now on what the first rows show."""
    table, (column, *others) = choice.table, choice.chosen[request.name]
    is_guessed = (
        table.reading.get("header")
        and not (column.name or "").isdecimal()
        and "header" not in choice.columns.hints.given
    )
    is_marked = (
        table.reading.get("format") != "label-first" or "format" in choice.columns.hints.given
    )
    check = LabelCheck(
        {"label": choice.keys(request.name)},
        request.name in choice.asked,
        (table.has_own_names and is_marked) or request.kind == "labels",
        request.kind == "label",
        column.name if is_guessed and column.label_rank < 3 and not others else None,
        frozenset(listed),
    )
    if not check.is_asked and request.kind == "label" and not listed:
        if not check.is_stated and (score := first_score(column.counts)):
            check.refuse_scores(table.name, score)
        if not check.is_stated and hardly_recur(column.counts):
            counts = column.counts
            for counts in islice(growing_counts(table, plan_for(choice), column.at), 200):
                if not hardly_recur(counts):
                    return check
            check.refuse_unique(table.name, counts)
    return check


def plan_for(choice: Choice, missing: frozenset[str] = frozenset()) -> Plan:
    """Return the plan for a table. `missing` are the cells that mean that a row has no label."""
    table, hints = choice.table, choice.columns.hints
    picks = tuple(
        _pick(choice, each, missing) for each in choice.requests if choice.chosen[each.name]
    )
    header = None
    if "header" in table.reading and (table.reading["header"] or "header" not in hints.given):
        header = tuple(table.header or ()) if table.reading["header"] else ()
    return Plan(
        picks,
        hints.given,
        table.is_certain or "format" in hints.given,
        choice.labels | hints.labels,
        header,
        _key_check(choice),
    )


def _pick(choice: Choice, request: Request, missing: frozenset[str]) -> Pick:
    columns = choice.chosen[request.name]
    if request.kind == "tags" and columns[0].is_nested:
        raise InputError(
            f"{choice.table.name}: the tags are not a list of words. If they are character spans, "
            "give the field as Tags(spans=True), or with spans = true in a settings file."
        )
    flagged = tuple(map(str, range(choice.hot.get(request.name, 0))))
    if len(columns) > 1 and request.kind in ("label", "tags", "spans"):
        raise InputError(f"Several label columns need {option('multi_label')}; else choose one.")
    cells = {cell.casefold() for column in columns for cell in column.counts}
    if len(columns) > 1 and request.kind == "labels" and cells <= FLAGS.keys():
        flagged = tuple(each.name or str(each.at.position) for each in columns)
    return Pick(request.name, request.kind, tuple(each.at for each in columns), flagged, missing)


@dataclass(frozen=True)
class _KeyCheck:
    """Stops at a key which the first records lack, if the columns might then have been others.

    Attributes:
        text: the text's column and mean length, if it was not asked for.
        label: the label's column or False, and its `label_rank`, if it was not asked for.
    """

    text: tuple[Any, float] | None
    label: tuple[Any, int] | None

    def __call__(self, origin: Origin, row: int, key: str, value: Any) -> None:
        late, ways = TableColumn([value], Address(0), key), list[Reading]()
        if late.is_metadata:
            return
        is_prose = self.text and late.is_prose and 3 * late.length >= 2 * self.text[1]
        if self.text and not late.label_rank and (late.is_named_text or is_prose):
            ways = [{"text": self.text[0]}, {"text": key, "skip_bad_rows": True}]
        elif self.label and late.label_rank >= self.label[1] and not late.is_named_text:
            ways = [{"label": key, "skip_bad_rows": True}, {"label": self.label[0]}]
        if ways:
            raise ambiguous(
                f"{origin.locate(row)}: the key {quote(key)} first appears here, after the columns "
                "were chosen without it. If it is the one to use, the rows that lack it must be "
                "left out.",
                ways,
            )


def _key_check(choice: Choice) -> _KeyCheck | None:
    text = label = None
    for request in choice.requests:
        columns = choice.chosen[request.name]
        if request.name not in choice.asked or not columns:
            if request.kind == "text":
                text = choice.keys(request.name), columns[0].length
            elif not request.columns or not columns:
                label = choice.keys(request.name), columns[0].label_rank if columns else 0
    return _KeyCheck(text, label) if text or label else None

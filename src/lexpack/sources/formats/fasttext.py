"""fastText's lines, in which each word that starts with `__label__` is a label."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.errors import quote
from lexpack.runtime.buffers import Array, list_array, list_parts, string_array, string_bytes
from lexpack.runtime.spans import gather
from lexpack.sources.chunks import Chunk, Head
from lexpack.sources.formats.lines import Fields, check_line_ends
from lexpack.sources.reading import Hints, Reading, ambiguous
from lexpack.sources.table import SAMPLE_ROWS, Cells, Plan, Table, chunk_segments
from lexpack.sources.values import by_distinct, compute, distinct

_PREFIX = "__label__"
LABEL_WORD = re.compile(rf"(?:^|[ \t]){_PREFIX}([^ \t\r]*)")
_MALFORMED = re.compile(rf"^$|[,;，；]|[:：|\"]$|{_PREFIX}")


def _label_words(data: Array) -> tuple[Array, Array]:
    """Return where each word with the prefix starts and stops."""
    spaces = np.flatnonzero((data == 32) | (data == 9) | (data == 10) | (data == 13))
    starts, stops = np.append(0, spaces + 1), np.append(spaces, len(data))
    words = np.flatnonzero(stops - starts >= len(_PREFIX))
    for place, byte in enumerate(_PREFIX.encode()):
        words = words[data[starts[words] + place] == byte]
    return starts[words], stops[words]


def _labels_before(field: str) -> list[str]:
    """Split `__label__a b, __label__c` into `a b` and `c`."""
    before, *labels = field.split(_PREFIX)
    return [] if before.strip() else [label.strip().rstrip(",;") for label in labels]


@dataclass(frozen=True)
class _FastTextParser:
    """Parses lines whose labels are words or, with a `separator`, all that stands before it.

    Attributes:
        has_tabs: a tab may end the labels, so a line with other words before it is ambiguous.
    """

    separator: str
    has_tabs: bool

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data, has_lone_return = chunk.read()
        fields = Fields.of(data, chunk, self.separator or "\n", 1 + bool(self.separator), False)
        if has_lone_return:
            check_line_ends(fields, LABEL_WORD.search)
        texts, labels = self._by_separator(fields) if self.separator else self._by_word(fields)
        cells = Cells({0: texts, 1: labels}, fields.origin)
        if 1 not in plan.columns or plan.kept is not None:
            return cells
        items, offsets = list_parts(labels)
        words, codes = distinct(items)
        is_malformed = np.array([bool(_MALFORMED.search(word)) for word in words], bool)[codes]
        for item in np.flatnonzero(is_malformed)[: not plan.is_preview].tolist():
            row, word = int(np.searchsorted(offsets, item, "right")) - 1, words[codes[item]]
            mark = re.search("[,;，；:：|]|$", word)[0]  # type: ignore[index]
            is_alone = fields.line(row).count(_PREFIX) == 1 and not self.separator
            raise ambiguous(
                f"{fields.origin.locate(row)}: {quote(_PREFIX + word)} is not a well-formed label. "
                "Write each label as one word, with only spaces around it.",
                [{"format": "fasttext", "separator": mark}] if mark and is_alone else [],
            )
        is_bad = np.diff(offsets) == 0
        if is_bad.any():
            plan.reject(cells.origin, int(is_bad.argmax()), f"it has no {_PREFIX} word")
        return cells.without(is_bad)

    @staticmethod
    def _by_separator(fields: Fields) -> tuple[pa.Array, pa.Array]:
        for row in np.flatnonzero(fields.counts == 1).tolist():
            fields.recut(row, [""])
        return fields.column(1), by_distinct(fields.column(0), _labels_before)

    def _by_word(self, fields: Fields) -> tuple[pa.Array, pa.Array]:
        data, line_starts, line_stops = fields.data, fields.bounds[0], fields.bounds[1] - 1
        starts, stops = _label_words(data)
        offsets = np.append(np.searchsorted(starts, line_starts), len(starts))
        labels = list_array(gather(data, starts + len(_PREFIX), stops), offsets)
        if self.has_tabs:
            _check_tabs(fields, stops, offsets)

        # A line with n labels has n + 1 stretches of text. Each label takes one space with it.
        after = np.minimum(stops + 1, np.repeat(line_stops, np.diff(offsets)))
        firsts = np.insert(after, offsets[:-1], line_starts)
        lasts = np.insert(starts, offsets[1:], line_stops)
        joined, ends = string_bytes(gather(data, firsts, lasts))
        texts = string_array(joined, ends[offsets + np.arange(len(offsets))])
        return compute().ascii_trim(texts, " \t"), labels


def _check_tabs(fields: Fields, label_stops: Array, offsets: Array) -> None:
    """Stop where words stand between a line's last label and its first tab."""
    rows = np.flatnonzero(np.diff(offsets))
    tabs = np.append(np.flatnonzero(fields.data == 9), len(fields.data))
    first_tabs = tabs[np.searchsorted(tabs, fields.bounds[0, rows])]
    is_late = (first_tabs < fields.bounds[1, rows] - 1) & (
        first_tabs > label_stops[offsets[rows + 1] - 1] + 1
    )
    for row in rows[is_late][:1].tolist():
        raise ambiguous(
            f"{fields.origin.locate(row)}: {quote(fields.line(row).partition(chr(9))[0])} could be "
            "a label with a space in it, which the tab ends, or a label and the start of the text.",
            [{"format": "fasttext", "separator": each} for each in ("\t", " ")],
        )


def open_fasttext(head: Head, reading: Reading, hints: Hints) -> Table:
    lines, separator = head.filled(10 * SAMPLE_ROWS), reading["separator"].strip(" ")
    rows: list[tuple[str, Any]] = [
        (line.partition(separator)[2], _labels_before(line.partition(separator)[0]))
        if separator
        else (LABEL_WORD.sub("", line), LABEL_WORD.findall(line))
        for line in lines
    ]
    tabbed = sum(line.startswith(_PREFIX) and "\t" in line for line in lines)
    has_tabs = 2 * tabbed > len(lines) and "separator" not in hints.given
    return Table(
        str(head.file.path),
        "fastText lines",
        reading,
        ("text", "label"),
        [[text for text, _ in rows], [labels or None for _, labels in rows]],
        chunk_segments(head.file, 0, _FastTextParser(separator, has_tabs)),
        head.file.size_from(0),
        has_own_names=True,
    )

"""fastText's lines, in which each word that starts with `__label__` is a label."""

import re
from typing import Any

import numpy as np

from lexpack.runtime.buffers import Array, list_array, string_array, string_bytes
from lexpack.runtime.spans import gather
from lexpack.sources.chunks import Chunk, Head
from lexpack.sources.scanning import find_fields, spell
from lexpack.sources.tables import SAMPLE_ROWS, Cells, Plan, Reading, Table, chunk_pieces, kept
from lexpack.sources.values import compute

_PREFIX = b"__label__"
LABEL_WORD = re.compile(r"(?:^|[ \t])__label__([^ \t\r]*)")


def _label_words(data: Array) -> tuple[Array, Array]:
    """Return where each word with the prefix starts and stops."""
    spaces = np.flatnonzero((data == 32) | (data == 9) | (data == 10) | (data == 13))
    starts, stops = np.append(0, spaces + 1), np.append(spaces, len(data))
    has_prefix = spell(data, starts, np.minimum(starts + len(_PREFIX), stops), _PREFIX)
    return starts[has_prefix], stops[has_prefix]


def _parse(chunk: Chunk, plan: Plan) -> Cells:
    data = chunk.read()
    bounds, _, lines = find_fields(data, "\n", 1)
    line_starts, line_stops = bounds[0], bounds[1] - 1
    starts, stops = _label_words(data)
    offsets = np.append(np.searchsorted(starts, line_starts), len(starts))
    labels = list_array(gather(data, starts + len(_PREFIX), stops), offsets)

    # A line with n labels has n + 1 stretches of text. Each label takes one space away with it.
    after = np.minimum(stops + 1, np.repeat(line_stops, np.diff(offsets)))
    firsts, lasts = (
        np.insert(after, offsets[:-1], line_starts),
        np.insert(starts, offsets[1:], line_stops),
    )
    joined, ends = string_bytes(gather(data, firsts, lasts))
    texts = string_array(joined, ends[offsets + np.arange(len(offsets))])
    cells = Cells({0: compute().ascii_trim(texts, " \t"), 1: labels}, kept(chunk.lines(), lines))

    counts = np.diff(offsets)
    if counts.all() or 1 not in plan.columns:
        return cells
    plan.reject(cells.origin, int(counts.argmin()), "it has no __label__ word")
    return cells.only(np.flatnonzero(counts))


def open_fasttext(head: Head, reading: Reading) -> Table:
    lines = head.filled(10 * SAMPLE_ROWS)
    sample: list[list[Any]] = [
        [LABEL_WORD.sub("", line) for line in lines],
        [LABEL_WORD.findall(line) or None for line in lines],
    ]
    name, size = str(head.file.path), head.file.size_from(head.start)
    pieces = chunk_pieces(head.file, head.start, _parse)
    return Table(name, "fastText lines", ("text", "label"), sample, pieces, size)

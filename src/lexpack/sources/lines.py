"""Layouts with one row a line: tab-separated, `label text`, and text alone."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from lexpack.errors import option, quote
from lexpack.runtime.buffers import Array, numbers
from lexpack.runtime.spans import gather
from lexpack.sources.chunks import Chunk, Head
from lexpack.sources.names import LABEL, TEXT, find_header, folded
from lexpack.sources.scanning import find_fields, spell
from lexpack.sources.tables import SAMPLE_ROWS, Cells, Plan, Reading, Table, chunk_pieces, kept

LABEL_FIRST = "`label text` lines"
UNLABELLED = "unlabelled lines"
LABEL_FORMS = (re.compile(r"[-+]?\d+(\.\d+)?([,;]\d+)*"), re.compile(r"\w+:\w\S*"))


@dataclass(frozen=True)
class _Separated:
    """Parses lines of `width` fields, in which quotes are text."""

    separator: str
    width: int
    header: bytes | None = None

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data = chunk.read()
        # Of two fields, the text keeps any further separators.
        cut_last = self.width == 2 and not plan.is_text(1)
        bounds, counts, lines = find_fields(data, self.separator, self.width, cut_last=cut_last)
        is_bad = np.zeros(len(counts), bool)
        if (counts != self.width).any():
            is_bad = self._mend(data, bounds, counts, cut_last)
        if is_bad.any():
            row = int(is_bad.argmax())
            line = data[bounds[0, row] : bounds[-1, row] - 1].tobytes().decode()
            plan.reject(chunk.lines(), int(lines[row]), self._fault(line))
        is_left_out = is_bad
        if self.header:  # Joining several files leaves copies of their header.
            is_left_out = is_bad | spell(data, bounds[0], bounds[-1] - 1, self.header)
        if is_left_out.any():
            bounds, lines = bounds[:, ~is_left_out], lines[~is_left_out]
        columns = {at: gather(data, bounds[at], bounds[at + 1] - 1) for at in plan.columns}
        return Cells(columns, kept(chunk.lines(), lines), int(is_bad.sum()))

    def _mend(self, data: Array, bounds: Array, counts: Array, cut_last: bool) -> Array:
        """Fix the bounds of lines with too few or too many fields, and tell which are bad."""
        if self.width == 1:
            return np.zeros(len(counts), bool)
        if self.separator == " ":  # A label alone has an empty text.
            bounds[1, counts == 1] = bounds[2, counts == 1]
            bounds[2] = np.maximum(bounds[2], bounds[1] + 1)
            return np.zeros(len(counts), bool)
        is_bad: Array = counts < self.width if self.width == 2 else counts != self.width
        if cut_last or self.width > 2:
            has_stray_tab = (counts > self.width) & (data[bounds[-1] - 2] == 9)
            for row in np.flatnonzero(has_stray_tab):
                line = data[bounds[0, row] : bounds[-1, row] - 1].tobytes()
                trimmed = line.rstrip(b"\t")
                fields = trimmed.rsplit(b"\t", 1) if cut_last else trimmed.split(b"\t")
                if len(fields) <= self.width:
                    lengths = [len(field) + 1 for field in fields]
                    lengths += [1] * (self.width - len(fields))
                    bounds[1:, row] = bounds[0, row] + np.cumsum(lengths)
                    is_bad[row] = False
        return is_bad

    def _fault(self, line: str) -> str:
        count = line.count("\t") + 1
        fault = f"has {count} tab-separated fields where the others have {self.width}"
        if count == 1:
            fault = "has no tab between its text and its label"
        if line.startswith('"') or '\t"' in line:
            fault += f" (quotes are text here, unless {option('format')} is csv)"
        return f"{quote(line)} {fault}"


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Return the most common number of fields, among rows of several if there are any."""
    counts = Counter(len(row) for row in rows if len(row) > 1)
    return min(counts, key=lambda width: (-counts[width], width), default=1)


def columns_of(rows: Sequence[Sequence[str]], width: int) -> list[Sequence[str]]:
    """Turn the rows that have `width` fields into columns."""
    # If none has, they stand in for the sample, and the first block will say what is wrong.
    fitting = [row for row in rows if len(row) == width]
    fitting = fitting or [[*row, *["?"] * width][:width] for row in rows]
    return list(zip(*fitting, strict=True)) if fitting else [()] * width


def open_tab_separated(head: Head, reading: Reading) -> Table:
    filled = list(islice((at for at, line in enumerate(head.lines) if line.strip()), SAMPLE_ROWS))
    rows = [head.lines[at].rstrip("\r").split("\t") for at in filled]
    found = find_header(rows, reading, is_usual=False)
    header, header_line, start, layout = None, None, head.start, "tab-separated text"
    if found is None:
        width = usual_width(rows)
        # Where the texts hold tabs, two-field rows show that there are only two columns.
        if width > 2 and 5 * sum(len(row) == 2 for row in rows) >= len(rows):
            width = 2
    else:
        header, rows, start = rows[found], rows[found + 1 :], head.position(filled[found] + 1)
        while len(header) > usual_width(rows) > 1 and not header[-1].strip():
            header.pop()
        width = len(header)
        header_line = "\t".join(header).encode() if width > 1 else None
        layout += f" with a header on line {filled[found] + 1}"
    sample = columns_of(rows, width)
    pieces = chunk_pieces(head.file, start, _Separated("\t", width, header_line))
    return Table(str(head.file.path), layout, header, sample, pieces, head.file.size_from(start))


@dataclass(frozen=True)
class _LabelFirst:
    """Parses `label text`. Only where labels have a `form` can a missing one be noticed."""

    form: re.Pattern[str] | None

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        cells = _Separated(" ", 2)(chunk, plan)
        if self.form is None or 0 not in cells.columns:
            return cells
        coded = cells.columns[0].dictionary_encode()
        words, codes = coded.dictionary.to_pylist(), numbers(coded.indices)
        fits = np.array([bool(self.form.fullmatch(word)) for word in words], bool)[codes]
        if fits.all():
            return cells
        row = int(fits.argmin())
        fault = f"it starts with {quote(words[codes[row]])}, not with a label like the others"
        plan.reject(cells.origin, row, fault)
        return cells.only(np.flatnonzero(fits))


def open_label_first(head: Head, reading: Reading) -> Table:
    rows, start = [line.partition(" ")[::2] for line in head.filled(SAMPLE_ROWS)], head.start
    if rows and folded(rows[0][0]) in LABEL and folded(rows[0][1]) in TEXT:
        start = head.position(next(at for at, line in enumerate(head.lines, 1) if line.strip()))
        del rows[0]
    forms = (
        e for e in LABEL_FORMS if sum(bool(e.fullmatch(a)) for a, _ in rows) >= 0.6 * len(rows)
    )
    # Named outright, the layout takes any first word for a label.
    parser = _LabelFirst(None if reading.format else next(forms, None))
    pieces = chunk_pieces(head.file, start, parser)
    name, size = str(head.file.path), head.file.size_from(start)
    return Table(name, LABEL_FIRST, ("label", "text"), columns_of(rows, 2), pieces, size)


def open_lines(head: Head, reading: Reading) -> Table:
    pieces = chunk_pieces(head.file, head.start, _Separated("\n", 1))
    name, size = str(head.file.path), head.file.size_from(head.start)
    return Table(name, UNLABELLED, ("text",), [head.filled(SAMPLE_ROWS)], pieces, size)

"""Layouts with one row a line and no quoting: tab-separated, `label text`, and text alone."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, option, quote
from lexpack.runtime.buffers import Array, pooled
from lexpack.runtime.spans import gather
from lexpack.sources import names
from lexpack.sources.chunks import Chunk, Head
from lexpack.sources.headers import with_header
from lexpack.sources.profile import Profile, columns_of, usual_width
from lexpack.sources.reading import Hints, Reading, ambiguous
from lexpack.sources.rows import SAVE_APART
from lexpack.sources.scanner import find_fields
from lexpack.sources.source import Origin
from lexpack.sources.table import SAMPLE_ROWS, Cells, Plan, Table, chunk_segments, kept
from lexpack.sources.values import distinct

LABEL_FORMS = (re.compile(r"[-+]?\d+(\.\d+)?([,;]\d+)*"), re.compile(r"\w+:\w\S*"))
_WIDER_RUN = 10


@dataclass(frozen=True)
class Fields:
    """The lines of a chunk, split into fields by `find_fields`."""

    data: Array
    separator: str
    bounds: Array
    counts: Array
    origin: Origin

    @classmethod
    def of(cls, data: Array, chunk: Chunk, separator: str, width: int, split_last: bool) -> Fields:
        bounds, counts, lines = find_fields(data, separator, width, split_last=split_last)
        return cls(data, separator, bounds, counts, kept(chunk.lines(), lines))

    def line(self, row: int) -> str:
        stop = self.bounds[-1, row] - len(self.separator.encode())
        return self.data[self.bounds[0, row] : stop].tobytes().decode()

    def column(self, at: int) -> pa.Array:
        stops = pooled(len(self.counts), np.int64)
        np.subtract(self.bounds[at + 1], len(self.separator.encode()), out=stops)
        return gather(self.data, self.bounds[at], stops)

    def recut(self, row: int, fields: Sequence[str]) -> None:
        """Give a row these fields, which start where its line does. Any others are empty."""
        padded = [*fields, *[""] * (len(self.bounds) - 1 - len(fields))]
        sizes = [len((field + self.separator).encode()) for field in padded]
        self.bounds[1:, row] = self.bounds[0, row] + np.cumsum(sizes)


def check_line_ends(fields: Fields, is_row: Callable[[str], object]) -> None:
    """Stop at a line that is several rows, separated by carriage returns alone."""
    returns = np.flatnonzero(fields.data == 13)
    returns = returns[fields.data.take(returns + 1, mode="clip") != 10]
    for row in np.unique(np.searchsorted(fields.bounds[0], returns, "right") - 1).tolist():
        parts = list(filter(str.strip, fields.line(row).split("\r"))) if row >= 0 else []
        if len(parts) > 1 and all(map(is_row, parts)):
            raise InputError(
                f"{fields.origin.locate(row)}: here rows end with a carriage return alone, unlike "
                "those above. Save the file with one kind of line end."
            )


@dataclass(frozen=True)
class _Separated:
    """Parses lines of `width` fields. Of two fields, the text keeps any further separators."""

    separator: str
    width: int

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data, has_lone_return = chunk.read()
        split_last = self.width == 2 and not plan.is_text(1)
        fields = Fields.of(data, chunk, self.separator, self.width, split_last)
        if has_lone_return and (self.width > 1 or "format" not in plan.given):
            check_line_ends(fields, lambda part: self.width == 1 or self.separator in part)
        is_bad = np.zeros(len(fields.counts), bool)
        odd_rows = np.flatnonzero(fields.counts != self.width).tolist() if self.width > 1 else []
        wide: dict[int, list[str]] = {}
        for row in odd_rows:
            line = fields.line(row)
            parts = line.split(self.separator)
            # Spreadsheets leave empty fields at the end of a line.
            while len(parts) > self.width and not parts[-1] and (split_last or self.width > 2):
                parts.pop()
            if len(parts) > self.width == 2:
                wide[row] = parts
                first = self.separator.join(parts[:-1]) if split_last else parts[0]
                parts = [first, self.separator.join(parts)[len(first) + len(self.separator) :]]
            if len(parts) != self.width:
                self._reject(plan, fields.origin, row, line)
                is_bad[row], parts = True, []
            fields.recut(row, parts if parts else [""])
        cells = Cells({at: fields.column(at) for at in plan.columns}, fields.origin)
        if wide and not plan.is_preview:
            _check_wide_rows(fields, wide, plan, int(split_last), is_bad)
        return cells.without(is_bad)

    def _reject(self, plan: Plan, origin: Origin, row: int, line: str) -> None:
        count, name = line.count(self.separator) + 1, _name_of(self.separator)
        fault = f"has {count} {name}-separated fields where the others have {self.width}"
        if count == 1:
            fault = f"has no {name} between its text and its label"
        has_quote = line.startswith('"') or f'{self.separator}"' in line or line.endswith('"')
        if has_quote and "quote" not in plan.given and not plan.is_preview:
            problem = (
                f"{origin.locate(row)}: {quote(line)} {fault}. Its quotes may enclose a field."
            )
            raise ambiguous(problem, [{"quote": '"'}, {"quote": "", "skip_bad_rows": True}])
        plan.reject(origin, row, f"{quote(line)} {fault}")


def _name_of(separator: str) -> str:
    return "tab" if separator == "\t" else quote(separator)


def _check_wide_rows(
    fields: Fields, wide: dict[int, list[str]], plan: Plan, label_at: int, is_bad: Array
) -> None:
    """Refuse rows whose surplus separators seem to separate columns, and not to be in a text."""
    found, codes = distinct(fields.column(label_at))
    labels = {found[code].strip() for code in np.unique(codes[fields.counts == 2])} - {""}
    name, run = _name_of(fields.separator), 0
    for row, parts in wide.items():
        inner = {part.strip() for part in (parts[1:-1] if label_at else parts[1:])}
        fault = f"{quote(fields.line(row))} has {len(parts)} {name}-separated fields, and not 2"
        run = run + 1 if len(wide.get(row - 1, ())) == len(parts) else 1
        if inner & plan.labels:
            plan.reject(
                fields.origin, row, f"{fault}, and {quote(min(inner & plan.labels))} is a label"
            )
            is_bad[row], run = True, 0
        elif inner & labels:
            raise InputError(f"{fields.origin.locate(row)}: {fault}. {SAVE_APART}")
        elif run == _WIDER_RUN and "separator" not in plan.given:
            raise InputError(
                f"{fields.origin.locate(row - run + 1)}: the rows from here on have {len(parts)} "
                f"{name}-separated fields, and not 2. {SAVE_APART} If the separator is part of "
                f"their texts, name it with {option('separator')}."
            )


def split_lines(head: Head, separator: str) -> list[list[str]]:
    """Return the fields of the first lines that are not blank."""
    return [line.split(separator) for line in head.filled(SAMPLE_ROWS)]


def width_of(rows: Sequence[Sequence[str]]) -> int:
    """Return the number of columns. Rows of two fields show that other separators are text."""
    return 2 if 5 * sum(len(row) == 2 for row in rows) >= len(rows) > 0 else usual_width(rows)


def _start_after(head: Head, row: int | None) -> tuple[int, int]:
    """Return the line, from 1, of a row that is not blank, and where the next line starts."""
    filled = (at for at, line in enumerate(head.lines, 1) if line.strip())
    line = 0 if row is None else next(islice(filled, row, None), 0)
    return line, head.position(line)


def open_separated(head: Head, reading: Reading, hints: Hints) -> Table:
    separator = reading["separator"]
    rows = split_lines(head, separator)

    def open_at(index: int | None) -> Table:
        (line, start), layout = _start_after(head, index), f"{_name_of(separator)}-separated text"
        header, below, width = None, rows, width_of(rows)
        if index is not None:
            header, below = list(rows[index]), rows[index + 1 :]
            while len(header) > usual_width(below) > 1 and not header[-1].strip():
                header.pop()
            width, layout = len(header), f"{layout} with a header on line {line}"
        fitting = sum(len(row) == width or len(row) > width <= 2 for row in below)
        return Table(
            str(head.file.path),
            layout,
            {**reading, "header": header is not None},
            header,
            columns_of(below, width),
            chunk_segments(head.file, start, _Separated(separator, width)),
            head.file.size_from(start),
            is_certain=2 * fitting >= len(below),
        )

    return with_header(rows, hints, open_at)


@dataclass(frozen=True)
class _LabelAtEnd:
    """Parses `label text` or `text label`. Only a `form` can show that a label is missing."""

    separator: str
    is_last: bool
    form: re.Pattern[str] | None

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data, has_lone_return = chunk.read()
        fields = Fields.of(data, chunk, self.separator, 2, self.is_last)
        if has_lone_return:
            end = -int(self.is_last)
            check_line_ends(fields, lambda part: part.split(self.separator)[end] in plan.labels)
        bounds, is_alone = fields.bounds, fields.counts == 1
        bounds[1, is_alone] = bounds[2, is_alone]
        bounds[2] = np.maximum(bounds[2], bounds[1] + len(self.separator.encode()))
        cells = Cells({at: fields.column(at) for at in plan.columns}, fields.origin)
        # A first word alone is a label with an empty text.
        is_bad = is_alone & (self.is_last or self.separator != " ")
        fault = f"it has no {_name_of(self.separator)} between its text and its label"
        if self.form and 0 in cells.columns and not is_bad.any():
            words, codes = distinct(cells.columns[0])
            fits = [bool(self.form.fullmatch(word)) or word in names.LABEL for word in words]
            is_bad = ~np.array(fits, bool)[codes]
            word = words[codes[is_bad.argmax()]] if len(codes) else ""
            fault = f"it starts with {quote(word)}, not with a label like the others"
        if is_bad.any():
            plan.reject(cells.origin, int(is_bad.argmax()), fault)
        return cells.without(is_bad)


def open_label_at_end(head: Head, reading: Reading, hints: Hints) -> Table:
    is_last, separator = reading["format"] == "label-last", reading["separator"]
    cut = str.rpartition if is_last else str.partition
    rows = [cut(line, separator)[::2] for line in head.filled(SAMPLE_ROWS)]
    header = ("text", "label") if is_last else ("label", "text")
    first = dict(zip(header, map(names.folded, rows[0] if rows else ()), strict=False))
    has_header = first.get("label") in names.LABEL and first.get("text") in names.TEXT
    has_header = hints.given.get("header", has_header)
    _, start = _start_after(head, 0 if has_header else None)
    sample = columns_of(rows[has_header:], 2)
    # Named outright, the layout takes any word for a label.
    forms = () if is_last or "format" in hints.given else LABEL_FORMS
    form = next((each for each in forms if Profile(sample[0]).share(each) >= 0.6), None)
    return Table(
        str(head.file.path),
        f"`{separator.join(header)}` lines",
        {**reading, "header": has_header},
        header,
        sample,
        chunk_segments(head.file, start, _LabelAtEnd(separator, is_last, form)),
        head.file.size_from(start),
        has_own_names=True,
    )


def open_lines(head: Head, reading: Reading, hints: Hints) -> Table:
    has_header = bool(hints.given.get("header"))
    _, start = _start_after(head, 0 if has_header else None)
    return Table(
        str(head.file.path),
        "unlabelled lines",
        {**reading, "header": has_header},
        ("text",),
        [head.filled(SAMPLE_ROWS)[has_header:]],
        chunk_segments(head.file, start, _Separated("\n", 1)),
        head.file.size_from(start),
        has_own_names=True,
    )

"""Text files as chunks of whole lines in UTF-8, whatever their compression and encoding."""

import codecs
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from lexpack.errors import InputError, option
from lexpack.runtime.buffers import Array, pooled, read_only
from lexpack.runtime.spans import count_bytes
from lexpack.sources.scanner import INNER_MARK, LONE_RETURN, NOT_UTF8, inspect
from lexpack.storage.files import is_packed, read_range
from lexpack.storage.lines import (
    MAX_ROW_BYTES,
    RowEnd,
    decode,
    file_parts,
    joined,
    last_line_end,
    too_long,
    undecodable,
    whole_rows,
)
from lexpack.storage.paths import Location

_STEP = 2**16
_LINE_BYTES = 2**13  # How much is read at once to find the end of a line.
_MOST_BLANK_BYTES = 2**20
_FILLED_LINE = re.compile(rb"\S.*\n")
_ARRAY = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[\s*[{[]\s*"')  # JSON needs no lines.
_MARKS = re.compile(rb"(?m)^(?:\xef\xbb\xbf)+")


@dataclass(frozen=True)
class TextFile:
    """A file of text. Positions in it count the bytes of its unpacked UTF-8 form.

    Attributes:
        ends_with_cr: lines end with a lone carriage return, as some spreadsheets save them.
    """

    path: Location
    encoding: str = "utf-8"
    ends_with_cr: bool = False
    _lines: dict[int, int] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def is_plain(self) -> bool:
        """Whether any range of it can be read straight from the disk."""
        return self.encoding == "utf-8" and not self.ends_with_cr and not is_packed(self.path)

    def size_from(self, start: int) -> int | None:
        return max(self.path.stat().st_size - start, 0) if self.is_plain else None

    def stream(self, step: int = _STEP, start: int = 0) -> Generator[bytes]:
        """Yield the bytes from `start` on. Those of a UTF-8 file are not checked."""
        for part in file_parts(self.path, self.encoding, step):
            if start < len(part):
                yield part[start:].replace(b"\r", b"\n") if self.ends_with_cr else part[start:]
            start = max(start - len(part), 0)

    def text(self) -> str:
        """Return a small file whole, with LF line ends and without a byte-order mark."""
        content = joined(self.stream(2**18), MAX_ROW_BYTES, too_long(str(self.path)))
        return decode(content, self.path, has_option=True).replace("\r\n", "\n")

    def line_at(self, position: int) -> int:
        """Return the line, from 1, that holds a position.

        It reads the file up to there: a plain one from the nearest position that was asked before.
        """
        if position not in self._lines:
            known = (each for each in list(self._lines) if each < position and self.is_plain)
            start = max(known, default=0)
            line, left = self._lines.get(start, 1), position - start
            for data in self._raw(start) if self.is_plain else self.stream():
                line += _line_ends(data[:left])
                if (left := left - len(data)) <= 0:
                    break
            self._lines[position] = line
        return self._lines[position]

    def _raw(self, start: int) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(start)
            yield from iter(partial(file.read, _STEP), b"")

    def chunks(self, start: int, size: int, row_end: RowEnd | None = None) -> Iterator[Chunk]:
        """Divide the file after whole lines, or where `row_end` says, about every `size` bytes."""
        if self.is_plain and row_end is None:
            return self._ranges(start, size)
        return self._streamed(start, size, row_end)

    def _ranges(self, start: int, size: int) -> Iterator[Chunk]:
        total = self.path.stat().st_size
        with self.path.open("rb", _LINE_BYTES) as file:
            while start < total:
                position = file.seek(min(start + size, total) - 1)
                if len(file.readline(MAX_ROW_BYTES + 1)) > MAX_ROW_BYTES:
                    raise too_long(f"{self.path}, line {self.line_at(position)}")
                stop = max(file.tell(), position + 1)
                yield Chunk(self, start, stop)
                start = stop

    def _streamed(self, start: int, size: int, row_end: RowEnd | None) -> Iterator[Chunk]:
        def refusal(offset: int, first: int = start) -> InputError:
            return too_long(f"{self.path}, line {self.line_at(first + offset)}")

        for block in whole_rows(self.stream(size, start), size // 2, refusal, row_end):
            if not self.is_plain:  # Finding a line later would mean unpacking it all again.
                self._lines[start + len(block)] = self.line_at(start) + _line_ends(block)
            yield Chunk(self, start, start + len(block), None if self.is_plain else block)
            start += len(block)


def _line_ends(data: bytes) -> int:
    """Count them many times as fast as `bytes.count`, and without the GIL."""
    return count_bytes(np.frombuffer(data, np.uint8), ord("\n"))


class Content(NamedTuple):
    """A chunk's bytes, and whether a carriage return stands in the middle of some line."""

    data: Array
    has_lone_return: bool


@dataclass(frozen=True)
class Chunk:
    """A range of a text file. It carries its bytes where a worker could not seek to them."""

    file: TextFile
    start: int
    stop: int
    carried: bytes | None = None

    @property
    def size(self) -> int:
        return self.stop - self.start

    def read(self) -> Content:
        """Return the bytes, checked to be UTF-8, without the byte-order marks of joined files."""
        if self.carried is not None:
            data = np.frombuffer(self.carried, np.uint8)
        else:
            data = pooled(self.size, np.uint8)
            if read_range(self.file.path, self.start, data.data) != self.size:
                raise InputError(f"{self.file.path} changed while it was being read.")
        found = inspect(data)
        if found & NOT_UTF8:
            try:
                data.tobytes().decode()
            except UnicodeDecodeError as error:
                raise undecodable(self.file.path, error, self.first_line() - 1) from None
        if found & INNER_MARK:
            data = np.frombuffer(_MARKS.sub(b"", data.tobytes()), np.uint8)
        return Content(read_only(data), bool(found & LONE_RETURN))

    def first_line(self) -> int:
        return self.file.line_at(self.start)

    def lines(self) -> LineOrigin:
        """Return the origin in which row `i` is the chunk's line `i`."""
        return LineOrigin(replace(self, carried=None))


@dataclass(frozen=True)
class LineOrigin:
    """The origin of a chunk's lines. It counts the lines above only when asked."""

    chunk: Chunk

    def locate(self, row: int) -> str:
        return f"{self.chunk.file.path}, line {self.chunk.first_line() + row}"


@dataclass(frozen=True)
class Head:
    """The first whole lines of a text file, which propose how it is read."""

    file: TextFile
    data: bytes

    @cached_property
    def clean(self) -> bytes:
        """The bytes as a chunk gives them."""
        return _MARKS.sub(b"", self.data) if codecs.BOM_UTF8 in self.data else self.data

    @cached_property
    def lines(self) -> list[str]:
        """The lines, without their newlines but with any carriage returns."""
        return self.clean.decode(errors="ignore").split("\n")  # Only the end can be cut short.

    def position(self, line: int) -> int:
        """Return where the line with this index starts."""
        return sum(len(each) + 1 for each in self.data.split(b"\n", line)[:line])

    def filled(self, most: int) -> list[str]:
        """Return the first lines that are not blank, without their line ends."""
        return [line.rstrip("\r") for line in islice(filter(str.strip, self.lines), most)]


def _first_bytes(file: TextFile) -> tuple[bytes, bool]:
    """Return 64 KB and 30 lines, or 4 MB and 3 lines, and whether that is the whole file."""
    data, lines, start, blank = bytearray(), 0, 0, 0
    for part in file.stream():
        data += part
        lines += len(list(islice(_FILLED_LINE.finditer(part, 0, last_line_end(part)), 30)))
        blank += len(part) if part.isspace() and b"\n" in part else 0
        if blank > _MOST_BLANK_BYTES:
            if not data.removeprefix(codecs.BOM_UTF8).isspace():
                return bytes(data), False
            raise InputError(f"{file.path} begins with over 1 MB of blank lines. Remove them.")
        # Only a line that goes on from the part before can be this long.
        end = data.find(b"\n", len(data) - len(part))
        if (end if end >= 0 else len(data)) - start > MAX_ROW_BYTES:
            raise too_long(f"{file.path}, line {data.count(10, 0, start) + 1}")
        start = start if end < 0 else data.rfind(b"\n") + 1
        has_enough = lines >= (30 if len(data) < 2**22 else 3) or _ARRAY.match(data)
        ends_with_cr = start == 0 and len(data) == len(part) and b"\r" in part.strip()
        if ends_with_cr or (len(data) >= _STEP and has_enough):
            return bytes(data), False
    return bytes(data), True


def read_head(file: TextFile) -> Head:
    """Read the first lines of a file, and find how its lines end."""
    data, is_whole = _first_bytes(file)
    if b"\n" not in data and b"\r" in data.strip():
        return read_head(replace(file, ends_with_cr=True))
    try:
        codecs.getincrementaldecoder("utf-8")().decode(data, is_whole)
    except UnicodeDecodeError as error:
        raise undecodable(file.path, error) from None
    if max(data[:200:2].count(0), data[1:200:2].count(0)) > max(len(data[:200]) // 3, 2):
        raise InputError(
            f"{file.path}, line 1: every other byte is NUL, so this is not UTF-8 text. If it is "
            f"UTF-16, give utf-16-le or utf-16-be to {option('encoding')}."
        )
    return Head(file, data if is_whole else data[: last_line_end(data) or None])

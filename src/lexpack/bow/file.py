"""A bag-of-words file: a header of numbers, read line by line, and then blocks of lines."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from lexpack.errors import InputError, option, quote
from lexpack.storage.lines import Lines, codec_name, file_parts, numbered_lines

NEWLINE, RETURN, SPACE, TAB = b"\n\r \t"
_WHOLE = re.compile(rb"[0-9]{1,30}")


class BowFile:
    """An open file, and how many of its lines have been `read`."""

    def __init__(self, path: Path, blocks: Iterator[Lines]) -> None:
        self.path, self.read = path, 0
        self._blocks = blocks
        self._held, self._position, self._last = b"", 0, 0

    def error(self, line: int, cause: str) -> InputError:
        """Return the error to raise about a line."""
        return InputError(f"{self.path}, line {line}: {cause}")

    def next_line(self) -> bytes | None:
        """Read one line without the white space around it, or None at the end."""
        if self.read == self._last:
            if (block := next(self._blocks, None)) is None:
                return None
            self._held, self._position, self._last = block.content, 0, self.read + block.count
        start, self._position = self._position, self._held.index(b"\n", self._position) + 1
        self.read += 1
        return self._held[start : self._position].strip()

    def next_numbers(self, count: int, meaning: str, comment: bytes = b"\n") -> list[int]:
        """Read the next line that is not blank or a comment, as `count` whole numbers."""
        while (line := self.next_line()) is not None:
            fields = line.split(maxsplit=count)
            if len(fields) == count and all(map(_WHOLE.fullmatch, fields)):
                return [int(field) for field in fields]
            if line and not line.startswith(comment):
                hint = f" If it is UTF-16, use {option('encoding')}." if b"\0" in line else ""
                raise self.error(self.read, f"expected {meaning}, but found {shown(line)}.{hint}")
        raise self.error(self.read + 1, f"expected {meaning}, but the file ends.")

    def __iter__(self) -> Iterator[Lines]:
        """Yield the lines that are left."""
        rest = Lines(self.path, self._held[self._position :], self.read + 1, self._last - self.read)
        for block in chain([rest] if rest.count else [], self._blocks):
            self.read = self._last = self.read + block.count
            yield block


@contextmanager
def open_lines(path: Path, encoding: str = "utf-8") -> Iterator[BowFile]:
    """Open a plain or compressed text file."""
    with closing(file_parts(path, codec_name(encoding))) as parts:
        yield BowFile(path, numbered_lines(parts, path))


def shown(line: bytes) -> str:
    """Quote part of a file in a message."""
    return quote(line[:1000].decode(errors="replace"))

"""Reading a text file as UTF-8, in runs of whole lines that kernels can take apart."""

import codecs
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from lexpack.errors import InputError, option, quote
from lexpack.runtime.buffers import Array
from lexpack.sources.chunks import TextFile, codec_name, undecodable

CHUNK_BYTES = 2**20
MAX_LINE_BYTES = 64 * 2**20
NEWLINE, RETURN, SPACE, TAB = b"\n\r \t"
_WHOLE = re.compile(rb"[0-9]{1,30}")


@dataclass(frozen=True)
class Chunk:
    """`count` whole lines, each ending in LF, the first of them line `first` of the file."""

    content: bytes
    first: int
    count: int

    @property
    def data(self) -> Array:
        return np.frombuffer(self.content, np.uint8)

    def line(self, index: int) -> bytes:
        """Return one line, for a message."""
        return self.content.split(b"\n", index + 1)[index].strip()


class Lines:
    """An open file, and how many of its lines have been read."""

    def __init__(self, path: Path, pieces: Iterator[bytes]) -> None:
        self.path, self.read = path, 0
        self._chunks = self._cut(pieces)
        self._held, self._position = b"", 0

    def error(self, line: int, cause: str) -> InputError:
        """Return the error to raise about a line."""
        return InputError(f"{self.path}, line {line}: {cause}")

    def next_line(self) -> bytes | None:
        """Read one line without the white space around it, or None at the end."""
        if self._position == len(self._held):
            self._held, self._position = next(self._chunks, b""), 0
            if not self._held:
                return None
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

    def __iter__(self) -> Iterator[Chunk]:
        """Yield the lines that are left."""
        content = self._held[self._position :] or next(self._chunks, b"")
        self._held, self._position = b"", 0
        while content:
            count = int(np.count_nonzero(np.frombuffer(content, np.uint8) == NEWLINE))
            self.read += count
            yield Chunk(content, self.read - count + 1, count)
            content = next(self._chunks, b"")

    def text(self, chunk: Chunk) -> list[str]:
        """Decode a chunk's lines. Only LF and CRLF end one."""
        try:
            return chunk.content.decode().replace("\r\n", "\n").split("\n")[:-1]
        except UnicodeDecodeError as error:
            raise undecodable(self.path, error, chunk.first - 1) from None

    def _cut(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        unfinished: list[bytes] = []
        for piece in chain([next(pieces, b"").removeprefix(codecs.BOM_UTF8)], pieces):
            if sum(map(len, unfinished)) > MAX_LINE_BYTES:
                raise self.error(self.read + 1, "it is longer than the limit of 64 MB.")
            if end := piece.rfind(b"\n") + 1:
                yield b"".join([*unfinished, memoryview(piece)[:end]])
                unfinished = []
            unfinished.append(piece[end:])
        if any(unfinished):
            yield b"".join([*unfinished, b"\n"])


@contextmanager
def open_lines(path: Path, encoding: str = "utf-8") -> Iterator[Lines]:
    """Open a plain or compressed text file."""
    with closing(TextFile(path, codec_name(encoding)).stream(CHUNK_BYTES)) as pieces:
        yield Lines(path, pieces)


def shown(line: bytes) -> str:
    """Quote part of a file in a message."""
    return quote(line[:1000].decode(errors="replace"))

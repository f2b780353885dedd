"""Streaming the rows of a vector file, a block at a time."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from lexpack.errors import InputError
from lexpack.files.lines import whole_rows
from lexpack.files.opening import open_binary
from lexpack.files.paths import local_path
from lexpack.options import StrPath
from lexpack.runtime.buffers import Array, read_only
from lexpack.runtime.progress import log, track
from lexpack.vectors.layout import detect_layout
from lexpack.vectors.splitting import Rows, split_binary, split_text

# Small enough that a block is still in the cache when it is split.
BLOCK_BYTES = 2**21
CUT_SHORT = "The download is probably cut short: fetch it again."

_HEAD_BYTES = 2**21
_MAX_ROW_BYTES = 2**24
_BLOCK_ROWS = 2**14


class Block(NamedTuple):
    """Some bytes of a file, and whole rows within them."""

    data: Array
    rows: Rows

    def word(self, row: int) -> str:
        """Return a row's word, as a message shows it."""
        word = self.data[self.rows.starts[row] : self.rows.word_ends[row]]
        return word.tobytes().decode(errors="replace")


class VectorFile:
    """An open vector file, which is read once.

    Attributes:
        rows: how many rows have been read.
    """

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path = path
        self._file = file
        self._head = file.read(_HEAD_BYTES)
        self.layout = detect_layout(path, self._head)
        self.rows = 0
        self._rest = np.zeros(0, np.uint8)

    def place(self, line: int) -> str:
        """Name a line for a message."""
        return f"{self.path}, {'row' if self.layout.is_binary else 'line'} {line}"

    def wrong_width(self, block: Block, row: int) -> InputError:
        """Return the error to raise for a row with too few or too many numbers."""
        width, rows = self.layout.width, block.rows
        return InputError(
            f"{self.place(rows.lines[row])}: the row has {width + rows.surplus[row]} numbers, "
            f"and the file's width is {width}. The download is probably cut short or damaged: "
            "fetch it again, or mend that line."
        )

    def blocks(self) -> Generator[Block, None, None]:
        """Yield every row in order, then check that the file was whole."""
        layout = self.layout
        split = split_binary if layout.is_binary else split_text
        line = 1 if layout.is_binary else 1 + self._head.count(b"\n", 0, layout.start)

        def refusal(start: int) -> InputError:
            return InputError(
                f"{self.place(line)}: the row is over {_MAX_ROW_BYTES >> 20} MB long, "
                "so this is not a file of word vectors."
            )

        with track(f"Reading {self.path.name}", layout.rows) as advance:
            for data in (self._binary_blocks if layout.is_binary else self._text_blocks)(refusal):
                if is_unfinished := not layout.is_binary and data[-1] != ord("\n"):
                    data = read_only(np.append(data, np.uint8(ord("\n"))))
                position, count = 0, _BLOCK_ROWS
                while count == _BLOCK_ROWS:
                    table = np.empty((len(Rows._fields), _BLOCK_ROWS), np.int64)
                    count, position, line = split(data, position, line, layout.width, Rows(*table))
                    if count:
                        block = Block(data, Rows(*read_only(table[:, :count])))
                        if is_unfinished and block.rows.surplus[-1] < 0:
                            raise self.wrong_width(block, -1)
                        self.rows += count
                        yield block
                        advance(count)
                self._rest = data[position:]
        self._check_whole(line)

    def _text_blocks(self, refusal: Callable[[int], InputError]) -> Iterator[Array]:
        parts = iter(partial(self._file.read, BLOCK_BYTES), b"")
        parts = chain([self._head[self.layout.start :]], parts)
        for content in whole_rows(parts, 0, refusal, most=_MAX_ROW_BYTES):
            yield np.frombuffer(content, np.uint8)

    def _binary_blocks(self, refusal: Callable[[int], InputError]) -> Iterator[Array]:
        """Read in place after the unfinished row. A copy would take as long as all the rest."""
        yield np.frombuffer(self._head, np.uint8, offset=self.layout.start)
        while (held := len(self._rest)) <= _MAX_ROW_BYTES:
            data = np.empty(held + BLOCK_BYTES, np.uint8)
            data[:held] = self._rest
            if not (size := self._file.readinto(data[held:])):  # type: ignore[attr-defined]
                return
            yield read_only(data[: held + size])
        raise refusal(0)

    def _check_whole(self, line: int) -> None:
        promised = self.layout.rows
        if promised is not None and self.rows < promised:
            last = line if self.layout.is_binary else line - 1
            raise InputError(
                f"{self.place(last)}: the file ends here, after {self.rows:,} of the {promised:,} "
                f"rows that its header promises. {CUT_SHORT}"
            )
        if self._rest.tobytes().strip():
            raise InputError(f"{self.place(line)}: the file ends inside this row. {CUT_SHORT}")
        if promised is not None and self.rows > promised:
            log.warning(
                "%s has %d rows, and its header says %d. All were read.",
                self.path,
                self.rows,
                promised,
            )


@contextmanager
def open_vectors(path: StrPath, member: str | None) -> Iterator[VectorFile]:
    """Open a plain or compressed vector file, or one member of an archive."""
    path = local_path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file of word vectors.")
    with open_binary(path, member) as file:
        yield VectorFile(path, file)

"""A file of word vectors: its layout, and its rows a block at a time."""

import codecs
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from lexpack.errors import InputError, check_whole, quote
from lexpack.options import StrPath
from lexpack.runtime.buffers import Array, read_only
from lexpack.runtime.progress import log, track
from lexpack.storage.files import open_binary
from lexpack.storage.paths import local_path
from lexpack.vectors.rows import RowSpans, split_binary, split_text

MAX_WIDTH = 65_536

_HEADER = re.compile(rb"\s*(\d{1,18})(?:[ \t]+(\d{1,18}))?[ \t\r]*(?:\n|\Z)")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")
_FASTTEXT_MODEL = (793_712_314).to_bytes(4, "little")
_SAMPLED_LINES = 20

# Small enough that a block is still in the cache when it is split.
BLOCK_BYTES = 2**21
CUT_SHORT = "The download is probably cut short: fetch it again."

_HEAD_BYTES = 2**21
_MAX_ROW_BYTES = 2**24
_BLOCK_ROWS = 2**14


@dataclass(frozen=True)
class VectorLayout:
    """What the rows of one file look like.

    Attributes:
        width: how many numbers a vector has.
        rows: how many rows the header promises, or None without one.
        is_binary: whether a vector is little-endian float32 rather than decimal text.
        start: the position of the first byte after the header.
    """

    width: int
    rows: int | None
    is_binary: bool
    start: int


def detect_layout(path: Path, head: bytes) -> VectorLayout:
    """Recognise the layout of the file that starts with `head`. Its name plays no part."""
    if head.startswith(_FASTTEXT_MODEL):
        raise InputError(f"{path} is a fastText model. Give the .vec file that comes with it.")
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    rows = width = None
    if header := _HEADER.match(head, start):
        start, rows = header.end(), int(header[1])
        width = int(header[2]) if header[2] else None
    lines = [line for line in head[start:].split(b"\n", _SAMPLED_LINES)[:-1] if line.strip()]
    lines = lines or [head[start:]]
    # A binary row may end in one number by chance, but hardly in two.
    widths = [count for count in map(_trailing_numbers, lines) if count >= min(width or 1, 2)]
    looks_decimal = 2 * len(widths) >= len(lines)
    if width is not None:
        is_binary = not looks_decimal and not _is_plain_text(head[start : start + 4096])
    elif looks_decimal:
        # The commonest, since a word may itself end in a space and a number.
        is_binary, width = False, Counter(widths).most_common(1)[0][0]
    else:
        raise InputError(
            f"{path} does not hold word vectors: it starts with {quote(head[:40])}. Give a "
            "word2vec file (UTF-8 text or binary), a GloVe file or a fastText .vec file."
        )
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(f"{path} has vectors {width:,} wide; lexpack reads 1 to {MAX_WIDTH:,}.")
    return VectorLayout(width, rows, is_binary, start)


def _is_plain_text(sample: bytes) -> bool:
    text, _ = codecs.utf_8_decode(sample, "replace")  # This leaves out a character cut in two.
    return not _NOT_TEXT.search(text)


def _trailing_numbers(line: bytes) -> int:
    fields = filter(None, line.rstrip().split(b" ")[:0:-1])
    return sum(1 for _ in takewhile(is_number, fields))


def is_number(field: bytes) -> bool:
    """Tell whether Python's `float` reads `field`."""
    try:
        float(field)
    except ValueError:
        return False
    return True


class VectorRows(NamedTuple):
    """Some bytes of a file, and whole rows within them."""

    data: Array
    rows: RowSpans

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

    def place(self, line: int) -> str:
        """Name a line for a message."""
        return f"{self.path}, {'row' if self.layout.is_binary else 'line'} {line}"

    def wrong_width(self, block: VectorRows, row: int) -> InputError:
        """Return the error to raise for a row with too few or too many numbers."""
        width, rows = self.layout.width, block.rows
        return InputError(
            f"{self.place(rows.lines[row])}: the row has {width + rows.surplus[row]} numbers, "
            f"and the file's width is {width}. The download is probably cut short or damaged: "
            "fetch it again, or correct that line."
        )

    def blocks(self) -> Generator[VectorRows]:
        """Yield every row in order, then check that the file was whole."""
        layout = self.layout
        split = split_binary if layout.is_binary else split_text
        line = 1 if layout.is_binary else 1 + self._head.count(b"\n", 0, layout.start)
        data, is_last = np.frombuffer(self._head, np.uint8, offset=layout.start), False
        with track(f"Reading {self.path.name}", layout.rows) as advance:
            while True:
                position, count = 0, _BLOCK_ROWS
                while count == _BLOCK_ROWS:
                    table = np.empty((len(RowSpans._fields), _BLOCK_ROWS), np.int64)
                    count, position, line = split(
                        data, position, line, layout.width, RowSpans(*table)
                    )
                    if count:
                        block = VectorRows(data, RowSpans(*read_only(table[:, :count])))
                        if is_last and block.rows.surplus[-1] < 0:
                            raise self.wrong_width(block, -1)
                        self.rows += count
                        yield block
                        advance(count)
                rest = data[position:]
                if is_last:
                    break
                if len(rest) > _MAX_ROW_BYTES:
                    raise InputError(
                        f"{self.place(line)}: the row is over {_MAX_ROW_BYTES >> 20} MB long, "
                        "so this is not a file of word vectors."
                    )
                data, is_last = self._refill(rest)
        self._check_whole(line, rest)

    def _refill(self, rest: Array) -> tuple[Array, bool]:
        """Return `rest` and the next bytes; at the end, `rest` with the newline that it lacks.

        It reads in place. `storage.lines.whole_rows` copies each block, which here costs a third
        more time, and a binary file has no lines.
        """
        data = np.empty(len(rest) + BLOCK_BYTES, np.uint8)
        data[: len(rest)] = rest
        size = self._file.readinto(data[len(rest) :])  # type: ignore[attr-defined]
        is_last = size == 0
        if is_last and len(rest) and not self.layout.is_binary:
            data[len(rest)], size = ord("\n"), 1
        return read_only(data[: len(rest) + size]), is_last

    def _check_whole(self, line: int, rest: Array) -> None:
        promised = self.layout.rows
        if promised is not None and self.rows < promised:
            last = line if self.layout.is_binary else line - 1
            raise InputError(
                f"{self.place(last)}: the file ends here, after {self.rows:,} of the {promised:,} "
                f"rows that its header promises. {CUT_SHORT}"
            )
        if rest.tobytes().strip():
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


def vector_words(
    path: StrPath, *, limit: int | None = None, member: str | None = None
) -> list[str]:
    """Return the distinct words of a vector file, in its order. No number is parsed.

    A word that is empty or is not valid UTF-8 is left out.

    Args:
        path: any file that `load_vectors` reads.
        limit: stop reading after this many words.
        member: the file to read from a zip or tar archive of several.
    """
    if limit is not None:
        check_whole("limit", limit, 0)
    words: dict[str, None] = {}
    with open_vectors(path, member) as file, closing(file.blocks()) as blocks:
        for data, rows in blocks:
            content = data.data
            for start, end in zip(rows.starts.tolist(), rows.word_ends.tolist(), strict=True):
                with suppress(UnicodeDecodeError):
                    words[str(content[start:end], "utf-8")] = None
            words.pop("", None)
            if limit is not None and len(words) >= limit:
                break
    return list(words)[:limit]

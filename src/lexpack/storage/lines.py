"""Reading a stream of bytes, in any encoding, as blocks of whole lines."""

import codecs
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

import numpy as np

from lexpack.errors import InputError, option, quote
from lexpack.storage.files import open_binary
from lexpack.storage.paths import Location

MAX_ROW_BYTES = 64 * 2**20
PART_BYTES = 2**20
_MOST_LIST_BYTES = 2**30
_LINE_END = re.compile(r"\r?\n")

type RowEnd = Callable[[bytes], int]
"""Given bytes that begin with a row, returns where their last whole row ends, or 0."""


def codec_name(encoding: str) -> str:
    """Return Python's own name for a text encoding."""
    try:
        "".encode(encoding)
    except LookupError, TypeError, ValueError:
        raise InputError(
            f"{option('encoding')} is {quote(encoding)}; give one such as utf-8, gb18030 or cp1252."
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def too_long(where: str) -> InputError:
    return InputError(
        f"{where}: this row is longer than the limit of {MAX_ROW_BYTES >> 20} MB. "
        "Check the file's line ends and quotes, or divide the text into several rows."
    )


def undecodable(
    name: object, error: UnicodeDecodeError, lines_before: int = 0, encoding: str = "utf-8"
) -> InputError:
    before = error.object[: error.start].decode(error.encoding, "replace")
    line = lines_before + before.count("\n") + 1
    return InputError(
        f"{name}, line {line}: the bytes {quote(error.object[error.start : error.start + 4])} are "
        f"not {encoding.upper()}. Name the file's encoding with {option('encoding')}, "
        "such as gb18030 (which includes GBK), cp1252, latin-1 or utf-16."
    )


def decode(content: bytes, name: object, *, has_option: bool = False) -> str:
    """Return a whole file as text, without its byte-order mark.

    With `has_option`, the error suggests the `encoding` option.
    """
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if has_option:
            raise undecodable(name, error) from None
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}, is not UTF-8. Save the file as UTF-8.") from None


def split_lines(text: str) -> list[str]:
    """Split at LF or CRLF and nowhere else, so that U+2028 and form feed are text."""
    lines = _LINE_END.split(text) if "\r" in text else text.split("\n")
    return lines if lines[-1] else lines[:-1]


def utf8_parts(read: Callable[[], bytes], encoding: str, name: object) -> Iterator[bytes]:
    """Yield what `read` gives, in UTF-8, until it gives nothing. UTF-8 itself is not checked."""
    if encoding == "utf-8":
        yield from iter(read, b"")
        return
    decoder, lines = codecs.getincrementaldecoder(encoding)(), 0
    for part in chain(iter(read, b""), [b""]):
        try:
            recoded = decoder.decode(part, not part).encode()
        except UnicodeDecodeError as error:
            raise undecodable(name, error, lines, encoding) from None
        except UnicodeError as error:
            raise InputError(f"{name}: {error}; see {option('encoding')}.") from None
        lines += recoded.count(b"\n")
        yield recoded


def file_parts(path: Location, encoding: str = "utf-8", size: int = 0) -> Generator[bytes]:
    """Yield a plain or compressed file in UTF-8, about `size` bytes at a time."""
    with open_binary(path) as file:
        yield from utf8_parts(partial(file.read, size or PART_BYTES), encoding, path)


def joined(parts: Iterable[bytes], most: int, refusal: InputError) -> bytes:
    """Join the parts of a file that is read whole, unless they have more than `most` bytes."""
    kept, size = [], 0
    for part in parts:
        kept.append(part)
        if (size := size + len(part)) > most:
            raise refusal
    return b"".join(kept)


def read_whole(file: IO[bytes], name: object) -> bytes:
    """Read a list of words, unless it unpacks to far more than any vocabulary holds."""
    refusal = InputError(f"{name} holds more than 1 GiB, which is too much for a vocabulary.")
    return joined(iter(partial(file.read, 2**22), b""), _MOST_LIST_BYTES, refusal)


def last_line_end(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def whole_rows(
    parts: Iterable[bytes],
    least: int,
    refusal: Callable[[int], InputError],
    row_end: RowEnd | None = None,
) -> Iterator[bytes]:
    r"""Regroup bytes so that no row is divided: `a\nb` and `c\nd` give `a\n`, `bc\n` and `d`.

    Args:
        parts: the bytes, in parts of any size.
        least: how many bytes to collect before a block is yielded. With 0, nothing waits.
        refusal: gives the error for a row that is too long, from its position.
        row_end: finds the end of a row that is not simply a line.
    """
    held: list[bytes] = []
    start, size, wanted = 0, 0, least
    for part in parts:
        held.append(part)
        if (size := size + len(part)) < wanted:
            continue
        if row_end:
            held = [b"".join(held)]
        if end := (row_end or last_line_end)(held[-1]):
            block = b"".join([*held[:-1], memoryview(held[-1])[:end]])
            held, start, size = [held[-1][end:]], start + len(block), size - len(block)
            yield block
        if size > MAX_ROW_BYTES:
            raise refusal(start)
        if row_end:  # It reads all that is held, so doubling keeps the time for a long row linear.
            wanted = max(least, min(2 * size, MAX_ROW_BYTES + 1))
    if size:
        yield b"".join(held)


class Lines(NamedTuple):
    """Whole lines of the file `name`, each ending in LF. The first is line `first`, from 1."""

    name: object
    content: bytes
    first: int
    count: int  # type: ignore[assignment]

    def texts(self) -> list[str]:
        try:
            return split_lines(self.content.decode())
        except UnicodeDecodeError as error:
            raise undecodable(self.name, error, self.first - 1) from None

    def line(self, index: int) -> bytes:
        """Return one line, for a message."""
        return self.content.split(b"\n", index + 1)[index].strip()


def numbered_lines(parts: Iterable[bytes], name: object) -> Iterator[Lines]:
    """Yield the lines of each part as soon as they are whole, without a byte-order mark."""
    first = 1
    blocks = whole_rows(parts, 0, lambda start: too_long(f"{name}, line {first}"))
    for content in blocks:
        if first == 1:
            content = content.removeprefix(codecs.BOM_UTF8)
            if b"\n" not in content:  # Some spreadsheets end lines with a carriage return alone.
                content = content.replace(b"\r", b"\n")
        if content and not content.endswith(b"\n"):
            content += b"\n"
        if count := int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n"))):
            yield Lines(name, content, first, count)
        first += count

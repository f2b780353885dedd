"""UCI and Matrix Market files: their headers, and writing their `document word weight` lines."""

import io
import re
from collections.abc import Callable
from typing import IO

import numpy as np

from lexpack.bow.bags import Bags
from lexpack.bow.documents import blocks_of
from lexpack.bow.entries import Header, read_entries
from lexpack.bow.file import NEWLINE, SPACE, BowFile, shown
from lexpack.bow.matrix import Matrix
from lexpack.errors import InputError
from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.threads import in_parallel

_ZERO, _MINUS = b"0-"
# The only kind that gensim reads.
_MM_BANNER = "%%MatrixMarket matrix coordinate real general"
_MM_KINDS = re.compile(
    rb"%%matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|(?:unsigned-)?integer|pattern)"
    rb"\s+(general|symmetric|skew-symmetric)"
)
_NOT_NUMERIC = re.compile(rb"[^-+.0-9eE \t\r\n]")


def read_uci(lines: BowFile) -> tuple[Matrix, int]:
    """Return a UCI file's documents and width."""
    documents, dim, entries = (
        lines.next_numbers(1, f"the number of {what}")[0]
        for what in ("documents", "words", "entries")
    )
    return read_entries(lines, Header(documents, dim, entries, lines.read)), dim


def read_mm(lines: BowFile) -> tuple[Matrix, int]:
    """Return a Matrix Market file's rows and width."""
    banner = lines.next_line() or b""
    if not (kind := _MM_KINDS.fullmatch(banner.lower())):
        raise lines.error(1, f"expected a line like {_MM_BANNER}, but found {shown(banner)}.")
    layout, field, symmetry = kind.groups()
    if layout == b"array":
        documents, dim = sizes = lines.next_numbers(2, "rows and columns", b"%")
        entries = documents * dim
        triangle = dim * (dim - 1 if symmetry == b"skew-symmetric" else dim + 1) // 2
        numbers = entries if symmetry == b"general" else triangle
    else:
        documents, dim, entries = sizes = lines.next_numbers(3, "rows, columns and entries", b"%")
        numbers = entries * (2 if field == b"pattern" else 3)
    header = Header(documents, dim, entries, lines.read)
    if symmetry != b"general" and documents != dim:
        raise lines.error(header.line, f"{documents} rows and {dim} columns cannot be symmetric.")
    if (layout, symmetry) == (b"coordinate", b"general") and field != b"pattern":
        return read_entries(lines, header), dim
    return _read_with_scipy(lines, header, banner, sizes, numbers), dim


def _read_with_scipy(
    lines: BowFile, header: Header, banner: bytes, sizes: list[int], numbers: int
) -> Matrix:
    """Read the dense, pattern and symmetric kinds, which cannot be streamed by row."""
    from scipy.io import mmread

    header.check(lines)
    body = b"".join(chunk.content for chunk in lines)
    # SciPy allocates what the header claims, and a stray byte or number can crash its parser.
    if stray := _NOT_NUMERIC.search(body):
        line = header.line + 1 + body.count(b"\n", 0, stray.start())
        raise lines.error(line, f"{shown(stray[0])} is not part of a number.")
    is_blank = np.frombuffer(body, np.uint8) <= SPACE
    if (found := np.count_nonzero(is_blank[:-1] < is_blank[1:])) != numbers:
        cause = f"the header calls for {numbers} numbers, but the file has {found}."
        raise lines.error(header.line, cause)
    if not numbers:
        return Matrix.of([Bags.empty(header.documents)])
    # Blank comments keep the line numbers in SciPy's messages right.
    head = banner + b"\n%" * (header.line - 2) + f"\n{' '.join(map(str, sizes))}\n".encode()
    try:
        return Matrix.of(blocks_of(mmread(io.BytesIO(head + body), spmatrix=False), header.dim))
    except (OverflowError, ValueError) as error:
        raise InputError(f"{lines.path} is not valid Matrix Market: {error}") from None


def write_uci(file: IO[bytes], rows: Matrix, dim: int, ready: Callable[[Bags], Bags]) -> None:
    """Write the blocks as `ready` makes them, under a header padded as gensim pads it."""
    sizes = (len(rows), dim, _count_entries(rows, ready))
    file.write("".join(f"{size:<20}\n" for size in sizes).encode())
    _write_entries(file, rows, dim, ready)


def write_mm(file: IO[bytes], rows: Matrix, dim: int, ready: Callable[[Bags], Bags]) -> None:
    """Write the blocks as `ready` makes them. Floats read back exactly."""
    file.write(f"{_MM_BANNER}\n{len(rows)} {dim} {_count_entries(rows, ready)}\n".encode())
    _write_entries(file, rows, dim, ready)


def _count_entries(rows: Matrix, ready: Callable[[Bags], Bags]) -> int:
    """Count ahead, because a compressed file cannot have its header filled in afterwards."""
    blocks = map(ready, rows) if rows.dtype.kind == "f" else rows
    return sum(len(block.ids) for block in blocks)


def _write_entries(file: IO[bytes], rows: Matrix, dim: int, ready: Callable[[Bags], Bags]) -> None:
    def spell(task: tuple[int, Bags]) -> memoryview:
        first, block = task[0], ready(task[1]).in_order()
        as_lines = _real_lines if block.weights.dtype.kind == "f" else _whole_lines
        return as_lines(block, first, dim)

    for content in in_parallel(spell, rows.numbered()):
        file.write(content)


def _real_lines(block: Bags, first: int, dim: int) -> memoryview:
    from scipy.io import mmwrite
    from scipy.sparse import coo_array

    cells = block.to_csr(dim, np.float64).tocoo()
    places = (cells.row.astype(np.int64) + first, cells.col)
    matrix = coo_array((cells.data, places), shape=(first + len(block), dim))
    mmwrite(buffer := io.BytesIO(), matrix, symmetry="general")
    buffer.seek(0)
    while buffer.readline().startswith(b"%"):
        pass  # Ends having read the line of sizes.
    return buffer.getbuffer()[buffer.tell() :]


def _whole_lines(block: Bags, first: int, dim: int) -> memoryview:
    weights = block.weights.astype(np.int64)
    widest = max(len(str(weights.min(initial=0))), len(str(weights.max(initial=0))))
    room = len(f"{first + len(block)} {dim} \n") + widest
    out = np.empty(len(weights) * room, np.uint8)
    return out[: _spell(block.ids.copy(), weights, block.offsets.copy(), first, out)].data


@kernel
def _spell(ids: Array, weights: Array, offsets: Array, first: int, out: Array) -> int:
    r"""Write entries as lines, and return their size. Row 0 with id 4 twice gives `1 5 2\n`."""
    end = 0
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            end = _put(out, end, first + row + 1, SPACE)
            end = _put(out, end, ids[np.uint64(entry)] + 1, SPACE)
            weight = weights[np.uint64(entry)]
            if weight < 0:
                out[end] = _MINUS
                end += 1
            end = _put(out, end, abs(weight), NEWLINE)
    return end


@inline
def _put(out: Array, start: int, number: int, after: int) -> int:
    """Write a number that is not negative, and one byte after it. Returns where they end."""
    value, ten = np.uint64(number), np.uint64(10)
    end, bound = start + 1, ten
    while value >= bound:
        end += 1
        bound *= ten
    out[np.uint64(end)] = after
    for place in range(end - 1, start - 1, -1):
        out[np.uint64(place)] = np.uint64(_ZERO) + value % ten
        value //= ten
    return end + 1

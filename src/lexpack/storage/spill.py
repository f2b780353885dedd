"""Arrays that wait on the disk, because memory must not grow with the data."""

import mmap
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np

from lexpack.errors import DamagedError
from lexpack.runtime.buffers import Array


class Spill:
    """Writes arrays end to end into a new file, and maps them again when asked.

    In a `folder` the file has a name, so the spill can be pickled and read by another process.
    Otherwise it has none, and the system frees it with the last array, even after a crash.
    """

    def __init__(self, arrays: Iterable[Array], folder: Path | None = None) -> None:
        self._path = folder / f"{secrets.token_hex(8)}.waiting" if folder else None
        self._places: list[tuple[np.dtype[Any], int, int]] = []
        with self._path.open("xb") if self._path else tempfile.TemporaryFile() as file:
            for array in arrays:
                file.write(bytes(-file.tell() % array.itemsize))  # Kernels assume alignment.
                self._places.append((array.dtype, len(array), file.tell()))
                file.write(np.ascontiguousarray(array).data)
            self._size = file.tell()
            file.flush()
            self._mapped = None if self._path else self._map(file, mmap.ACCESS_WRITE)

    def content(self) -> Array:
        """Return the whole file as bytes. Changing them changes only a file without a name."""
        if self._path is None:
            return np.frombuffer(self._mapped or bytearray(), np.uint8)
        with self._path.open("rb") as file:
            if file.seek(0, 2) != self._size:
                raise DamagedError(f"{self._path} was cut short during the build. Build again.")
            return np.frombuffer(self._map(file, mmap.ACCESS_COPY), np.uint8)

    def arrays(self) -> list[Array]:
        content = self.content()
        return [np.frombuffer(content, *place) for place in self._places]

    def discard(self) -> None:
        if self._path:
            self._path.unlink()

    def _map(self, file: IO[bytes], access: int) -> mmap.mmap | bytearray:
        return mmap.mmap(file.fileno(), 0, access=access) if self._size else bytearray()
